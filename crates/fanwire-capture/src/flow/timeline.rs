//! Packets in each interval, in bounded memory however long the flow lasts.

/// When a flow outgrows this many intervals, each becomes ten times as long.
const MAX_INTERVALS: u64 = 1000;
const SHORTEST_INTERVAL_NS: u64 = 1000;
const MAX_BARS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Reverse,
}

/// Whether packets are counted by interval, as a plot needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Intervals {
    #[default]
    Off,
    /// A round length that gives each flow at most a hundred intervals.
    Automatic,
    /// This many nanoseconds, times the power of ten that gives at most a thousand intervals.
    Every(u64),
}

/// The packets of a flow's two directions, timed from its first packet.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    intervals: Intervals,
    start: u64,
    interval: u64,
    /// The intervals that are not empty, in order.
    counts: Vec<(u64, [u64; 2])>,
}

impl Timeline {
    pub(crate) fn new(intervals: Intervals) -> Self {
        let interval = match intervals {
            Intervals::Every(nanos) => nanos.max(1),
            _ => SHORTEST_INTERVAL_NS,
        };
        Self { intervals, start: 0, interval, counts: Vec::new() }
    }

    #[inline]
    pub(crate) fn add(&mut self, time: u64, direction: Direction) {
        if self.intervals != Intervals::Off {
            self.count(time, direction);
        }
    }

    fn count(&mut self, time: u64, direction: Direction) {
        if self.counts.is_empty() {
            self.start = time;
        }
        let elapsed = time.saturating_sub(self.start);
        while elapsed / self.interval >= MAX_INTERVALS {
            self.widen(10);
        }
        let index = elapsed / self.interval;
        let at =
            self.counts.binary_search_by_key(&index, |(index, _)| *index).unwrap_or_else(|at| {
                self.counts.insert(at, (index, [0; 2]));
                at
            });
        self.counts[at].1[direction as usize] += 1;
    }

    fn widen(&mut self, factor: u64) {
        self.interval *= factor;
        self.counts.iter_mut().for_each(|(index, _)| *index /= factor);
        self.counts.dedup_by(|(index, counts), (kept_index, kept)| {
            let is_same = index == kept_index;
            if is_same {
                *kept = [kept[0] + counts[0], kept[1] + counts[1]];
            }
            is_same
        });
    }

    pub fn packets(&self) -> u64 {
        self.counts.iter().map(|(_, [forth, back])| forth + back).sum()
    }

    /// The interval in nanoseconds, and the packets each way in every interval.
    pub fn bars(&self) -> (u64, Vec<[u64; 2]>) {
        let len = |timeline: &Self| timeline.counts.last().map_or(0, |(index, _)| index + 1);
        let mut shown = self.clone();
        if self.intervals == Intervals::Automatic {
            let fits = |factor: &u64| len(self) <= factor * MAX_BARS;
            shown.widen([1, 2, 5].into_iter().find(fits).unwrap_or(10));
        }
        let mut bars = vec![[0; 2]; len(&shown) as usize];
        for (index, counts) in shown.counts {
            bars[index as usize] = counts;
        }
        (shown.interval, bars)
    }
}
