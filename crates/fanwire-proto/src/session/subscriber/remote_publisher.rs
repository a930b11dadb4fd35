//! One publisher, from its first beacon to its end, across any number of sessions.

use std::net::SocketAddr;

use super::Context;
use super::connector::Connector;
use super::handshake::Handshake;
use super::memory::Suspension;
use super::reachability::Reachability;
use super::session::Session;
use crate::base::budget::Budget;
use crate::base::ids::{NodeId, SessionId, Version};
use crate::base::limits::{BASE_PACKET, MAX_LANES};
use crate::base::rtt::RttEstimator;
use crate::base::time::Time;
use crate::delivery::EndReason;
use crate::delivery::Streams;
use crate::lane::rx::PathState;
use crate::lane::rx::status::StatusHeader;
use crate::telemetry::Notice;
use crate::transport::TransportKind;
use crate::transport::ring::{RingOffer, RingReader};
use crate::wire::{Evicted, Retry, Welcome};

/// What a source is counted as, in a map whose nodes may be half empty.
pub(crate) const SOURCE_BYTES: usize = 2 * size_of::<RemotePublisher>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Live,
    /// It may come back, so its streams are remembered.
    Silent {
        since: Time,
    },
    Closed,
}

#[derive(Debug)]
pub(crate) struct RemotePublisher {
    pub id: NodeId,
    pub address: SocketAddr,
    pub presence: Presence,
    pub connector: Connector,
    /// Its beacons come by multicast.
    pub heard: bool,
    /// A ring of its could not be had, so no more are asked for.
    pub no_rings: bool,
    pub ring_error: Option<String>,
    /// Readers that came ahead of their session's welcome.
    offers: Vec<(RingOffer, Box<dyn RingReader>)>,
    /// It has been reported that there is no transport in common.
    declined: bool,
    pub reachability: Reachability,
    pub handshake: Handshake,
    pub session: Option<Session>,
    pub streams: Streams,
    /// The version of the patterns that this publisher is to have, and whether there are any.
    pub wanted: (Version, bool),
    round_trip: RttEstimator,
    /// It is treated as silent because its streams took too much memory.
    pub suspension: Option<Suspension>,
}

impl RemotePublisher {
    pub fn new(
        id: NodeId,
        address: SocketAddr,
        connector: Connector,
        challenge: u64,
        tables: &Budget,
    ) -> Self {
        Self {
            id,
            address,
            presence: Presence::Live,
            connector,
            heard: false,
            no_rings: false,
            ring_error: None,
            offers: Vec::new(),
            declined: false,
            reachability: Reachability::default(),
            handshake: Handshake::new(challenge),
            session: None,
            streams: Streams::new(id, tables),
            wanted: Default::default(),
            round_trip: RttEstimator::default(),
            suspension: None,
        }
    }

    /// Brings the publisher up to date with this node's patterns.
    pub fn ask(&mut self, version: Version, any_patterns: bool, cx: &mut Context) {
        self.wanted = (version, any_patterns);
        if !any_patterns {
            self.abandon(cx);
        }
        if self.presence == Presence::Live && (any_patterns || self.handshake.cookie != 0) {
            self.handshake.restart();
        } else {
            self.handshake.stop();
        }
    }

    fn ask_again(&mut self, cx: &mut Context) {
        self.abandon(cx);
        self.ask(self.wanted.0, self.wanted.1, cx);
    }

    pub fn abandon(&mut self, cx: &mut Context) {
        if let Some(session) = self.session.take() {
            self.handshake.abandoned = session.id();
            self.round_trip = session.path.round_trip;
            session.discard(cx);
        }
    }

    /// Whether an answer is to this node's own request. If so, it is timed.
    fn is_answer(&mut self, now: Time, challenge: u64, stamp: u64) -> bool {
        let ours = challenge == self.handshake.challenge && self.presence == Presence::Live;
        if ours {
            self.round_trip.sample(now - Time::from_nanos(stamp));
        }
        ours
    }

    pub fn on_retry(&mut self, now: Time, retry: &Retry) {
        if self.is_answer(now, retry.challenge, retry.stamp)
            && self.handshake.is_running()
            && self.handshake.cookie != retry.cookie
        {
            self.handshake.cookie = retry.cookie;
            self.handshake.restart();
        }
    }

    pub fn on_welcome(&mut self, welcome: &Welcome, cx: &mut Context) {
        if !self.is_answer(cx.now, welcome.challenge, welcome.stamp) {
            return;
        }
        self.connector.on_welcome(cx.telemetry);
        self.handshake.note_welcome();
        self.reachability.on_welcome();
        if welcome.declined && !std::mem::replace(&mut self.declined, true) {
            let (node, address, Connector { own, other, .. }) =
                (self.id, self.address, &self.connector);
            cx.telemetry.report(Notice::no_transport(node, address, *own, *other));
        }
        if welcome.session == SessionId::NONE {
            self.offers.clear();
        }
        let (version, any_patterns) = self.wanted;
        let latest = self.session.as_ref().map_or(self.handshake.abandoned, Session::id);
        if any_patterns && welcome.session > latest {
            self.abandon(cx);
            let datagram = usize::from(welcome.datagram).max(BASE_PACKET);
            let path = PathState {
                round_trip: self.round_trip,
                datagram,
                unpaced: welcome.unpaced,
                kind: self.connector.kind,
                falls_back: self.connector.own.or(self.connector.other).is_none(),
            };
            self.session = Some(Session::new(welcome.session, path));
            for (offer, reader) in std::mem::take(&mut self.offers) {
                self.on_ring(offer, reader);
            }
            self.streams.max_stall = welcome.max_stall;
            self.streams.resume();
        }
        let current = self.session.as_ref().map_or(SessionId::NONE, Session::id);
        if welcome.version == version && welcome.session == current {
            self.handshake.stop();
            // Reports after each check would keep the publisher from probing a group that fails.
            if !self.handshake.is_check {
                self.session.iter_mut().for_each(Session::urge_all_reports);
            }
        }
    }

    pub fn on_ring(&mut self, offer: RingOffer, reader: Box<dyn RingReader>) {
        let latest = self.session.as_ref().map_or(self.handshake.abandoned, Session::id);
        // A ring can follow the word that its session is over, and nothing would release it.
        let may_be_wanted = self.wanted.1 || self.handshake.is_running();
        match &mut self.session {
            Some(session) if offer.session == latest => session.on_ring(offer.lane, reader),
            _ if may_be_wanted && offer.session > latest && self.offers.len() < 2 * MAX_LANES => {
                self.offers.push((offer, reader));
            }
            _ => {}
        }
    }

    /// Starts again with no rings if one was ordered that is not here.
    #[inline]
    pub fn check_rings(&mut self, cx: &mut Context) {
        if self.session.as_ref().is_some_and(|s| s.lacks_ring() && !s.is_draining()) {
            if !std::mem::replace(&mut self.no_rings, true) {
                let error =
                    self.ring_error.take().unwrap_or_else(|| "it could make no ring".into());
                cx.telemetry.report(Notice::NoSharedMemory { node: self.id, error });
            }
            self.ask_again(cx);
        }
    }

    /// The session goes on over the next link, if the publisher still has it.
    pub fn on_hangup(&mut self, error: &str, cx: &mut Context) {
        let error = Some(error).filter(|_| !self.streams.is_end_announced());
        self.connector.on_hangup(self.id, self.address, error, cx.telemetry);
        if self.presence == Presence::Live && self.wanted.1 {
            self.handshake.restart();
        } else if self.connector.kind == TransportKind::Local {
            // The hang-up has told the publisher all that a request to leave would.
            self.handshake.stop();
        }
    }

    pub fn on_evicted(&mut self, evicted: &Evicted, cx: &mut Context) {
        let over = self.session.as_ref().is_some_and(|session| session.id() <= evicted.session);
        if over && self.presence == Presence::Live {
            cx.telemetry.report(Notice::Rejoining { publisher: self.id });
            // No repair will come now, but the next session may fill the gaps from a history.
            let awaits_history = cx.subscriptions.interests().iter().any(|(_, want)| want.history);
            if let Some((session, streams)) = self.live_session().filter(|_| !awaits_history) {
                session.read_past_gaps(streams, cx);
            }
            self.ask_again(cx);
        } else if self.session.is_none() && self.wanted.1 && !self.handshake.is_running() {
            // It gave this node no session, and has since forgotten why, or has more to say.
            self.ask_again(cx);
        }
    }

    /// A beacon has come from a publisher that was given up for silent.
    pub fn revive(&mut self, address: SocketAddr, cx: &mut Context) {
        self.address = address;
        self.presence = Presence::Live;
        self.ask_again(cx);
    }

    /// Delivers what has arrived, and then ends the streams.
    pub fn lose(&mut self, presence: Presence, cx: &mut Context) {
        self.presence = presence;
        self.handshake.stop();
        match &mut self.session {
            Some(session) => {
                session.draining(cx);
                // A ring would stay mapped, outside the budget, for as long as a queue is full.
                if session.has_rings() {
                    self.streams.stop_waiting();
                }
            }
            None => {
                self.hang_up(cx);
                self.streams.end(EndReason::Timeout, cx);
            }
        }
        self.retry_delivery(cx);
    }

    /// Only once no ring is read any more: the publisher takes a hang-up as leave to reuse all.
    fn hang_up(&mut self, cx: &mut Context) {
        self.offers.clear();
        cx.changes.hang_up(self.connector.release());
    }

    /// Something waits for room in a queue or in memory.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.streams.in_arrears()
            || self.streams.full_since().is_some()
            || self.session.as_ref().is_some_and(Session::is_blocked)
    }

    /// Messages have arrived, and wait for a queue, a cut or a history.
    pub fn has_undelivered(&self) -> bool {
        self.is_blocked()
            || self.streams.is_catching_up()
            || self.session.as_ref().is_some_and(Session::has_unread)
    }

    pub fn retry_delivery(&mut self, cx: &mut Context) {
        self.streams.settle(cx);
        let Some(session) = &mut self.session else { return };
        let had_shed = self.streams.dropped_as_slow;
        session.read_stored(&mut self.streams, cx);
        if self.streams.dropped_as_slow && !had_shed {
            session.urge_report();
        }
        if session.is_draining() && !session.is_blocked() {
            self.abandon(cx);
            self.hang_up(cx);
            self.streams.end(EndReason::Timeout, cx);
        }
    }

    /// Ends the waits that have reached a subscription's limit, and returns when the next does.
    #[inline]
    pub fn enforce_delays(&mut self, cx: &mut Context) -> Time {
        let session = cx.subscriptions.shortest_delay().and_then(|_| self.live_session());
        session.map_or(Time::NEVER, |(session, streams)| session.enforce_delays(streams, cx))
    }

    /// Nothing about it will be needed again.
    pub fn is_spent(&self) -> bool {
        let never_joined = self.handshake.cookie == 0;
        let done = match self.presence {
            Presence::Live => false,
            Presence::Silent { .. } => never_joined,
            Presence::Closed => true,
        };
        done && self.session.is_none() && !self.streams.in_arrears()
    }

    /// The session, unless it is only being salvaged.
    #[inline]
    pub fn live_session(&mut self) -> Option<(&mut Session, &mut Streams)> {
        let session = self.session.as_mut().filter(|session| !session.is_draining())?;
        Some((session, &mut self.streams))
    }

    pub fn reply(&self) -> Option<StatusHeader> {
        let route = self.connector.route(self.address)?;
        self.session.as_ref().map(|session| StatusHeader {
            publisher: self.id,
            route,
            session: session.id(),
            barrier: session.barrier(),
            round_trip: session.path.round_trip,
            dropped_as_slow: self.streams.dropped_as_slow,
            skips: session.skips(),
        })
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        let session = self.session.as_ref().filter(|session| !session.is_draining());
        let session = session.filter(|_| self.connector.route(self.address).is_some());
        let handshake = self.handshake.deadline().max(self.connector.ready_at());
        handshake.min(session.map_or(Time::NEVER, Session::deadline))
    }
}
