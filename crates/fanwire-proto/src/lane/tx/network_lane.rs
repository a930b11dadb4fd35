//! A data lane over sockets: to a multicast group, and by unicast to the receivers that the group
//! does not serve.

use std::net::SocketAddr;

use super::fanout::Fanout;
use super::flow_control::initial_credit;
use super::lane_core::LaneSpec;
use super::multicast_probe::MulticastProbe;
use super::receiver::ReceiverFlags;
use super::socket_lane::SocketLane;
use crate::base::ids::NodeId;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::transport::{Route, TxContext};
use crate::wire::Status;

/// Under `repair = peers`, the lane's receivers form a region that acknowledges as one. The
/// heartbeats to the group then ask for no Status, and leave the asking to `peer_repair`.
#[derive(Debug, Default)]
pub(crate) struct AggregatedAcks {
    /// The packet in which the region's view ends; `None` if the view is empty.
    pub view_packet: Option<u64>,
    /// A heartbeat would have asked for a Status, so an ack request should leave at once.
    pub is_wanted: bool,
}

#[derive(Debug)]
pub(crate) struct NetworkLane {
    pub socket: SocketLane,
    pub group: SocketAddr,
    pub aggregated_acks: AggregatedAcks,
    pub(super) initial_credit: u64,
    probe: MulticastProbe,
}

impl NetworkLane {
    pub(super) fn new(spec: LaneSpec<'_>, group: SocketAddr) -> Self {
        Self {
            socket: SocketLane::new(spec, Some(group)),
            group,
            aggregated_acks: AggregatedAcks::default(),
            initial_credit: initial_credit(spec.config.datagram),
            probe: MulticastProbe::IDLE,
        }
    }

    /// Whether the receivers have been sent a view. Until then, each reports for itself.
    #[inline]
    pub fn aggregates_acks(&self) -> bool {
        self.aggregated_acks.view_packet.is_some_and(|view| self.socket.core.buffer.sent() > view)
    }

    pub(super) fn admits_feed(&mut self, now: Time, limiter: &mut Limiter) -> bool {
        let core = &mut self.socket.core;
        let flow = core.receivers.flow();
        core.admits_feed(Fanout::allowed_bytes(now, &core.receivers, flow, limiter), limiter)
    }

    pub(super) fn on_status(&mut self, node: NodeId, status: &Status) -> Option<ReceiverFlags> {
        let before = self.socket.core.on_status(node, status)?;
        let has_joined_group = before.multicast_down.is_some();
        if status.multicast_suspect && has_joined_group {
            self.probe.on_suspicion();
        }
        Some(before)
    }

    /// Sends the heartbeats and probes that are due.
    #[inline]
    pub(super) fn send_heartbeats(&mut self, now: Time, tx: &mut TxContext<'_>) {
        if self.socket.core.is_heartbeat_due(now) {
            self.fire_heartbeat(now, tx);
        }
        self.probe.poll(now, self.group, &mut self.socket.core, tx);
    }

    fn fire_heartbeat(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Some(reply) = self.socket.core.fire_heartbeat(now) else { return };
        let (is_aggregated, core) = (self.aggregates_acks(), &mut self.socket.core);
        self.aggregated_acks.is_wanted |= reply && is_aggregated;
        if core.receivers.flow().any_multicast {
            let sent = core.buffer.sent();
            core.send_heartbeat(Route::Group(self.group), sent, reply && !is_aggregated, tx);
        }
        self.socket.send_unicast_heartbeats(reply, tx);
    }

    pub(super) fn deadline(&self) -> Time {
        self.socket.core.deadline().min(self.probe.due())
    }
}
