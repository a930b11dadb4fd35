//! One lane of one publisher.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use fanwire_proto::wire::{Data, Frame, Heartbeat, Nak, PeerNak};
use foldhash::HashMap;
use serde::Serialize;

use crate::Options;
use crate::flow::activity::{Activity, ActivityTracker};
use crate::flow::repair::{RepairLog, Repairs};
use crate::flow::sequence::SequenceTracker;
use crate::flow::timeline::{Direction, Timeline};
use crate::net::Datagram;

/// A numbered stream of packets from one Fanwire node.
#[derive(Clone, Debug, Serialize)]
pub struct LaneReport {
    pub domain: u32,
    pub publisher: String,
    /// The name in the publisher's beacons.
    pub name: Option<String>,
    pub lane: u32,
    /// A control lane, which carries the publisher's control frames to one subscriber, and no
    /// messages.
    #[serde(rename = "private")]
    pub is_control: bool,
    /// The publisher said, on some lane, that it stopped before its input was done.
    pub aborted: bool,
    pub source: Option<SocketAddr>,
    /// `None` if the lane went by unicast alone.
    pub group: Option<SocketAddr>,
    /// Each packet and message is counted once for the lane. Other lanes may have the same messages.
    pub data_packets: u64,
    pub messages: u64,
    /// Packets that a snap length cut, so that their messages could not be counted.
    pub cut_short: u64,
    /// Encrypted packets that could not be decrypted, so that their messages could not be counted
    /// either.
    #[serde(rename = "sealed")]
    pub encrypted: u64,
    /// First transmissions of a packet to a further subscriber or network.
    pub copies: u64,
    pub heartbeats: u64,
    pub statuses: u64,
    /// Requests that the publisher put off, or could no longer meet.
    pub refusals: u64,
    /// Jumps in the packet numbers, repaired or not.
    pub gaps: u64,
    /// The packets in those gaps.
    pub missing: u64,
    pub topics: Vec<LaneTopic>,
    #[serde(flatten)]
    pub repair: Repairs,
    #[serde(flatten)]
    pub activity: Activity,
    #[serde(skip)]
    pub timeline: Timeline,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LaneTopic {
    /// The name, or `#` and the topic's id if the topic was bound before the capture began.
    pub name: String,
    pub messages: u64,
}

#[derive(Debug, Default)]
struct LaneCounts {
    data_packets: u64,
    cut_short: u64,
    encrypted: u64,
    copies: u64,
    heartbeats: u64,
    statuses: u64,
    refusals: u64,
}

#[derive(Debug)]
pub(super) struct LaneTracker {
    pub is_control: bool,
    source: Option<SocketAddr>,
    group: Option<SocketAddr>,
    counts: LaneCounts,
    messages: BTreeMap<u32, u64>,
    packets: SequenceTracker,
    /// The number of the lane's first captured packet. Lower numbers were sent before the capture
    /// began.
    floor: Option<u64>,
    /// A subscriber has left the lane since the last one joined it.
    was_left: bool,
    /// The first packet of a subscriber that has joined after that. A capture on its host lacks
    /// what was sent in between.
    rejoined_at: Option<u64>,
    /// For each path from the publisher to a receiver, the packet number below which a packet is a
    /// repair: it has taken that path before, or has been asked for.
    passed: HashMap<(IpAddr, SocketAddr), u64>,
    log: RepairLog,
    activity: ActivityTracker,
    timeline: Timeline,
}

impl LaneTracker {
    pub fn new(options: &Options) -> Self {
        Self {
            is_control: false,
            source: None,
            group: None,
            counts: LaneCounts::default(),
            messages: BTreeMap::new(),
            packets: SequenceTracker::default(),
            floor: None,
            was_left: false,
            rejoined_at: None,
            passed: HashMap::default(),
            log: RepairLog::default(),
            activity: ActivityTracker::new(options.silence_ns),
            timeline: Timeline::new(options.intervals),
        }
    }

    /// A subscriber is owed the packets from `first` on.
    pub fn join(&mut self, time: u64, first: u64) {
        if std::mem::take(&mut self.was_left) && self.floor.is_some() {
            self.rejoined_at = Some(first);
        }
        self.expect(time, first);
    }

    pub fn leave(&mut self) {
        self.was_left = true;
    }

    /// Expects the packets from `first` on, so that a loss at the head of the lane is a gap.
    fn expect(&mut self, time: u64, first: u64) {
        if self.floor.is_none() {
            self.floor = Some(first);
            self.packets.reach(time, first);
        }
    }

    /// Counts a data packet, and returns whether it is new to the capture.
    #[inline]
    pub fn data(&mut self, datagram: &Datagram<'_>, data: &Data<'_>) -> bool {
        let (time, number) = (datagram.time, data.number);
        self.on_packet(datagram, number);
        let timer = &mut self.log.repair_time;
        let arrival = self.packets.add(time, number..number + 1, |age| timer.record(age));
        let passed = self.passed.entry((datagram.source.ip(), datagram.destination)).or_default();
        let is_fresh = arrival.fresh() > 0;
        if number < *passed || arrival.late > 0 {
            self.log.repair(time, number);
        } else if !is_fresh {
            self.counts.copies += 1;
        }
        *passed = (*passed).max(number + 1);
        self.counts.data_packets += u64::from(is_fresh);
        self.counts.cut_short += u64::from(is_fresh && datagram.is_cut_short());
        is_fresh
    }

    pub fn encrypted(&mut self, datagram: &Datagram<'_>, data: &Data<'_>) {
        self.counts.encrypted += u64::from(self.data(datagram, data));
    }

    #[inline]
    pub fn count(&mut self, frame: &Frame<'_>) {
        let (topic, messages) = match frame {
            Frame::Run(run) => (run.topic, run.count.into()),
            Frame::Fragment(piece) => {
                (piece.topic, u64::from(piece.offset + piece.bytes.len() == piece.total))
            }
            Frame::Begin(_) | Frame::Direct(_) => return self.is_control = true,
            _ => return,
        };
        *self.messages.entry(topic.0).or_default() += messages;
    }

    pub fn heartbeat(&mut self, datagram: &Datagram<'_>, heartbeat: &Heartbeat) {
        self.on_packet(datagram, heartbeat.sent);
        self.counts.heartbeats += 1;
        self.packets.reach(datagram.time, heartbeat.sent);
    }

    pub fn status(&mut self, time: u64) {
        self.counts.statuses += 1;
        self.timeline.add(time, Direction::Reverse);
    }

    pub fn refusal(&mut self, time: u64) {
        self.counts.refusals += 1;
        self.timeline.add(time, Direction::Forward);
    }

    pub fn nak(&mut self, datagram: &Datagram<'_>, nak: &Nak<'_>) {
        self.timeline.add(datagram.time, Direction::Reverse);
        self.log.request(datagram.time, datagram.source, nak.ranges.iter());
        let passed = self.passed.entry((datagram.destination.ip(), datagram.source)).or_default();
        *passed = nak.ranges.iter().map(|range| range.end).fold(*passed, u64::max);
    }

    pub fn peer_nak(&mut self, datagram: &Datagram<'_>, peer_nak: &PeerNak) {
        self.log.request(datagram.time, datagram.source, peer_nak.numbers().map(|n| n..n + 1));
    }

    #[inline]
    fn on_packet(&mut self, datagram: &Datagram<'_>, number: u64) {
        self.expect(datagram.time, number);
        if let Some(first) = self.rejoined_at.take_if(|first| number >= *first) {
            self.packets.skip_to(first);
        }
        self.source.get_or_insert(datagram.source);
        if datagram.is_multicast() {
            self.group.get_or_insert(datagram.destination);
        }
        self.activity.on_packet(datagram.time);
        self.timeline.add(datagram.time, Direction::Forward);
    }

    /// `None` for a lane that other packets only mentioned. The caller fills in the fields about
    /// the publisher.
    pub fn finish(self, origin: u64, topic_name: impl Fn(u32) -> String) -> Option<LaneReport> {
        let (counts, gaps) = (self.counts, self.packets.gaps());
        let repair = self.log.finish(self.packets.missing_from(self.floor.unwrap_or(0)).numbers);
        let topic =
            |(id, messages): (&u32, &u64)| LaneTopic { name: topic_name(*id), messages: *messages };
        (self.source.is_some() || repair.requests > 0).then(|| LaneReport {
            domain: 0,
            publisher: String::new(),
            name: None,
            lane: 0,
            is_control: self.is_control,
            aborted: false,
            source: self.source,
            group: self.group,
            data_packets: counts.data_packets,
            messages: self.messages.values().sum(),
            cut_short: counts.cut_short,
            encrypted: counts.encrypted,
            copies: counts.copies,
            heartbeats: counts.heartbeats,
            statuses: counts.statuses,
            refusals: counts.refusals,
            gaps: gaps.runs,
            missing: gaps.numbers,
            topics: self.messages.iter().map(topic).collect(),
            repair,
            activity: self.activity.finish(origin),
            timeline: self.timeline,
        })
    }
}
