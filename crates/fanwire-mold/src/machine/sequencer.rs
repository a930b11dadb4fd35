//! The receiver's side of the protocol.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::gaps::{Gaps, Outlook};
use super::order::{Order, Room};
use super::run::split_after;
use super::servers::Servers;
use super::{Delivery, SequencerConfig, StartAt, YEAR};
use crate::wire::{Body, Packet, Request};
use crate::{Counters, End, EndReason, Event, Session, Start};

/// With nobody to ask, a gap waits this long for a late packet or for the other feed.
const REORDERING: Duration = Duration::from_millis(100);

/// A request asks for about four replies' worth.
const STRIPE_BYTES: usize = 4 * 1400;

const MAX_OTHER_SESSIONS: usize = 8;

/// How a datagram reached a [`Sequencer`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Path {
    /// By multicast, on the first or only feed.
    A,
    /// By multicast, on the second feed.
    B,
    /// By unicast, at the socket that sends the requests.
    Reply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unheard,
    /// The session was last heard at this time.
    Live(Instant),
    Silent,
    /// The end of session has come, and gaps may remain.
    Ending,
    Ended,
    /// The session that was named had ended before it was heard.
    Missed,
}

/// Turns the packets of one session into [`Event`]s, and asks for what is missing.
///
/// After giving it the datagrams that have arrived, and at its [`deadline`](Self::deadline), call
/// [`handle_timeout`](Self::handle_timeout), then [`poll_request`](Self::poll_request) and
/// [`poll_delivery`](Self::poll_delivery) until they have nothing more.
#[derive(Debug)]
pub struct Sequencer {
    session: Option<Session>,
    other_sessions: Vec<Session>,
    start_at: StartAt,
    timeout: Duration,
    phase: Phase,
    /// Each number from the start up to this has come, was given up, or is in `gaps`.
    known: u64,
    /// How far each feed has got. With one feed, the two are the same.
    reached: [u64; 2],
    redundant: bool,
    /// The mean length of the latest packet's messages, with their prefixes.
    block_len: usize,
    gaps: Gaps,
    order: Order,
    counters: Counters,
}

impl Sequencer {
    /// A sequencer that has heard nothing.
    pub fn new(config: SequencerConfig) -> Self {
        let servers = Servers::new(config.request_servers);
        let (start_at, budget) = match servers.is_empty() {
            true => (StartAt::Live, Some(REORDERING)),
            false => (StartAt::Seq(1), None),
        };
        let budget = config.max_delay.map(|delay| delay.min(YEAR)).or(budget);
        let timeout = config.timeout.clamp(Duration::from_millis(1), YEAR);
        Self {
            session: config.session,
            other_sessions: Vec::new(),
            start_at: config.start_at.unwrap_or(start_at),
            timeout,
            phase: Phase::Unheard,
            known: 0,
            reached: [0; 2],
            redundant: config.redundant,
            block_len: 32,
            gaps: Gaps::new(servers, budget, timeout),
            order: Order::new(config.memory),
            counters: Counters::default(),
        }
    }

    /// Takes a datagram. One that is not a packet of the session is counted and dropped.
    pub fn handle_datagram(&mut self, now: Instant, path: Path, from: SocketAddr, bytes: &[u8]) {
        let Some(packet) = Packet::parse(bytes).ok().filter(|packet| self.admit(path, packet))
        else {
            self.counters.datagrams_rejected += 1;
            return;
        };
        let seqs = packet.seq..packet.next_seq();
        if self.phase == Phase::Unheard {
            self.start(now, from, &packet);
        }
        if path != Path::Reply {
            self.follow_feed(now, path, &packet);
        }
        match packet.body {
            Body::Messages(messages) => {
                self.take(now, path, from, seqs.clone(), messages.as_bytes())
            }
            Body::Heartbeat | Body::EndOfSession => self.counters.heartbeats_received += 1,
        }
        self.learn_of(now, seqs.end);
        self.end_if_complete();
    }

    /// Gives up on the gaps whose time is over, and notices a silent feed.
    pub fn handle_timeout(&mut self, now: Instant) {
        let floor = self.gaps.refused_below().unwrap_or(0);
        while let Some(end) = self.gaps.give_up(now, floor) {
            self.counters.messages_lost += end - self.order.next();
            self.order.lose_until(end);
        }
        self.end_if_complete();
        if self.silence_deadline().is_some_and(|deadline| deadline <= now) {
            self.end(Phase::Silent, EndReason::Timeout);
        }
    }

    /// The next request to send now, and the server to send it to.
    pub fn poll_request(&mut self, now: Instant) -> Option<(SocketAddr, Request)> {
        let session = self.session.filter(|_| !self.gaps.is_empty())?;
        let (server, seqs) = self.gaps.ask(now, self.outlook())?;
        self.counters.requests_sent += 1;
        Some((server, Request { session, seq: seqs.start, count: (seqs.end - seqs.start) as u16 }))
    }

    /// Refills `delivery` if it is empty, and tells whether it now has events. The memory that
    /// this frees may bring the deadline forward.
    pub fn poll_delivery(&mut self, delivery: &mut Delivery) -> bool {
        if delivery.is_empty() {
            self.order.refill(delivery);
            self.counters.messages_delivered += delivery.unread_messages();
        }
        !delivery.is_empty()
    }

    /// When there will be work to do even if no datagram comes.
    pub fn deadline(&self) -> Option<Instant> {
        self.silence_deadline().or_else(|| self.gaps.deadline(self.outlook()))
    }

    /// Whether the session has ended, and the last of its events is waiting or has been taken.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended | Phase::Missed)
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    fn admit(&mut self, path: Path, packet: &Packet<'_>) -> bool {
        if self.session.is_some_and(|session| session != packet.session) {
            if path != Path::Reply && !self.has_ended() {
                self.tell_once(packet.session, Event::OtherSession);
            }
            return false;
        }
        let furthest = self.reached[0].max(self.reached[1]);
        match self.phase {
            Phase::Unheard if path == Path::Reply => false,
            Phase::Unheard if self.is_too_late_for(packet) => {
                if self.session.is_some() {
                    self.phase = Phase::Missed;
                    self.order.tell(Event::AlreadyEnded(packet.session));
                } else {
                    self.tell_once(packet.session, Event::AlreadyEnded);
                }
                false
            }
            Phase::Unheard => true,
            Phase::Missed => false,
            _ if packet.body == Body::EndOfSession && packet.seq < furthest => false,
            Phase::Ending | Phase::Ended => packet.next_seq() <= furthest,
            _ => path != Path::Reply || packet.next_seq() <= furthest,
        }
    }

    /// Whether starting with this packet would show a session that had messages as an empty one.
    fn is_too_late_for(&self, first: &Packet<'_>) -> bool {
        first.body == Body::EndOfSession
            && match self.start_at {
                StartAt::Live => first.seq > 1,
                StartAt::Seq(wanted) => first.seq < wanted && wanted > 1,
            }
    }

    fn tell_once(&mut self, ignored: Session, event: fn(Session) -> Event<'static>) {
        let told = &mut self.other_sessions;
        if told.len() < MAX_OTHER_SESSIONS && !told.contains(&ignored) {
            told.push(ignored);
            self.order.tell(event(ignored));
        }
    }

    fn start(&mut self, now: Instant, source: SocketAddr, packet: &Packet<'_>) {
        let seq = if let StartAt::Seq(seq) = self.start_at { seq } else { packet.seq };
        (self.session, self.known, self.phase) = (Some(packet.session), seq, Phase::Live(now));
        self.order.start_at(seq);
        self.order.tell(Event::Start(Start { session: packet.session, source, seq }));
    }

    #[inline]
    fn follow_feed(&mut self, now: Instant, path: Path, packet: &Packet<'_>) {
        let next = packet.next_seq();
        // Old numbers are no sign of life: a publisher may have started again under the same name.
        let is_current = next >= self.reached[0].max(self.reached[1]);
        if is_current && matches!(self.phase, Phase::Live(_) | Phase::Silent) {
            let is_end = packet.body == Body::EndOfSession;
            self.phase = if is_end { Phase::Ending } else { Phase::Live(now) };
        }
        for (feed, reached) in [Path::A, Path::B].into_iter().zip(&mut self.reached) {
            if feed == path || !self.redundant {
                *reached = next.max(*reached);
            }
        }
    }

    #[inline]
    fn take(&mut self, now: Instant, path: Path, from: SocketAddr, seqs: Range<u64>, all: &[u8]) {
        let needed = match path {
            _ if seqs.start <= self.order.next() => Room::NextInOrder,
            Path::Reply => Room::Replies,
            Path::A | Path::B => Room::Anything,
        };
        if path == Path::Reply {
            self.gaps.answered(now, from, seqs.start);
        }
        if seqs.end > self.order.next() && self.order.room() < needed {
            self.counters.overflow_packets += 1;
            return;
        }
        if seqs.start >= self.known {
            self.learn_of(now, seqs.start);
            self.known = seqs.end;
            self.block_len = all.len() / (seqs.end - seqs.start) as usize;
            return self.order.insert(seqs, all);
        }
        self.learn_of(now, seqs.end);
        let mut new = 0;
        while let Some(part) = self.gaps.fill(&seqs) {
            let (_, rest) = split_after(all, part.start - seqs.start);
            let (blocks, _) = split_after(rest, part.end - part.start);
            self.block_len = blocks.len() / (part.end - part.start) as usize;
            new += part.end - part.start;
            self.order.insert(part, blocks);
        }
        self.counters.duplicate_packets_received += u64::from(new == 0);
        self.counters.messages_recovered += if path == Path::Reply { new } else { 0 };
    }

    /// Notes that the messages below `end` exist.
    #[inline]
    fn learn_of(&mut self, now: Instant, end: u64) {
        if end > self.known {
            self.gaps.add(now, self.known..end);
            self.known = end;
        }
    }

    fn outlook(&self) -> Outlook {
        let stripe = (STRIPE_BYTES / self.block_len).max(4) as u64;
        Outlook { room: self.order.room(), passed: self.reached[0].min(self.reached[1]), stripe }
    }

    fn silence_deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Live(heard) if self.gaps.is_empty() => Some(heard + self.timeout),
            _ => None,
        }
    }

    #[inline]
    fn end_if_complete(&mut self) {
        if self.phase == Phase::Ending && self.gaps.is_empty() {
            self.end(Phase::Ended, EndReason::Closed);
        }
    }

    fn end(&mut self, phase: Phase, reason: EndReason) {
        self.phase = phase;
        self.order.tell(Event::End(End { reason, next_seq: self.order.next() }));
    }
}
