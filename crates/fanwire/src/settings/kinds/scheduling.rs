//! The settings `priority` and `idle`: a word, which may have an argument after a colon.

use std::time::Duration;
use std::{fmt, hint, io, thread};

use super::Kind;
use crate::settings::units;

/// The level of `raised` and of `real-time` when none is given.
const DEFAULT_LEVEL: u8 = 10;
const LONGEST_SPIN: Duration = Duration::from_secs(60);

/// How urgently the kernel runs a node's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Priority {
    /// As the thread that opens the node.
    Normal,
    /// A larger share of a busy core: a nice value of minus this, from 1 to 20.
    Raised(u8),
    /// Ahead of every ordinary thread: `SCHED_FIFO` at this level, from 1 to 99.
    RealTime(u8),
}

impl Priority {
    /// Gives the calling thread this priority: for one that drives a node, or reads from it.
    ///
    /// # Errors
    ///
    /// If the level is out of range, or the process is not permitted. The message has the remedy.
    pub fn apply(self) -> io::Result<()> {
        let invalid = |reason| io::Error::new(io::ErrorKind::InvalidInput, reason);
        Priorities.check(&self).map_err(invalid)?;
        match self {
            Self::Normal => Ok(()),
            Self::Raised(steps) => fanwire_sys::raise_priority(steps),
            Self::RealTime(level) => fanwire_sys::run_in_real_time(level),
        }
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Normal => f.pad("normal"),
            Self::Raised(steps) => f.pad(&format!("raised:{steps}")),
            Self::RealTime(level) => f.pad(&format!("real-time:{level}")),
        }
    }
}

/// What a node does while it has nothing to do. A subscriber's blocking calls do the same, as do
/// all those of a caller-driven node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Idle {
    /// Sleep until woken.
    Sleep,
    /// Keep polling, which takes a whole core for each thread that waits.
    Spin,
    /// Keep polling, but let other threads have the core in between.
    Yield,
    /// Spin for this long after each message, and then sleep.
    SpinFor(Duration),
}

impl Idle {
    /// How long a thread keeps polling before it sleeps, if it polls at all.
    #[inline]
    pub(crate) fn spin_duration(self) -> Option<Duration> {
        match self {
            Self::Sleep => None,
            Self::Spin | Self::Yield => Some(Duration::MAX),
            Self::SpinFor(time) => Some(time),
        }
    }

    /// Pauses between two polls.
    #[inline]
    pub(crate) fn pause(self) {
        if self == Self::Yield { thread::yield_now() } else { hint::spin_loop() }
    }
}

impl fmt::Display for Idle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sleep => f.pad("sleep"),
            Self::Spin => f.pad("spin"),
            Self::Yield => f.pad("yield"),
            Self::SpinFor(time) => f.pad(&format!("spin:{}", units::format_duration(*time))),
        }
    }
}

fn split_argument(text: &str) -> (String, Option<&str>) {
    let (word, argument) = text.split_once(':').map_or((text, None), |(w, f)| (w, Some(f.trim())));
    (word.trim().to_ascii_lowercase(), argument)
}

pub(in crate::settings) struct Priorities;

impl Kind for Priorities {
    type Value = Priority;

    fn accepts(&self) -> String {
        "normal, raised, raised:1 to raised:20, real-time, or real-time:1 to real-time:99".into()
    }

    fn parse(&self, text: &str) -> Result<Priority, String> {
        let (word, argument) = split_argument(text);
        match (word.as_str(), argument.map_or(Ok(DEFAULT_LEVEL), str::parse)) {
            ("normal", _) if argument.is_none() => Ok(Priority::Normal),
            ("raised", Ok(steps)) => Ok(Priority::Raised(steps)),
            ("real-time" | "realtime", Ok(level)) => Ok(Priority::RealTime(level)),
            _ => Err(self.mismatch()),
        }
    }

    fn show(&self, value: &Priority) -> Option<String> {
        Some(value.to_string())
    }

    fn check(&self, value: &Priority) -> Result<(), String> {
        use Priority::{Normal, Raised, RealTime};
        self.require(matches!(value, Normal | Raised(1..=20) | RealTime(1..=99)))
    }
}

pub(in crate::settings) struct IdleStrategies;

impl Kind for IdleStrategies {
    type Value = Idle;

    fn accepts(&self) -> String {
        format!("sleep, spin, yield, or spin:1us to {}", Idle::SpinFor(LONGEST_SPIN))
    }

    fn parse(&self, text: &str) -> Result<Idle, String> {
        let (word, argument) = split_argument(text);
        match (word.as_str(), argument) {
            ("sleep", None) => Ok(Idle::Sleep),
            ("spin", None) => Ok(Idle::Spin),
            ("yield", None) => Ok(Idle::Yield),
            ("spin", Some(time)) => {
                units::parse_duration(time).map(Idle::SpinFor).map_err(|error| error.to_string())
            }
            _ => Err(self.mismatch()),
        }
    }

    fn show(&self, value: &Idle) -> Option<String> {
        Some(value.to_string())
    }

    fn check(&self, value: &Idle) -> Result<(), String> {
        let Idle::SpinFor(time) = value else { return Ok(()) };
        self.require((Duration::from_micros(1)..=LONGEST_SPIN).contains(time))
    }
}
