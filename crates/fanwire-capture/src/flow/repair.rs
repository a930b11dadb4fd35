//! Who asked for repairs, and how long they took.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;

use hdrhistogram::Histogram;
use serde::Serialize;

const MAX_UNANSWERED: usize = 4096;
const SIGNIFICANT_DIGITS: u8 = 2;
/// Longer times count as this in percentiles: about eighteen minutes.
const LONGEST_NS: u64 = 1 << 40;

/// A set of times. The percentiles are within 1%.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Times {
    pub count: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

#[derive(Debug, Default)]
pub(crate) struct TimeHistogram {
    /// Made at the first sample, as most streams never have one.
    histogram: Option<Histogram<u64>>,
    max: u64,
}

impl TimeHistogram {
    pub fn record(&mut self, nanos: u64) {
        self.max = self.max.max(nanos);
        let new = || Histogram::new_with_max(LONGEST_NS, SIGNIFICANT_DIGITS).expect("valid bounds");
        self.histogram.get_or_insert_with(new).saturating_record(nanos);
    }

    pub fn times(&self) -> Option<Times> {
        let histogram = self.histogram.as_ref()?;
        let at = |quantile| histogram.value_at_quantile(quantile).min(self.max);
        Some(Times { count: histogram.len(), p50_ns: at(0.5), p99_ns: at(0.99), max_ns: self.max })
    }
}

/// A receiver that asked for repairs.
#[derive(Clone, Debug, Serialize)]
pub struct Asker {
    pub address: SocketAddr,
    /// The name in its beacons, for a Fanwire node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub requests: u64,
    /// The messages (MoldUDP64) or packets (Fanwire) that the receiver asked for, counting repeats.
    pub asked_for: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Repairs {
    pub requests: u64,
    /// Replies (MoldUDP64), or packets that were sent again (Fanwire).
    pub repairs: u64,
    /// What was missing and never came: messages (MoldUDP64) or packets (Fanwire).
    pub unrepaired: u64,
    /// The time from the packet that showed a gap to the packet that filled it.
    pub repair_time: Option<Times>,
    /// The time from the first request for a range to the repair that carried the range's first
    /// number.
    pub answer_time: Option<Times>,
    /// The receivers that asked, those with the most requests first.
    pub askers: Vec<Asker>,
}

#[derive(Debug, Default)]
pub(crate) struct RepairLog {
    pub repair_time: TimeHistogram,
    pub repairs: u64,
    answer_time: TimeHistogram,
    askers: BTreeMap<SocketAddr, Asker>,
    /// When each range was first asked for, by its first number.
    unanswered: BTreeMap<u64, u64>,
}

impl RepairLog {
    pub fn request(
        &mut self,
        time: u64,
        address: SocketAddr,
        ranges: impl IntoIterator<Item = Range<u64>>,
    ) {
        let new = Asker { address, name: None, requests: 0, asked_for: 0 };
        let asker = self.askers.entry(address).or_insert(new);
        asker.requests += 1;
        for range in ranges {
            asker.asked_for = asker.asked_for.saturating_add(range.end - range.start);
            self.unanswered.entry(range.start).or_insert(time);
            if self.unanswered.len() > MAX_UNANSWERED {
                self.unanswered.pop_first();
            }
        }
    }

    pub fn awaits(&self, first: u64) -> bool {
        self.unanswered.contains_key(&first)
    }

    pub fn has_asker(&self, address: SocketAddr) -> bool {
        self.askers.contains_key(&address)
    }

    pub fn repair(&mut self, time: u64, first: u64) {
        self.repairs += 1;
        if let Some(asked) = self.unanswered.remove(&first) {
            self.answer_time.record(time.saturating_sub(asked));
        }
    }

    pub fn finish(self, unrepaired: u64) -> Repairs {
        let mut askers: Vec<_> = self.askers.into_values().collect();
        askers.sort_by_key(|asker| Reverse(asker.requests));
        Repairs {
            requests: askers.iter().map(|asker| asker.requests).sum(),
            repairs: self.repairs,
            unrepaired,
            repair_time: self.repair_time.times(),
            answer_time: self.answer_time.times(),
            askers,
        }
    }
}
