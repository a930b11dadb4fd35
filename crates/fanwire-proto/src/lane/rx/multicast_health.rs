//! Whether a lane's group reaches this node (wire format, "When multicast fails").

use std::time::Duration;

use crate::base::time::Time;

/// The publisher sends each probe both ways. Even at 50% loss, chance drops this many of the one
/// kind in a row only once in 65,000 tries.
const MISSES: u32 = 16;

/// Probes that queued up while this node was busy count for no more than one.
const SILENCE: Duration = Duration::from_millis(150);

/// The two halves of a probe arrive within this of each other.
const PAIRED: Duration = Duration::from_millis(10);

/// After a failure the group must be heard for this long, and twice as long after each next one.
const FIRST_TRIAL: Duration = Duration::from_secs(2);
const LONGEST_TRIAL: Duration = Duration::from_secs(64);

/// A trial starts again after a longer silence than this. The publisher tries once a second.
const LAPSE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(crate) struct MulticastHealth {
    pub multicast_down: bool,
    last_heard: Time,
    heard_since_probe: bool,
    /// The probes in a row that came by unicast alone, and when the first did.
    misses: (u32, Time),
    /// Since when the group has been heard again, and for how long it must be.
    trial: (Option<Time>, Duration),
}

impl MulticastHealth {
    pub fn new(multicast_down: bool) -> Self {
        let (misses, trial) = ((0, Time::ZERO), (None, Duration::ZERO));
        Self { multicast_down, last_heard: Time::ZERO, heard_since_probe: false, misses, trial }
    }

    pub fn is_suspect(&self) -> bool {
        self.misses.0 > 0
    }

    /// Whether the group has ever been given up on this lane.
    pub fn has_failed(&self) -> bool {
        !self.trial.1.is_zero()
    }

    /// A packet has come by multicast. Returns whether that ends a deafness.
    #[inline]
    pub fn on_multicast(&mut self, now: Time) -> bool {
        let before = std::mem::replace(&mut self.last_heard, now);
        (self.heard_since_probe, self.misses.0) = (true, 0);
        if !self.multicast_down {
            return false;
        }
        self.trial.0.take_if(|_| now - before > LAPSE);
        self.multicast_down = now - *self.trial.0.get_or_insert(now) < self.trial.1;
        !self.multicast_down
    }

    /// A heartbeat has come by unicast. Returns whether that makes the lane deaf.
    pub fn on_probe(&mut self, now: Time) -> bool {
        let paired = std::mem::take(&mut self.heard_since_probe) && now - self.last_heard < PAIRED;
        if self.multicast_down || paired {
            return false;
        }
        self.misses = (self.misses.0 + 1, if self.is_suspect() { self.misses.1 } else { now });
        self.multicast_down = self.misses.0 >= MISSES && now - self.misses.1 >= SILENCE;
        if self.multicast_down {
            self.misses.0 = 0;
            self.trial = (None, (self.trial.1 * 2).clamp(FIRST_TRIAL, LONGEST_TRIAL));
        }
        self.multicast_down
    }
}
