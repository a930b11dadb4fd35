//! Decides whether a lane's multicast group reaches this node (wire format, "When multicast
//! fails").
//!
//! The publisher probes with two heartbeats, one to the group and one by unicast. Multicast is
//! suspect after a probe that arrives only by unicast, and down after many in a row.

use std::time::Duration;

use crate::base::time::Time;

/// Even at 50% loss, chance drops this many multicast probes in a row only once in 65,000 tries.
const MAX_MISSED_PROBES: u32 = 16;

/// The missed probes must span this long, as many can queue up while this node is busy.
const MIN_SILENCE: Duration = Duration::from_millis(150);

/// The two heartbeats of a probe arrive within this time of each other.
const PROBE_SPREAD: Duration = Duration::from_millis(10);

/// After a failure, multicast must work for this long before it counts as up. Each further failure
/// doubles the time.
const FIRST_HOLD_DOWN: Duration = Duration::from_secs(2);
const MAX_HOLD_DOWN: Duration = Duration::from_secs(64);

/// A longer silence restarts the hold-down. The publisher tries the group once a second.
const MAX_RECOVERY_SILENCE: Duration = Duration::from_secs(3);

/// A probe that follows a pause this long is the first of a series, and the group may have come back
/// meanwhile. This is over twice the longest interval between heartbeats.
const PROBE_PAUSE: Duration = Duration::from_millis(120);

/// A probe's copy on a second network comes within this time, or else after the group's socket has
/// been read.
const COPY_SPREAD: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(crate) struct MulticastHealth {
    is_down: bool,
    last_heard: Time,
    last_probe: Time,
    /// Probes before this time may have overtaken packets of the group.
    overtaking_until: Time,
    heard_since_probe: bool,
    /// The probes in a row that came by unicast alone, and the time of the first.
    missed_probes: u32,
    first_missed: Time,
    /// While multicast is down: since when its packets have been arriving again.
    recovering_since: Option<Time>,
    /// Zero until the first failure.
    hold_down: Duration,
}

impl MulticastHealth {
    pub fn new(is_down: bool) -> Self {
        Self {
            is_down,
            last_heard: Time::ZERO,
            last_probe: Time::ZERO,
            overtaking_until: Time::ZERO,
            heard_since_probe: false,
            missed_probes: 0,
            first_missed: Time::ZERO,
            recovering_since: None,
            hold_down: Duration::ZERO,
        }
    }

    #[inline]
    pub fn is_down(&self) -> bool {
        self.is_down
    }

    #[inline]
    pub fn is_suspect(&self) -> bool {
        self.missed_probes > 0
    }

    /// Whether probes have ever shown multicast to be down on this lane.
    pub fn has_failed(&self) -> bool {
        !self.hold_down.is_zero()
    }

    /// A packet has come by multicast. Returns whether that brings multicast back up.
    #[inline]
    pub fn on_multicast(&mut self, now: Time) -> bool {
        let previous = std::mem::replace(&mut self.last_heard, now);
        (self.heard_since_probe, self.missed_probes) = (true, 0);
        if !self.is_down {
            return false;
        }
        self.recovering_since.take_if(|_| now - previous > MAX_RECOVERY_SILENCE);
        self.is_down = now - *self.recovering_since.get_or_insert(now) < self.hold_down;
        !self.is_down
    }

    /// Whether the probe that has just come may have overtaken packets of the group.
    pub fn may_be_overtaken(&self, now: Time) -> bool {
        now < self.overtaking_until
    }

    /// A heartbeat has come by unicast. Returns whether that takes multicast down.
    pub fn on_probe(&mut self, now: Time) -> bool {
        let previous = std::mem::replace(&mut self.last_probe, now);
        // Only a probe that the group has just failed to match shows that nothing waits there.
        if now - previous >= PROBE_PAUSE || previous < self.last_heard + PROBE_SPREAD {
            self.overtaking_until = now + COPY_SPREAD;
        }
        let is_paired =
            std::mem::take(&mut self.heard_since_probe) && now - self.last_heard < PROBE_SPREAD;
        if self.is_down || is_paired {
            return false;
        }
        if !self.is_suspect() {
            self.first_missed = now;
        }
        self.missed_probes += 1;
        self.is_down =
            self.missed_probes >= MAX_MISSED_PROBES && now - self.first_missed >= MIN_SILENCE;
        if self.is_down {
            (self.missed_probes, self.recovering_since) = (0, None);
            self.hold_down = (self.hold_down * 2).clamp(FIRST_HOLD_DOWN, MAX_HOLD_DOWN);
        }
        self.is_down
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_and_its_copy_show_a_gap_only_once_the_group_has_missed_one() {
        let at = |millis| Time::ZERO + Duration::from_millis(millis);
        let mut health = MulticastHealth::new(true);
        health.on_multicast(at(5000));
        let may_overtake = [5000, 5050, 5050, 5060, 5500].map(|millis| {
            health.on_probe(at(millis));
            health.may_be_overtaken(at(millis))
        });
        assert_eq!(may_overtake, [true, true, true, false, true]);
    }
}
