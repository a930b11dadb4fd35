//! How a run waits, and when it gives up.

use std::time::{Duration, Instant};

use crate::{Error, Result};

/// The longest sleep between two checks of the stop flag and the timeout.
pub(crate) const MAX_SLEEP: Duration = Duration::from_millis(50);
const SPINS_PER_CLOCK_READ: u32 = 256;
/// How long a stopped run may still wait, to collect what it has measured.
const STOP_GRACE: Duration = Duration::from_secs(1);

/// What a client or a server does while it has nothing to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitMode {
    /// Polls without pause. Meant for a caller-driven node.
    Spin,
    /// Sleeps in the library's blocking calls.
    Block,
}

/// How a client or a server behaves.
#[derive(Clone, Copy, Debug)]
pub struct RunOptions<'a> {
    /// The prefix of the run's topics. A client and its servers need the same prefix.
    pub topic: &'a str,
    pub idle: WaitMode,
    /// The longest wait for the other side to appear or to make progress.
    pub timeout: Option<Duration>,
    /// Says whether to end the run early. A client still reports what it has measured.
    pub stop: fn() -> bool,
}

impl RunOptions<'_> {
    #[inline]
    pub(crate) fn stopped(&self) -> bool {
        (self.stop)()
    }

    pub(crate) fn topic(&self, suffix: &str) -> String {
        format!("{}.{suffix}", self.topic)
    }
}

/// Bounds one wait. It reads the clock seldom when spinning, and never if the wait is short.
#[derive(Debug)]
pub(crate) struct WaitTimer<'a> {
    options: &'a RunOptions<'a>,
    spins: u32,
    since: Option<Instant>,
}

impl<'a> WaitTimer<'a> {
    #[inline]
    pub fn new(options: &'a RunOptions<'a>) -> WaitTimer<'a> {
        WaitTimer { options, spins: 0, since: None }
    }

    /// Fails if the wait is over. Call it after each attempt that came to nothing.
    #[inline]
    pub fn check(&mut self) -> Result<()> {
        self.spins = self.spins.wrapping_add(1);
        if self.options.idle == WaitMode::Spin && !self.spins.is_multiple_of(SPINS_PER_CLOCK_READ) {
            return Ok(());
        }
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        match self.options.timeout {
            _ if self.options.stopped() && waited >= STOP_GRACE => Err(Error::Interrupted),
            Some(timeout) if waited >= timeout => Err(Error::Stalled(timeout)),
            _ => Ok(()),
        }
    }
}
