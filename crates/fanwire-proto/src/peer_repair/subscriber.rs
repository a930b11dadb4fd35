//! A subscribing node's share of peer repair, across all of its regions. It hands each packet to
//! the token rings, the NAK server or the ack aggregator, and sets the order in which they send.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::ack_aggregator::AckAggregator;
use super::member::AnswerMode;
use super::nak_server::PeerNakServer;
use super::region_lane::{RegionLane, RegionLanes};
use super::token_forwarder::TokenSender;
use super::token_rings::{RingHost, TokenRings};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::transport::{PacketSource, Route, TxContext, Via};
use crate::wire::{
    Aggregate, AggregateAck, List, ListWriter, Packet, Regional, RoundId, Token, TokenAck,
    TokenAckKind, ViewId,
};

/// Beyond this many unsent token acks, further ones are dropped and their tokens come again.
const MAX_TOKEN_ACKS: usize = 1024;

/// The bytes that a token or an aggregate needs beside its list of acks.
const PACKET_OVERHEAD: usize = 96;

/// The work that passing tokens have left for the lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaneWakeup {
    /// When the first of those lanes has a NAK or a status to send.
    pub send_at: Time,
    /// A token has shown a lane to have a new gap.
    pub found_gap: bool,
}

#[derive(Debug)]
pub(crate) struct PeerRepair {
    /// By the digest of their members.
    rings: BTreeMap<u64, TokenRings>,
    unsent_token_acks: Vec<(SocketAddr, TokenAck)>,
    nak_server: PeerNakServer,
    aggregator: AckAggregator,
    /// The bytes that a packet has for acks.
    ack_room: usize,
    /// Scratch space for encoding the two lists of a token or an aggregate.
    buffers: [Vec<u8>; 2],
    due: Time,
}

impl PeerRepair {
    pub fn new(config: &Config) -> Self {
        Self {
            rings: BTreeMap::new(),
            unsent_token_acks: Vec::new(),
            nak_server: PeerNakServer::new(config),
            aggregator: AckAggregator::default(),
            ack_room: config.datagram - PACKET_OVERHEAD,
            buffers: Default::default(),
            due: Time::NEVER,
        }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Forgets the token rings that have not been used since the last `reclaim`.
    pub fn reclaim(&mut self) {
        self.rings.retain(|_, rings| rings.take_was_used());
    }

    pub fn on_packet(
        &mut self,
        now: Time,
        sender: NodeId,
        from: PacketSource,
        packet: &Regional,
        lanes: &mut impl RegionLanes,
    ) {
        self.due = Time::ZERO;
        match packet {
            Regional::AckRequest(request) => {
                let view = ViewId { publisher: sender, lane: request.lane, number: request.view };
                if let Some(rings) = self.rings_for(view, lanes) {
                    rings.on_ack_request(now, view, request);
                }
            }
            _ if from.via != Via::Unicast => {}
            Regional::Token(token) => {
                let kind = match self.accept_token(now, sender, token, lanes) {
                    true => TokenAckKind::Accepted,
                    false => TokenAckKind::UnknownView,
                };
                self.queue_token_ack(from.address, TokenAck { round: token.round, kind });
                if let Some(nak) = token.missing.iter().next() {
                    self.nak_server.on_piggybacked_nak(sender, nak);
                }
            }
            Regional::TokenAck(ack) => {
                let Some(rings) = self.rings.get_mut(&ack.round.digest) else { return };
                let Some(rank) = rings.members().rank_of(sender) else { return };
                if ack.kind == TokenAckKind::Probe {
                    let answer = TokenAck { kind: TokenAckKind::Accepted, ..*ack };
                    self.queue_token_ack(from.address, answer);
                } else {
                    rings.on_token_ack(now, rank, ack);
                }
            }
            Regional::PeerNak(nak) => self.nak_server.on_nak(sender, *nak),
            Regional::Aggregate(aggregate) => self.aggregator.on_aggregate(now, aggregate, lanes),
        }
    }

    /// The token rings of a view that this node holds. They are created on first use.
    fn rings_for(&mut self, view: ViewId, lanes: &mut impl RegionLanes) -> Option<&mut TokenRings> {
        let RegionLane { member, header, .. } = lanes.find_view(view)?;
        let (members, max_acks) = (&member.view.members, self.ack_room / AggregateAck::MAX_LEN);
        let new = || TokenRings::new(members.clone(), header.round_trip.min(), max_acks);
        Some(self.rings.entry(members.digest).or_insert_with(new))
    }

    /// Returns false if this node is in no ring that the token could be going round.
    fn accept_token(
        &mut self,
        now: Time,
        sender: NodeId,
        token: &Token,
        lanes: &mut impl RegionLanes,
    ) -> bool {
        // Rings outlive their views. A node that holds none of the token's views has nothing to
        // add, and would only delay the token.
        let digest = token.round.digest;
        let holds_view = |ack: AggregateAck| {
            self.rings_for(ack.view, lanes).is_some_and(|rings| rings.members().digest == digest)
        };
        if token.acks.iter().next().is_some() && !token.acks.iter().any(holds_view) {
            return false;
        }
        let Some(rings) = self.rings.get_mut(&digest) else { return false };
        let from = rings.members().rank_of(sender);
        from.is_some_and(|from| rings.on_token(now, from, token))
    }

    fn queue_token_ack(&mut self, to: SocketAddr, ack: TokenAck) {
        if self.unsent_token_acks.len() < MAX_TOKEN_ACKS {
            self.unsent_token_acks.push((to, ack));
        }
    }

    /// Sends what is due. Tokens go first: behind repairs they would hold up the whole region.
    pub fn send(
        &mut self,
        now: Time,
        lanes: &mut impl RegionLanes,
        pool: &mut Pool,
        rng: &mut Rng,
        tx: &mut TxContext<'_>,
    ) -> LaneWakeup {
        let (buffers, ack_room) = (&mut self.buffers, self.ack_room);
        let wakeup = LaneWakeup { send_at: Time::NEVER, found_gap: false };
        let mut cx = RingContext { now, lanes, pool, rng, buffers, ack_room, wakeup, tx };
        self.unsent_token_acks.drain(..).for_each(|(to, ack)| cx.send_token_ack(to, ack));
        let mut rings_due = Time::NEVER;
        for rings in self.rings.values_mut() {
            if now >= rings.deadline() {
                rings.run(now, &mut cx);
            }
            rings_due = rings_due.min(rings.deadline());
        }
        let wakeup = cx.wakeup;
        let aggregates_due = self.aggregator.send(now, lanes, &mut self.buffers, ack_room, tx);
        let naks_due = self.nak_server.serve(now, lanes, &self.rings, tx);
        self.due = rings_due.min(aggregates_due).min(naks_due);
        wakeup
    }
}

/// Connects the token rings to the lanes and the network for one duty cycle.
struct RingContext<'a, 'tx, L> {
    now: Time,
    lanes: &'a mut L,
    pool: &'a mut Pool,
    rng: &'a mut Rng,
    buffers: &'a mut [Vec<u8>; 2],
    ack_room: usize,
    wakeup: LaneWakeup,
    tx: &'a mut TxContext<'tx>,
}

impl<L: RegionLanes> RingHost for RingContext<'_, '_, L> {
    fn contribute(&mut self, own_rank: u16, ack: &mut AggregateAck) {
        let Some(mut lane) = self.lanes.find_view(ack.view) else {
            return ack.absent.insert(own_rank..own_rank + 1);
        };
        let mark_before = lane.receiver.gaps().high_water_mark();
        lane.contribute(self.now, ack, self.pool, self.rng);
        self.wakeup.found_gap |= lane.receiver.gaps().high_water_mark() > mark_before;
        self.wakeup.send_at = self.wakeup.send_at.min(lane.receiver.deadline());
    }

    fn answer(&mut self, ack: &AggregateAck) {
        let Some(RegionLane { member, header, .. }) = self.lanes.find_view(ack.view) else {
            return;
        };
        // Another publisher's request may have started the round. Then this lane's publisher is
        // answered only if it has packets outstanding.
        if !std::mem::take(&mut member.owes_answer) && ack.seen <= member.stable() {
            return;
        }
        if let AnswerMode::Direct = member.answer_mode {
            let acks = List::of([*ack], &mut self.buffers[0]);
            let aggregate = Aggregate { publisher: header.publisher, hops: List::EMPTY, acks };
            self.tx.send(header.route, &Packet::Regional(Regional::Aggregate(aggregate)));
        } else {
            member.answer_mode = AnswerMode::Held(*ack);
        }
    }

    fn has_unstable_packets(&mut self, view: ViewId) -> bool {
        self.lanes.find_view(view).is_some_and(|lane| lane.has_unstable_packets())
    }
}

impl<L: RegionLanes> TokenSender for RingContext<'_, '_, L> {
    fn send_token(&mut self, to: SocketAddr, round: RoundId, acks: &[AggregateAck]) {
        let [ack_buffer, nak_buffer] = &mut *self.buffers;
        let mut list = ListWriter::new(ack_buffer, self.ack_room);
        acks.iter().all(|ack| list.push(ack));
        let nak = (acks.iter().filter(|_| round.level == 0))
            .find_map(|ack| self.lanes.find_view(ack.view)?.piggybacked_nak());
        let token = Token { round, acks: list.finish(), missing: List::of(nak, nak_buffer) };
        self.tx.send_checking_mtu(Route::Unicast(to), &Packet::Regional(Regional::Token(token)));
        self.tx.telemetry.counters.tokens_sent += 1;
    }

    fn send_token_ack(&mut self, to: SocketAddr, ack: TokenAck) {
        self.tx.send(Route::Unicast(to), &Packet::Regional(Regional::TokenAck(ack)));
    }

    fn count_skipped_member(&mut self) {
        self.tx.telemetry.counters.ring_members_skipped += 1;
    }
}
