//! The merged progress of many members on one lane (wire format, "Regions"). Each value is a lower
//! bound for the members that the ack covers, so a stale or repeated ack does no harm.

use std::ops::Range;

use super::field::{Field, Malformed, Varint, put, read, read_varint, require};
use super::list::Item;
use crate::base::ids::{LaneId, NodeId};

/// The minimum over no members.
const UNBOUNDED: u64 = u64::MAX;

/// One view of one publisher's lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewId {
    pub publisher: NodeId,
    pub lane: LaneId,
    /// Counts the lane's views from 1.
    pub number: u32,
}

/// The lowest value of any member, that member's rank, and the lowest value among the others. So
/// the publisher can name the member that holds it back, and does not take the rest for stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Minimum {
    pub rank: u16,
    pub value: u64,
    pub others: u64,
}

impl Minimum {
    const NONE: Self = Self { rank: 0, value: UNBOUNDED, others: UNBOUNDED };

    fn merge(self, other: Self) -> Self {
        let (low, high) = if self.value <= other.value { (self, other) } else { (other, self) };
        Self { others: low.others.min(high.value), ..low }
    }

    fn at(self, rank: u16) -> u64 {
        if rank == self.rank { self.value } else { self.others }
    }
}

/// The binding member with the most credit, which sets the pace `fastest`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FastestMember {
    pub rank: u16,
    pub received: u64,
    pub credit: u64,
}

/// A set of ranks, as a few runs. If it would need more runs, it merges the two nearest, and so
/// takes in the ranks between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RankSet {
    /// Sorted. The extra slot holds a new run until `insert` has merged it.
    runs: [(u16, u16); Self::RUNS + 1],
    len: u8,
}

impl RankSet {
    const RUNS: usize = 8;

    pub fn of(range: Range<u16>) -> Self {
        let mut ranks = Self::default();
        ranks.insert(range);
        ranks
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u16>> + use<'_> {
        self.runs[..self.len.into()].iter().map(|&(start, end)| start..end)
    }

    pub fn contains(&self, rank: u16) -> bool {
        self.runs().any(|run| run.contains(&rank))
    }

    pub fn insert(&mut self, range: Range<u16>) {
        if range.is_empty() {
            return;
        }
        self.runs[usize::from(self.len)] = (range.start, range.end);
        self.len += 1;
        self.runs[..self.len.into()].sort_unstable();
        loop {
            let gap = |index: usize| self.runs[index].0.saturating_sub(self.runs[index - 1].1);
            let len = usize::from(self.len);
            let narrowest = (1..len).min_by_key(|&index| gap(index));
            let Some(index) = narrowest.filter(|&index| gap(index) == 0 || len > Self::RUNS) else {
                return;
            };
            self.runs[index - 1].1 = self.runs[index - 1].1.max(self.runs[index].1);
            self.runs.copy_within(index + 1..len, index);
            self.runs[len - 1] = (0, 0);
            self.len -= 1;
        }
    }
}

/// Stands for a status from each member that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AggregateAck {
    pub view: ViewId,
    /// The publisher has said that every member has every packet below this.
    pub stable: u64,
    /// Some member knows of every packet below this.
    pub seen: u64,
    /// The first missing packet. This, `credit` and `fastest` cover only the binding members.
    pub received: Minimum,
    pub credit: Minimum,
    pub fastest: FastestMember,
    /// Every passive member has every packet below this.
    pub passive: u64,
    /// The members that this ack does not cover.
    pub absent: RankSet,
}

impl AggregateAck {
    /// The bytes that are allowed for one ack in a packet.
    pub(crate) const MAX_LEN: usize = 112;

    /// An ack to which no member has been added.
    pub fn empty(view: ViewId) -> Self {
        Self {
            view,
            stable: 0,
            seen: 0,
            received: Minimum::NONE,
            credit: Minimum::NONE,
            fastest: FastestMember::default(),
            passive: UNBOUNDED,
            absent: RankSet::default(),
        }
    }

    /// `credit` is `None` for a passive member.
    pub fn add_member(&mut self, rank: u16, received: u64, credit: Option<u64>) {
        let Some(credit) = credit else { return self.passive = self.passive.min(received) };
        let alone = |value| Minimum { rank, value, others: UNBOUNDED };
        let (fastest, empty) = (FastestMember { rank, received, credit }, Self::empty(self.view));
        self.merge(&Self { received: alone(received), credit: alone(credit), fastest, ..empty });
    }

    pub fn merge(&mut self, other: &Self) {
        (self.stable, self.seen) = (self.stable.max(other.stable), self.seen.max(other.seen));
        self.received = self.received.merge(other.received);
        self.credit = self.credit.merge(other.credit);
        self.passive = self.passive.min(other.passive);
        if other.fastest.credit > self.fastest.credit {
            self.fastest = other.fastest;
        }
        other.absent.runs().for_each(|run| self.absent.insert(run));
    }

    /// Lower bounds on a member's `received` and `credit`, or `None` if the ack does not cover it.
    pub fn bounds(&self, rank: u16, binding: bool) -> Option<(u64, u64)> {
        let bounds = match binding {
            _ if self.absent.contains(rank) => return None,
            false => (self.passive, 0),
            true if rank == self.fastest.rank && self.fastest.credit > 0 => {
                (self.fastest.received, self.fastest.credit)
            }
            true => (self.received.at(rank), self.credit.at(rank)),
        };
        Some(bounds).filter(|&(received, credit)| received != UNBOUNDED && credit != UNBOUNDED)
    }
}

impl Item<'_> for AggregateAck {}

/// A bound is encoded as its value plus one, so that [`UNBOUNDED`] is 0 and takes one byte.
fn read_bound(input: &mut &[u8]) -> Result<u64, Malformed> {
    read_varint(input).map(|bound| bound.wrapping_sub(1))
}

fn bound(value: u64) -> Varint {
    Varint(value.wrapping_add(1))
}

impl Field<'_> for ViewId {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { publisher: read(input)?, lane: read(input)?, number: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.publisher, self.lane, self.number);
    }
}

impl Field<'_> for Minimum {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { rank: read(input)?, value: read_bound(input)?, others: read_bound(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.rank, bound(self.value), bound(self.others));
    }
}

impl Field<'_> for RankSet {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (count, mut ranks) = (read::<u8>(input)?, Self::default());
        require(usize::from(count) <= Self::RUNS)?;
        for _ in 0..count {
            ranks.insert(read(input)?..read(input)?);
        }
        Ok(ranks)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.len);
        self.runs().for_each(|run| put!(out; run.start, run.end));
    }
}

impl Field<'_> for AggregateAck {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self {
            view: read(input)?,
            stable: read_varint(input)?,
            seen: read_varint(input)?,
            received: read(input)?,
            credit: read(input)?,
            fastest: FastestMember {
                rank: read(input)?,
                received: read_varint(input)?,
                credit: read_varint(input)?,
            },
            passive: read_bound(input)?,
            absent: read(input)?,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.view, Varint(self.stable), Varint(self.seen), self.received, self.credit);
        put!(out; self.fastest.rank, Varint(self.fastest.received), Varint(self.fastest.credit));
        put!(out; bound(self.passive), self.absent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_set_of_ranks_never_drops_one_and_is_exact_while_it_has_room(runs: Vec<(u8, u8)>) {
            let runs: Vec<_> =
                runs.iter().map(|&(at, len)| u16::from(at)..u16::from(at) + u16::from(len % 4)).collect();
            let mut ranks = RankSet::default();
            runs.iter().for_each(|run| ranks.insert(run.clone()));
            for rank in 0..300 {
                let inserted = runs.iter().any(|run| run.contains(&rank));
                prop_assert!(ranks.contains(rank) == inserted || (!inserted && runs.len() > 8));
            }
        }

        #[test]
        fn an_aggregate_ack_claims_for_no_member_more_than_it_said(
            members in prop::collection::vec((0..99u64, prop::option::of(1..99u64)), 1..40),
            ring in 1..9usize,
        ) {
            let empty = AggregateAck::empty(ViewId { publisher: 1.into(), lane: LaneId(1), number: 1 });
            let (mut whole, numbered) = (empty, (0..).zip(&members).collect::<Vec<_>>());
            for part in numbered.chunks(ring) {
                let (mut ack, mut bytes) = (empty, Vec::new());
                part.iter().for_each(|&(rank, &(received, credit))| ack.add_member(rank, received, credit));
                ack.write(&mut bytes);
                whole.merge(&AggregateAck::read(&mut &bytes[..]).unwrap());
            }
            let mut least = None;
            for (rank, &(received, credit)) in numbered {
                let bounds = whole.bounds(rank, credit.is_some()).unwrap();
                prop_assert!(bounds.0 <= received && bounds.1 <= credit.unwrap_or(0));
                least = least.into_iter().chain(credit.map(|_| bounds.1)).min();
            }
            prop_assert_eq!(least, members.iter().filter_map(|member| member.1).min());
        }
    }
}
