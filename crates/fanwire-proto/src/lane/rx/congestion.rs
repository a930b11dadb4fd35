//! Limits a lane's credit to what its path carries (wire format, "Congestion control").
//!
//! Loss alone does not show congestion. So after a loss the window is not halved, but set to what
//! the measured rate needs: that empties a bottleneck's queue, and costs a link with random loss
//! nothing, since such a link has no queue.

use std::cmp::Ordering;
use std::time::Duration;

use crate::base::time::Time;

/// Few enough for a small switch's queue, and enough to keep a status and data both in flight.
const MIN_WINDOW: u64 = 6;

/// Loss always shrinks a window up to this size. On so slow a path, even a millisecond's worth of
/// packets may overflow the queue.
const SMALL_WINDOW: u64 = 24;

/// The window is adjusted once a round. A round has at least this many packets, so that a small
/// window seldom probes for more.
const MIN_ROUND: u64 = 128;
/// A round with heavy loss ends early, but not before this many packets.
const MIN_LOSSY_ROUND: u64 = 24;

const INITIAL_BYTES: usize = 96 << 10;

/// The queueing delay that the window allows for after a loss.
const QUEUE_AFTER_LOSS: Duration = Duration::from_micros(1500);
/// The queueing delay at which the window stops growing.
const MAX_QUEUE: Duration = Duration::from_millis(8);

#[derive(Debug)]
pub(super) struct CongestionControl {
    /// In packets.
    window: u64,
    /// No loss has been seen yet, so the window doubles each round.
    in_slow_start: bool,
    /// `None` before the first packet.
    round_start: Option<Time>,
    arrived: u64,
    lost: u64,
    /// The packets that have arrived since the path was last known to have no queue.
    since_queue_empty: u64,
    /// The time that a region's token ring adds before credit reaches the publisher.
    pub token_round: Duration,
}

impl CongestionControl {
    pub fn new(datagram: usize) -> Self {
        let window = ((INITIAL_BYTES / datagram) as u64).max(MIN_WINDOW);
        Self {
            window,
            in_slow_start: true,
            round_start: None,
            arrived: 0,
            lost: 0,
            since_queue_empty: u64::MAX,
            token_round: Duration::ZERO,
        }
    }

    #[inline]
    pub fn window(&self) -> u64 {
        self.window
    }

    /// Losses before the first arrival are ignored: this node may not have joined the group yet.
    pub fn on_loss(&mut self, packets: u64) {
        self.lost += self.round_start.map_or(0, |_| packets);
    }

    /// Every packet that the publisher had credit for has arrived, so none is queued on the path.
    pub fn on_queue_empty(&mut self) {
        self.since_queue_empty = 0;
    }

    /// `against_credit` compares the packet with the last one that this node gave credit for. A
    /// later packet was sent on another subscriber's credit, and says nothing about the queue.
    /// The window stays within `limit`.
    #[inline]
    pub fn on_arrival(
        &mut self,
        now: Time,
        against_credit: Ordering,
        round_trip: Duration,
        limit: u64,
    ) {
        let round_start = *self.round_start.get_or_insert(now);
        self.arrived += 1;
        self.since_queue_empty = match against_credit {
            Ordering::Less => self.since_queue_empty.saturating_add(1),
            Ordering::Equal => 0,
            Ordering::Greater => u64::MAX,
        };
        let heavy_loss = self.lost > self.window / 8 && self.arrived >= MIN_LOSSY_ROUND;
        if self.arrived >= MIN_ROUND.max(2 * self.window) || heavy_loss {
            self.end_round(now - round_start, round_trip, limit);
            (self.round_start, self.arrived, self.lost) = (Some(now), 0, 0);
        }
    }

    fn end_round(&mut self, elapsed: Duration, round_trip: Duration, limit: u64) {
        // A quarter more than the path holds, as each status covers a quarter of a window.
        let needed = |queue: Duration| {
            let rounds = (round_trip * 5 / 4 + queue).div_duration_f64(elapsed);
            (self.arrived as f64 * rounds) as u64
        };
        self.in_slow_start &= self.lost == 0;
        let grown =
            self.window + if self.in_slow_start { self.window } else { self.window / 8 + 1 };
        let window = if self.lost > 0 && self.since_queue_empty > 2 * self.window {
            let shrunk = self.window - self.window / 8 - 1;
            let ceiling = if self.window <= SMALL_WINDOW { shrunk } else { grown };
            needed(QUEUE_AFTER_LOSS + self.token_round / 2).min(ceiling)
        } else {
            needed(MAX_QUEUE + self.token_round * 2).clamp(self.window, grown)
        };
        self.window = window.min(limit).max(MIN_WINDOW);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs packets `gap_us` apart, of which every `nth` is lost, and returns the window.
    fn window_after(gap_us: u64, nth: u64, is_queue_empty: bool) -> u64 {
        let mut congestion = CongestionControl::new(1472);
        for packet in 1..100_000 {
            congestion.on_loss(u64::from(packet % nth == 0));
            let now = Time::from_nanos(packet * gap_us * 1000);
            let against_credit = if is_queue_empty { Ordering::Equal } else { Ordering::Less };
            congestion.on_arrival(now, against_credit, Duration::from_micros(80), 2048);
        }
        congestion.window()
    }

    #[test]
    fn without_loss_the_window_grows_to_the_socket_or_to_a_bounded_queue() {
        assert_eq!(window_after(2, u64::MAX, false), 2048);
        assert_eq!(window_after(120, u64::MAX, false), 68);
    }

    #[test]
    fn loss_on_a_busy_path_leaves_what_its_rate_needs() {
        assert_eq!(window_after(120, 10, false), MIN_WINDOW);
        assert_eq!(window_after(40, 10, false), 40);
        assert_eq!(window_after(5, 10, false), 320);
    }

    #[test]
    fn loss_on_a_path_with_no_queue_does_not_shrink_the_window() {
        assert_eq!(window_after(120, 10, true), 68);
    }
}
