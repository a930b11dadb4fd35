//! How a publisher's packets reach one subscriber, as listings and statistics show it.

use std::fmt;

/// How a publisher's packets reach one subscriber. It displays as one word: `multicast`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reception {
    /// Not at all: the subscriber has left, or was left behind and has not joined again.
    Absent = 0,
    /// By multicast.
    Multicast = 1,
    /// By unicast, as the settings chose.
    Unicast = 2,
    /// By TCP.
    Tcp = 3,
    /// Through shared memory.
    Shm = 4,
    /// By unicast, because multicast does not reach it.
    Fallback = 5,
    /// Only as repairs: multicast does not reach it, and the settings allow nothing else.
    RepairsOnly = 6,
    /// In a way of a later release.
    Unknown = 255,
}

impl Reception {
    /// Whether multicast is meant to reach it, and does not.
    pub fn lacks_multicast(self) -> bool {
        matches!(self, Self::Fallback | Self::RepairsOnly)
    }
}

impl fmt::Display for Reception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Absent => "absent",
            Self::Multicast => "multicast",
            Self::Unicast => "unicast",
            Self::Tcp => "tcp",
            Self::Shm => "shm",
            Self::Fallback => "fallback",
            Self::RepairsOnly => "repairs",
            Self::Unknown => "unknown",
        })
    }
}
