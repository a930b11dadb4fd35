//! Routes the packets of peer repair, and lends it the lanes of this node's sessions.

use std::collections::BTreeMap;

use super::Inbound;
use super::context::{RxContext, RxResources};
use super::remote_publisher::RemotePublisher;
use crate::base::ids::{LaneId, NodeId};
use crate::base::time::Time;
use crate::peer_repair::{PeerRepair, RegionLane, RegionLanes};
use crate::transport::{PacketSource, TxContext, Via};
use crate::wire::{AckRequest, Regional};

impl RegionLanes for BTreeMap<NodeId, RemotePublisher> {
    fn find(&mut self, publisher: NodeId, lane: LaneId) -> Option<RegionLane<'_>> {
        let publisher = self.get_mut(&publisher)?;
        let header = publisher.status_header()?;
        publisher.live_session()?.0.lanes.find(lane)?.region_lane(header)
    }
}

impl Inbound {
    pub fn on_regional(
        &mut self,
        sender: NodeId,
        from: PacketSource,
        packet: &Regional,
        rx: RxContext,
    ) {
        let now = rx.now;
        if let Regional::AckRequest(request) = packet {
            self.on_ack_request(sender, from.via, request, rx);
        }
        let peers = self.peers.get_or_insert_with(|| PeerRepair::new(&self.config).into());
        peers.on_packet(now, sender, from, packet, &mut self.publishers);
    }

    fn on_ack_request(&mut self, sender: NodeId, via: Via, request: &AckRequest, rx: RxContext) {
        let Some(publisher) = self.publishers.get_mut(&sender) else { return };
        let cx = &mut self.resources.context(rx);
        if let Some(header) = publisher.status_header()
            && let Some((session, _)) = publisher.live_session()
        {
            let path = session.path;
            if let Some(lane) = session.lanes.find(request.lane) {
                lane.on_ack_request(request, via, &path, header, cx.lane());
            }
        }
        self.send_due = self.send_due.min(publisher.deadline());
    }

    pub(super) fn serve_peers(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Some(peers) = self.peers.as_deref_mut().filter(|peers| now >= peers.deadline()) else {
            return;
        };
        let RxResources { pool, rng, .. } = &mut self.resources;
        let wakeup = peers.send(now, &mut self.publishers, pool, rng, tx);
        self.send_due = self.send_due.min(wakeup.send_at);
        if wakeup.found_gap {
            self.max_delay_due = now;
        }
    }

    /// The bytes that this node has cached for its peers.
    pub fn cached_bytes(&self) -> usize {
        let sessions = self.publishers.values().filter_map(|publisher| publisher.session.as_ref());
        let regions =
            sessions.flat_map(|session| &session.lanes.data).flat_map(|lane| &lane.region);
        regions.map(|region| region.cached_bytes()).sum()
    }
}
