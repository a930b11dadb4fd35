//! Routes what regions say between their circles and this node's lanes.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::remote_publisher::RemotePublisher;
use super::rx_lane::Followed;
use super::session::Reply;
use super::{Common, Inbound, RxContext};
use crate::base::config::Config;
use crate::base::ids::{LaneId, NodeId};
use crate::base::time::Time;
use crate::peer_repair::ack_aggregator::Gathers;
use crate::peer_repair::peer_naks::Pulls;
use crate::peer_repair::region_member::Gathering;
use crate::peer_repair::{Circle, Member};
use crate::transport::{PacketSource, Route, TxContext, Via};
use crate::wire::{
    Aggregate, Call, LapName, List, ListWriter, Packet, Receipt, Regional, Tally, Token, Verdict,
    ViewName,
};

/// Receipts that wait for the next turn. Beyond this they are dropped, and their tokens come again.
const MAX_RECEIPTS: usize = 1024;

/// What a token or an aggregate needs beside its tallies.
const OVERHEAD: usize = 96;

pub(crate) type Sources = BTreeMap<NodeId, RemotePublisher>;

/// A lane that has a view, and what its reports say.
pub(crate) fn find(
    sources: &mut Sources,
    publisher: NodeId,
    lane: LaneId,
) -> Option<(&mut Followed, Reply)> {
    let source = sources.get_mut(&publisher)?;
    let reply = source.reply()?;
    let followed = source.live_session()?.0.followed(lane)?;
    followed.region.is_some().then_some((followed, reply))
}

pub(crate) fn find_view(sources: &mut Sources, name: ViewName) -> Option<(&mut Followed, Reply)> {
    find(sources, name.publisher, name.lane)
        .filter(|(lane, _)| lane.region.as_ref().is_some_and(|r| r.view.number == name.number))
}

#[derive(Debug)]
pub(crate) struct Peers {
    circles: BTreeMap<u64, Circle>,
    receipts: Vec<(SocketAddr, Receipt)>,
    pulls: Pulls,
    gathers: Gathers,
    /// The room for tallies in a packet.
    room: usize,
    buffers: [Vec<u8>; 2],
    due: Time,
}

impl Peers {
    fn new(config: &Config) -> Self {
        Self {
            circles: BTreeMap::new(),
            receipts: Vec::new(),
            pulls: Pulls::new(config),
            gathers: Gathers::default(),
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
        self.circles.retain(|_, circle| std::mem::take(&mut circle.in_use));
    }

    /// The circle of a view that this node has.
    fn circle(&mut self, sources: &mut Sources, name: ViewName) -> Option<&mut Circle> {
        let (followed, reply) = find_view(sources, name)?;
        let (roll, capacity) = (&followed.region.as_ref()?.view.roll, self.room / Tally::ROOM);
        let new = || Circle::new(roll.clone(), reply.round_trip.least(), capacity);
        Some(self.circles.entry(roll.digest).or_insert_with(new))
    }

    fn on_token(&mut self, now: Time, node: NodeId, token: &Token, sources: &mut Sources) -> bool {
        // A circle outlives its views, and one that has none left would only delay the token.
        let mut tallies = token.tallies.iter();
        let is_known = |tally: Tally| {
            self.circle(sources, tally.view).is_some_and(|c| c.roll().digest == token.lap.circle)
        };
        let is_known = tallies.any(is_known) || token.tallies.iter().next().is_none();
        let Some(circle) = self.circles.get_mut(&token.lap.circle).filter(|_| is_known) else {
            return false;
        };
        let from = circle.roll().place_of(node);
        from.is_some_and(|from| circle.on_token(now, from, token))
    }

    fn acknowledge(&mut self, to: SocketAddr, receipt: Receipt) {
        if self.receipts.len() < MAX_RECEIPTS {
            self.receipts.push((to, receipt));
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
        if let Regional::Call(call) = packet {
            self.on_call(node, from.via, call, rx);
        }
        let config = &self.config;
        let peers = self.peers.get_or_insert_with(|| Peers::new(config).into());
        peers.due = Time::ZERO;
        match packet {
            Regional::Call(call) => {
                let name = ViewName { publisher: node, lane: call.lane, number: call.view };
                if let Some(circle) = peers.circle(&mut self.sources, name) {
                    circle.on_call(now, name, call);
                }
            }
            _ if from.via != Via::Unicast => {}
            Regional::Token(token) => {
                let taken = peers.on_token(now, node, token, &mut self.sources);
                let verdict = if taken { Verdict::Taken } else { Verdict::Unknown };
                peers.acknowledge(from.address, Receipt { lap: token.lap, verdict });
                token.missing.iter().take(1).for_each(|pull| peers.pulls.mention(node, pull));
            }
            Regional::Receipt(receipt) => {
                let answer = peers.circles.get_mut(&receipt.lap.circle).and_then(|circle| {
                    circle.on_receipt(now, circle.roll().place_of(node)?, receipt)
                });
                answer.into_iter().for_each(|answer| peers.acknowledge(from.address, answer));
            }
            Regional::Pull(pull) => peers.pulls.add(node, *pull),
            Regional::Aggregate(aggregate) => peers.gathers.add(now, aggregate, &mut self.sources),
        }
    }

    fn on_call(&mut self, publisher: NodeId, via: Via, call: &Call, rx: RxContext<'_>) {
        let Some(source) = self.sources.get_mut(&publisher) else { return };
        let cx = &mut self.common.context(rx);
        if let (Some(reply), Some((session, streams))) = (source.reply(), source.live_session()) {
            let path = session.path;
            if let Some(followed) = session.followed(call.lane) {
                followed.on_call(call, via, (&path, &reply), streams, cx);
            }
        }
        self.due = self.due.min(source.deadline());
    }

    /// Tokens go first: behind forwarded repairs they would hold up the whole region.
    pub(crate) fn serve_peers(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Some(peers) = self.peers.as_deref_mut().filter(|peers| now >= peers.due) else {
            return;
        };
        let (sources, common, due) = (&mut self.sources, &mut self.common, &mut self.due);
        let (buffers, room, waits_due) = (&mut peers.buffers, peers.room, &mut self.waits_due);
        let mut node = Host { now, sources, common, due, waits_due, buffers, room, tx };
        peers.receipts.drain(..).for_each(|(to, receipt)| node.send_receipt(to, receipt));
        peers.due = Time::NEVER;
        for circle in peers.circles.values_mut() {
            if now >= circle.deadline() {
                circle.run(now, &mut node);
            }
            peers.due = peers.due.min(circle.deadline());
        }
        let gathers = peers.gathers.send(now, &mut self.sources, (&mut peers.buffers, room), tx);
        let pulls = peers.pulls.serve(now, &mut self.sources, &peers.circles, tx);
        peers.due = peers.due.min(gathers).min(pulls);
    }

    pub fn cached_bytes(&self) -> usize {
        let sessions = self.sources.values().filter_map(|source| source.session.as_ref());
        let regions = sessions.flat_map(|session| session.lanes()).flat_map(|lane| &lane.region);
        regions.map(|region| region.cached_bytes()).sum()
    }
}

struct Host<'a, 'o> {
    now: Time,
    sources: &'a mut Sources,
    common: &'a mut Common,
    /// When a lane next has something to send.
    due: &'a mut Time,
    waits_due: &'a mut Time,
    buffers: &'a mut [Vec<u8>; 2],
    room: usize,
    tx: &'a mut TxContext<'o>,
}

impl Member for Host<'_, '_> {
    fn contribute(&mut self, place: u16, tally: &mut Tally) {
        let Some((followed, reply)) = find_view(self.sources, tally.view) else {
            return tally.absent.insert(place..place + 1);
        };
        let Common { pool, rng, .. } = &mut *self.common;
        let horizon = followed.lane.horizon();
        followed.contribute(self.now, &reply, tally, pool, rng);
        if followed.lane.horizon() > horizon {
            *self.waits_due = self.now;
        }
        *self.due = followed.lane.deadline().min(*self.due);
    }

    fn answer(&mut self, tally: &Tally) {
        let Some((followed, reply)) = find_view(self.sources, tally.view) else { return };
        let Some(region) = &mut followed.region else { return };
        // Another publisher's call may have set the tokens off.
        if !std::mem::take(&mut region.is_asked) && tally.seen <= region.stable() {
            return;
        }
        if !matches!(region.gathering, Gathering::Send) {
            return region.gathering = Gathering::Kept(*tally);
        }
        let tallies = List::of([*tally], &mut self.buffers[0]);
        let aggregate = Aggregate { publisher: reply.publisher, stops: List::EMPTY, tallies };
        self.tx.send(reply.route, &Packet::Regional(Regional::Aggregate(aggregate)));
    }

    fn send_token(&mut self, to: SocketAddr, lap: LapName, tallies: &[Tally]) {
        let [first, second] = &mut *self.buffers;
        let mut list = ListWriter::new(first, self.room);
        tallies.iter().all(|tally| list.push(tally));
        let missing = tallies
            .iter()
            .filter(|_| lap.level == 0)
            .find_map(|tally| find_view(self.sources, tally.view)?.0.long_missing(tally.view));
        let token = Token { lap, tallies: list.finish(), missing: List::of(missing, second) };
        self.tx.send_checking_mtu(Route::Unicast(to), &Packet::Regional(Regional::Token(token)));
        self.tx.telemetry.counters.tokens_sent += 1;
    }

    fn send_receipt(&mut self, to: SocketAddr, receipt: Receipt) {
        self.tx.send(Route::Unicast(to), &Packet::Regional(Regional::Receipt(receipt)));
    }

    fn is_unsettled(&mut self, view: ViewName) -> bool {
        find_view(self.sources, view).is_some_and(|(followed, _)| {
            followed.region.as_ref().is_some_and(|region| region.stable() < followed.lane.horizon())
        })
    }

    fn count_skip(&mut self) {
        self.tx.telemetry.counters.ring_members_skipped += 1;
    }
}
