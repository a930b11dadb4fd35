//! Keeps one publisher informed of this node's patterns, and follows whether and where it can be
//! reached (wire format, "Sessions", "Migration" and "Unreachable publishers").

use std::net::SocketAddr;
use std::time::Duration;

use super::connector::Connector;
use super::handshake::{SubscribeParams, SubscriberHandshake};
use super::socket_ops::PendingSocketOps;
use crate::base::config::{Config, Transport};
use crate::base::ids::{NodeId, Version};
use crate::base::limits::{BASE_PACKET, MAX_NAME};
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::delivery::{PatternPages, Subscriptions};
use crate::discovery::Move;
use crate::lane::rx::RxPath;
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{Route, TransportKind, TxContext, Via};
use crate::wire::{Retry, StalledSet, Welcome};

/// A publisher, as its latest beacon shows it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DiscoveredPublisher {
    pub node: NodeId,
    pub address: SocketAddr,
    pub tcp_port: u16,
    pub transport: Option<Transport>,
    /// Its beacons come by multicast.
    pub heard: bool,
    /// The subscribers that are to show that they still reach the publisher.
    pub stalled: StalledSet,
    /// When this grows, every subscriber is to show the same.
    pub rechecks: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Liveness {
    Live,
    /// The publisher may come back, so the positions of its streams are kept.
    Silent {
        since: Time,
    },
    Closed,
}

/// The state of this node's patterns that a publisher is to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SubscribeTarget {
    pub version: Version,
    /// If not, the publisher is to end the session.
    pub has_patterns: bool,
}

/// Whether a publisher whose beacons arrive also answers this node.
#[derive(Debug, Default)]
struct Reachability {
    /// The highest count of rechecks in the publisher's beacons.
    rechecks: u64,
    /// When this node may next solicit beacons on this publisher's account.
    solicit_due: Time,
    is_outage_reported: bool,
    /// The publisher has not answered for `node-timeout`, and its streams have yet to be ended.
    has_timed_out: bool,
}

/// The contact with one publisher. It lasts across any number of sessions and links.
#[derive(Debug)]
pub(super) struct PublisherConnection {
    pub publisher: NodeId,
    pub address: SocketAddr,
    pub liveness: Liveness,
    pub target: SubscribeTarget,
    /// The version of the patterns that the publisher has confirmed in the present session, or 0.
    pub confirmed: Version,
    pub connector: Connector,
    pub handshake: SubscriberHandshake,
    /// The estimate that the next session starts with.
    pub round_trip: RttEstimator,
    /// A ring of the publisher could not be mapped, so this node asks for no more rings.
    pub no_rings: bool,
    hears_multicast: bool,
    /// It has been reported that the two nodes have no transport in common.
    is_decline_reported: bool,
    reachability: Reachability,
}

impl PublisherConnection {
    pub fn new(discovered: &DiscoveredPublisher, config: &Config, secret: u64) -> Self {
        Self {
            publisher: discovered.node,
            address: discovered.address,
            liveness: Liveness::Live,
            target: SubscribeTarget::default(),
            confirmed: Version::default(),
            connector: Connector::new(config, discovered.transport, discovered.tcp_port),
            handshake: SubscriberHandshake::new(secret),
            round_trip: RttEstimator::default(),
            no_rings: false,
            hears_multicast: false,
            is_decline_reported: false,
            reachability: Reachability::default(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.liveness == Liveness::Live
    }

    #[inline]
    pub fn route(&self) -> Option<Route> {
        self.connector.route(self.address)
    }

    /// When `send` is next due.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.handshake.deadline().max(self.connector.ready_at())
    }

    /// The path of a session that `welcome` opens.
    pub fn path(&self, welcome: &Welcome, node_timeout: Duration) -> RxPath {
        RxPath {
            round_trip: self.round_trip,
            datagram: usize::from(welcome.datagram).max(BASE_PACKET),
            repair_time: node_timeout.min(welcome.max_stall.unwrap_or(Duration::MAX)),
            kind: self.connector.kind,
            falls_back: self.connector.is_auto(),
        }
    }

    /// Starts a handshake for `target`. Leaving needs none if the publisher never knew this node.
    pub fn set_target(&mut self, target: SubscribeTarget) {
        self.target = target;
        if self.is_live() && (target.has_patterns || self.handshake.cookie != 0) {
            self.handshake.restart();
        } else {
            self.handshake.stop();
        }
    }

    /// As `set_target`, but lets a request for earlier patterns be answered first.
    pub fn change_target(&mut self, target: SubscribeTarget) {
        let is_asking = self.handshake.is_running() && !self.handshake.is_probe;
        if is_asking && self.confirmed > Version::default() && target.has_patterns {
            self.target = target;
        } else {
            self.set_target(target);
        }
    }

    /// Returns whether a handshake is called for.
    fn repeat_handshake(&mut self) -> bool {
        let is_wanted = self.is_live() && self.target.has_patterns;
        if is_wanted {
            self.handshake.restart();
        }
        is_wanted
    }

    /// Takes the beacon's address if the present one has led nowhere. Repeats the handshake, as a
    /// probe, if the beacon says that the publisher may have lost contact with this node.
    pub fn on_beacon(&mut self, beacon: &DiscoveredPublisher, own_id: NodeId, has_session: bool) {
        self.hears_multicast = beacon.heard;
        let is_answered =
            self.handshake.is_address_validated || self.connector.kind == TransportKind::Local;
        let is_proven = self.handshake.cookie != 0 && (is_answered || has_session);
        if !is_proven && !self.address.ip().is_loopback() {
            self.address = beacon.address;
        }
        self.handshake.set_address(self.address);
        let needs_probe =
            beacon.rechecks > self.reachability.rechecks || beacon.stalled.may_contain(own_id);
        self.reachability.rechecks = self.reachability.rechecks.max(beacon.rechecks);
        if needs_probe && has_session && !self.handshake.is_running() {
            self.repeat_handshake();
            self.handshake.is_probe = true;
        }
    }

    /// Returns whether a packet answers this node's own request, and if so samples the round trip.
    fn accept_answer(&mut self, now: Time, via: Via, challenge: u64, stamp: u64) -> bool {
        self.handshake.on_answer(challenge, via);
        let is_ours = challenge == self.handshake.challenge && self.is_live();
        if is_ours {
            self.round_trip.sample(now - Time::from_nanos(stamp));
        }
        is_ours
    }

    pub fn on_retry(&mut self, now: Time, retry: &Retry, via: Via) {
        if self.accept_answer(now, via, retry.challenge, retry.stamp)
            && self.handshake.is_running()
            && self.handshake.cookie != retry.cookie
        {
            self.handshake.cookie = retry.cookie;
            self.handshake.restart();
        }
    }

    /// Returns whether the Welcome answers this node's own request.
    pub fn on_welcome(
        &mut self,
        now: Time,
        welcome: &Welcome,
        via: Via,
        telemetry: &mut Telemetry,
    ) -> bool {
        if !self.accept_answer(now, via, welcome.challenge, welcome.stamp) {
            return false;
        }
        self.connector.on_welcome(telemetry);
        self.handshake.on_welcome();
        (self.reachability.is_outage_reported, self.reachability.has_timed_out) = (false, false);
        if welcome.declined && !std::mem::replace(&mut self.is_decline_reported, true) {
            let Connector { own_setting: own, publisher_setting: other, .. } = self.connector;
            telemetry.report(Notice::no_transport(self.publisher, self.address, own, other));
        }
        true
    }

    /// The link has broken. The session goes on over the next link, if the publisher still has it.
    pub fn on_hangup(&mut self, error: Option<&str>, telemetry: &mut Telemetry) {
        self.connector.on_hangup(self.publisher, self.address, error, telemetry);
        if !self.repeat_handshake() && self.connector.kind == TransportKind::Local {
            // The hang-up has told the publisher all that a request to leave would.
            self.handshake.stop();
        }
    }

    /// The publisher has proved that it has a new address.
    pub fn on_moved(&mut self, moved: Move, socket_ops: &mut PendingSocketOps) {
        self.address = moved.to;
        self.handshake.migrate(moved.to);
        // A NAT's new port for UDP leaves a TCP connection as it is.
        if moved.from.ip() != moved.to.ip() {
            self.reconnect(socket_ops);
        }
    }

    /// Replaces a TCP connection. None survives a change of address at either end, but the kernel
    /// would take `node-timeout` to say so.
    pub fn reconnect(&mut self, socket_ops: &mut PendingSocketOps) {
        if self.connector.kind == TransportKind::Tcp && self.is_live() {
            socket_ops.hang_up(self.connector.release());
            self.repeat_handshake();
        }
    }

    /// Connects if need be, and sends the Subscribe packets that are due. `progress` changes
    /// whenever the session is read further. Returns whether the node is to solicit beacons.
    pub fn send(
        &mut self,
        now: Time,
        progress: u64,
        config: &Config,
        subscriptions: &mut Subscriptions,
        socket_ops: &mut PendingSocketOps,
        tx: &mut TxContext,
    ) -> bool {
        if self.handshake.is_address_validated {
            tx.amplification.trust(self.address);
        }
        self.connector.connect(now, self.publisher, self.address, tx);
        let solicits = self.check_reachability(now, progress, config, socket_ops, tx.telemetry);
        if let Some(route) = self.route() {
            let (SubscribeTarget { version, has_patterns }, base) = (self.target, self.confirmed);
            // Without a cookie the patterns would be ignored.
            let has_patterns = has_patterns && self.handshake.cookie != 0;
            let pages = || {
                if has_patterns { subscriptions.pages(base) } else { PatternPages::empty(version) }
            };
            let params = SubscribeParams {
                interface: config.interface,
                private: config.private,
                transport: config.transport,
                hears_multicast: self.hears_multicast,
                no_rings: self.no_rings,
                name: &config.name[..config.name.floor_char_boundary(MAX_NAME)],
            };
            self.handshake.send(now, (self.publisher, route), params, pages, tx);
        }
        solicits
    }

    /// When a handshake goes unanswered, a NAT may have changed the publisher's port or forgotten
    /// the connection. So this reconnects, and returns true to solicit beacons, which show the new
    /// port. After `node-timeout` it gives the publisher up.
    fn check_reachability(
        &mut self,
        now: Time,
        progress: u64,
        config: &Config,
        socket_ops: &mut PendingSocketOps,
        telemetry: &mut Telemetry,
    ) -> bool {
        let waited = self.handshake.unanswered_for(now, progress);
        let (state, interval) = (&mut self.reachability, config.beacon_interval());
        if !self.target.has_patterns || state.is_outage_reported {
            return false;
        }
        if waited >= config.node_timeout {
            let (publisher, address) = (self.publisher, self.address);
            telemetry.report(Notice::Unreachable { publisher, address, name: String::new() });
            (state.is_outage_reported, state.has_timed_out) = (true, true);
        }
        let solicits =
            self.handshake.is_address_validated && waited >= interval && now >= state.solicit_due;
        if solicits {
            state.solicit_due = now + interval;
            // A younger connection has had no time to be answered.
            if now - self.connector.dialled_at() >= interval / 2 {
                self.reconnect(socket_ops);
            }
        }
        solicits
    }

    /// Whether `send` has found the publisher to be gone, and `take_failure` is to be called.
    pub fn has_failed(&self) -> bool {
        self.connector.has_vanished || self.reachability.has_timed_out
    }

    /// What the publisher is to count as, if `send` has found it to be gone.
    pub fn take_failure(&mut self, now: Time) -> Option<Liveness> {
        if std::mem::take(&mut self.connector.has_vanished) {
            return Some(Liveness::Closed);
        }
        let has_timed_out = std::mem::take(&mut self.reachability.has_timed_out);
        (has_timed_out && self.is_live()).then_some(Liveness::Silent { since: now })
    }
}
