//! Routes what regions say between their circles and this node's lanes.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::remote_publisher::RemotePublisher;
use super::rx_lane::RxLane;
use super::{Common, Inbound, RxContext};
use crate::base::config::Config;
use crate::base::ids::{LaneId, NodeId};
use crate::base::time::Time;
use crate::lane::rx::status::StatusHeader;
use crate::peer_repair::ack_aggregator::AckAggregator;
use crate::peer_repair::peer_naks::PeerNakServer;
use crate::peer_repair::region_member::AnswerMode;
use crate::peer_repair::{RingHost, TokenRings};
use crate::transport::{PacketSource, Route, TxContext, Via};
use crate::wire::{
    AckRequest, Aggregate, AggregateAck, List, ListWriter, Packet, Regional, RoundId, Token,
    TokenAck, TokenAckKind, ViewId,
};

/// Receipts that wait for the next turn. Beyond this they are dropped, and their tokens come again.
const MAX_RECEIPTS: usize = 1024;

/// What a token or an aggregate needs beside its tallies.
const OVERHEAD: usize = 96;

pub(crate) type Sources = BTreeMap<NodeId, RemotePublisher>;

/// A lane that has a view, and what its reports say.
pub(crate) fn find(
    publishers: &mut Sources,
    publisher: NodeId,
    lane: LaneId,
) -> Option<(&mut RxLane, StatusHeader)> {
    let source = publishers.get_mut(&publisher)?;
    let reply = source.reply()?;
    let rx_lane = source.live_session()?.0.rx_lane(lane)?;
    rx_lane.region.is_some().then_some((rx_lane, reply))
}

pub(crate) fn find_view(
    publishers: &mut Sources,
    name: ViewId,
) -> Option<(&mut RxLane, StatusHeader)> {
    find(publishers, name.publisher, name.lane)
        .filter(|(lane, _)| lane.region.as_ref().is_some_and(|r| r.view.number == name.number))
}

#[derive(Debug)]
pub(crate) struct PeerRepair {
    rings: BTreeMap<u64, TokenRings>,
    token_acks: Vec<(SocketAddr, TokenAck)>,
    naks: PeerNakServer,
    aggregator: AckAggregator,
    /// The room for tallies in a packet.
    room: usize,
    buffers: [Vec<u8>; 2],
    due: Time,
}

impl PeerRepair {
    fn new(config: &Config) -> Self {
        Self {
            rings: BTreeMap::new(),
            token_acks: Vec::new(),
            naks: PeerNakServer::new(config),
            aggregator: AckAggregator::default(),
            room: config.datagram - OVERHEAD,
            buffers: Default::default(),
            due: Time::NEVER,
        }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Forgets the circles that nothing has used since the last call.
    pub fn reclaim(&mut self) {
        self.rings.retain(|_, rings| std::mem::take(&mut rings.in_use));
    }

    /// The circle of a view that this node has.
    fn rings(&mut self, publishers: &mut Sources, name: ViewId) -> Option<&mut TokenRings> {
        let (rx_lane, reply) = find_view(publishers, name)?;
        let (members, capacity) =
            (&rx_lane.region.as_ref()?.view.members, self.room / AggregateAck::ROOM);
        let new = || TokenRings::new(members.clone(), reply.round_trip.min(), capacity);
        Some(self.rings.entry(members.digest).or_insert_with(new))
    }

    fn on_token(
        &mut self,
        now: Time,
        node: NodeId,
        token: &Token,
        publishers: &mut Sources,
    ) -> bool {
        // A circle outlives its views, and one that has none left would only delay the token.
        let mut acks = token.acks.iter();
        let is_known = |ack: AggregateAck| {
            self.rings(publishers, ack.view)
                .is_some_and(|c| c.members().digest == token.round.digest)
        };
        let is_known = acks.any(is_known) || token.acks.iter().next().is_none();
        let Some(rings) = self.rings.get_mut(&token.round.digest).filter(|_| is_known) else {
            return false;
        };
        let from = rings.members().rank_of(node);
        from.is_some_and(|from| rings.on_token(now, from, token))
    }

    fn acknowledge(&mut self, to: SocketAddr, token_ack: TokenAck) {
        if self.token_acks.len() < MAX_RECEIPTS {
            self.token_acks.push((to, token_ack));
        }
    }
}

impl Inbound {
    pub fn on_regional(
        &mut self,
        node: NodeId,
        from: PacketSource,
        packet: &Regional,
        rx: RxContext,
    ) {
        let now = rx.now;
        if let Regional::AckRequest(request) = packet {
            self.on_ack_request(node, from.via, request, rx);
        }
        let config = &self.config;
        let peers = self.peers.get_or_insert_with(|| PeerRepair::new(config).into());
        peers.due = Time::ZERO;
        match packet {
            Regional::AckRequest(request) => {
                let name = ViewId { publisher: node, lane: request.lane, number: request.view };
                if let Some(rings) = peers.rings(&mut self.publishers, name) {
                    rings.on_ack_request(now, name, request);
                }
            }
            _ if from.via != Via::Unicast => {}
            Regional::Token(token) => {
                let taken = peers.on_token(now, node, token, &mut self.publishers);
                let kind = if taken { TokenAckKind::Accepted } else { TokenAckKind::UnknownView };
                peers.acknowledge(from.address, TokenAck { round: token.round, kind });
                token.missing.iter().take(1).for_each(|nak| peers.naks.mention(node, nak));
            }
            Regional::TokenAck(token_ack) => {
                let answer = peers.rings.get_mut(&token_ack.round.digest).and_then(|rings| {
                    rings.on_receipt(now, rings.members().rank_of(node)?, token_ack)
                });
                answer.into_iter().for_each(|answer| peers.acknowledge(from.address, answer));
            }
            Regional::PeerNak(nak) => peers.naks.add(node, *nak),
            Regional::Aggregate(aggregate) => {
                peers.aggregator.add(now, aggregate, &mut self.publishers)
            }
        }
    }

    fn on_ack_request(
        &mut self,
        publisher: NodeId,
        via: Via,
        request: &AckRequest,
        rx: RxContext<'_>,
    ) {
        let Some(source) = self.publishers.get_mut(&publisher) else { return };
        let cx = &mut self.common.context(rx);
        if let (Some(reply), Some((session, streams))) = (source.reply(), source.live_session()) {
            let path = session.path;
            if let Some(rx_lane) = session.rx_lane(request.lane) {
                rx_lane.on_ack_request(request, via, (&path, &reply), streams, cx);
            }
        }
        self.due = self.due.min(source.deadline());
    }

    /// Tokens go first: behind forwarded repairs they would hold up the whole region.
    pub(crate) fn serve_peers(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Some(peers) = self.peers.as_deref_mut().filter(|peers| now >= peers.due) else {
            return;
        };
        let (publishers, common, due) = (&mut self.publishers, &mut self.common, &mut self.due);
        let (buffers, room, waits_due) = (&mut peers.buffers, peers.room, &mut self.waits_due);
        let mut node = Host { now, publishers, common, due, waits_due, buffers, room, tx };
        peers.token_acks.drain(..).for_each(|(to, token_ack)| node.send_receipt(to, token_ack));
        peers.due = Time::NEVER;
        for rings in peers.rings.values_mut() {
            if now >= rings.deadline() {
                rings.run(now, &mut node);
            }
            peers.due = peers.due.min(rings.deadline());
        }
        let aggregator =
            peers.aggregator.send(now, &mut self.publishers, (&mut peers.buffers, room), tx);
        let naks = peers.naks.serve(now, &mut self.publishers, &peers.rings, tx);
        peers.due = peers.due.min(aggregator).min(naks);
    }

    pub fn cached_bytes(&self) -> usize {
        let sessions = self.publishers.values().filter_map(|source| source.session.as_ref());
        let regions = sessions.flat_map(|session| session.lanes()).flat_map(|lane| &lane.region);
        regions.map(|region| region.cached_bytes()).sum()
    }
}

struct Host<'a, 'o> {
    now: Time,
    publishers: &'a mut Sources,
    common: &'a mut Common,
    /// When a lane next has something to send.
    due: &'a mut Time,
    waits_due: &'a mut Time,
    buffers: &'a mut [Vec<u8>; 2],
    room: usize,
    tx: &'a mut TxContext<'o>,
}

impl RingHost for Host<'_, '_> {
    fn contribute(&mut self, rank: u16, ack: &mut AggregateAck) {
        let Some((rx_lane, reply)) = find_view(self.publishers, ack.view) else {
            return ack.absent.insert(rank..rank + 1);
        };
        let Common { pool, rng, .. } = &mut *self.common;
        let high_water_mark = rx_lane.lane.high_water_mark();
        rx_lane.contribute(self.now, &reply, ack, pool, rng);
        if rx_lane.lane.high_water_mark() > high_water_mark {
            *self.waits_due = self.now;
        }
        *self.due = rx_lane.lane.deadline().min(*self.due);
    }

    fn answer(&mut self, ack: &AggregateAck) {
        let Some((rx_lane, reply)) = find_view(self.publishers, ack.view) else { return };
        let Some(region) = &mut rx_lane.region else { return };
        // Another publisher's call may have set the tokens off.
        if !std::mem::take(&mut region.is_asked) && ack.seen <= region.stable() {
            return;
        }
        if !matches!(region.answer_mode, AnswerMode::Send) {
            return region.answer_mode = AnswerMode::Kept(*ack);
        }
        let acks = List::of([*ack], &mut self.buffers[0]);
        let aggregate = Aggregate { publisher: reply.publisher, hops: List::EMPTY, acks };
        self.tx.send(reply.route, &Packet::Regional(Regional::Aggregate(aggregate)));
    }

    fn send_token(&mut self, to: SocketAddr, round: RoundId, acks: &[AggregateAck]) {
        let [first, second] = &mut *self.buffers;
        let mut list = ListWriter::new(first, self.room);
        acks.iter().all(|ack| list.push(ack));
        let missing = acks
            .iter()
            .filter(|_| round.level == 0)
            .find_map(|ack| find_view(self.publishers, ack.view)?.0.long_missing(ack.view));
        let token = Token { round, acks: list.finish(), missing: List::of(missing, second) };
        self.tx.send_checking_mtu(Route::Unicast(to), &Packet::Regional(Regional::Token(token)));
        self.tx.telemetry.counters.tokens_sent += 1;
    }

    fn send_receipt(&mut self, to: SocketAddr, token_ack: TokenAck) {
        self.tx.send(Route::Unicast(to), &Packet::Regional(Regional::TokenAck(token_ack)));
    }

    fn is_unsettled(&mut self, view: ViewId) -> bool {
        find_view(self.publishers, view).is_some_and(|(rx_lane, _)| {
            rx_lane
                .region
                .as_ref()
                .is_some_and(|region| region.stable() < rx_lane.lane.high_water_mark())
        })
    }

    fn count_skip(&mut self) {
        self.tx.telemetry.counters.ring_members_skipped += 1;
    }
}
