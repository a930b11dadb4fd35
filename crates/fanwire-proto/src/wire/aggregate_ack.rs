//! What a token adds up for one lane (wire format, "Regions"). Every figure is a lower bound for
//! the members that it covers, so a stale or repeated tally does no harm.

use std::ops::Range;

use super::field::{Field, Malformed, Varint, put, read, read_varint, require};
use super::list::Item;
use super::region::ViewName;

/// The figure of nobody, which bounds nothing.
const UNBOUNDED: u64 = u64::MAX;

/// The least of a figure, whose it is, and the least of everyone else's. So the publisher can name
/// the member that holds it back, and does not take the rest for stalled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Least {
    pub place: u16,
    pub value: u64,
    pub others: u64,
}

impl Least {
    const NOBODY: Self = Self { place: 0, value: UNBOUNDED, others: UNBOUNDED };

    fn merge(self, other: Self) -> Self {
        let (low, high) = if self.value <= other.value { (self, other) } else { (other, self) };
        Self { others: low.others.min(high.value), ..low }
    }

    fn at(self, place: u16) -> u64 {
        if place == self.place { self.value } else { self.others }
    }
}

/// The binding member with the most credit, which sets the pace `fastest`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Best {
    pub place: u16,
    pub received: u64,
    pub credit: u64,
}

/// A set of places in a few runs. When it needs more, it takes in places between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Places {
    runs: [(u16, u16); Self::RUNS + 1],
    len: u8,
}

impl Places {
    const RUNS: usize = 8;

    pub fn of(range: Range<u16>) -> Self {
        let mut places = Self::default();
        places.insert(range);
        places
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<u16>> + use<'_> {
        self.runs[..self.len.into()].iter().map(|&(start, end)| start..end)
    }

    pub fn contains(&self, place: u16) -> bool {
        self.runs().any(|run| run.contains(&place))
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
pub struct Tally {
    pub view: ViewName,
    /// The publisher has said that every member has every packet below this.
    pub stable: u64,
    /// Some member knows of every packet below this.
    pub seen: u64,
    /// Of the binding members, as are the next two: the first packet that is missing.
    pub received: Least,
    pub credit: Least,
    pub best: Best,
    /// Every passive member has every packet below this.
    pub passive: u64,
    /// The members that the figures do not speak for.
    pub absent: Places,
}

impl Tally {
    /// The room that is allowed for one in a packet.
    pub(crate) const ROOM: usize = 112;

    pub fn blank(view: ViewName) -> Self {
        Self {
            view,
            stable: 0,
            seen: 0,
            received: Least::NOBODY,
            credit: Least::NOBODY,
            best: Best::default(),
            passive: UNBOUNDED,
            absent: Places::default(),
        }
    }

    /// Adds one member. It has no credit if it is passive.
    pub fn count(&mut self, place: u16, received: u64, credit: Option<u64>) {
        let Some(credit) = credit else { return self.passive = self.passive.min(received) };
        let alone = |value| Least { place, value, others: UNBOUNDED };
        let (best, blank) = (Best { place, received, credit }, Self::blank(self.view));
        self.merge(&Self { received: alone(received), credit: alone(credit), best, ..blank });
    }

    pub fn merge(&mut self, other: &Self) {
        (self.stable, self.seen) = (self.stable.max(other.stable), self.seen.max(other.seen));
        self.received = self.received.merge(other.received);
        self.credit = self.credit.merge(other.credit);
        self.passive = self.passive.min(other.passive);
        if other.best.credit > self.best.credit {
            self.best = other.best;
        }
        other.absent.runs().for_each(|run| self.absent.insert(run));
    }

    /// What a member has at least received, and at least has room for.
    pub fn bounds(&self, place: u16, binding: bool) -> Option<(u64, u64)> {
        let bounds = match binding {
            _ if self.absent.contains(place) => return None,
            false => (self.passive, 0),
            true if place == self.best.place && self.best.credit > 0 => {
                (self.best.received, self.best.credit)
            }
            true => (self.received.at(place), self.credit.at(place)),
        };
        Some(bounds).filter(|&(received, credit)| received != UNBOUNDED && credit != UNBOUNDED)
    }
}

impl Item<'_> for Tally {}

/// A bound goes as one more than itself, and none as 0.
fn read_bound(input: &mut &[u8]) -> Result<u64, Malformed> {
    read_varint(input).map(|bound| bound.wrapping_sub(1))
}

fn bound(value: u64) -> Varint {
    Varint(value.wrapping_add(1))
}

impl Field<'_> for Least {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { place: read(input)?, value: read_bound(input)?, others: read_bound(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.place, bound(self.value), bound(self.others));
    }
}

impl Field<'_> for Places {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (count, mut places) = (read::<u8>(input)?, Self::default());
        require(usize::from(count) <= Self::RUNS)?;
        for _ in 0..count {
            places.insert(read(input)?..read(input)?);
        }
        Ok(places)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(self.len);
        self.runs().for_each(|run| put!(out; run.start, run.end));
    }
}

impl Field<'_> for Tally {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self {
            view: read(input)?,
            stable: read_varint(input)?,
            seen: read_varint(input)?,
            received: read(input)?,
            credit: read(input)?,
            best: Best {
                place: read(input)?,
                received: read_varint(input)?,
                credit: read_varint(input)?,
            },
            passive: read_bound(input)?,
            absent: read(input)?,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.view, Varint(self.stable), Varint(self.seen), self.received, self.credit);
        put!(out; self.best.place, Varint(self.best.received), Varint(self.best.credit));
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
            let mut places = Places::default();
            runs.iter().for_each(|run| places.insert(run.clone()));
            for place in 0..300 {
                let inserted = runs.iter().any(|run| run.contains(&place));
                prop_assert!(places.contains(place) == inserted || (!inserted && runs.len() > 8));
            }
        }

        #[test]
        fn a_tally_claims_for_no_member_more_than_it_said(
            members in prop::collection::vec((0..99u64, prop::option::of(1..99u64)), 1..40),
            ring in 1..9usize,
        ) {
            let blank = Tally::blank(ViewName { publisher: 1.into(), lane: LaneId(1), number: 1 });
            let (mut whole, numbered) = (blank, (0..).zip(&members).collect::<Vec<_>>());
            for part in numbered.chunks(ring) {
                let (mut tally, mut bytes) = (blank, Vec::new());
                part.iter().for_each(|&(place, &(received, credit))| tally.count(place, received, credit));
                tally.write(&mut bytes);
                whole.merge(&Tally::read(&mut &bytes[..]).unwrap());
            }
            let mut least = None;
            for (place, &(received, credit)) in numbered {
                let bounds = whole.bounds(place, credit.is_some()).unwrap();
                prop_assert!(bounds.0 <= received && bounds.1 <= credit.unwrap_or(0));
                least = least.into_iter().chain(credit.map(|_| bounds.1)).min();
            }
            prop_assert_eq!(least, members.iter().filter_map(|member| member.1).min());
        }
    }
}
