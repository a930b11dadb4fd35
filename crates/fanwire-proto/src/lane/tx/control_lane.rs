//! The lane that carries one session's control frames and direct messages.

use super::factory::LaneFactory;
use super::flow_control::initial_credit;
use super::route::ReceiverRoute;
use super::socket_lane::SocketLane;
use super::traffic::LaneRole;
use crate::base::ids::{NodeId, SessionId};
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::transport::TxContext;
use crate::wire::Frame;

/// It has one receiver, which always sets the pace. No rate limit applies, and nothing waits for a
/// batch.
#[derive(Debug)]
pub(crate) struct ControlLane {
    pub socket: SocketLane,
}

impl ControlLane {
    pub fn open(node: NodeId, route: ReceiverRoute, factory: &mut LaneFactory) -> Self {
        let mut socket = factory.unicast_lane(LaneRole::Control);
        let credit = initial_credit(socket.core.packer.packet_size());
        socket.connect(node, SessionId::of_control_lane(socket.core.id), route, credit);
        Self { socket }
    }

    pub fn session(&self) -> SessionId {
        SessionId::of_control_lane(self.socket.core.id)
    }

    /// Adds a frame, and returns the number of its packet.
    pub fn push(&mut self, frame: Frame<'_>, pool: &mut Pool) -> u64 {
        self.socket.core.push_frame(frame, pool)
    }

    /// Whether the subscriber has acknowledged every packet below `number`.
    pub fn is_acknowledged_below(&self, number: u64) -> bool {
        !self.socket.core.receivers.iter().any(|receiver| receiver.lacks(number))
    }

    /// Sends one batch of repairs and one of new packets. Returns whether more could go at once.
    pub fn send(&mut self, now: Time, pool: &mut Pool, tx: &mut TxContext<'_>) -> bool {
        let unlimited = &mut Limiter::new(None);
        let repairs = self.socket.send_repairs(now, unlimited, tx);
        let data = self.socket.send_data(now, unlimited, pool, tx);
        repairs.more || data.more
    }

    pub fn deadline(&self) -> Time {
        self.socket.core.deadline()
    }
}
