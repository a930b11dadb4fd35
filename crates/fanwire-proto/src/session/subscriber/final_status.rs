//! The last reports on the lanes that a session has left (wire format, "Barriers").

use crate::base::ids::{BarrierId, LaneId};
use crate::lane::rx::{RxProgress, StatusHeader};
use crate::transport::TxContext;
use crate::wire::{Packet, Status};

/// Where a lane stood when the session left it.
#[derive(Clone, Copy, Debug)]
pub(super) struct FinalStatus {
    pub lane: LaneId,
    /// The last barrier that was complete on the lane.
    pub barrier: BarrierId,
    pub progress: RxProgress,
    /// The lane is a ring whose records were overwritten. Only its reader knows that.
    pub overrun: bool,
    pub multicast_down: bool,
}

#[derive(Debug, Default)]
pub(super) struct FinalStatuses {
    /// Each with the barrier at which its lane was left.
    list: Vec<(BarrierId, FinalStatus)>,
}

impl FinalStatuses {
    pub fn push(&mut self, left_at: BarrierId, status: FinalStatus) {
        self.list.push((left_at, status));
    }

    /// While another order group keeps a barrier from being confirmed, the publisher would otherwise
    /// take the node for stalled on the lanes that it has left.
    pub fn send(&mut self, header: &StatusHeader, tx: &mut TxContext) {
        self.list.retain(|&(left_at, last)| {
            let FinalStatus { lane, barrier, progress, overrun, multicast_down } = last;
            let is_unconfirmed = left_at > header.barrier;
            if is_unconfirmed || overrun {
                let status = header.status(lane, progress);
                let status = Status { barrier, overrun, multicast_down, ..status };
                tx.send(header.route, &Packet::Status(status));
            }
            is_unconfirmed
        });
    }
}
