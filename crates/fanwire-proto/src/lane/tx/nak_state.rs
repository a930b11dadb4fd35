//! Which packets to send again, and to whom (wire format, "Repair").

use std::ops::Range;
use std::time::Duration;

use super::retransmit_buffer::RetransmitBuffer;
use crate::base::ids::NodeId;
use crate::base::ranges::RangeSet;
use crate::base::time::Time;

/// Who has asked for one packet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NakState {
    asker: Option<NodeId>,
    /// Several members have asked since it was last multicast.
    shared: bool,
    multicast_at: Option<Time>,
}

/// How a run of repairs travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RetransmitMode {
    Unicast,
    Multicast,
    /// A multicast repair crossed the request, or has left since.
    AlreadySent,
}

/// The packets that one member is waiting to be sent again.
#[derive(Debug, Default)]
pub(crate) struct Requests {
    wanted: RangeSet,
    /// The member cannot have seen a repair that left after this.
    blind_since: Time,
    /// It has asked for no packet from this one on.
    asked_end: u64,
}

impl Requests {
    pub fn len(&self) -> u64 {
        self.wanted.len()
    }

    pub fn asked_end(&self) -> u64 {
        self.asked_end
    }

    /// Notes a range that the member lacks, and returns how much of it is beyond all that it has
    /// asked for before.
    pub fn count_new(&mut self, range: &Range<u64>) -> u64 {
        let new = range.end.saturating_sub(range.start.max(self.asked_end));
        self.asked_end = self.asked_end.max(range.end);
        new
    }

    pub fn note_nak(&mut self, now: Time, round_trip: Duration) {
        self.blind_since = now.earlier_by(round_trip);
    }

    /// `asker` is `None` for a member that multicast does not reach.
    pub fn add(
        &mut self,
        range: Range<u64>,
        asker: Option<NodeId>,
        for_region: bool,
        window: &mut RetransmitBuffer,
    ) {
        if let Some(asker) = asker {
            for number in range.clone() {
                let demand = &mut window[number].demand;
                if !self.crossed(demand) {
                    demand.shared |= for_region || demand.asker.is_some_and(|other| other != asker);
                    demand.asker = Some(asker);
                }
            }
        }
        self.wanted.insert(range);
    }

    /// The oldest requests from `floor` on that have one remedy, at most `most` of them.
    pub fn next(
        &mut self,
        floor: u64,
        most: u64,
        unicast_only: bool,
        window: &RetransmitBuffer,
    ) -> Option<(Range<u64>, RetransmitMode)> {
        self.wanted.remove_below(floor);
        let range = self.wanted.first()?;
        let remedy_for = |number: u64| match &window[number].demand {
            _ if unicast_only => RetransmitMode::Unicast,
            demand if demand.shared => RetransmitMode::Multicast,
            demand if self.crossed(demand) => RetransmitMode::AlreadySent,
            _ => RetransmitMode::Unicast,
        };
        let remedy = remedy_for(range.start);
        let count = range.clone().take(most as usize).take_while(|&n| remedy_for(n) == remedy);
        Some((range.start..range.start + count.count() as u64, remedy))
    }

    pub fn served(
        &mut self,
        now: Time,
        range: Range<u64>,
        remedy: RetransmitMode,
        window: &mut RetransmitBuffer,
    ) {
        self.wanted.remove_below(range.end);
        if remedy == RetransmitMode::Multicast {
            for number in range {
                window[number].demand = NakState { multicast_at: Some(now), ..NakState::default() };
            }
        }
    }

    fn crossed(&self, demand: &NakState) -> bool {
        demand.multicast_at.is_some_and(|at| at >= self.blind_since)
    }
}
