//! Keeps a lane's credit to what its path carries (wire format, "Congestion").
//!
//! Loss alone does not show congestion. So after a loss the window is not halved, but set to what
//! the measured rate needs: that empties a bottleneck's queue, and costs a link with random loss
//! nothing, as it had no queue.

use std::cmp::Ordering;
use std::time::Duration;

use crate::base::time::Time;

/// Few enough for a small switch's queue, and enough to keep a report and data both under way.
const SMALLEST: u64 = 6;

/// Up to here, a millisecond's worth may already be too much for a queue, so loss always shrinks
/// the window.
const SMALL: u64 = 24;

/// A round has at least this many packets, so that a small window probes seldom; one with heavy
/// loss ends after the second figure.
const ROUND: u64 = 128;
const SHORTEST_ROUND: u64 = 24;

const INITIAL_BYTES: usize = 96 << 10;

/// The queue that a window allows for: after a loss, and at most.
const TIGHT: Duration = Duration::from_micros(1500);
const LOOSE: Duration = Duration::from_millis(8);

#[derive(Debug)]
pub(crate) struct CongestionControl {
    window: u64,
    /// No loss has been seen yet, so the window doubles.
    starting: bool,
    /// When the round began; `None` before the first packet.
    began: Option<Time>,
    arrived: u64,
    lost: u64,
    /// Arrivals since all the credit given had arrived, which shows that nothing was queued.
    since_dry: u64,
    /// What the rings of a region add to the time that credit takes. Part of it is spent in queues.
    pub token_round: Duration,
}

impl CongestionControl {
    pub fn new(datagram: usize) -> Self {
        let window = ((INITIAL_BYTES / datagram) as u64).max(SMALLEST);
        Self {
            window,
            starting: true,
            began: None,
            arrived: 0,
            lost: 0,
            since_dry: u64::MAX,
            token_round: Duration::ZERO,
        }
    }

    #[inline]
    pub fn window(&self) -> u64 {
        self.window
    }

    /// What was sent before this node had joined the group is no sign of congestion.
    pub fn on_loss(&mut self, packets: u64) {
        self.lost += self.began.map_or(0, |_| packets);
    }

    /// All the credit that the publisher had has arrived.
    pub fn ran_dry(&mut self) {
        self.since_dry = 0;
    }

    /// `reach` compares the packet with the last that there was credit for. One beyond that was
    /// sent on another member's credit, and shows nothing. The window stays within `most`.
    #[inline]
    pub fn on_arrival(&mut self, now: Time, reach: Ordering, round_trip: Duration, most: u64) {
        let began = *self.began.get_or_insert(now);
        self.arrived += 1;
        self.since_dry = match reach {
            Ordering::Less => self.since_dry.saturating_add(1),
            Ordering::Equal => 0,
            Ordering::Greater => u64::MAX,
        };
        let heavy_loss = self.lost > self.window / 8 && self.arrived >= SHORTEST_ROUND;
        if self.arrived >= ROUND.max(2 * self.window) || heavy_loss {
            self.end_round(now - began, round_trip, most);
            (self.began, self.arrived, self.lost) = (Some(now), 0, 0);
        }
    }

    fn end_round(&mut self, elapsed: Duration, round_trip: Duration, most: u64) {
        // A quarter more than the path holds, as a report covers a quarter of a window.
        let needed = |queue: Duration| {
            let rounds = (round_trip * 5 / 4 + queue).div_duration_f64(elapsed);
            (self.arrived as f64 * rounds) as u64
        };
        self.starting &= self.lost == 0;
        let grown = self.window + if self.starting { self.window } else { self.window / 8 + 1 };
        let window = if self.lost > 0 && self.since_dry > 2 * self.window {
            let most = if self.window <= SMALL { self.window - self.window / 8 - 1 } else { grown };
            needed(TIGHT + self.token_round / 2).min(most)
        } else {
            needed(LOOSE + self.token_round * 2).clamp(self.window, grown)
        };
        self.window = window.min(most).max(SMALLEST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs packets `gap` apart, of which every `nth` is lost, and returns the window.
    fn window_after(gap_us: u64, nth: u64, dry: bool) -> u64 {
        let mut congestion = CongestionControl::new(1472);
        for packet in 1..100_000 {
            congestion.on_loss(u64::from(packet % nth == 0));
            let now = Time::from_nanos(packet * gap_us * 1000);
            let reach = if dry { Ordering::Equal } else { Ordering::Less };
            congestion.on_arrival(now, reach, Duration::from_micros(80), 2048);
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
        assert_eq!(window_after(120, 10, false), SMALLEST);
        assert_eq!(window_after(40, 10, false), 40);
        assert_eq!(window_after(5, 10, false), 320);
    }

    #[test]
    fn loss_on_a_path_that_runs_dry_does_not_shrink_the_window() {
        assert_eq!(window_after(120, 10, true), 68);
    }
}
