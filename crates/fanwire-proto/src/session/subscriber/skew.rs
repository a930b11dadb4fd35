//! Tells a lane's real gaps from those that the other network may yet fill (wire format, "Two
//! networks"). Each network keeps packets in order, so a gap is real once both have passed it.

use std::ops::Range;
use std::time::Duration;

use super::Inbound;
use crate::base::time::Time;
use crate::transport::LineProgress;

#[derive(Debug)]
pub(crate) struct Skew {
    /// No packet below this is still on its way. With one network, that goes for all.
    passed: u64,
    /// The gaps below this have been found real.
    confirmed: u64,
    patience: Duration,
    /// Every packet below this has come on each network, or never will.
    reach: [u64; 2],
    /// When each network, if it stays behind and brings nothing, is no longer waited for.
    silent_at: [Time; 2],
}

impl Skew {
    pub const ONE_NETWORK: Self = Self {
        passed: u64::MAX,
        confirmed: u64::MAX,
        patience: Duration::ZERO,
        reach: [0; 2],
        silent_at: [Time::NEVER; 2],
    };

    /// The longest to wait for the packets below `sent`, if the other network may still bring them.
    #[inline]
    pub fn wait_for(&self, sent: u64) -> Option<Duration> {
        (sent > self.passed).then_some(self.patience)
    }

    /// Whether a missing packet had not been found lost on both.
    pub fn was_awaited(&self, number: u64) -> bool {
        number >= self.confirmed
    }

    /// Returns the packets whose gaps have now turned out real. `high_water_mark` is where gaps end.
    pub fn on_line_progress(
        &mut self,
        now: Time,
        progress: LineProgress,
        high_water_mark: u64,
    ) -> Range<u64> {
        let Some(patience) = progress.max_skew else {
            return std::mem::replace(self, Self::ONE_NETWORK).confirmed..high_water_mark;
        };
        let (this, other) = (progress.network as usize, progress.network.other() as usize);
        if progress.high_water.sent >= self.reach[this] {
            (self.reach[this], self.silent_at[this]) = (progress.high_water.sent, Time::NEVER);
        }
        for (one, ahead) in [(this, other), (other, this)] {
            if self.reach[one] < self.reach[ahead] {
                self.silent_at[one] = self.silent_at[one].min(now + patience);
            }
        }
        let living = (0..2).filter(|&network| now < self.silent_at[network]);
        self.passed = living.map(|network| self.reach[network]).min().unwrap_or(u64::MAX);
        let before = if self.confirmed == u64::MAX { high_water_mark } else { self.confirmed };
        (self.confirmed, self.patience) = (before.max(self.passed), patience);
        before..self.confirmed
    }
}

impl Inbound {
    /// A copy of one of a lane's packets has come. A first copy is handed over after this.
    pub fn on_line_progress(&mut self, now: Time, progress: LineProgress) {
        let Some(source) = self.publishers.get_mut(&progress.publisher) else { return };
        if let Some((session, _)) = source.live_session() {
            session.on_line_progress(now, progress, &mut self.common.rng);
            self.due = self.due.min(source.deadline());
        }
    }
}
