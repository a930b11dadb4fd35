//! The setting `transport`, as applications see it.

use std::fmt;

use super::config::Transport as Fixed;

/// How messages travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transport {
    /// What the other side has chosen. If that is `Auto` too: shared memory on this host,
    /// multicast where it is seen to work, and otherwise unicast.
    Auto,
    /// Reliable UDP multicast.
    Multicast,
    /// Reliable UDP, with a copy for each subscribing node.
    Unicast,
    /// A TCP connection from each subscribing node.
    Tcp,
    /// Shared memory, for processes of the same user on this host.
    Shm,
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.fixed().map_or("auto".into(), |fixed| fixed.to_string()))
    }
}

impl Transport {
    #[doc(hidden)]
    pub fn fixed(self) -> Option<Fixed> {
        Self::FIXED.into_iter().find(|(own, _)| *own == self).map(|(_, fixed)| fixed)
    }

    #[doc(hidden)]
    pub fn of(fixed: Option<Fixed>) -> Self {
        let found = Self::FIXED.into_iter().find(|(_, other)| Some(*other) == fixed);
        found.map_or(Self::Auto, |(own, _)| own)
    }

    const FIXED: [(Self, Fixed); 4] = [
        (Self::Multicast, Fixed::Multicast),
        (Self::Unicast, Fixed::Unicast),
        (Self::Tcp, Fixed::Tcp),
        (Self::Shm, Fixed::Shm),
    ];
}
