//! Scheduling latency: how long after a message was due its sleeping receivers get to run.
//!
//! One thread multicasts on loopback at a steady rate, and each packet wakes every receiver. All
//! these threads have the priority under test, and each drives a node of its own, so no other
//! thread stands between the kernel and the measurement.

mod receiver;
mod sender;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use std::{hint, thread};

use fanwire::{Node, Priority, Reactor, Settings, Transport};
use fanwire_sys::{allowed_cpus, confine_to_cpus, monotonic_ns};

use crate::workers::{SetOnDrop, join, start};
use crate::{Distribution, Error, Result, process};

/// Each core is asked for at most this many wake-ups a second, which leaves most of it idle.
pub const WAKES_PER_CORE: u64 = 10_000;

const TOPIC: &str = "jitter";
const MOST_SLICES: u64 = 200;
const STARVATION_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// One measurement to make.
#[derive(Clone, Copy, Debug)]
pub struct JitterCase {
    pub priority: Priority,
    pub receivers: usize,
    /// How many of the process's cores the case runs on.
    pub cores: usize,
    /// Threads at normal priority that only use the CPU.
    pub load: usize,
    /// Messages a second.
    pub rate: u64,
    pub duration: Duration,
}

#[derive(Clone, Debug)]
pub struct JitterResult {
    /// A sample for each message and receiver.
    pub latency: Distribution,
    /// The time that each entry of `worst_ns` covers.
    pub slice: Duration,
    /// The worst latency of the messages that were due in each slice.
    pub worst_ns: Vec<u64>,
    /// Messages that did not reach a receiver whole, over all receivers.
    pub lost: u64,
    /// How often a real-time sender paused because ordinary threads were not running.
    pub pauses: u64,
}

/// What the threads of one case have in common.
#[derive(Debug)]
struct Shared {
    case: JitterCase,
    stop: fn() -> bool,
    is_over: AtomicBool,
    /// When a thread of normal priority last ran on the case's cores.
    last_normal_run: AtomicU64,
}

impl Shared {
    fn should_end(&self) -> bool {
        self.is_over.load(Ordering::Relaxed) || (self.stop)()
    }
}

/// The number of cores that a case may use.
pub fn available_cores() -> Result<usize> {
    Ok(allowed_cpus().map_err(Error::system("list the cores"))?.len())
}

impl JitterCase {
    /// The highest rate that is allowed.
    pub fn rate_limit(&self) -> u64 {
        (WAKES_PER_CORE * self.cores as u64 / (self.receivers as u64 + 1)).min(WAKES_PER_CORE)
    }

    pub fn check(&self) -> Result<()> {
        if !(1..=self.rate_limit()).contains(&self.rate) {
            let (JitterCase { rate, receivers, .. }, limit) = (*self, self.rate_limit());
            return Err(Error::WakeRate { rate, receivers, limit });
        }
        if self.receivers == 0 || self.messages() == 0 {
            return Err(Error::NothingToMeasure);
        }
        Ok(())
    }

    fn messages(&self) -> u64 {
        (self.duration.as_secs_f64() * self.rate as f64) as u64
    }

    /// The length of a slice. It spans a whole number of messages, so that no slice is empty.
    fn slice(&self) -> Duration {
        let messages = self.messages().div_ceil(MOST_SLICES);
        Duration::from_nanos((messages.saturating_mul(1_000_000_000)).div_ceil(self.rate))
    }

    /// Runs the case, or as much of it as `stop` allows. A priority that is not permitted gives
    /// [`Error::Priority`].
    pub fn measure(&self, stop: fn() -> bool) -> Result<JitterResult> {
        self.check()?;
        let last_normal_run = monotonic_ns().into();
        let shared = Shared { case: *self, stop, is_over: false.into(), last_normal_run };
        // The case runs on new threads, so that the caller keeps its cores and its priority.
        thread::scope(|scope| {
            join(start(scope, || self.take_priority())?)?;
            join(start(scope, || run_case(&shared))?)
        })
    }

    fn take_priority(&self) -> Result<()> {
        process::tighten_timers();
        self.priority.apply().map_err(Error::Priority)
    }
}

fn run_case(shared: &Shared) -> Result<JitterResult> {
    let case = &shared.case;
    let mut cpus = allowed_cpus().map_err(Error::system("list the cores"))?;
    cpus.truncate(case.cores);
    confine_to_cpus(&cpus).map_err(Error::system("move to the chosen cores"))?;
    let settings = Settings::new().domain(process::run_id()?).transport(Transport::Multicast);
    let open = || Node::open(settings.clone().reactor(Reactor::Caller));
    // Opening or closing a node wakes every other node, so both happen on this thread, at normal
    // priority.
    let nodes = (0..case.receivers).map(|_| open()).collect::<fanwire::Result<Vec<_>>>()?;
    let subscribers = nodes.iter().map(|node| node.subscribe(TOPIC));
    let mut subscribers = subscribers.collect::<fanwire::Result<Vec<_>>>()?;
    let sending = open()?;

    thread::scope(|scope| {
        let ending = SetOnDrop(&shared.is_over);
        let receive = |subscriber| start(scope, move || receiver::receive(subscriber, shared));
        let receivers = subscribers.iter_mut().map(receive).collect::<Result<Vec<_>>>()?;
        let sender = start(scope, || sender::send(&sending, shared))?;
        for _ in 0..case.load {
            start(scope, || {
                while !shared.should_end() {
                    hint::black_box(());
                }
            })?;
        }
        while !sender.is_finished() {
            shared.last_normal_run.store(monotonic_ns(), Ordering::Relaxed);
            thread::sleep(STARVATION_CHECK_INTERVAL);
        }
        // Let the last message be timed before the close disturbs the receivers. If that message
        // was lost, the close repairs it.
        thread::sleep(STARVATION_CHECK_INTERVAL);
        sending.close();
        drop(ending);
        let received = receivers.into_iter().map(join).collect::<Result<Vec<_>>>()?;
        Ok(combine(case, join(sender)?, &received))
    })
}

fn combine(
    case: &JitterCase,
    sent: sender::SenderResult,
    received: &[receiver::ReceiverResult],
) -> JitterResult {
    let counts = received.iter().flat_map(|one| one.recorder.distribution().counts().to_vec());
    let latency = Distribution::from(counts.collect::<Vec<_>>());
    let worst_in = |slice| received.iter().map(|one| one.worst_ns[slice]).max();
    let slices = (0..MOST_SLICES as usize).filter_map(worst_in);
    let mut worst_ns: Vec<u64> = slices.collect();
    worst_ns.truncate(worst_ns.iter().rposition(|&worst| worst > 0).map_or(0, |last| last + 1));
    let lost = (sent.measured * case.receivers as u64).saturating_sub(latency.samples());
    JitterResult { latency, slice: case.slice(), worst_ns, lost, pauses: sent.pauses }
}
