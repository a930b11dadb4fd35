//! Prometheus metrics, served by one thread that holds the reactor only to copy figures.

mod http;
mod text;

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fanwire_sys::Waker;

use self::text::Figures;
use crate::driver::Driver;
use crate::error::{Error, Result};
use crate::reactor::Reactor;
use crate::signal::lock;

/// How long a scrape tries for a caller-driven node, and how often.
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_micros(50);

/// A port that is held, and not yet served.
pub(crate) struct Port {
    listener: TcpListener,
    address: SocketAddr,
    stop: Arc<Waker>,
}

impl Port {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let bound = TcpListener::bind(address).and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener, stop: Arc::new(Waker::new()?) })
        });
        bound.map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::AddrInUse => "give each node its own port in the setting `metrics`",
                ErrorKind::PermissionDenied => "give the setting `metrics` a port above 1023",
                _ => "give the setting `metrics` an address of this host, or 0.0.0.0 for all",
            };
            let cause = io::Error::new(error.kind(), format!("{error}; {remedy}"));
            Error::io(format!("serve metrics at {address}"))(cause)
        })
    }

    pub fn serve(self, driver: Arc<Driver>, domain: u32) -> Result<Metrics> {
        let Self { listener, address, stop } = self;
        let stopped = stop.clone();
        let scrape = move || {
            let figures = Figures::copy(&mut *borrow(&driver)?, domain);
            Some(figures.into_text())
        };
        let builder = thread::Builder::new().name("fanwire-metrics".into());
        let thread = builder.spawn(move || http::serve(&listener, &stopped, scrape));
        let thread = thread.map_err(Error::io("start the thread for metrics"))?;
        Ok(Metrics { address, stop, thread: Mutex::new(Some(thread)) })
    }
}

/// A node's own thread gives way to a waiter. An application does not, and may hold the lock for
/// as long as it has a claim open; waiting in line would also cost it a system call at each release.
fn borrow(driver: &Driver) -> Option<MutexGuard<'_, Reactor>> {
    if driver.threaded.is_some() {
        return driver.lock().ok();
    }
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        match driver.reactor.try_lock() {
            Ok(reactor) => return Some(reactor),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => thread::sleep(RETRY),
        }
    }
    None
}

#[derive(Debug)]
pub(crate) struct Metrics {
    pub address: SocketAddr,
    stop: Arc<Waker>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Metrics {
    /// Waits until the port is free. The caller must not hold the reactor.
    pub fn close(&self) {
        self.stop.wake();
        drop(lock(&self.thread).take().map(JoinHandle::join));
    }
}

impl Drop for Metrics {
    fn drop(&mut self) {
        self.stop.wake();
    }
}
