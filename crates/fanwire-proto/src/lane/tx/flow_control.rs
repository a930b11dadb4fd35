//! How far a lane may send and what it must keep, given its receivers and the pace (wire format,
//! "Flow control").

use super::receiver::ReceiverState;
use crate::base::config::Pace;
use crate::base::ids::NodeId;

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
    /// Whether the group serves any receiver, and whether there is any that it does not serve.
    pub any_multicast: bool,
    pub any_unicast: bool,
}

impl FlowControlState {
    pub fn of(receivers: &[ReceiverState], pace: Pace) -> Self {
        let binding = || receivers.iter().filter(|receiver| receiver.is_binding());
        let paced = |position: fn(&ReceiverState) -> u64| match pace {
            Pace::Slowest => binding().map(|r| (r.as_limit(position(r)), r.node)).min(),
            Pace::Fastest => {
                binding().filter(|r| r.departure.is_none()).map(|r| (position(r), r.node)).max()
            }
            Pace::Source => None,
        };
        let limit = paced(ReceiverState::credit);
        let limiting_receiver_lags = limit.is_some_and(|(credit, node)| {
            binding().filter(|other| other.node != node).all(|r| r.has_room_to_spare(credit))
        });
        let acknowledged = receivers.iter().map(|receiver| receiver.as_limit(receiver.received()));
        Self {
            credit: limit.map_or(u64::MAX, |(credit, _)| credit),
            limiting_receiver: limit.map(|(_, node)| node),
            limiting_receiver_lags,
            stable: acknowledged.min().unwrap_or(u64::MAX),
            promised: paced(ReceiverState::received).map_or(u64::MAX, |(received, _)| received),
            any_multicast: receivers.iter().any(|receiver| !receiver.is_unicast),
            any_unicast: receivers.iter().any(|receiver| receiver.is_unicast),
        }
    }
}
