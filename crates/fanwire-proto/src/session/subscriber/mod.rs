//! The subscribing half of a node.

pub(crate) mod connector;
mod frame_reader;
mod handshake;
mod lane_set;
mod links;
mod memory;
mod peer_routing;
mod reachability;
pub(crate) mod remote_publisher;
pub(crate) mod rx_lane;
pub(crate) mod session;
mod shm_reader;
pub(crate) mod skew;
mod socket_ops;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use self::connector::Connector;
use self::handshake::Request;
use self::memory::{Budgets, Silent};
use self::remote_publisher::{Presence, RemotePublisher};
use self::socket_ops::PendingSocketOps;
use crate::base::budget::Budget;
use crate::base::config::{Config, Transport};
use crate::base::ids::{NodeId, SubscriptionId, Version};
use crate::base::interests::Interests;
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::Sink;
pub use crate::delivery::subscriptions::SubscriptionOptions;
use crate::delivery::subscriptions::Subscriptions;
use crate::lane::rx::receive_window::ReceiveWindow;
use crate::peer_repair::PeerRepair;
use crate::telemetry::Telemetry;
use crate::transport::TransportKind;
use crate::transport::{TxContext, Via};
use crate::wire::{Packet, StalledSet};

/// How often a full queue is looked at, if its application does not say that it has room.
const BLOCKED_POLL: Duration = Duration::from_millis(20);

/// The moment, and what lies outside this half of the node.
pub(crate) struct RxContext<'a> {
    pub now: Time,
    pub sink: &'a mut dyn Sink,
    pub telemetry: &'a mut Telemetry,
}

/// A publisher, as its beacons show it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DiscoveredPublisher {
    pub node: NodeId,
    pub address: SocketAddr,
    pub tcp_port: u16,
    pub transport: Option<Transport>,
    /// They come by multicast.
    pub heard: bool,
    pub stalled: StalledSet,
    pub rechecks: u64,
}

/// This node, and the largest packet that it may send.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LocalNode {
    pub id: NodeId,
    pub datagram: usize,
}

/// All that a publisher's packets can touch, apart from that publisher's own state.
pub(crate) struct Context<'a> {
    pub now: Time,
    pub sink: &'a mut dyn Sink,
    pub telemetry: &'a mut Telemetry,
    pub subscriptions: &'a mut Subscriptions,
    pub pool: &'a mut Pool,
    pub budgets: &'a Budgets,
    pub changes: &'a mut PendingSocketOps,
    pub rng: &'a mut Rng,
    pub own: LocalNode,
}

/// What all sources share.
#[derive(Debug)]
struct Common {
    subscriptions: Subscriptions,
    pool: Pool,
    budgets: Budgets,
    changes: PendingSocketOps,
    rng: Rng,
    own: LocalNode,
}

impl Common {
    #[inline]
    fn context<'a, 'o: 'a>(&'a mut self, rx: RxContext<'o>) -> Context<'a> {
        let (
            RxContext { now, sink, telemetry },
            Self { subscriptions, pool, budgets, changes, rng, own },
        ) = (rx, self);
        Context { now, sink, telemetry, subscriptions, pool, budgets, changes, rng, own: *own }
    }
}

#[derive(Debug)]
pub(crate) struct Inbound {
    config: Config,
    own_id: NodeId,
    publishers: BTreeMap<NodeId, RemotePublisher>,
    /// Those of them that may have rings to read.
    local: Vec<NodeId>,
    silent: Silent,
    common: Common,
    /// Once this node has heard of a region.
    peers: Option<Box<PeerRepair>>,
    nak_ranges: Vec<u8>,
    /// No source has anything to send before this.
    due: Time,
    /// No wait for a gap reaches a subscription's limit before this.
    waits_due: Time,
    /// Some source may be waiting for room in a queue.
    blocked: bool,
    /// The sources have yet to hear of a change to the subscriptions.
    changed: bool,
    leaving: bool,
    /// A publisher does not answer where it used to, so all nodes are to be asked for beacons.
    pub wants_solicit: bool,
    /// Leaving discarded messages that had arrived.
    left_undelivered: bool,
}

impl Inbound {
    pub fn new(config: &Config, budget: &Budget, own_id: NodeId, seed: u64) -> Self {
        let common = Common {
            subscriptions: Subscriptions::default(),
            pool: Pool::new(config.memory / 2),
            budgets: Budgets::new(budget),
            changes: PendingSocketOps::default(),
            rng: Rng::new(seed),
            own: LocalNode { id: own_id, datagram: config.datagram },
        };
        Self {
            config: config.clone(),
            own_id,
            publishers: BTreeMap::new(),
            local: Vec::new(),
            silent: Silent::default(),
            common,
            peers: None,
            nak_ranges: Vec::new(),
            due: Time::NEVER,
            waits_due: Time::NEVER,
            blocked: false,
            changed: false,
            leaving: false,
            wants_solicit: false,
            left_undelivered: false,
        }
    }

    pub fn interests(&self) -> &Interests {
        self.common.subscriptions.interests()
    }

    pub fn version(&self) -> Version {
        self.common.subscriptions.version()
    }

    pub fn shortest_delay(&self) -> Option<Duration> {
        self.common.subscriptions.shortest_delay()
    }

    pub fn subscribe(
        &mut self,
        patterns: &[&str],
        options: SubscriptionOptions,
    ) -> Option<SubscriptionId> {
        self.changed = true;
        self.common.subscriptions.add(patterns, options)
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.changed = true;
        self.common.subscriptions.remove(subscription);
        self.publishers.values_mut().for_each(|source| source.streams.unsubscribe(subscription));
    }

    /// Takes leave of other publishers. This node's own streams run on to their end.
    pub fn leave(&mut self) {
        self.changed = true;
        self.leaving = true;
        let mut others = self.publishers.values().filter(|source| source.id != self.own_id);
        self.left_undelivered = others.any(RemotePublisher::has_undelivered);
        self.common.subscriptions.stop_waiting();
    }

    pub fn has_undelivered(&self) -> bool {
        self.left_undelivered || self.publishers.values().any(RemotePublisher::has_undelivered)
    }

    /// Every publisher has acknowledged that this node is leaving.
    pub fn has_left(&self) -> bool {
        let mut others = self.publishers.values().filter(|source| source.id != self.own_id);
        !self.changed && others.all(|source| !source.handshake.is_running())
    }

    /// A publisher's beacon has been heard.
    pub fn meet(&mut self, met: DiscoveredPublisher, rx: RxContext<'_>) {
        let DiscoveredPublisher { node, address, tcp_port, transport, heard, .. } = met;
        let cx = &mut self.common.context(rx);
        let source = self.publishers.entry(node).or_insert_with(|| {
            self.changed = true;
            let connector = Connector::new(&self.config, transport, tcp_port);
            let mut source = RemotePublisher::new(
                node,
                address,
                connector,
                cx.rng.next_u64(),
                &cx.budgets.tables,
            );
            self.silent.recognise(&mut source, cx);
            source
        });
        source.heard = heard;
        if source.is_unproven() && !source.address.ip().is_loopback() {
            source.address = address;
        }
        if matches!(source.presence, Presence::Silent { .. }) && source.try_unsuspend(cx) {
            source.revive(address, cx);
        }
        source.handshake.aim_at(source.address);
        source.check_reachability(&met, self.own_id);
        self.due = self.due.min(source.deadline());
    }

    pub fn has_session_with(&self, node: NodeId) -> bool {
        self.publishers.get(&node).is_some_and(|source| source.session.is_some())
    }

    /// A node has closed, or been silent for too long.
    pub fn lose(&mut self, node: NodeId, closed: bool, rx: RxContext<'_>) {
        let presence = if closed { Presence::Closed } else { Presence::Silent { since: rx.now } };
        let Some(source) = self.publishers.get_mut(&node) else { return };
        if source.presence != Presence::Closed {
            source.lose(presence, &mut self.common.context(rx));
        }
        self.blocked = true;
    }

    /// Takes a packet that a publisher addressed to its subscribers.
    #[inline]
    pub fn on_packet(&mut self, node: NodeId, packet: &Packet, via: Via, rx: RxContext<'_>) {
        let Some(source) = self.publishers.get_mut(&node) else { return };
        let cx = &mut self.common.context(rx);
        match (packet, source.live_session()) {
            (Packet::Data(data), Some((session, streams))) => {
                session.on_data(data, via, streams, cx)
            }
            (Packet::Heartbeat(beat), Some((session, streams))) => {
                session.on_heartbeat(beat, via, streams, cx)
            }
            (Packet::Refused(refused), Some((session, streams))) => {
                session.on_refused(refused, streams, cx)
            }
            (Packet::Retry(retry), _) => {
                source.handshake.note_answer(retry.challenge, via);
                source.on_retry(cx.now, retry);
            }
            (Packet::Welcome(welcome), _) => {
                source.handshake.note_answer(welcome.challenge, via);
                source.on_welcome(welcome, cx);
            }
            (Packet::Evicted(evicted), _) if evicted.subscriber == self.own_id => {
                source.on_evicted(evicted, cx);
            }
            _ => {}
        }
        source.check_rings(cx);
        self.waits_due = self.waits_due.min(source.enforce_delays(cx));
        self.due = self.due.min(source.deadline());
        self.blocked |= source.is_blocked();
    }

    /// Passes on changed subscriptions, delivers what was waiting for room, and ends the waits
    /// that have reached their limit.
    #[inline]
    pub fn catch_up(&mut self, rx: RxContext<'_>) {
        if !(self.changed || self.blocked || rx.now >= self.waits_due) {
            return;
        }
        let (RxContext { now, sink, telemetry }, mut needs_review) = (rx, false);
        let cx = &mut self.common.context(RxContext { now, sink, telemetry });
        let current = (cx.subscriptions.version(), !cx.subscriptions.interests().is_empty());
        let leaving = (Version(current.0.0 + 1), false);
        (self.changed, self.blocked, self.waits_due) = (false, false, Time::NEVER);
        self.publishers.retain(|&node, source| {
            let wanted = if self.leaving && node != self.own_id { leaving } else { current };
            if source.wanted != wanted {
                source.ask(wanted.0, wanted.1, cx);
            }
            if std::mem::take(&mut source.connector.vanished) {
                source.lose(Presence::Closed, cx);
            } else if std::mem::take(&mut source.reachability.timed_out)
                && source.presence == Presence::Live
            {
                source.lose(Presence::Silent { since: cx.now }, cx);
            } else if source.is_blocked() {
                source.retry_delivery(cx);
                source.check_rings(cx);
            }
            self.waits_due = self.waits_due.min(source.enforce_delays(cx));
            self.blocked |= source.is_blocked();
            self.due = self.due.min(source.deadline());
            needs_review |= source.needs_memory_review();
            !source.is_spent()
        });
        if needs_review {
            self.review_memory(RxContext { now, sink, telemetry });
        }
    }

    #[inline]
    pub fn send(&mut self, now: Time, tx: &mut TxContext<'_>) {
        self.common.changes.apply(tx.io);
        if self.peers.is_some() {
            self.serve_peers(now, tx);
        }
        if now >= self.due {
            self.serve_sources(now, tx);
            self.common.changes.apply(tx.io);
        }
    }

    fn serve_sources(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Common { subscriptions, pool, changes, rng, .. } = &mut self.common;
        self.due = Time::NEVER;
        for source in self.publishers.values_mut() {
            if now >= source.handshake.deadline() {
                if source.handshake.is_answered {
                    tx.amplification.trust(source.address);
                }
                source.connector.connect(now, source.id, source.address, tx);
                self.wants_solicit |=
                    source.watch_handshake(now, &self.config, changes, tx.telemetry);
                self.changed |= source.connector.vanished || source.reachability.timed_out;
                let is_local = source.connector.kind == TransportKind::Local;
                if is_local && !self.local.contains(&source.id) {
                    self.local.push(source.id);
                }
            }
            let route = source.connector.route(source.address);
            if let Some(route) = route.filter(|_| now >= source.handshake.deadline()) {
                let (version, any_patterns) = source.wanted;
                let nothing = [Vec::new()];
                let pages = if any_patterns { subscriptions.pages() } else { &nothing };
                let request = Request {
                    interface: self.config.interface,
                    private: self.config.private,
                    transport: self.config.transport,
                    hears_multicast: source.heard,
                    no_rings: source.no_rings,
                    version,
                    pages,
                };
                source.handshake.send(now, (source.id, route), request, tx);
            }
            if let (Some(reply), Some((session, _))) = (source.reply(), source.live_session()) {
                let datagram = session.path.datagram;
                let room = ReceiveWindow::share(
                    self.config.socket_buffer,
                    pool,
                    datagram,
                    changes.lanes(),
                );
                let heeded = !session.path.unpaced && subscriptions.any_binding();
                let room = match session.path.kind {
                    TransportKind::Udp => ReceiveWindow { heeded, ..room },
                    TransportKind::Tcp | TransportKind::Local => room.on_link(),
                };
                session.send(now, &reply, room, rng, &mut self.nak_ranges, tx);
            }
            self.due = self.due.min(source.deadline());
        }
    }

    /// Nothing waits for a queue or for the sockets.
    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.blocked && self.common.changes.is_applied()
    }

    #[inline]
    pub fn deadline(&self, now: Time) -> Time {
        let due = self.peers.as_ref().map_or(self.due, |peers| self.due.min(peers.deadline()));
        match (self.changed, self.blocked) {
            (true, _) => now,
            (_, true) => due.min(self.waits_due).min(now + BLOCKED_POLL),
            _ => due.min(self.waits_due),
        }
    }

    /// Gives back memory that has not been needed lately, and forgets the longest-silent
    /// publishers when there are too many.
    pub fn reclaim(&mut self) {
        self.common.pool.reclaim();
        self.peers.iter_mut().for_each(|peers| peers.reclaim());
        self.local.retain(|node| self.publishers.contains_key(node));
        self.forget_longest_silent();
    }
}
