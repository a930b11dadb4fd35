//! The thread that wakes the receivers. A message holds two times: when it was due, and when the
//! measurement began. During the warm-up, the second time lies in the far future.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use fanwire::{Node, Priority, Publisher};
use fanwire_sys::monotonic_ns;

use super::{STARVATION_CHECK_INTERVAL, Shared, TOPIC};
use crate::schedule::Schedule;
use crate::wait::MAX_SLEEP;
use crate::{Error, Limit, Result};

const WARMUP: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(30);

/// A thread of normal priority that has not run for this long is being starved.
const STARVED_NS: u64 = 100_000_000;

#[derive(Debug, Default)]
pub(super) struct SenderResult {
    pub measured: u64,
    pub pauses: u64,
}

pub(super) fn send(node: &Node, shared: &Shared) -> Result<SenderResult> {
    let mut publisher = node.publisher(TOPIC)?;
    await_receivers(&publisher, shared)?;
    shared.case.take_priority()?;
    let mut sent = SenderResult::default();
    let mut round = |duration, is_measured: bool| {
        let start = monotonic_ns();
        let origin = if is_measured { start } else { u64::MAX };
        let mut schedule = Schedule::new(start, Limit::duration(duration), Some(shared.case.rate));
        while let Some(due) = schedule.next_due(monotonic_ns()).filter(|_| !shared.should_end()) {
            thread::sleep(Duration::from_nanos(due.saturating_sub(monotonic_ns())));
            sent.pauses += u64::from(pause_if_starving(shared));
            let message = [due, origin].map(u64::to_le_bytes);
            publisher.publish_timeout(message.as_flattened(), TIMEOUT)?;
            sent.measured += u64::from(is_measured);
        }
        Ok::<(), Error>(())
    };
    round(WARMUP, false)?;
    round(shared.case.duration, true)?;
    Ok(sent)
}

fn await_receivers(publisher: &Publisher, shared: &Shared) -> Result<()> {
    let began = Instant::now();
    loop {
        match publisher.wait_for_subscribers(shared.case.receivers, MAX_SLEEP) {
            Err(fanwire::Error::TimedOut) if shared.should_end() => return Err(Error::Interrupted),
            Err(fanwire::Error::TimedOut) if began.elapsed() < TIMEOUT => {}
            Err(fanwire::Error::TimedOut) => return Err(Error::NoMulticast(TIMEOUT)),
            result => return Ok(result?),
        }
    }
}

/// Waits while threads of normal priority are being starved, and returns whether it had to.
/// Receivers run only when they are sent something, so this frees the cores of real-time work.
fn pause_if_starving(shared: &Shared) -> bool {
    let is_starved = || {
        monotonic_ns().saturating_sub(shared.last_normal_run.load(Ordering::Relaxed)) > STARVED_NS
    };
    let must = matches!(shared.case.priority, Priority::RealTime(_)) && is_starved();
    while must && is_starved() && !shared.should_end() {
        thread::sleep(STARVATION_CHECK_INTERVAL);
    }
    must
}

#[cfg(test)]
mod tests {
    use super::super::JitterCase;
    use super::*;

    fn starved(priority: Priority) -> Shared {
        let case =
            JitterCase { priority, receivers: 1, cores: 1, load: 0, rate: 1, duration: WARMUP };
        Shared { case, stop: || false, is_over: false.into(), last_normal_run: 0.into() }
    }

    #[test]
    fn a_real_time_sender_waits_until_an_ordinary_thread_has_run() {
        assert!(!pause_if_starving(&starved(Priority::Raised(1))));
        let shared = starved(Priority::RealTime(1));
        thread::scope(|scope| {
            let sender = scope.spawn(|| {
                (pause_if_starving(&shared), shared.last_normal_run.load(Ordering::Relaxed))
            });
            thread::sleep(STARVATION_CHECK_INTERVAL);
            shared.last_normal_run.store(u64::MAX, Ordering::Relaxed);
            assert_eq!(sender.join().unwrap().1, u64::MAX);
        });
        assert!(!pause_if_starving(&shared));
    }
}
