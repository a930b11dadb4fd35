//! No silent stop: while a publisher publishes, each of its subscriptions gets a message, a loss or
//! an end within twice `node-timeout`. No partition, dead link or change of address excuses that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanwire_proto::wire::{Frame, Packet, Status};
use fanwire_proto::{LaneId, Time, TopicId};

use super::Checkers;
use super::fault_history::OUT_OF_LUCKS_REACH;
use super::oracle::Oracle;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::network::datagram::{Datagram, Hop, SendReason};
use crate::seconds;

/// One subscription's wait for one publisher.
#[derive(Debug)]
struct Wait {
    /// A figure that changes with each event of the subscription's streams from that publisher.
    events: u64,
    length: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Silence {
    pub due: Time,
    /// The publishers and subscribing nodes between which a story drops every copy of some packets.
    /// `max-stall` says how long those are waited for. No random scenario has any.
    pub unrepairable: BTreeSet<(NodeKey, NodeKey)>,
    last_look: Time,
    /// The highest message of each topic that has left its publisher on each lane. A topic may go
    /// on a lane for each region, at different speeds. `LaneId::NONE` stands for every lane.
    sent: BTreeMap<(NodeKey, TopicId), BTreeMap<LaneId, u64>>,
    /// The lanes that each subscribing node has reported on, with their publisher.
    joined: BTreeSet<(NodeKey, NodeKey, LaneId)>,
    /// The pairs of a subscribing node and a publisher between which data has arrived since the
    /// last look. It may be part of a large message, or of a backlog on other topics.
    flowing: BTreeSet<(NodeKey, NodeKey)>,
    /// The pairs of a subscribing node and a publisher whose last report on the private lane said
    /// that it waits for a cut. The packets before a cut are shared with other subscribers.
    at_a_cut: BTreeSet<(NodeKey, NodeKey)>,
    /// The same pairs, with a data lane whose last report said that the subscriber has no room.
    held: BTreeMap<(NodeKey, NodeKey), LaneId>,
    /// The nodes at which part of a large message has arrived since the last look. Under a small
    /// `memory`, the next large message waits until that one is whole.
    reassembling: BTreeSet<NodeKey>,
    waits: BTreeMap<(SubscriptionKey, NodeKey), Wait>,
}

impl Silence {
    pub fn on_send(&mut self, datagram: &Datagram, packet: &Packet<'_>, oracle: &Oracle) {
        if let Packet::Status(status) = packet
            && let Some(publisher) = oracle.key(status.publisher)
        {
            self.on_status((datagram.from, publisher), status);
        }
        let (Packet::Data(data), SendReason::Original) = (packet, datagram.reason) else { return };
        for frame in data.frames {
            let (topic, last) = match frame {
                Frame::Run(run) => (run.topic, run.end() - 1),
                Frame::Fragment(part) if part.offset + part.bytes.len() == part.total => {
                    (part.topic, part.seq)
                }
                _ => continue,
            };
            self.note_sent(datagram.from, topic, data.lane, last);
        }
    }

    fn on_status(&mut self, pair: (NodeKey, NodeKey), status: &Status) {
        self.joined.insert((pair.0, pair.1, status.lane));
        match (status.lane == status.session.control_lane(), status.held) {
            (true, true) => _ = self.at_a_cut.insert(pair),
            (true, false) => _ = self.at_a_cut.remove(&pair),
            (false, true) => _ = self.held.insert(pair, status.lane),
            (false, false) => self.held.retain(|of, lane| (*of, *lane) != (pair, status.lane)),
        }
    }

    pub fn note_sent(&mut self, publisher: NodeKey, topic: TopicId, lane: LaneId, seq: u64) {
        let highest = self.sent.entry((publisher, topic)).or_default().entry(lane).or_default();
        *highest = seq.max(*highest);
    }

    pub fn on_arrival(&mut self, hop: &Hop, oracle: &Oracle) {
        if let Ok((header, Packet::Data(data))) = Packet::decode(hop.datagram.plain()) {
            if data.frames.into_iter().any(|frame| matches!(frame, Frame::Fragment(_))) {
                self.reassembling.insert(hop.to);
            }
            self.flowing.extend(oracle.key(header.source).map(|publisher| (hop.to, publisher)));
        }
    }
}

impl Checkers {
    /// Adds the time since the last look to each wait. `can_receive` says whether a node has been
    /// running with room in its queues, `can_send` whether a publisher has been running, and
    /// `is_shared` whether another node than a subscription's may be holding that publisher back.
    /// `is_backed_up` says whether a publisher has packets that some subscriber has not taken.
    pub fn look_for_silence(
        &mut self,
        now: Time,
        can_receive: impl Fn(NodeKey, Time) -> bool,
        can_send: impl Fn(NodeKey, Time) -> bool,
        is_shared: impl Fn(NodeKey, NodeKey) -> bool,
        is_backed_up: impl Fn(NodeKey) -> bool,
    ) {
        let (oracle, silence) = (&self.oracle, &mut self.silence);
        let since = std::mem::replace(&mut silence.last_look, now);
        let (mut before, flowing) =
            (std::mem::take(&mut silence.waits), std::mem::take(&mut silence.flowing));
        let reassembling = std::mem::take(&mut silence.reassembling);
        for (index, subscription) in oracle.subscriptions.iter().enumerate() {
            let (key, node) = (SubscriptionKey(index), subscription.node);
            if subscription.removed || oracle.nodes[node.0].crashed || !oracle.is_open(node) {
                continue;
            }
            let mut publishers = BTreeMap::<NodeKey, (u64, Option<TopicKey>)>::new();
            for (&topic, stream) in &subscription.streams {
                let record = &oracle.topics[topic.0];
                let is_its_own = |lane: LaneId| {
                    lane == LaneId::NONE || silence.joined.contains(&(node, record.node, lane))
                };
                let lanes = silence.sent.get(&(record.node, record.id)).into_iter().flatten();
                let own = lanes.filter(|(lane, _)| is_its_own(**lane));
                let sent = own.map(|(_, &seq)| seq).max().unwrap_or(0);
                let is_owed = stream.ended.is_none()
                    && stream.next <= record.head()
                    && (stream.next <= sent || !is_shared(record.node, node));
                let (events, owed) = publishers.entry(record.node).or_default();
                *events = events.wrapping_add(stream.next + stream.early + stream.timeouts);
                *owed = owed.or(is_owed.then_some(topic));
            }
            for (publisher, (events, owed)) in publishers {
                let Some(topic) = owed else { continue };
                let waits_for_another = silence.at_a_cut.contains(&(node, publisher))
                    && is_shared(publisher, node)
                    && is_backed_up(publisher);
                let waits_for_memory =
                    silence.held.contains_key(&(node, publisher)) && reassembling.contains(&node);
                let runs = can_receive(node, since)
                    && !waits_for_another
                    && !waits_for_memory
                    && can_send(publisher, since)
                    && !flowing.contains(&(node, publisher));
                let wait = before.remove(&(key, publisher)).filter(|wait| wait.events == events);
                let added = if runs { now - since } else { Duration::ZERO };
                let length = wait.map_or(Duration::ZERO, |wait| wait.length + added);
                let [one, other] = [node, publisher].map(|n| &oracle.nodes[n.0].config);
                let mut most = one.node_timeout.max(other.node_timeout) * 2;
                if self.fault_history.lossy {
                    most = most.max(OUT_OF_LUCKS_REACH);
                }
                if silence.unrepairable.contains(&(publisher, node)) {
                    most =
                        most.max(other.max_stall.map_or(Duration::MAX, |stall| stall + seconds(2)));
                }
                assert!(
                    self.off || length <= most,
                    "{} has been told nothing for {length:?}",
                    oracle.name(key, topic)
                );
                silence.waits.insert((key, publisher), Wait { events, length });
            }
        }
    }
}
