//! One session on one group.

use std::hash::BuildHasher;
use std::net::SocketAddr;
use std::ops::Range;

use fanwire_mold::wire::{END_OF_SESSION, HEADER_LEN, Header, PREFIX_LEN};
use foldhash::fast::FixedState;
use serde::Serialize;

use super::detect::Candidate;
use crate::Options;
use crate::flow::activity::{Activity, ActivityTracker};
use crate::flow::repair::{RepairLog, Repairs};
use crate::flow::sequence::{SequenceTracker, extend};
use crate::flow::timeline::{Direction, Timeline};
use crate::net::Datagram;

/// How many recent packets are remembered, to find the same packet on another group.
const FINGERPRINTS: u64 = 256;

/// A MoldUDP64 session as one group carried it. A field includes the replies to requests only if it
/// says so.
#[derive(Clone, Debug, Serialize)]
pub struct MoldSession {
    /// The session's name, without its padding, and with escapes for what is not printable.
    pub session: String,
    /// Where the feed went, which may be a single host. `None` if only repairs were captured.
    pub group: Option<SocketAddr>,
    pub source: Option<SocketAddr>,
    /// Another group that carries the same packets, as an A and a B feed do.
    pub twin: Option<SocketAddr>,
    /// The sequence numbers that the feed is known to have used; `None` if it used none.
    pub first_seq: Option<u64>,
    pub last_seq: Option<u64>,
    pub data_packets: u64,
    /// Each message is counted once.
    pub messages: u64,
    pub payload_bytes: u64,
    pub duplicate_messages: u64,
    /// Packets that came after a packet with higher sequence numbers.
    pub late_packets: u64,
    pub heartbeats: u64,
    pub end_of_session: u64,
    pub malformed: u64,
    /// Runs of numbers that no packet of the feed carried.
    pub gaps: u64,
    /// The messages in those runs.
    pub missing: u64,
    /// The first and last sequence number of each of the earliest gaps.
    pub first_gaps: Vec<[u64; 2]>,
    /// The messages in replies, needed or not.
    pub repair_messages: u64,
    #[serde(flatten)]
    pub repair: Repairs,
    #[serde(flatten)]
    pub activity: Activity,
    #[serde(skip)]
    pub timeline: Timeline,
    #[serde(skip)]
    pub(crate) name: fanwire_mold::Session,
    /// Every sequence number that the session is known to have used, replies included.
    #[serde(skip)]
    pub(crate) extent: Range<u64>,
    /// The destination of replies that came before the feed was heard, and were taken for the feed.
    #[serde(skip)]
    pub(crate) mistaken_for: Option<SocketAddr>,
}

#[derive(Debug, Default)]
struct FeedCounts {
    data_packets: u64,
    messages: u64,
    payload_bytes: u64,
    duplicate_messages: u64,
    late_packets: u64,
    heartbeats: u64,
    end_of_session: u64,
    repair_messages: u64,
}

#[derive(Debug)]
pub(super) struct FeedTracker {
    pub group: Option<SocketAddr>,
    pub twin: Option<SocketAddr>,
    /// The flow is MoldUDP64 beyond reasonable doubt.
    pub is_certain: bool,
    pub malformed: u64,
    pub log: RepairLog,
    source: Option<SocketAddr>,
    mistaken_for: Option<SocketAddr>,
    counts: FeedCounts,
    /// What the feed itself carried.
    carried: SequenceTracker,
    /// What the feed carried, and what replies added.
    obtained: SequenceTracker,
    extent: Option<Range<u64>>,
    fingerprints: Vec<u64>,
    activity: ActivityTracker,
    timeline: Timeline,
}

impl FeedTracker {
    pub fn new(group: Option<SocketAddr>, options: &Options) -> Self {
        Self {
            group,
            twin: None,
            is_certain: false,
            malformed: 0,
            log: RepairLog::default(),
            source: None,
            mistaken_for: None,
            counts: FeedCounts::default(),
            carried: SequenceTracker::default(),
            obtained: SequenceTracker::default(),
            extent: None,
            fingerprints: Vec::new(),
            activity: ActivityTracker::new(options.silence_ns),
            timeline: Timeline::new(options.intervals),
        }
    }

    /// Whether all the packets so far could be replies to a feed that has not been heard yet.
    pub fn may_be_replies(&self) -> bool {
        !self.is_multicast() && self.counts.heartbeats + self.counts.end_of_session == 0
    }

    pub fn is_multicast(&self) -> bool {
        self.group.is_some_and(|group| group.ip().is_multicast())
    }

    /// Takes the packets so far as replies, because their real feed has been heard on `group`.
    pub fn move_to(&mut self, group: SocketAddr, options: &Options) {
        let mut old = std::mem::replace(self, Self::new(Some(group), options));
        old.log.repairs += old.counts.data_packets;
        let FeedCounts { repair_messages, messages, duplicate_messages, .. } = old.counts;
        self.counts.repair_messages = repair_messages + messages + duplicate_messages;
        (self.log, self.extent, self.timeline) = (old.log, old.extent, old.timeline);
        (self.is_certain, self.mistaken_for) = (old.is_certain, old.group);
    }

    pub fn has_passed(&self, seq: u64) -> bool {
        self.carried.span().is_some_and(|span| seq < span.end)
    }

    /// A sort key that puts first the feed to which a request or a reply for `seq` most likely
    /// belongs.
    pub fn match_rank(&self, seq: u64) -> impl Ord + use<> {
        let distance = self.carried.span().map_or(u64::MAX, |span| span.end.abs_diff(seq));
        (!self.log.awaits(seq), !self.obtained.lacks(seq), distance)
    }

    #[inline]
    pub fn downstream(&mut self, datagram: &Datagram<'_>, packet: &Candidate) {
        let (time, Header { seq, count, .. }) = (datagram.time, packet.header);
        let numbers = seq..if packet.is_signal() { seq } else { seq + u64::from(count) };
        let adjoins = |span: Range<u64>| span.end == seq || span.start == numbers.end;
        self.is_certain =
            self.is_certain || self.carried.span().is_some_and(adjoins) || packet.is_convincing();
        self.source.get_or_insert(datagram.source);
        self.activity.on_packet(time);
        self.timeline.add(time, Direction::Forward);

        extend(&mut self.extent, numbers.clone());
        self.obtained.add(time, numbers.clone(), |_| {});
        let arrival = self.carried.add(time, numbers, |_| {});
        let counts = &mut self.counts;
        match count {
            0 => counts.heartbeats += 1,
            END_OF_SESSION => counts.end_of_session += 1,
            _ => {
                counts.data_packets += 1;
                counts.messages += arrival.fresh();
                counts.duplicate_messages += u64::from(count) - arrival.fresh();
                counts.late_packets += u64::from(arrival.late > 0);
                let overhead = HEADER_LEN + usize::from(count) * PREFIX_LEN;
                counts.payload_bytes += datagram.len.saturating_sub(overhead) as u64;
            }
        }
    }

    pub fn request(&mut self, datagram: &Datagram<'_>, Header { seq, count, .. }: Header) {
        self.timeline.add(datagram.time, Direction::Reverse);
        self.log.request(datagram.time, datagram.source, Some(seq..seq + u64::from(count)));
    }

    pub fn reply(&mut self, time: u64, Header { seq, count, .. }: Header) {
        self.is_certain |= self.log.awaits(seq);
        self.timeline.add(time, Direction::Forward);
        self.counts.repair_messages += u64::from(count);
        self.log.repair(time, seq);
        let numbers = seq..seq + u64::from(count);
        extend(&mut self.extent, numbers.clone());
        if self.obtained.span().is_some() {
            self.obtained.add(time, numbers, |age| self.log.repair_time.record(age));
        }
    }

    /// Remembers a packet, and returns the fingerprint to look for on other groups.
    pub fn fingerprint(&mut self, datagram: &Datagram<'_>) -> u64 {
        let print = FixedState::default().hash_one(datagram.bytes);
        self.fingerprints.resize(FINGERPRINTS as usize, 0);
        self.fingerprints[(print % FINGERPRINTS) as usize] = print;
        print
    }

    pub fn has_fingerprint(&self, print: u64) -> bool {
        self.fingerprints.get((print % FINGERPRINTS) as usize) == Some(&print)
    }

    /// The messages that came neither on this feed, nor in a reply, nor on its twin.
    pub fn unrepaired(&self, twin: Option<&Self>) -> u64 {
        let floor = self.carried.span().map_or(0, |span| span.start);
        let on_twin = |hole: Range<u64>| {
            twin.map_or(0, |twin| twin.obtained.seen_in(hole.start.max(floor)..hole.end))
        };
        self.obtained.missing_from(floor).numbers - self.obtained.holes().map(on_twin).sum::<u64>()
    }

    pub fn finish(self, name: fanwire_mold::Session, unrepaired: u64, origin: u64) -> MoldSession {
        let (counts, missing) = (self.counts, self.carried.missing_from(0));
        let span = self.carried.span().filter(|span| !span.is_empty());
        MoldSession {
            session: name.to_string(),
            group: self.group,
            source: self.source,
            twin: self.twin,
            first_seq: span.as_ref().map(|span| span.start),
            last_seq: span.map(|span| span.end - 1),
            data_packets: counts.data_packets,
            messages: counts.messages,
            payload_bytes: counts.payload_bytes,
            duplicate_messages: counts.duplicate_messages,
            late_packets: counts.late_packets,
            heartbeats: counts.heartbeats,
            end_of_session: counts.end_of_session,
            malformed: self.malformed,
            gaps: missing.runs,
            missing: missing.numbers,
            first_gaps: self.carried.first_holes().map(|gap| [gap.start, gap.end - 1]).collect(),
            repair_messages: counts.repair_messages,
            repair: self.log.finish(unrepaired),
            activity: self.activity.finish(origin),
            timeline: self.timeline,
            name,
            mistaken_for: self.mistaken_for,
            extent: self.extent.unwrap_or_default(),
        }
    }
}
