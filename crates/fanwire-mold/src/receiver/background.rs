//! The thread that reads a receiver's sockets while the application is busy elsewhere.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::ReceiverState;
use crate::worker::{Doorbell, lock};

/// The thread takes over at most twice this long after the application's last poll. Until then the
/// socket's buffer holds what arrives.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(4);

/// The application may free memory without polling, and so make a request due unannounced.
const MAX_WAIT: Duration = Duration::from_millis(100);

pub(super) fn run(ReceiverState { poller, app_polls }: &ReceiverState, doorbell: &Doorbell) {
    let mut poll = lock(poller).descriptors();
    doorbell.register(&mut poll);
    let mut seen = None;
    while !doorbell.should_stop() {
        let app_polls = app_polls.load(Relaxed);
        if seen.replace(app_polls) != Some(app_polls) {
            thread::sleep(IDLE_CHECK_INTERVAL);
            continue;
        }
        // An application that waits for a message holds the lock, so an idle feed wakes nobody.
        let mut poller = lock(poller);
        if poller.has_ended() {
            return;
        }
        let polled = poller.poll_once(Duration::ZERO);
        let wait = poller.time_to_deadline(MAX_WAIT);
        drop(poller);
        // The application meets the same error on its next poll, and can report it.
        if polled.and_then(|()| poll.wait(Some(wait))).is_err() {
            thread::sleep(MAX_WAIT);
        }
    }
}
