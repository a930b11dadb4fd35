//! One publisher, from its first beacon to its end, across any number of sessions.

use super::connection::{DiscoveredPublisher, Liveness, PublisherConnection, SubscribeTarget};
use super::context::SessionContext;
use super::session::RxSession;
use crate::base::budget::{Budget, Shortage};
use crate::base::ids::{NodeId, SessionId, Version};
use crate::base::limits::MAX_LANES;
use crate::base::time::Time;
use crate::delivery::{DeliveryContext, EndReason, Streams};
use crate::lane::rx::StatusHeader;
use crate::telemetry::Notice;
use crate::transport::Via;
use crate::transport::ring::{RingOffer, RingReader};
use crate::wire::{Evicted, Packet, Welcome};

/// The memory that a publisher is counted as, in a map whose nodes may be half empty.
pub(super) const PUBLISHER_BYTES: usize = 2 * size_of::<RemotePublisher>();

/// A suspended publisher is joined again when the budget for stream tables has `room`, or when the
/// subscriptions are no longer those of `version`.
#[derive(Clone, Copy, Debug)]
struct Suspension {
    room: usize,
    version: Version,
}

/// Opens and ends the sessions with one publisher, and keeps its streams going across them.
#[derive(Debug)]
pub(super) struct RemotePublisher {
    pub connection: PublisherConnection,
    pub session: Option<RxSession>,
    pub streams: Streams,
    /// Why the last ring that the publisher offered could not be mapped.
    pub ring_error: Option<String>,
    /// Rings that arrived before the Welcome that opens their session.
    early_rings: Vec<(RingOffer, Box<dyn RingReader>)>,
    /// Set while the publisher is treated as silent because its streams took too much memory.
    suspension: Option<Suspension>,
}

impl RemotePublisher {
    pub fn new(connection: PublisherConnection, tables: &Budget) -> Self {
        Self {
            streams: Streams::new(connection.publisher, tables, PUBLISHER_BYTES),
            connection,
            session: None,
            ring_error: None,
            early_rings: Vec::new(),
            suspension: None,
        }
    }

    pub fn id(&self) -> NodeId {
        self.connection.publisher
    }

    /// The session, unless the publisher is gone and the session is only being drained.
    #[inline]
    pub fn live_session(&mut self) -> Option<(&mut RxSession, &mut Streams)> {
        let session = self.session.as_mut().filter(|session| !session.is_draining())?;
        Some((session, &mut self.streams))
    }

    /// The present session, or else the last one that this node abandoned.
    fn latest_session(&self) -> SessionId {
        self.session.as_ref().map_or(self.connection.handshake.abandoned, RxSession::id)
    }

    /// Brings the publisher up to date with this node's patterns.
    pub fn subscribe(&mut self, target: SubscribeTarget, cx: &mut SessionContext) {
        if !target.has_patterns {
            self.abandon_session(cx);
        }
        self.connection.change_target(target);
    }

    /// Asks for a new session.
    fn rejoin(&mut self, cx: &mut SessionContext) {
        self.abandon_session(cx);
        self.connection.set_target(self.connection.target);
    }

    fn abandon_session(&mut self, cx: &mut SessionContext) {
        self.connection.confirmed = Version::default();
        if let Some(session) = self.session.take() {
            self.connection.handshake.abandoned = session.id();
            self.connection.round_trip = session.path.round_trip;
            session.discard(cx);
        }
    }

    /// A beacon brings a silent publisher back, unless that is still suspended.
    pub fn on_beacon(&mut self, beacon: &DiscoveredPublisher, cx: &mut SessionContext) {
        if matches!(self.connection.liveness, Liveness::Silent { .. }) {
            let DeliveryContext { budgets, subscriptions, .. } = &cx.delivery;
            let (room, version) = (budgets.tables.room(), subscriptions.version());
            self.suspension.take_if(|until| room >= until.room || version != until.version);
            if self.suspension.is_none() {
                (self.connection.address, self.connection.liveness) =
                    (beacon.address, Liveness::Live);
                // The streams of a session that was still draining have not been told of the
                // time-out, and no new session may follow.
                if self.session.is_some() {
                    self.abandon_session(cx);
                    self.end_streams(cx);
                }
                self.rejoin(cx);
            }
        }
        self.connection.on_beacon(beacon, cx.local.id, self.session.is_some());
    }

    #[inline]
    pub fn on_packet(&mut self, packet: &Packet, via: Via, cx: &mut SessionContext) {
        match (packet, self.live_session()) {
            (Packet::Data(data), Some((session, streams))) => {
                session.on_data(data, via, streams, cx)
            }
            (Packet::Heartbeat(heartbeat), Some((session, streams))) => {
                session.on_heartbeat(heartbeat, via, streams.publisher, cx.lane())
            }
            (Packet::Refused(refused), Some((session, streams))) => {
                session.on_refused(refused, streams, cx)
            }
            (Packet::Retry(retry), _) => self.connection.on_retry(cx.now(), retry, via),
            (Packet::Welcome(welcome), _) => self.on_welcome(welcome, via, cx),
            (Packet::Evicted(evicted), _) if evicted.subscriber == cx.local.id => {
                self.on_evicted(evicted, cx)
            }
            _ => {}
        }
        self.check_rings(cx);
    }

    fn on_welcome(&mut self, welcome: &Welcome, via: Via, cx: &mut SessionContext) {
        if !self.connection.on_welcome(cx.now(), welcome, via, cx.telemetry()) {
            return;
        }
        if welcome.session == SessionId::NONE {
            self.early_rings.clear();
        }
        let target = self.connection.target;
        if target.has_patterns && welcome.session > self.latest_session() {
            self.open_session(welcome, cx);
        }
        let current = self.session.as_ref().map_or(SessionId::NONE, RxSession::id);
        if welcome.session != current {
            return;
        }
        let connection = &mut self.connection;
        let is_news = welcome.version > connection.confirmed;
        if is_news && self.session.is_some() && welcome.version <= target.version {
            connection.confirmed = welcome.version;
        }
        if welcome.version == target.version {
            self.connection.handshake.stop();
            // Statuses after every probe would keep the publisher from testing a failing group.
            if !self.connection.handshake.is_probe {
                self.session.iter_mut().for_each(RxSession::send_statuses_now);
            }
        } else if is_news && welcome.version == connection.handshake.version_sent() {
            // The patterns have changed again while the request was under way.
            connection.set_target(target);
        }
    }

    fn open_session(&mut self, welcome: &Welcome, cx: &mut SessionContext) {
        self.abandon_session(cx);
        let path = self.connection.path(welcome, cx.local.node_timeout);
        self.session = Some(RxSession::new(welcome.session, path));
        for (offer, reader) in std::mem::take(&mut self.early_rings) {
            self.on_ring(offer, reader);
        }
        self.streams.on_session_opened(welcome);
    }

    fn on_evicted(&mut self, evicted: &Evicted, cx: &mut SessionContext) {
        let connection = &self.connection;
        let is_over = self.session.as_ref().is_some_and(|session| session.id() <= evicted.session);
        if is_over && connection.is_live() {
            cx.telemetry().report(Notice::Rejoining { publisher: self.id(), name: String::new() });
            // No repair will come now, but the next session may fill the gaps from a history.
            let wants_history =
                cx.delivery.subscriptions.interests().iter().any(|(_, interest)| interest.history);
            if let Some((session, streams)) = self.live_session().filter(|_| !wants_history) {
                session.lanes.read_past_gaps(streams, cx);
            }
            self.rejoin(cx);
        } else if self.session.is_none()
            && connection.target.has_patterns
            && !connection.handshake.is_running()
        {
            // The publisher gave this node no session. It has since forgotten that request, or
            // has a different answer to it now.
            self.rejoin(cx);
        }
    }

    pub fn on_ring(&mut self, offer: RingOffer, reader: Box<dyn RingReader>) {
        let (latest, connection) = (self.latest_session(), &self.connection);
        // A ring can arrive after the last session has ended, and nothing would then release it.
        let may_be_wanted = connection.target.has_patterns || connection.handshake.is_running();
        let has_room = self.early_rings.len() < 2 * MAX_LANES;
        match &mut self.session {
            Some(session) if offer.session == latest => session.lanes.on_ring(offer.lane, reader),
            _ if may_be_wanted && offer.session > latest && has_room => {
                self.early_rings.push((offer, reader));
            }
            _ => {}
        }
    }

    /// Rejoins without rings if the session has been told to read a ring that never arrived.
    #[inline]
    pub fn check_rings(&mut self, cx: &mut SessionContext) {
        if self.live_session().is_some_and(|(session, _)| session.lanes.is_ring_missing()) {
            if !std::mem::replace(&mut self.connection.no_rings, true) {
                let error =
                    self.ring_error.take().unwrap_or_else(|| "it could make no ring".into());
                cx.telemetry().report(Notice::NoSharedMemory {
                    node: self.id(),
                    error,
                    name: String::new(),
                });
            }
            self.rejoin(cx);
        }
    }

    /// The publisher has closed or fallen silent. Delivers what has arrived, and then ends the
    /// streams.
    pub fn on_lost(&mut self, liveness: Liveness, cx: &mut SessionContext) {
        self.connection.liveness = liveness;
        self.connection.handshake.stop();
        match &mut self.session {
            Some(session) => {
                session.lanes.start_draining(cx.lane());
                // A ring would stay mapped, outside the budget, for as long as a queue is full.
                if session.lanes.has_rings() {
                    self.streams.stop_waiting();
                }
            }
            None => self.end_streams(cx),
        }
        self.retry_delivery(cx);
    }

    /// The session must be over: a publisher takes a hang-up as leave to overwrite its rings.
    fn end_streams(&mut self, cx: &mut SessionContext) {
        self.early_rings.clear();
        cx.socket_ops.hang_up(self.connection.connector.release());
        self.streams.end(EndReason::Timeout, &mut cx.delivery);
    }

    /// Treats the publisher as silent, so that the memory of its streams is freed.
    pub fn suspend(&mut self, cx: &mut SessionContext) {
        let (now, version) = (cx.now(), cx.delivery.subscriptions.version());
        cx.telemetry().report_shortage(now, self.id(), Shortage::Streams);
        let room = 2 * (self.streams.table.bytes() + PUBLISHER_BYTES);
        self.suspension = Some(Suspension { room, version });
        self.streams.table.full_since = None;
        self.abandon_session(cx);
        let liveness = match self.connection.liveness {
            Liveness::Live => Liveness::Silent { since: now },
            gone => gone,
        };
        self.on_lost(liveness, cx);
    }

    /// Offers again what was waiting for room in a queue or in memory.
    pub fn retry_delivery(&mut self, cx: &mut SessionContext) {
        self.streams.flush_pending(&mut cx.delivery);
        let Some(session) = &mut self.session else { return };
        let had_dropped = self.streams.dropped_as_slow;
        session.read_stored(&mut self.streams, cx);
        if self.streams.dropped_as_slow && !had_dropped {
            session.send_status_now();
        }
        if session.is_draining() && !session.is_blocked() {
            self.abandon_session(cx);
            self.end_streams(cx);
        }
    }

    /// Stops waiting for gaps that have reached a `max_delay`, and returns when the next gap does.
    #[inline]
    pub fn enforce_max_delay(&mut self, cx: &mut SessionContext) -> Time {
        let session = cx.delivery.subscriptions.shortest_delay().and_then(|_| self.live_session());
        session.map_or(Time::NEVER, |(session, streams)| session.enforce_max_delay(streams, cx))
    }

    /// Whether anything waits for room in a queue or in memory.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.streams.has_pending_events()
            || self.streams.table.full_since.is_some()
            || self.session.as_ref().is_some_and(RxSession::is_blocked)
    }

    /// Whether messages have arrived that wait for a queue, a barrier or a replay.
    pub fn has_undelivered(&self) -> bool {
        self.is_blocked()
            || self.streams.is_merging()
            || self.session.as_ref().is_some_and(|session| session.lanes.has_unread())
    }

    /// Since when the publisher has been silent, once its last session has been drained.
    pub fn silent_since(&self) -> Option<Time> {
        match self.connection.liveness {
            Liveness::Silent { since } if self.session.is_none() => Some(since),
            _ => None,
        }
    }

    /// Whether nothing about the publisher will be needed again.
    pub fn is_finished(&self) -> bool {
        let is_gone = match self.connection.liveness {
            Liveness::Live => false,
            // Without a cookie there has been no session, so there is no position to keep.
            Liveness::Silent { .. } => self.connection.handshake.cookie == 0,
            Liveness::Closed => true,
        };
        is_gone && self.session.is_none() && !self.streams.has_pending_events()
    }

    /// `None` while there is no session, or no route to send on.
    pub fn status_header(&self) -> Option<StatusHeader> {
        let (route, session) = (self.connection.route()?, self.session.as_ref()?);
        Some(StatusHeader {
            publisher: self.id(),
            route,
            session: session.id(),
            barrier: session.completed(),
            round_trip: session.path.round_trip,
            dropped_as_slow: self.streams.dropped_as_slow,
            skips: session.lanes.skips(),
        })
    }

    /// When there is next something to send to the publisher.
    #[inline]
    pub fn deadline(&self) -> Time {
        let can_send =
            |session: &&RxSession| !session.is_draining() && self.connection.route().is_some();
        let session = self.session.as_ref().filter(can_send);
        self.connection.deadline().min(session.map_or(Time::NEVER, RxSession::deadline))
    }
}
