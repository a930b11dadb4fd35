//! How a view's members fall into a hierarchy of token rings (wire format, "Token rings").
//!
//! A *unit* of level 0 is a member. A ring of level `n` joins consecutive units of that level, and
//! is itself a unit of level `n + 1`. The rings of level 0 are the *partitions*, which take turns
//! to cache a stripe of packets each.

use std::ops::Range;

use crate::wire::STRIPE;

/// A ring above the partitions has at least this many units, and fewer than twice as many.
const FAN_IN: u16 = 5;

/// Enough for any number of members that a `u16` holds.
const MAX_LEVELS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RingLayout {
    /// The number of units at each level.
    counts: [u16; MAX_LEVELS + 1],
    levels: usize,
}

impl RingLayout {
    pub fn new(members: u16, replicas: u16) -> Self {
        let (mut counts, mut levels) = ([1; MAX_LEVELS + 1], 1);
        (counts[0], counts[1]) = (members.max(1), (members / replicas.max(1)).max(1));
        while counts[levels] > 1 {
            counts[levels + 1] = (counts[levels] / FAN_IN).max(1);
            levels += 1;
        }
        Self { counts, levels }
    }

    /// The number of levels that have rings. The top level has a single ring.
    pub fn levels(&self) -> usize {
        self.levels
    }

    pub fn member_count(&self) -> u16 {
        self.counts[0]
    }

    /// The hops that an ack takes to cover the region: once round the largest ring of each level.
    pub fn hops_to_top(&self) -> u16 {
        (0..self.levels).map(|level| self.counts[level].div_ceil(self.counts[level + 1])).sum()
    }

    /// The units that a ring of this level joins.
    fn units(&self, level: usize, ring: u16) -> Range<u16> {
        let (units, rings) = (u32::from(self.counts[level]), u32::from(self.counts[level + 1]));
        let start = |ring: u32| (ring * units / rings) as u16;
        start(ring.into())..start(u32::from(ring) + 1)
    }

    fn ring_of(&self, level: usize, unit: u16) -> u16 {
        let (units, rings) = (u32::from(self.counts[level]), u32::from(self.counts[level + 1]));
        (((u32::from(unit) + 1) * rings - 1) / units) as u16
    }

    /// The unit of this level that a member is in.
    pub fn unit_of(&self, level: usize, rank: u16) -> u16 {
        (0..level).fold(rank, |unit, below| self.ring_of(below, unit))
    }

    /// The ranks of the members in a unit.
    pub fn ranks(&self, level: usize, unit: u16) -> Range<u16> {
        (0..level).rev().fold(unit..unit + 1, |rings, below| {
            self.units(below, rings.start).start..self.units(below, rings.end - 1).end
        })
    }

    /// The ranks of all the members under a member's ring of this level.
    pub fn ring_around(&self, level: usize, rank: u16) -> Range<u16> {
        self.ranks(level + 1, self.unit_of(level + 1, rank))
    }

    /// The unit that follows `unit` in its ring.
    pub fn next_unit(&self, level: usize, unit: u16) -> u16 {
        let ring = self.units(level, self.ring_of(level, unit));
        if unit + 1 < ring.end { unit + 1 } else { ring.start }
    }

    /// The ranks of each unit that a token skips if it goes straight from rank `from` to rank `to`.
    pub fn units_between(
        &self,
        level: usize,
        from: u16,
        to: u16,
    ) -> impl Iterator<Item = Range<u16>> {
        let (end, next) = (self.unit_of(level, to), move |unit| self.next_unit(level, unit));
        let first = next(self.unit_of(level, from));
        let units = std::iter::successors(Some(first), move |&unit| Some(next(unit)));
        units.take_while(move |&unit| unit != end).map(move |unit| self.ranks(level, unit))
    }

    /// The ranks of the members that cache a stripe's packets.
    pub fn partition_for(&self, stripe: u64) -> Range<u16> {
        self.units(0, (stripe % u64::from(self.counts[1])) as u16)
    }

    #[inline]
    pub fn caches(&self, rank: u16, packet: u64) -> bool {
        self.partition_for(packet / STRIPE).contains(&rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn aggregation_grows_with_the_logarithm_of_the_region() {
        let hops = |members| RingLayout::new(members, 5).hops_to_top();
        assert_eq!([10, 50, 200, 1000, 4096].map(hops), [7, 12, 18, 23, 30]);
    }

    proptest! {
        #[test]
        fn each_ring_covers_its_members_once(members in 1..600u16, replicas in 1..40u16, seed: u16) {
            let (layout, rank) = (RingLayout::new(members, replicas), seed % members);
            for level in 0..layout.levels() {
                let first = layout.unit_of(level, rank);
                prop_assert!(layout.ranks(level, first).contains(&rank));
                let next = |&unit: &u16| Some(layout.next_unit(level, unit)).filter(|&n| n != first);
                let units = std::iter::successors(Some(first), next);
                let mut covered: Vec<_> = units.flat_map(|unit| layout.ranks(level, unit)).collect();
                covered.sort_unstable();
                prop_assert!(covered.into_iter().eq(layout.ring_around(level, rank)));
            }
            prop_assert_eq!(layout.ring_around(layout.levels() - 1, rank), 0..members);
            let partition_for = layout.partition_for(seed.into()).len() as u16;
            prop_assert!((replicas.min(members)..2 * replicas).contains(&partition_for));
        }
    }
}
