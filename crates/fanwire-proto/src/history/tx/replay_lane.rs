//! The lane that carries one replay to its subscriber.

use crate::base::ids::{LaneId, NodeId, SessionId};
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::lane::tx::{Backlog, LaneFactory, LaneRole, ReceiverRoute, SocketLane};

/// A node may have thousands of replays, so each starts with little credit. The node says at once
/// how much room it has.
const INITIAL_CREDIT: u64 = 2;

/// It is sent and repaired as a control lane is, but under the history limit and from history's own
/// pool. It is filled only as it drains.
#[derive(Debug)]
pub(super) struct ReplayLane {
    pub socket: SocketLane,
}

impl ReplayLane {
    pub fn open(
        node: NodeId,
        session: SessionId,
        route: ReceiverRoute,
        factory: &mut LaneFactory,
    ) -> Self {
        let mut socket = factory.unicast_lane(LaneRole::History);
        socket.connect(node, session, route, INITIAL_CREDIT);
        Self { socket }
    }

    pub fn id(&self) -> LaneId {
        self.socket.core.id
    }

    /// Whether more may be added. An empty lane may always have a packet, or stuck subscribers
    /// could take all of the pool.
    pub fn has_room(&self, pool: &Pool) -> bool {
        let core = &self.socket.core;
        core.backlog() < Backlog::Batch && (pool.room() > 0 || core.buffer.is_empty())
    }

    /// Whether something that was added since the last send could leave now. If only the rate limit
    /// is in the way, the limiter is told.
    pub fn could_send(&mut self, now: Time, limiter: &mut Limiter) -> bool {
        let lane = &mut self.socket;
        if lane.core.is_drained() || lane.core.is_out_of_credit() || lane.is_lagging() {
            return false;
        }
        let is_allowed = limiter.available_bytes(now) > 0;
        if !is_allowed {
            limiter.want();
        }
        is_allowed
    }
}
