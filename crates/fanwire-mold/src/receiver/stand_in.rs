//! The thread that reads a receiver's sockets while the application is busy elsewhere.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::Shared;
use crate::worker::{Bell, lock};

/// The socket's buffer covers an absence of up to twice this.
const ABSENCE: Duration = Duration::from_millis(4);

/// The application may free memory without a visit, and so make a request due unannounced.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn run(Shared { intake, visits }: &Shared, bell: &Bell) {
    let mut poll = lock(intake).descriptors();
    bell.watch(&mut poll);
    let mut seen = None;
    while !bell.says_stop() {
        let visits = visits.load(Relaxed);
        if seen.replace(visits) != Some(visits) {
            thread::sleep(ABSENCE);
            continue;
        }
        // An application that waits for a message holds the lock, so an idle feed wakes nobody.
        let mut intake = lock(intake);
        if intake.has_ended() {
            return;
        }
        let turned = intake.turn(Duration::ZERO);
        let pause = intake.pause(LONGEST_PAUSE);
        drop(intake);
        // The application meets the same error on its next visit, and can report it.
        if turned.and_then(|()| poll.wait(Some(pause))).is_err() {
            thread::sleep(LONGEST_PAUSE);
        }
    }
}
