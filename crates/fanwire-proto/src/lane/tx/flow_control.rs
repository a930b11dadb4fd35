//! How far a lane may send and what it must keep, given its receivers and the pace (wire format,
//! "Flow control").

use super::receiver::ReceiverState;
use crate::base::ids::NodeId;
use crate::base::policy::Pace;

/// The packets that may be sent to a receiver that has yet to give credit.
pub(super) fn initial_credit(datagram: usize) -> u64 {
    ((24 << 10) / datagram as u64).clamp(1, 16)
}

/// A summary of all the receivers of a lane.
#[derive(Clone, Copy, Debug)]
pub(super) struct FlowControlState {
    /// The pace allows every packet below this to be sent.
    pub credit: u64,
    /// The receiver that gave that credit.
    pub limiting_receiver: Option<NodeId>,
    /// The other receivers could all take much more. Among equals, the limiting receiver is the
    /// slowest only by chance, and is not blamed.
    pub limiting_receiver_lags: bool,
    /// Every receiver has every packet below this.
    pub stable: u64,
    /// The pace promises to keep every packet from this one on.
    pub promised: u64,
    /// As `promised`, without the receivers that are set aside.
    pub paced: u64,
    /// Every receiver that stays is set aside, so new packets wait unsent in the backlog.
    pub is_parked: bool,
    /// Whether the group serves any receiver, and whether there is any that it does not serve.
    pub any_multicast: bool,
    pub any_unicast: bool,
}

impl FlowControlState {
    pub fn of(receivers: &[ReceiverState], pace: Pace) -> Self {
        let binding = || receivers.iter().filter(|receiver| receiver.is_binding());
        let paced = |position: fn(&ReceiverState) -> u64| match pace {
            Pace::Slowest => {
                let pacing = binding().filter(|r| !r.is_set_aside);
                pacing.map(|r| (r.as_limit(position(r)), r.node)).min()
            }
            Pace::Fastest => {
                binding().filter(|r| r.departure.is_none()).map(|r| (position(r), r.node)).max()
            }
            Pace::Source => None,
        };
        let set_aside = || binding().filter(|receiver| receiver.is_set_aside);
        let others = || receivers.iter().filter(|r| !(r.is_set_aside && r.is_binding()));
        // With nobody left to set the pace, packets leave only as far as some receiver can use them.
        let limit = paced(ReceiverState::credit).filter(|(credit, _)| *credit < u64::MAX);
        let limit = limit.or_else(|| {
            let (credit, node) = set_aside().map(|r| (r.credit().min(r.end()), r.node)).max()?;
            Some((others().map(ReceiverState::end).fold(credit, u64::max), node))
        });
        let paced = paced(ReceiverState::received).map_or(u64::MAX, |(received, _)| received);
        let limiting_receiver_lags = limit.is_some_and(|(credit, node)| {
            binding().filter(|other| other.node != node).all(|r| r.has_room_to_spare(credit))
        });
        let acknowledged = receivers.iter().map(|receiver| receiver.as_limit(receiver.received()));
        Self {
            credit: limit.map_or(u64::MAX, |(credit, _)| credit),
            limiting_receiver: limit.map(|(_, node)| node),
            limiting_receiver_lags,
            stable: acknowledged.min().unwrap_or(u64::MAX),
            promised: set_aside().map(|r| r.as_limit(r.received())).fold(paced, u64::min),
            paced,
            is_parked: set_aside().next().is_some() && others().all(|r| r.departure.is_some()),
            any_multicast: receivers.iter().any(|receiver| !receiver.is_unicast),
            any_unicast: receivers.iter().any(|receiver| receiver.is_unicast),
        }
    }
}
