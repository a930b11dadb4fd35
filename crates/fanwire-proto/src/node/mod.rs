//! One node: it routes packets and calls to the machines, and sets the order in which they send.

mod addresses;
mod calls;
pub(crate) mod closing;
mod direct;
mod links;
mod lists;
mod memory;
mod path_mtu;
mod paths;
mod sealed;
mod views;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use self::closing::{CLOSING_TICK, Closing};
pub use self::direct::LastHeard;
use self::path_mtu::MtuLayer;
use self::views::Views;
use crate::base::budget::Budget;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::keys::Keys;
use crate::base::time::{RunningClock, Time};
use crate::delivery::Sink;
use crate::discovery::migration::PathValidator;
use crate::discovery::survey::Survey;
use crate::discovery::versions::OtherVersions;
use crate::discovery::{AmplificationLimit, Discovery};
use crate::pipeline::encryption::{Outsiders, Seal};
use crate::pipeline::redundancy::Paths;
use crate::session::publisher::Outbound;
use crate::session::subscriber::{DiscoveredPublisher, Inbound, RxContext};
use crate::telemetry::counters::Counters;
use crate::telemetry::notice::Incident;
use crate::telemetry::stage::Stage;
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{PacketSource, Route, TransportIo, TxContext, Via};
use crate::wire::{Beacon, Header, Packet, Query, Regional};

/// How often memory that has not been needed is given back.
const RECLAIM_INTERVAL: Duration = Duration::from_secs(5);

/// Queries that wait for the next turn. Beyond this they are dropped, and asked again.
const MAX_QUERIES: usize = 64;
/// The size of the packet that disowns a subscriber.
const EVICTED: usize = 28;

/// A node's randomness. The parts must be independent, as the id and the salt are public.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub id: NodeId,
    /// With the id, it makes this run's subkeys its own.
    pub salt: u64,
    pub secret: u64,
    pub seed: u64,
}

#[derive(Debug)]
enum Phase {
    Open,
    Closing(Closing),
    /// With the subscribers that had not confirmed everything.
    Closed(Vec<NodeId>),
}

/// The protocol of one node, with no socket and no clock.
///
/// Calls are valid in any order. Call [`Node::run`] after any of them, when a queue that was full
/// has room, when a socket that was full has room, and at [`Node::deadline`].
#[derive(Debug)]
pub struct Node {
    header: Header,
    datagram: usize,
    linger: Duration,
    max_delay: Option<Duration>,
    clock: RunningClock,
    /// After a pause of this many nanoseconds, others may have taken this node for dead.
    long_pause: u64,
    budget: Budget,
    memory_peak: usize,
    discovery: Discovery,
    amplification: AmplificationLimit,
    validator: PathValidator,
    outbound: Outbound,
    inbound: Inbound,
    survey: Survey,
    views: Option<Box<Views>>,
    paths: Option<Box<Paths>>,
    mtu: Option<Box<MtuLayer>>,
    seal: Option<Box<Seal>>,
    /// The plain form of the sealed packet in hand.
    opened: Vec<u8>,
    outsiders: Outsiders,
    other_versions: OtherVersions,
    queries: Vec<(SocketAddr, Query)>,
    telemetry: Telemetry,
    scratch: Vec<u8>,
    reclaim_due: Time,
    /// Something that only a run can act on has happened, other than a publish or a data packet.
    dirty: bool,
    phase: Phase,
    /// They count as unconfirmed, and get no second linger.
    given_up: BTreeSet<NodeId>,
}

impl Node {
    pub fn new(config: &Config, identity: Identity, now: Time) -> Self {
        let header = Header { domain: config.domain, source: identity.id };
        let mtu = Some(MtuLayer::new(config, header, identity.secret));
        let room_to_seal = config.keys.as_ref().map_or(0, |_| Keys::OVERHEAD);
        let config = &Config { datagram: config.datagram - room_to_seal, ..config.clone() };
        let budget = Budget::new(config.memory);
        Self {
            header,
            datagram: config.datagram,
            linger: config.linger,
            max_delay: config.max_delay,
            clock: RunningClock::new(now),
            long_pause: (Time::ZERO + config.node_timeout / 2).as_nanos(),
            discovery: Discovery::new(config, identity.id),
            amplification: AmplificationLimit::new(identity.secret),
            validator: PathValidator::new(identity.secret, config.beacon_interval()),
            outbound: Outbound::new(config, &budget, header, identity.secret),
            inbound: Inbound::new(config, &budget, identity.id, identity.seed),
            budget,
            memory_peak: 0,
            survey: Survey::default(),
            views: None,
            paths: Paths::new(config, identity.id),
            mtu,
            seal: config.keys.clone().map(|keys| {
                Box::new(Seal::new(keys, header, identity.salt, config.node_timeout, now))
            }),
            opened: Vec::new(),
            outsiders: Outsiders::new(header, config.key_id()),
            other_versions: OtherVersions::default(),
            queries: Vec::new(),
            telemetry: Telemetry::new(config.max_delay),
            scratch: Vec::with_capacity(config.datagram),
            reclaim_due: now + RECLAIM_INTERVAL,
            dirty: true,
            phase: Phase::Open,
            given_up: BTreeSet::new(),
        }
    }

    pub fn id(&self) -> NodeId {
        self.header.source
    }

    /// Leaves out what was written to rings, which is counted where it happens.
    pub fn counters(&self) -> &Counters {
        &self.telemetry.counters
    }

    pub fn all_counters(&self) -> Counters {
        let (mut all, (records, bytes)) =
            (self.counters().clone(), self.outbound.written_to_rings());
        (all.ring_records_written, all.ring_bytes_written) = (records, bytes);
        all.data_packets_sent += records;
        all.data_bytes_sent += bytes;
        all
    }

    /// What this node keeps at the moment for the other members of its regions.
    pub fn cached_bytes(&self) -> usize {
        self.inbound.cached_bytes()
    }

    /// For what only the caller can count.
    pub fn counters_mut(&mut self) -> &mut Counters {
        &mut self.telemetry.counters
    }

    /// Queues a notice of the caller's, beside the protocol's own.
    #[cold]
    pub fn report(&mut self, now: Time, notice: Notice) {
        self.telemetry.notices.now = now;
        self.telemetry.report(notice);
    }

    pub fn next_incident(&mut self) -> Option<Incident> {
        self.telemetry.next_incident()
    }

    /// Reads the clock, before anything can end a session.
    #[inline]
    fn wake(&mut self, real: Time) -> Time {
        self.telemetry.notices.now = real;
        let now = self.clock.read(real);
        if self.clock.lateness() >= self.long_pause {
            self.outbound.hold_again(now);
            self.discovery.solicit();
        }
        now
    }

    /// For a packet from a link, `from` is only shown to people.
    pub fn handle_datagram(
        &mut self,
        now: Time,
        from: SocketAddr,
        via: Via,
        datagram: &[u8],
        sink: &mut dyn Sink,
    ) {
        if matches!(self.phase, Phase::Closed(_)) {
            return;
        }
        let (real, now, from) = (now, self.wake(now), PacketSource { address: from, via });
        if self.seal.is_some() {
            return self.handle_sealed((real, now), from, datagram, sink);
        }
        self.handle_plain(now, from, datagram, true, sink);
    }

    #[inline(always)]
    fn handle_plain(
        &mut self,
        now: Time,
        from: PacketSource,
        datagram: &[u8],
        shows_life: bool,
        sink: &mut dyn Sink,
    ) {
        let via = from.via;
        let (header, packet) = match Packet::decode(datagram) {
            Ok(decoded) => decoded,
            Err(_) => return self.reject(now, from, datagram),
        };
        if packet.is_discovery() && via.link().is_some() {
            return self.telemetry.counters.datagrams_rejected += 1;
        }
        self.dirty |= !matches!(packet, Packet::Data(_)) || header.domain != self.header.domain;
        if header.domain != self.header.domain {
            self.telemetry.counters.datagrams_rejected += 1;
            // Other domains are listed, so that silence can be explained.
            if let Packet::Beacon(beacon) = packet {
                self.credit_beacon(from, &beacon, datagram.len());
                self.discovery.on_beacon(now, from, header, &beacon);
            }
            return;
        }
        let from = match self.paths {
            Some(_) => self.on_first_copy(now, from, header.source, &packet),
            None => from,
        };
        let (node, own_id, telemetry) = (header.source, self.header.source, &mut self.telemetry);
        if shows_life {
            self.discovery.heard(now, node);
        }
        match packet {
            Packet::Data(_) => {}
            _ if packet.is_discovery() => telemetry.counters.discovery_packets_received += 1,
            _ => telemetry.counters.control_packets_received += 1,
        }
        match &packet {
            Packet::Beacon(beacon) => {
                self.credit_beacon(from, beacon, datagram.len());
                self.on_beacon(now, from, header, beacon, sink);
                if self.discovery.take_overflow() {
                    self.telemetry.report(Notice::TooManyNodes);
                }
            }
            Packet::Query(query) if self.queries.len() < MAX_QUERIES => {
                self.queries.push((from.address, *query));
            }
            Packet::Listing(listing) => self.on_listing(now, node, listing, datagram.len()),
            Packet::Inquiry(inquiry) => self.on_inquiry(from.address, inquiry),
            Packet::Answer(answer) => self.on_answer(node, answer),
            Packet::MtuProbe(probe) => self.on_mtu_probe(from, node, *probe),
            Packet::MtuAck(ack) => self.on_mtu_ack(now, node, *ack),
            Packet::Status(status) if status.publisher == own_id => {
                self.outbound.on_status(from, node, status, telemetry);
            }
            Packet::Nak(nak) if nak.publisher == own_id => {
                self.outbound.on_nak(now, from, node, nak, telemetry);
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
            Packet::Subscribe(ask) if ask.publisher == own_id => {
                if !self.outbound.check_cookie(now, from, node, ask) {
                    self.discovery.note_handshake(now);
                } else if let Some(peer) = self.discovery.enrol(now, header, from.address) {
                    // A link comes from another port than the node's own.
                    match via {
                        Via::Unicast | Via::Multicast => self.amplification.trust(from.address),
                        Via::Tcp(_) if from.address.ip() == peer.address.ip() => {
                            self.amplification.trust(peer.address);
                        }
                        Via::Tcp(_) | Via::Local(_) => {}
                    }
                    self.discovery.mark_validated(node);
                    let heard = self.discovery.hears(now, node);
                    self.outbound.on_subscribe(now, from, node, ask, heard, telemetry);
                }
            }
            Packet::PathChallenge(probe) if probe.node == own_id && via == Via::Unicast => {
                self.validator.on_challenge(from.address, *probe);
            }
            Packet::PathResponse(probe) => self.validator.on_response(now, *probe),
            _ => self.inbound.on_packet(node, &packet, via, RxContext { now, sink, telemetry }),
        }
        // Data may come through a third node, so it says nothing of where its publisher is.
        if !matches!(packet, Packet::Data(_)) {
            self.check_source(now, (node, from), &packet, datagram.len());
        }
    }

    fn credit_beacon(&mut self, from: PacketSource, beacon: &Beacon<'_>, size: usize) {
        let observed = from.own_socket(beacon);
        self.amplification.credit(observed, size);
        if beacon.advertised && beacon.address != observed {
            self.amplification.credit(beacon.address, size);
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
        let (node, telemetry) = (header.source, &mut self.telemetry);
        if beacon.leaving {
            self.outbound.on_leave(node, telemetry);
            return self.inbound.lose(node, true, RxContext { now, sink, telemetry });
        }
        if beacon.publishes {
            let (transport, heard) = (beacon.transport, self.discovery.hears(now, node));
            // Address translation rewrites the port of UDP, so only one that a person gave is sure.
            let is_given =
                (beacon.advertised && address == beacon.address) || self.discovery.is_seed(address);
            let tcp_port = if is_given { address.port() } else { beacon.port };
            let (stalled, rechecks) = (beacon.stalled, beacon.rechecks);
            let met = DiscoveredPublisher {
                node,
                address,
                tcp_port,
                transport,
                heard,
                stalled,
                rechecks,
            };
            self.inbound.meet(met, RxContext { now, sink, telemetry });
            if self.inbound.has_session_with(node) {
                self.discovery.mark_validated(node);
            }
        }
        // A subscriber may believe in a session that this node ended while they were apart.
        if beacon.subscribes && self.outbound.topic_count() > 0 && !self.outbound.knows(node) {
            if self.amplification.spend(address, EVICTED) {
                self.outbound.reset(Route::Unicast(address), node);
            }
            if from.via == Via::Multicast && !beacon.solicit {
                self.discovery.remind(now, node);
            }
        }
    }

    /// Fires the timers, then sends control, one batch of repairs and one of data for each lane.
    /// Returns whether more could be sent at once.
    pub fn run(&mut self, now: Time, io: &mut dyn TransportIo, sink: &mut dyn Sink) -> bool {
        if self.paths.is_some() && self.closed().is_none() {
            return self.run_on_both(now, io, sink);
        }
        if matches!(self.phase, Phase::Closed(_)) {
            return false;
        }
        if self.needs_mtu_layer() {
            return self.run_with_mtu_layer(now, io, sink);
        }
        if self.seal.is_some() || self.outsiders.owes_hints() {
            return self.run_sealed(now, io, sink);
        }
        let (real, now) = (now, self.wake(now));
        if !self.queries.is_empty() {
            self.answer_queries(real, io, sink);
        }
        if now >= self.validator.deadline() {
            self.validate_paths(now, io);
        }
        self.balance_memory();
        let (header, scratch, telemetry) = (self.header, &mut self.scratch, &mut self.telemetry);
        let tx = &mut TxContext {
            io,
            header,
            scratch,
            telemetry,
            amplification: &mut self.amplification,
        };
        if let Some(lateness) = self.clock.take_lateness() {
            tx.telemetry.delay(now, Stage::LateTimer, lateness);
        }
        if self.discovery.is_sweep_due(now) {
            for node in self.discovery.sweep(now) {
                self.outbound.on_silence(node, tx.telemetry);
                self.inbound.lose(node, false, RxContext { now, sink, telemetry: tx.telemetry });
            }
        }
        if now >= self.reclaim_due {
            self.reclaim_due = now + RECLAIM_INTERVAL;
            self.outbound.reclaim();
            self.inbound.reclaim();
            self.validator.reclaim(|node| self.discovery.peer(node).is_some());
            tx.amplification.reclaim(self.discovery.peers().map(|peer| peer.address));
        }
        self.outbound.run_timers(now, self.discovery.searches_until(), tx.telemetry);
        self.inbound.catch_up(RxContext { now, sink, telemetry: tx.telemetry });

        self.inbound.send(now, tx);
        self.outbound.send_control(now, tx);
        if std::mem::take(&mut self.inbound.wants_solicit) {
            self.discovery.solicit();
        }
        self.discovery.set_unreachable(self.outbound.unreachable);
        self.discovery.send(now, tx);
        self.survey.send(now, self.datagram, tx);
        let more = self.outbound.send_lanes(now, tx);

        let mut deadline = (self.discovery.deadline().min(self.survey.deadline()))
            .min(
                self.outbound
                    .take_deadline(now, self.discovery.searches_until())
                    .min(self.inbound.deadline(now)),
            )
            .min(self.telemetry.subscriber_stats.deadline().min(self.validator.deadline()));
        if self.views.is_some() {
            deadline = deadline.min(self.run_views(now, io));
        }
        if let Phase::Closing(closing) = &mut self.phase {
            let drained = self.outbound.is_drained() && !self.outbound.owes_repairs();
            let stay = self.outbound.stay_for_latecomers(now, drained);
            let drained = drained & !self.outbound.take_history_progress();
            let mut unconfirmed = self.outbound.unconfirmed();
            for (node, binding) in &mut unconfirmed {
                *binding &= !self.given_up.contains(node);
            }
            let is_over = closing.is_over(now, drained, self.inbound.has_left(), &unconfirmed);
            if is_over && stay.is_none() {
                self.stop(io);
                return false;
            }
            deadline = deadline.min(stay.filter(|_| is_over).unwrap_or(now + CLOSING_TICK));
        }
        self.clock.expect(now, deadline);
        self.dirty = more;
        more
    }

    /// Whether a run would do nothing, given that the last one met no full socket and that only
    /// datagrams and messages have been handed over since. It brings the deadline up to date.
    #[inline]
    pub fn is_idle(&mut self, now: Time) -> bool {
        let now = self.clock.read(now);
        let idle = !self.dirty && self.inbound.is_idle() && self.outbound.is_idle();
        idle && self.clock.expect_by(now, self.inbound.deadline(now)) > now
    }

    /// When to run next, as of the last run.
    #[inline]
    pub fn deadline(&self) -> Time {
        if matches!(self.phase, Phase::Closed(_)) { Time::NEVER } else { self.clock.expected() }
    }

    /// Ends this node's streams behind what has been published, and leaves other publishers.
    /// Running the node then sends what is left, lingers for repairs, and stops it.
    pub fn close(&mut self, now: Time) {
        self.end(now, false);
    }

    /// As [`Node::close`]. If `aborted`, the subscribers are told that the streams were cut short.
    /// Only the first call of the two counts.
    pub fn end(&mut self, now: Time, aborted: bool) {
        if matches!(self.phase, Phase::Open) {
            self.phase = Phase::Closing(Closing::new(self.clock.read(now), self.linger));
            self.telemetry.review(self.clock.read(now));
            self.outbound.end(aborted, &mut self.telemetry);
            self.inbound.leave();
        }
    }

    /// Says farewell and stops, whatever is unconfirmed.
    pub fn stop(&mut self, io: &mut dyn TransportIo) {
        if self.paths.is_some() {
            return self.with_doubling(self.clock.last(), io, Self::stop);
        }
        if self.seal.is_some() {
            return self.stop_sealed(io);
        }
        if self.closed().is_none() {
            let (header, scratch, telemetry) =
                (self.header, &mut self.scratch, &mut self.telemetry);
            let tx = &mut TxContext {
                io,
                header,
                scratch,
                telemetry,
                amplification: &mut self.amplification,
            };
            self.discovery.send_leave(self.clock.last(), tx);
            let unconfirmed = self.outbound.unconfirmed().into_iter();
            let binding = unconfirmed.filter_map(|(node, binding)| binding.then_some(node));
            self.given_up.extend(binding);
            self.phase = Phase::Closed(self.given_up.iter().copied().collect());
        }
    }

    /// Once the node has stopped: the subscribers, passive ones apart, that lacked something.
    pub fn closed(&self) -> Option<&[NodeId]> {
        if let Phase::Closed(unconfirmed) = &self.phase { Some(unconfirmed) } else { None }
    }
}
