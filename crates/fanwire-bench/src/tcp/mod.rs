//! What plain TCP costs for a large request and a tiny reply. No Fanwire node takes part.
//!
//! A [`TcpServer`] answers every client from one thread. Each client is a thread that makes one
//! blocking call after another.

mod client;
mod server;
mod wire;

use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

pub use server::TcpServer;
pub use wire::{REPLY_SIZE, SIZES};

use crate::wait::MAX_SLEEP;
use crate::workers::{SetOnDrop, join, start};
use crate::{Distribution, Recorder, Result};
use client::{CallResult, ClientConnection};

const WARMUP: Duration = Duration::from_millis(100);

/// For [`TcpCase::measure_after_idle`]: how many connections there are, how often each goes idle,
/// and how many calls open its congestion window first.
const IDLE_CONNECTIONS: usize = 16;
const IDLE_PERIODS: usize = 2;
const WARMING_CALLS: usize = 6;

/// How calls are made.
#[derive(Clone, Copy, Debug)]
pub struct TcpCase {
    pub server: SocketAddr,
    /// The bytes of a request, within [`SIZES`].
    pub size: usize,
    /// A request is written in pieces of this many bytes.
    pub write: usize,
    /// Whether the clients use Nagle's algorithm.
    pub nagle: bool,
    /// The server's `SO_RCVBUF`. `None` lets its kernel tune it.
    pub receive_buffer: Option<u32>,
    /// Whether a client keeps its connection, or makes one for each call.
    pub pooled: bool,
    /// How long to wait for the server at any one step.
    pub timeout: Duration,
    /// Ends a measurement early.
    pub stop: fn() -> bool,
}

#[derive(Clone, Debug)]
pub struct TcpResult {
    pub latency: Distribution,
    /// `None` if the calls were not made back to back.
    pub calls_per_second: Option<f64>,
    /// What the server's kernel granted of the receive buffer that was asked for.
    pub granted_buffer: Option<u32>,
    /// Segments from the clients and to them, over all calls.
    pub segments: [u64; 2],
    /// Replies that did not confirm their request, in the warm-up too.
    pub wrong_replies: u64,
}

#[derive(Debug, Default)]
struct CallStats {
    recorder: Recorder,
    segments: [u64; 2],
    wrong_replies: u64,
}

impl CallStats {
    fn add(&mut self, call: &CallResult, is_measured: bool) {
        self.wrong_replies += u64::from(!call.is_confirmed);
        if is_measured {
            self.recorder.record(call.time.as_nanos() as u64);
            self.segments = [0, 1].map(|way| self.segments[way] + u64::from(call.segments[way]));
        }
    }

    fn finish(&self, granted_buffer: Option<u32>, span: Option<Duration>) -> TcpResult {
        let latency = self.recorder.distribution();
        let calls_per_second = span.map(|span| latency.samples() as f64 / span.as_secs_f64());
        let CallStats { segments, wrong_replies, .. } = *self;
        TcpResult { latency, calls_per_second, granted_buffer, segments, wrong_replies }
    }
}

impl TcpCase {
    /// Has `clients` call flat out. Every call that begins within `duration` is waited for. If none
    /// has begun by then, the next call is.
    pub fn measure(&self, clients: usize, duration: Duration) -> Result<TcpResult> {
        let granted = client::set_up(self)?;
        let stats = Mutex::new(CallStats::default());
        let (is_measuring, is_over) = (AtomicBool::new(false), AtomicBool::new(false));
        let has_sample = AtomicBool::new(false);
        let keep_calling = |mut pooled: Option<ClientConnection>| -> Result<()> {
            // A client that fails ends the others.
            let _ending = SetOnDrop(&is_over);
            let mut request = wire::CallRequest::new(self.size);
            while !is_over.load(Ordering::Relaxed) {
                let is_measured = is_measuring.load(Ordering::Relaxed);
                has_sample.fetch_or(is_measured, Ordering::Relaxed);
                let began = Instant::now();
                let call = match &mut pooled {
                    Some(connection) => connection.call(&mut request, began)?,
                    None => ClientConnection::open(self)?.call(&mut request, began)?,
                };
                stats.lock().expect("no client panics").add(&call, is_measured);
            }
            Ok(())
        };
        let pool =
            (0..clients).map(|_| self.pooled.then(|| ClientConnection::open(self)).transpose());
        let pool = pool.collect::<Result<Vec<_>>>()?;
        let span = thread::scope(|scope| {
            let ending = SetOnDrop(&is_over);
            let threads = pool.into_iter().map(|pooled| start(scope, || keep_calling(pooled)));
            let threads = threads.collect::<Result<Vec<_>>>()?;
            let has_ended = || is_over.load(Ordering::Relaxed) || (self.stop)();
            sleep_until(WARMUP, has_ended);
            let began = Instant::now();
            is_measuring.store(true, Ordering::Relaxed);
            sleep_until(duration, has_ended);
            sleep_until(Duration::MAX, || has_ended() || has_sample.load(Ordering::Relaxed));
            drop(ending);
            let span = began.elapsed();
            threads.into_iter().try_for_each(join).map(|()| span)
        })?;
        Ok(stats.into_inner().expect("no client panics").finish(granted, Some(span)))
    }

    /// Times one call at a time: first on connections that have just been busy, and then on the
    /// same connections after `idle_time` without traffic.
    pub fn measure_after_idle(&self, idle_time: Duration) -> Result<[TcpResult; 2]> {
        let granted = client::set_up(self)?;
        let pool = (0..IDLE_CONNECTIONS).map(|_| ClientConnection::open(self));
        let mut pool = pool.collect::<Result<Vec<_>>>()?;
        let mut request = wire::CallRequest::new(self.size);
        let (mut busy, mut after_idle) = (CallStats::default(), CallStats::default());
        for _ in 0..IDLE_PERIODS {
            for connection in pool.iter_mut().take_while(|_| !(self.stop)()) {
                for nth in 0..=WARMING_CALLS {
                    busy.add(&connection.call(&mut request, Instant::now())?, nth == WARMING_CALLS);
                }
            }
            sleep_until(idle_time, self.stop);
            for connection in pool.iter_mut().take_while(|_| !(self.stop)()) {
                after_idle.add(&connection.call(&mut request, Instant::now())?, true);
            }
        }
        Ok([busy, after_idle].map(|stats| stats.finish(granted, None)))
    }
}

fn sleep_until(time: Duration, has_ended: impl Fn() -> bool) {
    let began = Instant::now();
    while began.elapsed() < time && !has_ended() {
        thread::sleep(time.saturating_sub(began.elapsed()).min(MAX_SLEEP));
    }
}

/// Runs `work` with the address of a server on loopback, which runs until `work` returns.
pub fn with_local_server<T>(work: impl FnOnce(SocketAddr) -> Result<T>) -> Result<T> {
    let server = TcpServer::bind(([127, 0, 0, 1], 0).into())?;
    let (address, is_over) = (server.address(), AtomicBool::new(false));
    thread::scope(|scope| {
        let ending = SetOnDrop(&is_over);
        let serving = start(scope, || server.run(|| is_over.load(Ordering::Relaxed)))?;
        let result = work(address);
        drop(ending);
        // If the server failed, that is why the clients did.
        join(serving).and(result)
    })
}

/// A sysctl under `net.ipv4`, such as `tcp_congestion_control`.
pub fn sysctl(name: &str) -> Option<String> {
    Some(std::fs::read_to_string(format!("/proc/sys/net/ipv4/{name}")).ok()?.trim().into())
}
