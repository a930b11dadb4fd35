//! A set of numbers, kept as sorted ranges.

use std::collections::VecDeque;
use std::ops::Range;

#[derive(Debug, Default)]
pub(crate) struct RangeSet(VecDeque<Range<u64>>);

impl RangeSet {
    pub fn first(&self) -> Option<Range<u64>> {
        self.0.front().cloned()
    }

    pub fn insert(&mut self, mut new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let from = self.0.partition_point(|range| range.end < new.start);
        let to = self.0.partition_point(|range| range.start <= new.end);
        for touched in self.0.drain(from..to) {
            new = new.start.min(touched.start)..new.end.max(touched.end);
        }
        self.0.insert(from, new);
    }

    pub fn remove_below(&mut self, floor: u64) {
        while let Some(range) = self.0.front_mut() {
            if range.end > floor {
                range.start = range.start.max(floor);
                return;
            }
            self.0.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    proptest! {
        #[test]
        fn it_holds_what_a_plain_set_holds(steps: Vec<(bool, u8, u8)>) {
            let (mut set, mut plain) = (RangeSet::default(), BTreeSet::new());
            for (insert, start, len) in steps {
                let range = u64::from(start)..u64::from(start) + u64::from(len % 16);
                if insert {
                    plain.extend(range.clone());
                    set.insert(range);
                } else {
                    plain.retain(|&n| n >= range.start / 4);
                    set.remove_below(range.start / 4);
                }
                prop_assert!(set.0.iter().cloned().flatten().eq(plain.iter().copied()));
                prop_assert!(set.0.iter().zip(set.0.iter().skip(1)).all(|(a, b)| a.end < b.start));
            }
        }
    }
}
