//! What has been read about a host, whether from its kernel or from a saved report.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub system: System,
    pub counters: BTreeMap<Counter, CounterSeries>,
    /// The UDP sockets, by inode. `None` if no table of sockets was read.
    pub sockets: Option<BTreeMap<u64, Socket>>,
    /// The kernel's backlog, by CPU.
    pub backlog: BTreeMap<u64, CpuBacklog>,
    /// The network cards, by name. The name is empty if the report does not give it.
    pub cards: BTreeMap<String, Card>,
    /// The files under `/proc/sys` and `/sys`, by path.
    pub tunables: BTreeMap<String, String>,
}

impl Evidence {
    pub fn count(&mut self, counter: Counter, value: u64) {
        self.counters.entry(counter).or_default().record(value);
    }

    pub fn counter(&self, counter: Counter) -> Option<CounterSeries> {
        self.counters.get(&counter).copied()
    }

    /// The sum of the IPv4 and IPv6 forms of a counter, of which either may be missing.
    pub fn both_families(&self, counter: fn(Family) -> Counter) -> Option<CounterSeries> {
        CounterSeries::sum(
            [Family::V4, Family::V6].into_iter().filter_map(|f| self.counter(counter(f))),
        )
    }

    pub fn card(&mut self, name: &str) -> &mut Card {
        self.cards.entry(name.into()).or_default()
    }

    pub fn tunable(&self, path: &str) -> Option<&str> {
        self.tunables.get(path).map(String::as_str)
    }

    /// A number under `/proc/sys`, such as `net/core/rmem_max`.
    pub fn sysctl(&self, path: &str) -> Option<u64> {
        self.tunable(&format!("/proc/sys/{path}"))?.parse().ok()
    }

    /// The larger of the value for all interfaces and an interface's own, as the kernel takes it.
    pub fn reverse_path_mode(&self, interface: &str) -> Option<u64> {
        let mode = |name| self.sysctl(&format!("net/ipv4/conf/{name}/rp_filter"));
        Some(mode("all")?.max(mode(interface)?))
    }
}

/// The operating system, which decides what remedies apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum System {
    #[default]
    Linux,
    Bsd,
    Solaris,
    Aix,
    Windows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    V4,
    V6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Counter {
    UdpReceived(Family),
    /// On Linux this includes the overflows.
    UdpErrors(Family),
    UdpOverflows(Family),
    TcpReceived,
    TcpOutOfOrder,
    FragmentsDropped,
    ReversePathDrops,
}

/// The readings of a counter that runs from boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CounterSeries {
    /// The highest reading, which is the last unless the readings are not of one series.
    pub value: u64,
    /// The growth since the first reading. `None` with one reading, or if any was lower.
    pub rise: Option<u64>,
    readings: u64,
}

impl CounterSeries {
    pub fn record(&mut self, reading: u64) {
        let so_far = if self.readings == 1 { Some(0) } else { self.rise };
        self.rise = so_far.zip(reading.checked_sub(self.value)).map(|(old, new)| old + new);
        self.value = self.value.max(reading);
        self.readings += 1;
    }

    pub fn is_rising(self) -> bool {
        self.rise.is_some_and(|rise| rise > 0)
    }

    pub fn sum(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        all.into_iter().reduce(|a, b| Self {
            value: a.value.saturating_add(b.value),
            rise: [a.rise, b.rise].into_iter().flatten().reduce(u64::saturating_add),
            readings: a.readings.max(b.readings),
        })
    }

    /// Whether the counter is still rising, in words.
    pub fn trend(self) -> String {
        match self.rise {
            Some(0) => "not rising".into(),
            Some(rise) => format!("still rising, by {rise} between the readings"),
            None if self.readings > 1 => "a later reading is lower, so the trend is unknown".into(),
            None => "one reading shows no trend".into(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Socket {
    pub address: SocketAddr,
    /// Bytes waiting, in the kernel's accounting.
    pub queued: u64,
    /// Whether the same bytes were waiting at the reading before.
    pub unread: bool,
    pub drops: CounterSeries,
    /// The program and its process id.
    pub owner: Option<(String, u32)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CpuBacklog {
    pub drops: CounterSeries,
    /// How often the kernel's receive loop ended with work left.
    pub squeezes: CounterSeries,
}

/// What `ethtool` can be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EthtoolQuery {
    Link,
    Rings,
    Coalescing,
    Pause,
    Offloads,
    Statistics,
    /// A query that was refused, in a report that does not show the command.
    Unnamed,
}

/// Values under `ethtool`'s names. A switch is 0 or 1, and what is `n/a` is absent.
pub(crate) type Fields = BTreeMap<String, u64>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Card {
    pub driver: Option<String>,
    pub answers: BTreeMap<EthtoolQuery, Fields>,
    /// The reason for each query that failed.
    pub errors: BTreeMap<EthtoolQuery, String>,
    /// Counters of frames that were not received, by name. One frame may be in several counters.
    pub drops: BTreeMap<String, CounterSeries>,
    pub pauses_received: Option<CounterSeries>,
    pub groups: Option<Vec<Ipv4Addr>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rise(readings: &[u64]) -> Option<u64> {
        let mut series = CounterSeries::default();
        readings.iter().for_each(|reading| series.record(*reading));
        series.rise
    }

    #[test]
    fn only_a_series_that_never_falls_has_a_trend() {
        assert_eq!([rise(&[5]), rise(&[5, 5]), rise(&[5, 7, 9])], [None, Some(0), Some(4)]);
        assert_eq!([rise(&[5, 0]), rise(&[5, 0, 9])], [None, None]);
    }
}
