//! Analyses Fanwire's traffic, by publisher and by lane. It takes datagrams from [`crate::net`],
//! decodes them with the protocol's own code, and counts with [`crate::flow`].

pub(crate) mod detect;
pub(crate) mod encrypted;
mod lane;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;

use fanwire_proto::wire::{Data, Frame, KeyHandshake, KeyHint, Packet, Regional, Rejected};
use fanwire_proto::{LaneId, NodeId};
use foldhash::HashMap;

use crate::Options;
use crate::flow::sequence::extend;
use crate::flow::stream::{CapturedStream, StreamKey};
use crate::net::Datagram;
use encrypted::Protection;
use lane::LaneTracker;
pub use lane::{LaneReport, LaneTopic};

#[derive(Debug, Default)]
struct TopicTracker {
    name: Option<String>,
    /// The sequence numbers that the topic is known to have used.
    extent: Option<Range<u64>>,
    has_messages: bool,
}

#[derive(Debug, Default)]
struct PublisherTracker {
    name: Option<String>,
    lanes: BTreeMap<u32, Box<LaneTracker>>,
    topics: BTreeMap<u32, TopicTracker>,
    aborted: bool,
}

impl PublisherTracker {
    #[inline]
    fn lane(&mut self, lane: LaneId, options: &Options) -> &mut LaneTracker {
        self.lanes.entry(lane.0).or_insert_with(|| Box::new(LaneTracker::new(options)))
    }

    #[inline]
    fn data(&mut self, datagram: &Datagram<'_>, data: Data<'_>, options: &Options) {
        if !self.lane(data.lane, options).data(datagram, &data) {
            return;
        }
        for frame in data.frames {
            self.lane(data.lane, options).count(&frame);
            let (topic, numbers, name) = match frame {
                Frame::Run(run) => (run.topic, run.seq..run.end(), None),
                Frame::Fragment(piece) => (piece.topic, piece.seq..piece.seq + 1, None),
                Frame::UnknownMessages(header) => (header.topic, header.seq..header.end(), None),
                Frame::End { aborted } => {
                    self.aborted |= aborted;
                    continue;
                }
                Frame::Bind { topic, name, .. } => (topic, 1..1, Some(name)),
                Frame::Topic { topic, next, name, .. } => (topic, next..next, Some(name)),
                Frame::Join { lane, first, .. } => {
                    self.lane(lane, options).join(datagram.time, first);
                    continue;
                }
                Frame::Leave { lane } => {
                    self.lane(lane, options).leave();
                    continue;
                }
                _ => continue,
            };
            let topic = self.topics.entry(topic.0).or_default();
            extend(&mut topic.extent, numbers);
            match name {
                Some(name) => topic.name = Some(name.into()),
                None => topic.has_messages = true,
            }
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct LaneAnalyzer {
    nodes: HashMap<(u32, NodeId), PublisherTracker>,
    /// The node that sends NAKs from each address.
    askers: HashMap<SocketAddr, (u32, NodeId)>,
    pub packets: u64,
    /// Packets of a kind that this release does not know.
    pub unknown: u64,
    /// Encrypted packets that could not be decrypted.
    pub encrypted: u64,
}

impl LaneAnalyzer {
    /// Counts the datagram if it is a Fanwire packet, and returns whether it is.
    #[inline]
    pub fn add(&mut self, datagram: &Datagram<'_>, options: &Options) -> bool {
        let protection = Protection::of(datagram, options.keys.as_ref());
        let datagram = &protection.contents(datagram);
        let decoded = match &protection {
            Protection::Encrypted(envelope) => {
                Ok((envelope.header, encrypted::clear_header(envelope)))
            }
            _ => detect::decode(datagram).map(|(header, packet)| (header, Some(packet))),
        };
        let is_encrypted = matches!(protection, Protection::Encrypted(_));
        self.encrypted += u64::from(is_encrypted);
        let is_for_keys =
            |bytes| KeyHandshake::decode(bytes).is_some() || KeyHint::decode(bytes).is_some();
        let (header, packet) = match decoded {
            Ok((header, Some(packet))) => (header, packet),
            _ if is_encrypted || is_for_keys(datagram.bytes) => {
                self.packets += 1;
                return true;
            }
            rejected => {
                self.unknown += u64::from(matches!(rejected, Err(Rejected::UnknownKind(_))));
                return false;
            }
        };
        self.packets += 1;
        let publisher = match packet {
            Packet::Status(status) => status.publisher,
            Packet::Nak(nak) => nak.publisher,
            Packet::Regional(Regional::PeerNak(peer_nak)) => peer_nak.publisher,
            _ => header.source,
        };
        let node = self.nodes.entry((header.domain, publisher)).or_default();
        match packet {
            Packet::Data(data) if is_encrypted => {
                node.lane(data.lane, options).encrypted(datagram, &data)
            }
            Packet::Data(data) => node.data(datagram, data, options),
            Packet::Heartbeat(beat) => node.lane(beat.lane, options).heartbeat(datagram, &beat),
            // Such a refusal only closes a lane of history.
            Packet::Refused(refused) if refused.gone == 0 && refused.pause.is_zero() => {}
            Packet::Refused(refused) => node.lane(refused.lane, options).refusal(datagram.time),
            Packet::Status(status) => {
                let lane = node.lane(status.lane, options);
                lane.is_control |= status.lane == status.session.control_lane();
                lane.status(datagram.time);
            }
            Packet::Nak(nak) => {
                node.lane(nak.lane, options).nak(datagram, &nak);
                self.askers.insert(datagram.source, (header.domain, header.source));
            }
            // A peer NAK is counted only at its requester, however often peers forward it.
            Packet::Regional(Regional::PeerNak(peer_nak))
                if peer_nak.requester == header.source =>
            {
                node.lane(peer_nak.lane, options).peer_nak(datagram, &peer_nak);
                self.askers.insert(datagram.source, (header.domain, header.source));
            }
            Packet::Beacon(beacon) if node.name.is_none() => node.name = Some(beacon.name.into()),
            _ => {}
        }
        true
    }

    /// The lanes, and the topics whose messages the capture holds.
    pub fn finish(mut self, origin: u64) -> (Vec<LaneReport>, Vec<CapturedStream>) {
        let name_of = |(address, node)| Some((address, self.nodes.get(&node)?.name.clone()?));
        let names: HashMap<_, _> = self.askers.drain().filter_map(name_of).collect();
        let (mut lanes, mut streams) = (Vec::new(), Vec::new());
        for ((domain, id), node) in self.nodes {
            let topic_name = |topic| {
                let name = node.topics.get(&topic).and_then(|topic| topic.name.clone());
                name.unwrap_or_else(|| format!("#{topic}"))
            };
            for (number, tracker) in node.lanes {
                let Some(mut lane) = tracker.finish(origin, topic_name) else { continue };
                for asker in &mut lane.repair.askers {
                    asker.name = names.get(&asker.address).cloned();
                }
                let (publisher, name) = (id.to_string(), node.name.clone());
                lanes.push(LaneReport {
                    domain,
                    publisher,
                    name,
                    lane: number,
                    aborted: node.aborted,
                    ..lane
                });
            }
            for (number, topic) in node.topics.iter().filter(|(_, topic)| topic.has_messages) {
                streams.push(CapturedStream {
                    name: topic_name(*number),
                    place: id.to_string(),
                    numbers: topic.extent.clone().unwrap_or_default(),
                    aborted: node.aborted,
                    origin: StreamKey::Fanwire { publisher: id, topic: *number },
                });
            }
        }
        lanes.sort_by(|a, b| (&a.publisher, a.lane).cmp(&(&b.publisher, b.lane)));
        streams.sort_by_cached_key(CapturedStream::to_string);
        (lanes, streams)
    }
}
