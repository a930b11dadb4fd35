//! The packets that one receiver has asked for, and whether each is repaired by unicast or by
//! multicast (wire format, "Retransmission").

use std::ops::Range;
use std::time::Duration;

use super::retransmit_buffer::{NakState, RetransmitBuffer};
use crate::base::ids::NodeId;
use crate::base::ranges::RangeSet;
use crate::base::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RetransmitMode {
    Unicast,
    Multicast,
    /// A multicast repair crossed the NAK on its way, or has left since.
    AlreadySent,
}

#[derive(Debug, Default)]
pub(super) struct NakQueue {
    requested: RangeSet,
    /// When it sent its last NAK, the receiver cannot have seen a repair that left after this.
    blind_since: Time,
    /// The receiver has asked for no packet from this one on.
    requested_end: u64,
}

impl NakQueue {
    pub fn len(&self) -> u64 {
        self.requested.len()
    }

    pub fn requested_end(&self) -> u64 {
        self.requested_end
    }

    pub fn on_nak(&mut self, now: Time, round_trip: Duration) {
        self.blind_since = now.earlier_by(round_trip);
    }

    /// Notes a requested range, and returns how many of its packets lie beyond all earlier ones.
    pub fn count_new(&mut self, range: &Range<u64>) -> u64 {
        let new = range.end.saturating_sub(range.start.max(self.requested_end));
        self.requested_end = self.requested_end.max(range.end);
        new
    }

    /// Queues a range. `requester` is `None` for a receiver that multicast does not reach, whose
    /// NAKs are no reason to multicast. A NAK for a whole region always is.
    pub fn push(
        &mut self,
        range: Range<u64>,
        requester: Option<NodeId>,
        for_region: bool,
        buffer: &mut RetransmitBuffer,
    ) {
        if let Some(requester) = requester {
            for number in range.clone() {
                let naks = &mut buffer[number].naks;
                if !self.crossed_repair(naks) {
                    let is_second = naks.requester.is_some_and(|other| other != requester);
                    naks.multicast_wanted |= for_region || is_second;
                    naks.requester = Some(requester);
                }
            }
        }
        self.requested.insert(range);
    }

    /// Drops the requests below `floor`, and returns up to `max_packets` consecutive ones from the
    /// front that share a mode.
    pub fn front(
        &mut self,
        floor: u64,
        max_packets: u64,
        unicast_only: bool,
        buffer: &RetransmitBuffer,
    ) -> Option<(Range<u64>, RetransmitMode)> {
        self.requested.remove_below(floor);
        let range = self.requested.first()?;
        let mode_of = |number: u64| match &buffer[number].naks {
            _ if unicast_only => RetransmitMode::Unicast,
            naks if naks.multicast_wanted => RetransmitMode::Multicast,
            naks if self.crossed_repair(naks) => RetransmitMode::AlreadySent,
            _ => RetransmitMode::Unicast,
        };
        let mode = mode_of(range.start);
        let alike = range.clone().take(max_packets as usize).take_while(|&n| mode_of(n) == mode);
        Some((range.start..range.start + alike.count() as u64, mode))
    }

    /// Removes a range that `front` returned, or a prefix of it, once it has been repaired.
    pub fn pop(
        &mut self,
        now: Time,
        range: Range<u64>,
        mode: RetransmitMode,
        buffer: &mut RetransmitBuffer,
    ) {
        self.requested.remove_below(range.end);
        if mode == RetransmitMode::Multicast {
            for number in range {
                buffer[number].naks = NakState { multicast_at: Some(now), ..NakState::default() };
            }
        }
    }

    fn crossed_repair(&self, naks: &NakState) -> bool {
        naks.multicast_at.is_some_and(|at| at >= self.blind_since)
    }
}
