//! The subscribing half of a node. It may use every layer below `session`.
//!
//! A data packet goes down this chain, in which each object owns the next:
//!
//! | Object | One for each | Job |
//! |---|---|---|
//! | [`Inbound`] | node | Finds the packet's publisher, and keeps the deadlines of all |
//! | `RemotePublisher` | publisher | Opens and ends sessions, and owns the streams that outlive them |
//! | `RxSession` | session | Finds the packet's lane, and has `OrderGroups` apply the control lane's frames |
//! | `RxLane` or `ShmReader` | data lane | Puts packets in order, or reads a ring |
//! | `FrameReader` | reader of a lane | Stops at barriers, and passes messages to `delivery` |

mod assignments;
mod attendance;
mod connection;
mod connector;
mod context;
mod direct_ring;
mod final_status;
mod frame_reader;
mod handshake;
mod holds;
mod lane_set;
mod memory;
mod order_groups;
mod peer_routing;
mod remote_publisher;
mod rx_lane;
mod session;
mod shm_reader;
mod socket_ops;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

pub(crate) use self::connection::DiscoveredPublisher;
use self::connection::{Liveness, PublisherConnection, SubscribeTarget};
pub(crate) use self::context::RxContext;
use self::context::RxResources;
pub use self::direct_ring::{DirectProgress, DirectReads, DirectRing, RingId};
use self::memory::StreamReclaimer;
use self::remote_publisher::RemotePublisher;
use self::session::RxSession;
pub use self::shm_reader::RingPosition;
use crate::base::budget::{Budget, Shortage};
use crate::base::config::Config;
use crate::base::ids::{LinkId, NodeId, SubscriptionId, Version};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::delivery::{DeliveryContext, Sink, Subscriptions};
use crate::discovery::Move;
use crate::lane::rx::{FeedbackContext, ReceiveWindow};
use crate::peer_repair::PeerRepair;
use crate::transport::ring::{RingOffer, RingReader};
use crate::transport::{LineProgress, TransportKind, TxContext, Via};
use crate::wire::Packet;

/// How often a full queue is tried again, if its application does not say that it has room.
const BLOCKED_POLL: Duration = Duration::from_millis(10);

/// This node's subscriptions, and its state for every publisher that it knows.
///
/// In each duty cycle the node passes on the packets that have arrived, and then calls
/// `deliver_pending` and `send`.
#[derive(Debug)]
pub(crate) struct Inbound {
    config: Config,
    publishers: BTreeMap<NodeId, RemotePublisher>,
    /// The publishers on this host, which may have rings to read.
    local_publishers: Vec<NodeId>,
    resources: RxResources,
    reclaimer: StreamReclaimer,
    /// Created at the first packet of any region.
    peers: Option<Box<PeerRepair>>,
    nak_buffer: Vec<u8>,
    /// There is nothing to send to any publisher before this time.
    send_due: Time,
    /// No gap reaches a subscription's `max_delay` before this time.
    max_delay_due: Time,
    /// Some publisher may be waiting for room in a queue or in memory.
    is_blocked: bool,
    /// The subscriptions or the publishers have changed since `deliver_pending`.
    is_dirty: bool,
    is_leaving: bool,
    /// Messages that had arrived were discarded when the node began to leave.
    left_undelivered: bool,
    /// A publisher does not answer where it used to, so all nodes are to be asked for beacons.
    pub wants_solicit: bool,
}

impl Inbound {
    pub fn new(config: &Config, budget: &Budget, own_id: NodeId, seed: u64) -> Self {
        Self {
            config: config.clone(),
            publishers: BTreeMap::new(),
            local_publishers: Vec::new(),
            resources: RxResources::new(config, budget, own_id, seed),
            reclaimer: StreamReclaimer::default(),
            peers: None,
            nak_buffer: Vec::new(),
            send_due: Time::NEVER,
            max_delay_due: Time::NEVER,
            is_blocked: false,
            is_dirty: false,
            is_leaving: false,
            left_undelivered: false,
            wants_solicit: false,
        }
    }

    pub fn subscriptions(&self) -> &Subscriptions {
        &self.resources.subscriptions
    }

    /// For adding subscriptions and patterns.
    pub fn subscriptions_mut(&mut self) -> &mut Subscriptions {
        self.is_dirty = true;
        &mut self.resources.subscriptions
    }

    /// Returns how many of the patterns the subscription had.
    pub fn remove_patterns(&mut self, subscription: SubscriptionId, patterns: &[&str]) -> usize {
        let removed = self.subscriptions_mut().remove_patterns(subscription, patterns);
        for RemotePublisher { streams, .. } in self.publishers.values_mut() {
            let subscriptions = &mut self.resources.subscriptions;
            removed.iter().for_each(|&it| streams.remove_pattern(it, subscriptions));
        }
        let sessions = self.publishers.values().filter(|publisher| publisher.session.is_some());
        let applied = sessions.map(|publisher| publisher.streams.applied_version()).min();
        self.resources
            .subscriptions
            .remember_removed(&removed, applied.unwrap_or(Version(u64::MAX)));
        removed.len()
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.subscriptions_mut().remove(subscription);
        self.resources.full_queues.unsubscribe(subscription);
        for publisher in self.publishers.values_mut() {
            publisher.streams.unsubscribe(subscription);
        }
    }

    /// Ends the sessions with other nodes. The streams of this node's own topics run to their end.
    pub fn leave(&mut self) {
        (self.is_dirty, self.is_leaving) = (true, true);
        let mut others = self.publishers.values().filter(|it| it.id() != self.resources.local.id);
        self.left_undelivered = others.any(RemotePublisher::has_undelivered);
        self.resources.subscriptions.stop_waiting();
    }

    /// Whether every other publisher has acknowledged that this node is leaving.
    pub fn has_left(&self) -> bool {
        let mut others = self.publishers.values().filter(|it| it.id() != self.resources.local.id);
        !self.is_dirty && others.all(|publisher| !publisher.connection.handshake.is_running())
    }

    pub fn has_undelivered(&self) -> bool {
        self.left_undelivered || self.publishers.values().any(RemotePublisher::has_undelivered)
    }

    pub fn drain_backlogs(&mut self, sink: &mut dyn Sink) {
        self.resources.full_queues.backlogs.drain(sink);
    }

    /// Whether anything waits for room in a queue or in memory.
    #[inline]
    fn is_waiting(&self) -> bool {
        self.is_blocked || !self.resources.full_queues.backlogs.is_empty()
    }

    pub fn has_session_with(&self, node: NodeId) -> bool {
        self.publishers.get(&node).is_some_and(|publisher| publisher.session.is_some())
    }

    /// Where a publisher is reached, once it has answered there.
    pub fn address_of(&self, node: NodeId) -> Option<SocketAddr> {
        let connection = &self.publishers.get(&node)?.connection;
        connection.handshake.is_address_validated.then_some(connection.address)
    }

    /// Whether a handshake with the publisher is under way.
    pub fn awaits_answer(&self, node: NodeId) -> bool {
        self.publishers.get(&node).is_some_and(|it| it.connection.handshake.is_running())
    }

    pub fn on_publisher_beacon(&mut self, beacon: DiscoveredPublisher, rx: RxContext<'_>) {
        let (now, node, cx) = (rx.now, beacon.node, &mut self.resources.context(rx));
        let publisher = self.publishers.entry(node).or_insert_with(|| {
            self.is_dirty = true;
            let secret = cx.lane().rng.next_u64();
            let connection = PublisherConnection::new(&beacon, &self.config, secret);
            let mut publisher = RemotePublisher::new(connection, &cx.delivery.budgets.tables);
            if let Some(last) = self.reclaimer.take_forgotten(node) {
                publisher.streams.forgotten = last;
                cx.telemetry().report_shortage(now, node, Shortage::Positions);
            }
            publisher
        });
        publisher.on_beacon(&beacon, cx);
        self.send_due = self.send_due.min(publisher.deadline());
    }

    /// A node has closed, or else has been silent for too long.
    pub fn on_peer_lost(&mut self, node: NodeId, closed: bool, rx: RxContext<'_>) {
        let liveness = if closed { Liveness::Closed } else { Liveness::Silent { since: rx.now } };
        let Some(publisher) = self.publishers.get_mut(&node) else { return };
        if publisher.connection.liveness != Liveness::Closed {
            publisher.on_lost(liveness, &mut self.resources.context(rx));
        }
        self.is_blocked = true;
    }

    /// A node has proved that it has a new address.
    pub fn on_peer_moved(&mut self, moved: Move) {
        let publisher = self.publishers.get_mut(&moved.node);
        if let Some(publisher) = publisher.filter(|it| it.connection.address == moved.from) {
            publisher.connection.on_moved(moved, &mut self.resources.socket_ops);
            publisher.session.iter_mut().for_each(RxSession::send_statuses_now);
            self.send_due = Time::ZERO;
        }
    }

    /// This node's own address has changed.
    pub fn set_interface(&mut self, interface: IpAddr) {
        self.config.interface = interface;
        for RemotePublisher { connection, .. } in self.publishers.values_mut() {
            if !connection.address.ip().is_loopback() {
                connection.reconnect(&mut self.resources.socket_ops);
            }
        }
        self.send_due = Time::ZERO;
    }

    /// Takes a packet that a publisher addressed to its subscribers.
    #[inline]
    pub fn on_packet(&mut self, node: NodeId, packet: &Packet, via: Via, rx: RxContext<'_>) {
        let Some(publisher) = self.publishers.get_mut(&node) else { return };
        let cx = &mut self.resources.context(rx);
        publisher.on_packet(packet, via, cx);
        self.max_delay_due = self.max_delay_due.min(publisher.enforce_max_delay(cx));
        self.send_due = self.send_due.min(publisher.deadline());
        self.is_blocked |= publisher.is_blocked();
    }

    /// One of two networks has brought a copy of a lane's packet. If it is the first copy,
    /// `on_packet` follows.
    pub fn on_line_progress(&mut self, now: Time, progress: LineProgress) {
        let Some(publisher) = self.publishers.get_mut(&progress.publisher) else { return };
        if let Some((session, _)) = publisher.live_session() {
            session.on_line_progress(now, progress, &mut self.resources.rng);
            self.send_due = self.send_due.min(publisher.deadline());
        }
    }

    pub fn on_hangup(&mut self, link: LinkId, error: &str, rx: RxContext<'_>) {
        let Some(publisher) = publisher_on(&mut self.publishers, link) else { return };
        // A publisher that has announced its end is expected to hang up.
        let error = Some(error).filter(|_| !publisher.streams.is_end_announced());
        publisher.connection.on_hangup(error, rx.telemetry);
        self.send_due = self.send_due.min(publisher.deadline());
    }

    /// A publisher has shared a ring over its link, or the ring could not be mapped.
    pub fn on_ring(
        &mut self,
        link: LinkId,
        ring: Result<(RingOffer, Box<dyn RingReader>), String>,
    ) {
        let Some(publisher) = publisher_on(&mut self.publishers, link) else { return };
        match ring {
            Ok((offer, reader)) => publisher.on_ring(offer, reader),
            Err(error) => publisher.ring_error = Some(error),
        }
    }

    /// Tells a publisher that a queue has dropped messages which this node had acknowledged.
    pub fn on_dropped_as_slow(&mut self, node: NodeId) {
        let publisher = self.publishers.get_mut(&node);
        if let Some((session, streams)) = publisher.and_then(RemotePublisher::live_session) {
            streams.dropped_as_slow = true;
            session.send_status_now();
            self.send_due = Time::ZERO;
        }
    }

    #[inline]
    pub fn has_rings(&self) -> bool {
        !self.local_publishers.is_empty()
    }

    /// Reads what is new in the rings, and returns whether one may have more.
    #[inline]
    pub fn read_rings(&mut self, rx: RxContext<'_>) -> bool {
        let (cx, mut has_more) = (&mut self.resources.context(rx), false);
        for node in &self.local_publishers {
            let Some(publisher) = self.publishers.get_mut(node) else { continue };
            let Some((session, streams)) = publisher.live_session() else { continue };
            let poll = session.poll_rings(streams, cx);
            if poll.found_records {
                publisher.check_rings(cx);
                self.send_due = self.send_due.min(publisher.deadline());
                self.is_blocked |= publisher.is_blocked();
            }
            has_more |= poll.has_more;
        }
        has_more
    }

    /// Asks the rings' writers to wake this node. Returns false if a ring has something to read
    /// now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.local_publishers.iter().all(|node| {
            let session = self.publishers.get_mut(node).and_then(RemotePublisher::live_session);
            session.is_none_or(|(session, _)| session.lanes.prepare_sleep())
        })
    }

    /// Starts handshakes for changed subscriptions, delivers what was waiting for room, and stops
    /// waiting for the gaps that have reached a `max_delay`.
    #[inline]
    pub fn deliver_pending(&mut self, rx: RxContext<'_>) {
        let holds_due = self.resources.full_queues.holds_due();
        if !(self.is_dirty || self.is_waiting() || rx.now >= self.max_delay_due.min(holds_due)) {
            return;
        }
        self.drain_backlogs(rx.sink);
        let (version, interests) =
            (self.subscriptions().version(), self.subscriptions().interests());
        let current = SubscribeTarget { version, has_patterns: !interests.is_empty() };
        let leaving = SubscribeTarget { version: Version(version.0 + 1), has_patterns: false };
        let (cx, mut needs_reclaim) = (&mut self.resources.context(rx), false);
        (self.is_dirty, self.is_blocked, self.max_delay_due) = (false, false, Time::NEVER);
        self.publishers.retain(|&node, publisher| {
            let target = if self.is_leaving && node != cx.local.id { leaving } else { current };
            if publisher.connection.target != target {
                publisher.subscribe(target, cx);
            }
            if let Some(liveness) = publisher.connection.take_failure(cx.now()) {
                publisher.on_lost(liveness, cx);
            } else if publisher.is_blocked() {
                publisher.retry_delivery(cx);
                publisher.check_rings(cx);
            }
            self.max_delay_due = self.max_delay_due.min(publisher.enforce_max_delay(cx));
            self.send_due = self.send_due.min(publisher.deadline());
            self.is_blocked |= publisher.is_blocked();
            needs_reclaim |= StreamReclaimer::is_needed_for(publisher);
            !publisher.is_finished()
        });
        if needs_reclaim {
            self.is_blocked |= self.reclaimer.reclaim(&mut self.publishers, cx);
        }
        // Blocked lanes have refilled the backlogs, and the queues may have room for that too.
        let DeliveryContext { full_queues, sink, lane, .. } = &mut cx.delivery;
        self.is_dirty |= full_queues.backlogs.drain(*sink) && self.is_blocked;
        full_queues.review_holds(lane.now, *sink);
    }

    /// Applies the pending socket operations, and sends the control packets that are due.
    #[inline]
    pub fn send(&mut self, now: Time, tx: &mut TxContext<'_>) {
        self.resources.socket_ops.apply(tx.io);
        if self.peers.is_some() {
            self.serve_peers(now, tx);
        }
        if self.resources.full_queues.has_unsent_holds() {
            holds::send_holds(now, &mut self.resources.full_queues, &self.publishers, tx);
        }
        if now >= self.send_due {
            self.send_to_publishers(now, tx);
            self.resources.socket_ops.apply(tx.io);
        }
    }

    fn send_to_publishers(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let RxResources { subscriptions, full_queues, pool, socket_ops, rng, .. } =
            &mut self.resources;
        let cx = &mut FeedbackContext { now, tx, rng, nak_buffer: &mut self.nak_buffer };
        self.send_due = Time::NEVER;
        for (node, publisher) in &mut self.publishers {
            let connection = &mut publisher.connection;
            if now >= connection.handshake.deadline() {
                let progress = publisher.session.as_ref().map_or(0, RxSession::progress);
                self.wants_solicit |=
                    connection.send(now, progress, &self.config, subscriptions, socket_ops, cx.tx);
                self.is_dirty |= connection.has_failed();
                let is_local = connection.connector.kind == TransportKind::Local;
                if is_local && !self.local_publishers.contains(node) {
                    self.local_publishers.push(*node);
                }
            }
            if let Some(header) = publisher.status_header()
                && let Some((session, _)) = publisher.live_session()
            {
                let (path, lanes) = (&session.path, socket_ops.lanes());
                let share =
                    ReceiveWindow::share(self.config.socket_buffer, pool, path.datagram, lanes);
                let is_congestion_controlled = subscriptions.any_binding();
                let window = match path.kind {
                    TransportKind::Udp => ReceiveWindow { is_congestion_controlled, ..share },
                    TransportKind::Tcp | TransportKind::Local => share.on_link(),
                };
                session.send(&header, window, &full_queues.backlogs, cx);
            }
            self.send_due = self.send_due.min(publisher.deadline());
        }
    }

    /// Whether nothing waits for a queue or for the sockets.
    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.is_waiting() && self.resources.socket_ops.is_empty()
    }

    /// When the next duty cycle is due.
    #[inline]
    pub fn deadline(&self, now: Time) -> Time {
        if self.is_dirty {
            return now;
        }
        let peers = self.peers.as_ref().map_or(Time::NEVER, |peers| peers.deadline());
        let retry = if self.is_waiting() { now + BLOCKED_POLL } else { Time::NEVER };
        self.send_due
            .min(self.max_delay_due)
            .min(peers)
            .min(retry)
            .min(self.resources.full_queues.holds_due())
    }

    pub fn pool(&self) -> &Pool {
        &self.resources.pool
    }

    pub fn pool_mut(&mut self) -> &mut Pool {
        &mut self.resources.pool
    }

    /// The bytes that are kept for silent publishers. They take no charge on the budget, as they
    /// give way to anything that does.
    pub fn saved_bytes(&self) -> usize {
        self.reclaimer.saved_bytes()
    }

    /// Forgets silent publishers until the rest fit the memory that is free.
    pub fn forget_longest_silent(&mut self) {
        self.reclaimer.forget_longest_silent(&mut self.publishers, &self.resources.budgets.all);
    }

    /// Gives back memory that has not been needed lately.
    pub fn reclaim(&mut self) {
        self.resources.pool.reclaim();
        self.peers.iter_mut().for_each(|peers| peers.reclaim());
        self.local_publishers.retain(|node| self.publishers.contains_key(node));
        self.forget_longest_silent();
    }
}

fn publisher_on(
    publishers: &mut BTreeMap<NodeId, RemotePublisher>,
    link: LinkId,
) -> Option<&mut RemotePublisher> {
    publishers.values_mut().find(|publisher| publisher.connection.connector.link() == Some(link))
}
