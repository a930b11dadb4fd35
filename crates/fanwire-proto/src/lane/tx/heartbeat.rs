//! When a lane sends heartbeats (wire format, "Heartbeats").

use std::time::Duration;

use super::traffic::LaneRole;
use crate::base::time::Time;

/// The loss of a data lane's last packet is noticed after this long.
const FIRST_INTERVAL: Duration = Duration::from_micros(500);

/// The receiver of a control or replay lane answers at once, and thousands of such lanes may start
/// together, so their heartbeats start later and back off faster.
const FIRST_UNICAST_INTERVAL: Duration = Duration::from_millis(2);

/// Packets that come at least this often show each other's loss. A heartbeat between them would
/// only double the packets and the wake-ups, so the first waits for a few of their gaps.
const MAX_STEADY_GAP: Duration = Duration::from_millis(1);
const STEADY_GAPS: u32 = 4;
const MAX_STEADY_INTERVAL: Duration = Duration::from_millis(2);

const MAX_INTERVAL: Duration = Duration::from_millis(50);

/// The longest interval while a lane is held back. A live receiver then answers several times
/// before it would be set aside.
const MAX_WAITING_INTERVAL: Duration = Duration::from_millis(16);

/// A lane that has something to announce sends heartbeats this often, however busy it is.
const ANNOUNCE_INTERVAL: Duration = Duration::from_millis(10);

/// Receivers send a Status unasked after a burst. After this many heartbeats, one is overdue.
const BEATS_WITHOUT_REQUEST: u32 = 3;

#[derive(Debug)]
pub(super) struct HeartbeatTimer {
    due: Time,
    beats: u32,
    /// When the last heartbeat left.
    fired_at: Time,
    /// When new packets last left, and how long that was after the ones before.
    last_sent: (Time, Duration),
    first_interval: Duration,
    max_interval: Duration,
    /// The factor by which the interval grows while the publisher waits for a Status.
    backoff_while_waiting: u32,
}

impl HeartbeatTimer {
    const BACKOFF: u32 = 4;

    pub fn new(max_stall: Option<Duration>, role: LaneRole) -> Self {
        // A receiver that waits for its application must say so several times in `max_stall`.
        let max_interval = max_stall
            .map_or(MAX_INTERVAL, |stall| (stall / 16).clamp(FIRST_INTERVAL, MAX_INTERVAL));
        let (first_interval, backoff_while_waiting) = match role {
            LaneRole::Data => (FIRST_INTERVAL, 2),
            _ => (FIRST_UNICAST_INTERVAL.min(max_interval), Self::BACKOFF),
        };
        let (due, fired_at) = (Time::NEVER, Time::ZERO);
        let last_sent = (Time::ZERO, Duration::MAX);
        Self {
            due,
            beats: 0,
            fired_at,
            last_sent,
            first_interval,
            max_interval,
            backoff_while_waiting,
        }
    }

    pub fn max_interval(&self) -> Duration {
        self.max_interval
    }

    pub fn due(&self) -> Time {
        self.due
    }

    #[inline]
    pub fn restart(&mut self, now: Time) {
        self.due = now + self.first_interval;
        self.beats = 0;
    }

    #[inline]
    pub fn on_sent(&mut self, now: Time) {
        let (gap, gap_before) = (now - self.last_sent.0, self.last_sent.1);
        self.last_sent = (now, gap);
        self.restart(now);
        if gap.max(gap_before) <= MAX_STEADY_GAP {
            let steady = (gap.min(gap_before) * STEADY_GAPS).min(MAX_STEADY_INTERVAL);
            self.due = self.due.max(now + steady.min(self.max_interval));
        }
    }

    /// Keeps new packets from putting the next heartbeat off for long.
    pub fn announce(&mut self) {
        self.due = self.due.min(self.fired_at + ANNOUNCE_INTERVAL);
    }

    pub fn keep_running(&mut self, now: Time) {
        if self.due == Time::NEVER {
            self.restart(now);
        }
    }

    /// The lane is held back. No write restarts a ring's timer, so that may have backed off far.
    pub fn start_waiting(&mut self, now: Time) {
        self.keep_running(now);
        self.due = self.due.min(now + MAX_WAITING_INTERVAL);
    }

    pub fn stop(&mut self) {
        self.due = Time::NEVER;
    }

    /// Schedules the next heartbeat, and returns whether this one asks for a Status.
    pub fn fire(&mut self, now: Time, is_waiting: bool, is_held_back: bool) -> bool {
        (self.beats, self.fired_at) = (self.beats.saturating_add(1), now);
        let backoff = if is_waiting { self.backoff_while_waiting } else { Self::BACKOFF };
        let interval = self.first_interval * backoff.pow(self.beats.min(8));
        let ceiling = if is_held_back { MAX_WAITING_INTERVAL } else { MAX_INTERVAL };
        self.due = now + interval.min(ceiling).min(self.max_interval);
        is_waiting || self.beats > BEATS_WITHOUT_REQUEST
    }
}
