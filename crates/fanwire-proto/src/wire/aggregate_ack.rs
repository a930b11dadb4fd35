//! What a token adds up for one lane (wire format, "Regions"). Every figure is a lower bound for
//! the members that it covers, so a stale or repeated tally does no harm.

use std::ops::Range;

use super::field::{Field, Malformed, Varint, put, read, read_varint, require};
use super::list::Item;
use super::region::ViewId;

/// The figure of nobody, which bounds nothing.
const UNBOUNDED: u64 = u64::MAX;

/// The least of a figure, whose it is, and the least of everyone else's. So the publisher can name
/// the member that holds it back, and does not take the rest for stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Minimum {
    pub rank: u16,
    pub value: u64,
    pub others: u64,
}

impl Minimum {
    const NOBODY: Self = Self { rank: 0, value: UNBOUNDED, others: UNBOUNDED };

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

/// A set of places in a few runs. When it needs more, it takes in places between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RankSet {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AggregateAck {
    pub view: ViewId,
    /// The publisher has said that every member has every packet below this.
    pub stable: u64,
    /// Some member knows of every packet below this.
    pub seen: u64,
    /// Of the binding members, as are the next two: the first packet that is missing.
    pub received: Minimum,
    pub credit: Minimum,
    pub fastest: FastestMember,
    /// Every passive member has every packet below this.
    pub passive: u64,
    /// The members that the figures do not speak for.
    pub absent: RankSet,
}

impl AggregateAck {
    /// The room that is allowed for one in a packet.
    pub(crate) const ROOM: usize = 112;

    pub fn blank(view: ViewId) -> Self {
        Self {
            view,
            stable: 0,
            seen: 0,
            received: Minimum::NOBODY,
            credit: Minimum::NOBODY,
            fastest: FastestMember::default(),
            passive: UNBOUNDED,
            absent: RankSet::default(),
        }
    }

    /// Adds one member. It has no credit if it is passive.
    pub fn count(&mut self, rank: u16, received: u64, credit: Option<u64>) {
        let Some(credit) = credit else { return self.passive = self.passive.min(received) };
        let alone = |value| Minimum { rank, value, others: UNBOUNDED };
        let (fastest, blank) = (FastestMember { rank, received, credit }, Self::blank(self.view));
        self.merge(&Self { received: alone(received), credit: alone(credit), fastest, ..blank });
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

    /// What a member has at least received, and at least has room for.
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

/// A bound goes as one more than itself, and none as 0.
fn read_bound(input: &mut &[u8]) -> Result<u64, Malformed> {
    read_varint(input).map(|bound| bound.wrapping_sub(1))
}

fn bound(value: u64) -> Varint {
    Varint(value.wrapping_add(1))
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
    use crate::base::ids::LaneId;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_set_of_places_never_drops_one_and_is_exact_while_it_has_room(runs: Vec<(u8, u8)>) {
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
        fn a_tally_claims_for_no_member_more_than_it_said(
            members in prop::collection::vec((0..99u64, prop::option::of(1..99u64)), 1..40),
            ring in 1..9usize,
        ) {
            let blank = AggregateAck::blank(ViewId { publisher: 1.into(), lane: LaneId(1), number: 1 });
            let (mut whole, numbered) = (blank, (0..).zip(&members).collect::<Vec<_>>());
            for part in numbered.chunks(ring) {
                let (mut ack, mut bytes) = (blank, Vec::new());
                part.iter().for_each(|&(rank, &(received, credit))| ack.count(rank, received, credit));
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
