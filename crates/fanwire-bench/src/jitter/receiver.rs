//! A thread that sleeps until a message comes, and records how late it woke.

use std::sync::atomic::Ordering;

use fanwire::{Event, Subscriber};
use fanwire_sys::monotonic_ns;

use super::{MOST_SLICES, Shared};
use crate::wait::MAX_SLEEP;
use crate::{Recorder, Result};

#[derive(Debug)]
pub(super) struct ReceiverResult {
    pub recorder: Recorder,
    pub worst_ns: [u64; MOST_SLICES as usize],
}

pub(super) fn receive(subscriber: &mut Subscriber, shared: &Shared) -> Result<ReceiverResult> {
    let (mut recorder, mut worst_ns) = (Recorder::new(), [0; MOST_SLICES as usize]);
    recorder.reset();
    let slice_ns = shared.case.slice().as_nanos() as u64;
    loop {
        let message = match subscriber.recv_timeout(MAX_SLEEP) {
            Ok(Event::Message(message)) => message,
            // The priority is raised only here, so that the many nodes find each other at normal
            // priority.
            Ok(Event::Start(_)) => {
                shared.case.take_priority()?;
                continue;
            }
            Err(fanwire::Error::TimedOut) if shared.is_over.load(Ordering::Relaxed) => break,
            Ok(_) | Err(fanwire::Error::TimedOut) => continue,
            Err(error) => return Err(error.into()),
        };
        let now = monotonic_ns();
        let (&[due, origin], []) = message.data.as_chunks() else { continue };
        let [due, origin] = [due, origin].map(u64::from_le_bytes);
        if due > origin {
            let late = now.saturating_sub(due);
            recorder.record(late);
            let slice = ((due - origin - 1) / slice_ns).min(MOST_SLICES - 1) as usize;
            worst_ns[slice] = late.max(worst_ns[slice]);
        }
    }
    Ok(ReceiverResult { recorder, worst_ns })
}
