//! When a flow was active, and when it fell silent.

use serde::Serialize;

const LISTED_SILENCES: usize = 10;

/// The times of the earliest and the latest packet, which need not come in order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Period {
    pub first: u64,
    pub last: u64,
}

impl Default for Period {
    fn default() -> Self {
        Self { first: u64::MAX, last: 0 }
    }
}

impl Period {
    /// Includes a packet's time, and returns the time since the packet before.
    #[inline]
    pub fn include(&mut self, time: u64) -> u64 {
        let pause = if self.first > self.last { 0 } else { time.saturating_sub(self.last) };
        *self = Self { first: self.first.min(time), last: self.last.max(time) };
        pause
    }

    pub fn start(self, origin: u64) -> u64 {
        self.first.min(self.last).saturating_sub(origin)
    }

    pub fn duration(self) -> u64 {
        self.last.saturating_sub(self.first)
    }
}

/// A time with no packet from the sender, not even a heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Silence {
    pub start_ns: u64,
    pub duration_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Activity {
    pub start_ns: u64,
    pub duration_ns: u64,
    /// How many silences were longer than [`Options::silence_ns`](crate::Options::silence_ns).
    pub silences: u64,
    pub longest_silence_ns: u64,
    /// The longest of these silences, in order of time.
    pub longest_silences: Vec<Silence>,
}

#[derive(Debug)]
pub(crate) struct ActivityTracker {
    threshold: u64,
    period: Period,
    found: Activity,
}

impl ActivityTracker {
    pub fn new(threshold: u64) -> Self {
        Self { threshold, period: Period::default(), found: Activity::default() }
    }

    #[inline]
    pub fn on_packet(&mut self, time: u64) {
        let (pause, found) = (self.period.include(time), &mut self.found);
        found.longest_silence_ns = found.longest_silence_ns.max(pause);
        if pause > self.threshold {
            found.silences += 1;
            let longest = &mut found.longest_silences;
            let at = longest.partition_point(|other| other.duration_ns >= pause);
            longest.insert(at, Silence { start_ns: time - pause, duration_ns: pause });
            longest.truncate(LISTED_SILENCES);
        }
    }

    pub fn finish(mut self, origin: u64) -> Activity {
        let longest = &mut self.found.longest_silences;
        longest.iter_mut().for_each(|silence| silence.start_ns -= origin);
        longest.sort_by_key(|silence| silence.start_ns);
        let (start_ns, duration_ns) = (self.period.start(origin), self.period.duration());
        Activity { start_ns, duration_ns, ..self.found }
    }
}
