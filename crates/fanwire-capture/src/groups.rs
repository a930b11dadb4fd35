//! The rate and the worst burst of each multicast group.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};

use foldhash::HashMap;
use serde::Serialize;

use crate::flow::activity::Period;
use crate::flow::timeline::{Direction, Intervals, Timeline};
use crate::net::Datagram;

const WINDOW_US: u64 = 1000;
const LISTED_SENDERS: usize = 16;

/// The most traffic in any one millisecond. The window slides, so no boundary splits a burst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Burst {
    /// When the millisecond with the most datagrams began.
    pub start_ns: u64,
    pub datagrams: u64,
    /// The most bytes in any millisecond, which need not be the millisecond with the most
    /// datagrams.
    pub payload_bytes: u64,
}

/// The UDP datagrams to one multicast address and port.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub group: SocketAddr,
    /// The first sixteen senders.
    pub senders: Vec<IpAddr>,
    pub datagrams: u64,
    pub payload_bytes: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The mean from the group's first datagram to its last; `None` if no time passed.
    pub datagrams_per_second: Option<f64>,
    pub payload_bits_per_second: Option<f64>,
    pub worst_burst: Burst,
    #[serde(skip)]
    pub timeline: Timeline,
}

/// The datagrams of one microsecond. Counting them together bounds the window.
#[derive(Clone, Copy, Debug, Default)]
struct WindowSlot {
    micros: u64,
    datagrams: u64,
    bytes: u64,
}

#[derive(Debug, Default)]
struct GroupMeter {
    senders: Vec<IpAddr>,
    period: Period,
    total: WindowSlot,
    window: VecDeque<WindowSlot>,
    in_window: WindowSlot,
    worst: Burst,
    timeline: Timeline,
}

impl GroupMeter {
    fn add(&mut self, datagram: &Datagram<'_>) {
        let (sender, bytes) = (datagram.source.ip(), datagram.len as u64);
        if self.senders.len() < LISTED_SENDERS && !self.senders.contains(&sender) {
            self.senders.push(sender);
        }
        self.period.include(datagram.time);
        self.timeline.add(datagram.time, Direction::Forward);

        let micros = datagram.time / 1000;
        // A clock that has been set back empties the window too.
        while let Some(old) = self.window.front()
            && old.micros.abs_diff(micros) >= WINDOW_US
        {
            self.in_window.datagrams -= old.datagrams;
            self.in_window.bytes -= old.bytes;
            self.window.pop_front();
        }
        if self.window.back().is_none_or(|newest| newest.micros < micros) {
            self.window.push_back(WindowSlot { micros, ..WindowSlot::default() });
        }
        let sums = [&mut self.total, &mut self.in_window];
        for sum in self.window.back_mut().into_iter().chain(sums) {
            sum.datagrams += 1;
            sum.bytes += bytes;
        }
        if self.in_window.datagrams > self.worst.datagrams {
            self.worst.datagrams = self.in_window.datagrams;
            self.worst.start_ns = self.window[0].micros * 1000;
        }
        self.worst.payload_bytes = self.worst.payload_bytes.max(self.in_window.bytes);
    }

    fn finish(self, group: SocketAddr, origin: u64) -> Group {
        let duration_ns = self.period.duration();
        let rate = |count: f64| (duration_ns > 0).then(|| count * 1e9 / duration_ns as f64);
        Group {
            group,
            senders: self.senders,
            datagrams: self.total.datagrams,
            payload_bytes: self.total.bytes,
            start_ns: self.period.start(origin),
            duration_ns,
            datagrams_per_second: rate(self.total.datagrams as f64),
            payload_bits_per_second: rate(self.total.bytes as f64 * 8.0),
            worst_burst: Burst {
                start_ns: self.worst.start_ns.saturating_sub(origin),
                ..self.worst
            },
            timeline: self.timeline,
        }
    }
}

#[derive(Debug)]
pub(crate) struct GroupAnalyzer {
    intervals: Intervals,
    meters: HashMap<SocketAddr, GroupMeter>,
}

impl GroupAnalyzer {
    pub fn new(intervals: Intervals) -> Self {
        Self { intervals, meters: HashMap::default() }
    }

    #[inline]
    pub fn add(&mut self, datagram: &Datagram<'_>) {
        if datagram.is_multicast() {
            let new =
                || GroupMeter { timeline: Timeline::new(self.intervals), ..GroupMeter::default() };
            self.meters.entry(datagram.destination).or_insert_with(new).add(datagram);
        }
    }

    pub fn finish(self, origin: u64) -> Vec<Group> {
        let meters = self.meters.into_iter();
        let mut groups: Vec<_> = meters.map(|(group, meter)| meter.finish(group, origin)).collect();
        groups.sort_by_key(|group| group.group);
        groups
    }
}
