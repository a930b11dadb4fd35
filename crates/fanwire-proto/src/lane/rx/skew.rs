//! With A/B redundancy, tells a lane's real gaps from those that the slower network may yet fill
//! (wire format, "Two networks"). Each network keeps packets in order, so a gap is real once both
//! have passed it.

use std::ops::Range;
use std::time::Duration;

use crate::base::time::Time;
use crate::transport::LineProgress;

#[derive(Debug)]
pub(super) struct SkewTracker {
    /// No packet below this is still in flight on a working network.
    passed: u64,
    /// The gaps below this have been confirmed as losses.
    confirmed: u64,
    /// The longest that one network is waited for.
    max_skew: Duration,
    /// For each network: every packet below this has come on it, or never will.
    high_water: [u64; 2],
    /// For each network: when it counts as dead, if it stays behind and brings nothing.
    dead_at: [Time; 2],
}

impl SkewTracker {
    /// With one network, every gap is a loss at once.
    pub const ONE_NETWORK: Self = Self {
        passed: u64::MAX,
        confirmed: u64::MAX,
        max_skew: Duration::ZERO,
        high_water: [0; 2],
        dead_at: [Time::NEVER; 2],
    };

    /// How long to wait for the packets below `sent`, if the other network may still bring them.
    #[inline]
    pub fn wait_for(&self, sent: u64) -> Option<Duration> {
        (sent > self.passed).then_some(self.max_skew)
    }

    /// Whether a missing packet is known to be lost on both networks.
    pub fn is_confirmed_loss(&self, number: u64) -> bool {
        number < self.confirmed
    }

    /// Returns the range of packets in which every gap has just been confirmed as a loss.
    pub fn on_line_progress(
        &mut self,
        now: Time,
        progress: LineProgress,
        high_water_mark: u64,
    ) -> Range<u64> {
        let Some(max_skew) = progress.max_skew else {
            return std::mem::replace(self, Self::ONE_NETWORK).confirmed..high_water_mark;
        };
        let (this, other) = (progress.network as usize, progress.network.other() as usize);
        if progress.high_water.sent >= self.high_water[this] {
            (self.high_water[this], self.dead_at[this]) = (progress.high_water.sent, Time::NEVER);
        }
        for (behind, ahead) in [(this, other), (other, this)] {
            if self.high_water[behind] < self.high_water[ahead] {
                self.dead_at[behind] = self.dead_at[behind].min(now + max_skew);
            }
        }
        let working = (0..2).filter(|&network| now < self.dead_at[network]);
        self.passed = working.map(|network| self.high_water[network]).min().unwrap_or(u64::MAX);
        let before = if self.confirmed == u64::MAX { high_water_mark } else { self.confirmed };
        (self.confirmed, self.max_skew) = (before.max(self.passed), max_skew);
        before..self.confirmed
    }
}
