//! Hands each plain packet to the part of the node that it is for, and runs the parts in order.

use std::time::Duration;

use super::Identity;
use super::addresses::AddressTracker;
use super::lifecycle::Lifecycle;
use super::listings::{Listed, ListingResponder};
use super::memory::MemoryBalancer;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::time::{ClockReading, RunningClock, Time};
use crate::delivery::Sink;
use crate::discovery::{Advertisement, Discovery, TopicView, Views};
use crate::pipeline::{PacketEndpoint, ReceivedPacket};
use crate::session::publisher::Outbound;
use crate::session::subscriber::{DiscoveredPublisher, Inbound, RxContext};
use crate::telemetry::Notice;
use crate::telemetry::stage::Stage;
use crate::transport::{
    LineProgress, NodeContext, PacketSource, PathLimits, Route, TransportIo, Via,
};
use crate::wire::{Beacon, Header, MtuAck, MtuProbe, Packet, Regional, Roles, Subscribe};

/// How often memory that has not been needed is given back.
const RECLAIM_INTERVAL: Duration = Duration::from_secs(5);

/// The size of an Evicted packet, which resets a subscriber's session.
const EVICTED_LEN: usize = 28;

#[derive(Debug)]
pub(super) struct Endpoint {
    pub context: NodeContext,
    pub clock: RunningClock,
    pub discovery: Discovery,
    pub views: Views,
    /// The publishing half of every session.
    pub outbound: Outbound,
    /// The subscribing half of every session.
    pub inbound: Inbound,
    addresses: AddressTracker,
    listings: ListingResponder,
    pub memory: MemoryBalancer,
    pub lifecycle: Lifecycle,
    /// The node's own latency budget. A subscription may have a tighter one.
    max_delay: Option<Duration>,
    /// After a pause of this many nanoseconds, other nodes may have taken this one for dead.
    long_pause: u64,
    reclaim_due: Time,
    /// Something has happened that only a run can act on, other than a publish or a data packet.
    pub dirty: bool,
}

fn roles(outbound: &Outbound, inbound: &Inbound, topic: &str) -> Roles {
    let subscribes = inbound.subscriptions().interests().matching(topic).next().is_some();
    Roles { publishes: outbound.router().topics.find(topic).is_some(), subscribes }
}

impl Endpoint {
    /// `config.datagram` is the size of a plain packet, without the overhead of encryption.
    pub fn new(config: &Config, header: Header, identity: Identity, now: Time) -> Self {
        let memory = MemoryBalancer::new(config.memory);
        Self {
            context: NodeContext::new(config, header, identity.secret),
            clock: RunningClock::new(now),
            discovery: Discovery::new(config, identity.id),
            views: Views::default(),
            outbound: Outbound::new(config, &memory.budget, header, identity.secret),
            inbound: Inbound::new(config, &memory.budget, identity.id, identity.seed),
            addresses: AddressTracker::new(config, identity.secret),
            listings: ListingResponder::new(config.datagram),
            memory,
            lifecycle: Lifecycle::new(config.linger),
            max_delay: config.max_delay,
            long_pause: (Time::ZERO + config.node_timeout / 2).as_nanos(),
            reclaim_due: now + RECLAIM_INTERVAL,
            dirty: true,
        }
    }

    /// Reads the clock. This must come before anything that can end a session, so that after a
    /// long pause the peers get time to join again.
    #[inline]
    pub fn wake(&mut self, real: Time) -> ClockReading {
        self.context.telemetry.notices.now = real;
        let now = self.clock.read(real);
        if self.clock.lateness() >= self.long_pause {
            self.outbound.restart_join_delay(now);
            self.discovery.solicit();
        }
        ClockReading { real, now }
    }

    /// The application has added a topic, or has subscribed or unsubscribed.
    pub fn on_roles_changed(&mut self) {
        self.context.telemetry.budget =
            self.max_delay.into_iter().chain(self.inbound.subscriptions().shortest_delay()).min();
        let topics = self.outbound.router().topics.len() as u64;
        self.discovery.advertise(Advertisement {
            publishes: topics > 0,
            subscribes: !self.inbound.subscriptions().interests().is_empty(),
            version: topics + self.inbound.subscriptions().version().0,
        });
    }

    pub fn watch(&mut self, real: Time, topic: &str) -> Option<TopicView> {
        let (now, own) = (self.clock.read(real), roles(&self.outbound, &self.inbound, topic));
        self.dirty = true;
        self.views.watch(now, topic, own, &mut self.discovery)
    }

    /// Routes every packet but data, and counts it.
    #[inline(never)]
    fn on_control(&mut self, now: Time, received: ReceivedPacket<'_>, sink: &mut dyn Sink) {
        let ReceivedPacket { from, header, packet, size, .. } = received;
        let (node, own_id) = (header.source, self.context.header.source);
        let telemetry = &mut self.context.telemetry;
        self.dirty = true;
        if packet.is_discovery() {
            telemetry.counters.discovery_packets_received += 1;
        } else {
            telemetry.counters.control_packets_received += 1;
        }
        match packet {
            Packet::Beacon(beacon) => {
                self.credit_beacon(from, node, beacon, size);
                self.on_beacon(now, from, header, beacon, sink);
                if self.discovery.peers.take_overflow() {
                    self.context.telemetry.report(Notice::TooManyNodes);
                }
            }
            Packet::Query(query) => self.listings.on_query(from.address, *query),
            Packet::Listing(listing) => {
                let amplification = &mut self.context.amplification;
                self.discovery.on_listing(now, node, (listing, size), amplification);
            }
            Packet::Inquiry(inquiry) => {
                self.discovery.beacons.is_watched = true;
                let own_roles = |topic: &str| roles(&self.outbound, &self.inbound, topic);
                self.views.on_inquiry(from.address, inquiry, own_roles);
            }
            Packet::Answer(answer) => self.views.on_answer(node, answer),
            Packet::PathChallenge(probe) if probe.node == own_id && from.via == Via::Unicast => {
                self.addresses.validator.on_challenge(from.address, *probe);
            }
            Packet::PathResponse(probe) => self.addresses.validator.on_response(now, *probe),
            Packet::MtuProbe(probe) => self.on_mtu_probe(from, node, *probe),
            // The pipeline has taken it.
            Packet::MtuAck(_) => {}
            Packet::Subscribe(subscribe) if subscribe.publisher == own_id => {
                self.on_subscribe(now, from, header, subscribe);
            }
            Packet::Status(status) if status.publisher == own_id => {
                self.outbound.on_status(from, node, status, telemetry);
            }
            Packet::Nak(nak) if nak.publisher == own_id => {
                self.outbound.on_nak(now, from, node, nak, telemetry);
            }
            Packet::Hold(hold) if hold.publisher == own_id => {
                self.outbound.on_hold(now, from, node, hold, telemetry);
            }
            Packet::Fetch(fetch) if fetch.publisher == own_id => {
                self.outbound.on_fetch(from, node, fetch);
            }
            Packet::Regional(Regional::Aggregate(aggregate))
                if aggregate.publisher == own_id && aggregate.hops.iter().next().is_none() =>
            {
                self.outbound.on_aggregate(now, node, aggregate, telemetry);
            }
            Packet::Regional(packet) => {
                self.inbound.on_regional(node, from, packet, RxContext { now, sink, telemetry });
            }
            _ => self.inbound.on_packet(node, packet, from.via, RxContext { now, sink, telemetry }),
        }
        let (sessions, peers) = ((&self.outbound, &self.inbound), &self.discovery.peers);
        self.addresses.check_source(
            now,
            &received,
            peers,
            sessions,
            &mut self.context.amplification,
        );
    }

    /// A beacon's bytes pay for packets to its source, and to the address that it advertises.
    fn credit_beacon(
        &mut self,
        from: PacketSource,
        node: NodeId,
        beacon: &Beacon<'_>,
        size: usize,
    ) {
        let observed = from.own_socket(beacon);
        // A validated source needs no credit. Behind a translator, the node may be known at another
        // address, from which nothing comes while its multicast is down.
        let is_validated = self.context.amplification.is_validated(observed);
        let known = self.discovery.peers.get(node).filter(|_| is_validated && !beacon.advertised);
        self.context.amplification.credit(known.map_or(observed, |peer| peer.address), size);
        if beacon.advertised && beacon.address != observed {
            self.context.amplification.credit(beacon.address, size);
        }
    }

    fn on_beacon(
        &mut self,
        now: Time,
        from: PacketSource,
        header: Header,
        beacon: &Beacon<'_>,
        sink: &mut dyn Sink,
    ) {
        let Some(address) = self.discovery.on_beacon(now, from, header, beacon) else { return };
        let (node, telemetry) = (header.source, &mut self.context.telemetry);
        if beacon.leaving {
            self.outbound.on_leave(node, telemetry);
            return self.inbound.on_peer_lost(node, true, RxContext { now, sink, telemetry });
        }
        if beacon.publishes {
            // Address translation rewrites UDP ports, so only a port from the settings is sure.
            let is_configured = (beacon.advertised && address == beacon.address)
                || self.discovery.bootstrap.is_seed(address);
            let publisher = DiscoveredPublisher {
                node,
                address,
                tcp_port: if is_configured { address.port() } else { beacon.port },
                transport: beacon.transport,
                heard: self.discovery.peers.hears_multicast_of(now, node),
                stalled: beacon.stalled,
                rechecks: beacon.rechecks,
            };
            self.inbound.on_publisher_beacon(publisher, RxContext { now, sink, telemetry });
            if self.inbound.has_session_with(node) {
                self.discovery.peers.mark_validated(node);
            }
        }
        // A subscriber may believe in a session that this node ended while they were apart.
        if beacon.subscribes
            && self.outbound.router().topics.len() > 0
            && !self.outbound.subscribers.is_settled(node)
        {
            if self.context.amplification.spend(address, EVICTED_LEN) {
                self.outbound.reset(Route::Unicast(address), node);
            }
            if from.via == Via::Multicast && !beacon.solicit {
                self.discovery.introduce_self(now, node);
            }
        }
    }

    fn on_subscribe(&mut self, now: Time, from: PacketSource, header: Header, ask: &Subscribe<'_>) {
        let node = header.source;
        if !self.outbound.check_cookie(now, from, node, ask) {
            return self.discovery.bootstrap.search.on_step(now);
        }
        let Some(peer) = self.discovery.peers.admit(now, header, from.address) else { return };
        // The cookie validates the source address. A link comes from another port than the node's
        // own, so it validates only the host.
        let amplification = &mut self.context.amplification;
        match from.via {
            Via::Unicast | Via::Multicast => amplification.trust(from.address),
            Via::Tcp(_) if from.address.ip() == peer.address.ip() => {
                amplification.trust(peer.address);
            }
            Via::Tcp(_) | Via::Local(_) => {}
        }
        self.discovery.peers.mark_validated(node);
        let heard = self.discovery.peers.hears_multicast_of(now, node);
        self.outbound.on_subscribe(now, from, node, ask, heard, &mut self.context.telemetry);
    }

    #[cold]
    fn on_mtu_probe(&mut self, from: PacketSource, node: NodeId, probe: MtuProbe) {
        let to = match from.via {
            Via::Unicast => Some(from.address),
            // Packets for a group leave from a socket that nobody reads.
            Via::Multicast if probe.member == Some(self.context.header.source) => {
                let publisher = self.inbound.address_of(node);
                publisher.filter(|&address| self.context.amplification.spend(address, MtuAck::LEN))
            }
            _ => None,
        };
        if let Some(to) = to {
            self.outbound
                .replies
                .push(Route::Unicast(to), Packet::MtuAck(MtuAck { token: probe.token }));
        }
    }

    /// Fires the timers and sends. Returns whether more could be sent at once.
    pub fn run(
        &mut self,
        clock: ClockReading,
        io: &mut dyn TransportIo,
        sink: &mut dyn Sink,
    ) -> bool {
        let now = clock.now;
        if self.listings.has_queries() {
            let (discovery, outbound, inbound) = (&self.discovery, &self.outbound, &self.inbound);
            let listed = Listed { real: clock.real, discovery, outbound, inbound, sink };
            self.listings.answer_all(&listed, &mut self.context.tx(io));
        }
        self.run_timers(now, io, sink);

        let tx = &mut self.context.tx(io);
        self.inbound.send(now, tx);
        self.outbound.send_control(now, tx);
        if std::mem::take(&mut self.inbound.wants_solicit) {
            self.discovery.solicit();
        }
        self.discovery.beacons.set_unreachable(self.outbound.unreachable);
        self.discovery.send(now, tx);
        let more = self.outbound.send_lanes(now, tx);

        let mut deadline = (self.discovery.deadline().min(self.addresses.validator.deadline()))
            .min(self.outbound.take_deadline(now, self.discovery.bootstrap.search.until))
            .min(self.inbound.deadline(now).min(tx.telemetry.subscriber_stats.deadline()));
        if !self.views.is_idle() {
            let own_roles = |topic: &str| roles(&self.outbound, &self.inbound, topic);
            deadline = deadline.min(self.views.run(now, &self.discovery, own_roles, tx));
        }
        match self.lifecycle.linger_until(now, &mut self.outbound, &self.inbound) {
            Some(check_again) => self.clock.expect(now, deadline.min(check_again)),
            None => {
                self.stop(io);
                return false;
            }
        }
        self.dirty = more;
        more
    }

    #[inline]
    fn run_timers(&mut self, now: Time, io: &mut dyn TransportIo, sink: &mut dyn Sink) {
        if now >= self.addresses.validator.deadline() {
            let sessions = (&mut self.outbound, &mut self.inbound);
            self.addresses.follow_moves(
                now,
                &mut self.discovery.peers,
                sessions,
                &mut self.context.tx(io),
            );
        }
        self.memory.balance(&mut self.outbound, &mut self.inbound);
        let telemetry = &mut self.context.telemetry;
        if let Some(lateness) = self.clock.take_lateness() {
            telemetry.delay(now, Stage::LateTimer, lateness);
        }
        if now >= self.discovery.peers.sweep_due() {
            for node in self.discovery.expire_silent(now) {
                self.outbound.on_silence(node, telemetry);
                self.inbound.on_peer_lost(node, false, RxContext { now, sink, telemetry });
            }
        }
        if now >= self.reclaim_due {
            let peers = &self.discovery.peers;
            self.reclaim_due = now + RECLAIM_INTERVAL;
            self.outbound.data_plane.reclaim();
            self.inbound.reclaim();
            self.addresses.validator.reclaim(|node| peers.get(node).is_some());
            self.context.amplification.reclaim(peers.open().map(|peer| peer.address));
        }
        self.outbound.run_timers(now, self.discovery.bootstrap.search.until, telemetry);
        self.inbound.deliver_pending(RxContext { now, sink, telemetry });
    }

    #[inline]
    pub fn is_idle(&mut self, real: Time) -> bool {
        let now = self.clock.read(real);
        let idle = !self.dirty && self.inbound.is_idle() && self.outbound.router().lanes.is_idle();
        idle && self.clock.expect_by(now, self.inbound.deadline(now)) > now
    }

    pub fn begin_closing(&mut self, real: Time, aborted: bool) {
        if self.lifecycle.is_open() {
            let now = self.clock.read(real);
            self.lifecycle.begin_closing(now);
            self.context.telemetry.review(now);
            self.outbound.end(aborted, &mut self.context.telemetry);
            self.inbound.leave();
        }
    }

    pub fn stop(&mut self, io: &mut dyn TransportIo) {
        self.discovery.send_leave(self.clock.last(), &mut self.context.tx(io));
        self.lifecycle.stop(&self.outbound);
    }
}

impl PacketEndpoint for Endpoint {
    #[inline]
    fn context(&mut self) -> &mut NodeContext {
        &mut self.context
    }

    #[inline]
    fn on_packet(&mut self, now: Time, received: ReceivedPacket<'_>, sink: &mut dyn Sink) {
        let ReceivedPacket { from, header, packet, proves_liveness, .. } = received;
        if proves_liveness {
            self.discovery.peers.on_heard(now, header.source);
        }
        if matches!(packet, Packet::Data(_)) {
            let rx = RxContext { now, sink, telemetry: &mut self.context.telemetry };
            self.inbound.on_packet(header.source, packet, from.via, rx);
        } else {
            self.on_control(now, received, sink);
        }
    }

    /// Nodes of other domains are listed too, so that silence can be explained.
    #[cold]
    fn on_other_domain(&mut self, now: Time, received: ReceivedPacket<'_>) {
        self.dirty = true;
        if let Packet::Beacon(beacon) = received.packet {
            self.credit_beacon(received.from, received.header.source, beacon, received.size);
            self.discovery.on_beacon(now, received.from, received.header, beacon);
        }
    }

    fn on_line_progress(&mut self, now: Time, progress: LineProgress) {
        self.inbound.on_line_progress(now, progress);
    }

    fn on_key_handshake(&mut self, now: Time) {
        self.dirty = true;
        self.outbound.data_plane.join_delay.extend(now);
        self.discovery.bootstrap.search.on_step(now);
    }

    fn resize_packets(&mut self, limits: &dyn PathLimits) {
        self.outbound.resize_packets(limits);
    }

    fn is_subscribed_to(&self, node: NodeId) -> bool {
        self.inbound.has_session_with(node)
    }

    fn mark_dirty(&mut self) {
        self.dirty = true;
    }

    fn run_by(&mut self, now: Time, deadline: Time) {
        self.clock.expect_by(now, deadline);
    }
}
