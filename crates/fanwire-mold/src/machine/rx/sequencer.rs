//! Follows one session from its first packet to its end, on one feed or two.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::gaps::{Gaps, RequestLimits};
use super::reorder::{Admission, ReorderBuffer};
use super::server_selector::ServerSelector;
use super::{Delivery, SequencerConfig, StartAt};
use crate::machine::limits::MAX_DURATION;
use crate::machine::run::split_after;
use crate::wire::{Body, Packet, Request};
use crate::{Counters, End, EndReason, Event, Session, Start};

/// With no request server, a gap waits this long for a late packet or for the other feed.
const REORDER_WAIT: Duration = Duration::from_millis(100);

/// A request asks for about four replies' worth.
const REQUEST_BYTES: usize = 4 * 1400;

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
    /// No packet of the session has come yet.
    Waiting,
    /// The session was last heard at this time.
    Live(Instant),
    /// The feed has timed out, and may come back.
    Silent,
    /// The end of session has come, and gaps may remain.
    Ending,
    Ended,
    /// The session that was named had ended before it was heard.
    Missed,
}

/// Turns the packets of one session into [`Event`]s, and requests what is missing.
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
    /// Each message from the start up to this number has arrived, was given up, or is in `gaps`.
    high_water_mark: u64,
    /// The next sequence number of feed A and of feed B. With one feed, the two are the same.
    feed_progress: [u64; 2],
    redundant: bool,
    /// The mean length of the latest packet's messages, with their prefixes.
    block_len: usize,
    gaps: Gaps,
    reorder: ReorderBuffer,
    counters: Counters,
}

impl Sequencer {
    /// A sequencer that has heard nothing.
    pub fn new(config: SequencerConfig) -> Self {
        let servers = ServerSelector::new(config.request_servers);
        let (start_at, max_delay) = match servers.is_empty() {
            true => (StartAt::Live, Some(REORDER_WAIT)),
            false => (StartAt::Seq(1), None),
        };
        let max_delay = config.max_delay.map(|delay| delay.min(MAX_DURATION)).or(max_delay);
        let timeout = config.timeout.clamp(Duration::from_millis(1), MAX_DURATION);
        Self {
            session: config.session,
            other_sessions: Vec::new(),
            start_at: config.start_at.unwrap_or(start_at),
            timeout,
            phase: Phase::Waiting,
            high_water_mark: 0,
            feed_progress: [0; 2],
            redundant: config.redundant,
            block_len: 32,
            gaps: Gaps::new(servers, max_delay, timeout),
            reorder: ReorderBuffer::new(config.memory),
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
        if self.phase == Phase::Waiting {
            self.start(now, from, &packet);
        }
        if path != Path::Reply {
            self.on_feed_packet(now, path, &packet);
        }
        match packet.body {
            Body::Messages(messages) => {
                self.on_messages(now, path, from, seqs.clone(), messages.as_bytes())
            }
            Body::Heartbeat | Body::EndOfSession => self.counters.heartbeats_received += 1,
        }
        self.detect_gap(now, seqs.end);
        self.end_if_complete();
    }

    /// Gives up on the gaps whose time is over, and notices a silent feed.
    pub fn handle_timeout(&mut self, now: Instant) {
        let floor = self.gaps.refused_below().unwrap_or(0);
        while let Some(end) = self.gaps.give_up(now, floor) {
            self.counters.messages_lost += end - self.reorder.next();
            self.reorder.lose_until(end);
        }
        self.end_if_complete();
        if self.silence_deadline().is_some_and(|deadline| deadline <= now) {
            self.end(Phase::Silent, EndReason::Timeout);
        }
    }

    /// The next request to send now, and the server to send it to.
    pub fn poll_request(&mut self, now: Instant) -> Option<(SocketAddr, Request)> {
        let session = self.session.filter(|_| !self.gaps.is_empty())?;
        let (server, seqs) = self.gaps.poll_request(now, self.request_limits())?;
        self.counters.requests_sent += 1;
        Some((server, Request { session, seq: seqs.start, count: (seqs.end - seqs.start) as u16 }))
    }

    /// Refills `delivery` if it is empty, and tells whether it now has events. The memory that
    /// this frees may bring the deadline forward.
    pub fn poll_delivery(&mut self, delivery: &mut Delivery) -> bool {
        if delivery.is_empty() {
            self.reorder.refill(delivery);
            self.counters.messages_delivered += delivery.unread_messages();
        }
        !delivery.is_empty()
    }

    /// When there will be work to do even if no datagram comes.
    pub fn deadline(&self) -> Option<Instant> {
        self.silence_deadline().or_else(|| self.gaps.deadline(self.request_limits()))
    }

    /// Whether the session has ended, and the last of its events is waiting or has been taken.
    pub fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Ended | Phase::Missed)
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// Whether a packet is of this session and consistent with what the feeds have shown so far.
    fn admit(&mut self, path: Path, packet: &Packet<'_>) -> bool {
        if self.session.is_some_and(|session| session != packet.session) {
            if path != Path::Reply && !self.has_ended() {
                self.report_once(packet.session, Event::OtherSession);
            }
            return false;
        }
        let furthest = self.feed_progress[0].max(self.feed_progress[1]);
        match self.phase {
            Phase::Waiting if path == Path::Reply => false,
            Phase::Waiting if self.is_missed_end(packet) => {
                if self.session.is_some() {
                    self.phase = Phase::Missed;
                    self.reorder.push_event(Event::AlreadyEnded(packet.session));
                } else {
                    self.report_once(packet.session, Event::AlreadyEnded);
                }
                false
            }
            Phase::Waiting => true,
            Phase::Missed => false,
            _ if packet.body == Body::EndOfSession && packet.seq < furthest => false,
            Phase::Ending | Phase::Ended => packet.next_seq() <= furthest,
            _ => path != Path::Reply || packet.next_seq() <= furthest,
        }
    }

    /// Whether starting with this packet would show a session that had messages as an empty one.
    fn is_missed_end(&self, first: &Packet<'_>) -> bool {
        first.body == Body::EndOfSession
            && match self.start_at {
                StartAt::Live => first.seq > 1,
                StartAt::Seq(wanted) => first.seq < wanted && wanted > 1,
            }
    }

    /// Reports a session that is being ignored, unless it has been reported before.
    fn report_once(&mut self, ignored: Session, event: fn(Session) -> Event<'static>) {
        let reported = &mut self.other_sessions;
        if reported.len() < MAX_OTHER_SESSIONS && !reported.contains(&ignored) {
            reported.push(ignored);
            self.reorder.push_event(event(ignored));
        }
    }

    fn start(&mut self, now: Instant, source: SocketAddr, packet: &Packet<'_>) {
        let seq = if let StartAt::Seq(seq) = self.start_at { seq } else { packet.seq };
        (self.session, self.high_water_mark, self.phase) =
            (Some(packet.session), seq, Phase::Live(now));
        self.reorder.start_at(seq);
        self.reorder.push_event(Event::Start(Start { session: packet.session, source, seq }));
    }

    #[inline]
    fn on_feed_packet(&mut self, now: Instant, path: Path, packet: &Packet<'_>) {
        let next = packet.next_seq();
        // Old numbers are no sign of life: a publisher may have started again under the same name.
        let is_current = next >= self.feed_progress[0].max(self.feed_progress[1]);
        if is_current && matches!(self.phase, Phase::Live(_) | Phase::Silent) {
            let is_end = packet.body == Body::EndOfSession;
            self.phase = if is_end { Phase::Ending } else { Phase::Live(now) };
        }
        for (feed, feed_progress) in [Path::A, Path::B].into_iter().zip(&mut self.feed_progress) {
            if feed == path || !self.redundant {
                *feed_progress = next.max(*feed_progress);
            }
        }
    }

    /// Keeps those messages of a packet that are new. `all` is the packet's message blocks.
    #[inline]
    fn on_messages(
        &mut self,
        now: Instant,
        path: Path,
        from: SocketAddr,
        seqs: Range<u64>,
        all: &[u8],
    ) {
        let needed = match path {
            _ if seqs.start <= self.reorder.next() => Admission::NextInOrder,
            Path::Reply => Admission::Replies,
            Path::A | Path::B => Admission::All,
        };
        if path == Path::Reply {
            self.gaps.on_reply(now, from, seqs.start);
        }
        if seqs.end > self.reorder.next() && self.reorder.admission() < needed {
            self.counters.overflow_packets += 1;
            return;
        }
        if seqs.start >= self.high_water_mark {
            self.detect_gap(now, seqs.start);
            self.high_water_mark = seqs.end;
            self.block_len = all.len() / (seqs.end - seqs.start) as usize;
            return self.reorder.insert(seqs, all);
        }
        self.detect_gap(now, seqs.end);
        let mut new = 0;
        while let Some(part) = self.gaps.fill(&seqs) {
            let (_, rest) = split_after(all, part.start - seqs.start);
            let (blocks, _) = split_after(rest, part.end - part.start);
            self.block_len = blocks.len() / (part.end - part.start) as usize;
            new += part.end - part.start;
            self.reorder.insert(part, blocks);
        }
        self.counters.duplicate_packets_received += u64::from(new == 0);
        self.counters.messages_recovered += if path == Path::Reply { new } else { 0 };
    }

    /// Notes that the messages below `end` exist, and opens a gap for those that have not arrived.
    #[inline]
    fn detect_gap(&mut self, now: Instant, end: u64) {
        if end > self.high_water_mark {
            self.gaps.add(now, self.high_water_mark..end);
            self.high_water_mark = end;
        }
    }

    fn request_limits(&self) -> RequestLimits {
        let max_count = (REQUEST_BYTES / self.block_len).max(4) as u64;
        RequestLimits {
            admission: self.reorder.admission(),
            passed_by_all_feeds: self.feed_progress[0].min(self.feed_progress[1]),
            max_count,
        }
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
        self.reorder.push_event(Event::End(End { reason, next_seq: self.reorder.next() }));
    }
}
