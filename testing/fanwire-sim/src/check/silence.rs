//! No stream stops in silence. A subscription that is owed a message, or whose publisher is no
//! longer heard, gets a message, a loss or an end within twice `node-timeout`. No partition, broken
//! link or change of address excuses that.
//!
//! The checker samples the waits at intervals. An interval is left out of a wait only for a cause
//! that the simulator saw for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanwire_proto::wire::{Data, Frame, Frames, Status};
use fanwire_proto::{EndReason, LaneId, SubscriptionId, Time, TopicId};

use super::excuse::ExcuseFinder;
use super::fault_history::{Fault, FaultHistory, NodePair};
use super::fault_window::SessionFaults;
use super::oracle::Oracle;
use super::processes::Processes;
use super::subscription_record::StreamRecord;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::base::spans::Span;
use crate::{millis, seconds};

/// The samples in the shortest `node-timeout` of any node.
const SAMPLES_PER_TIMEOUT: u32 = 10;

/// How long a publisher that is held back may go without sending: the longest interval between two
/// NAKs, and that between two heartbeats.
const RETRY_INTERVAL: Duration = millis(150);

/// The longest pause in which a large message still counts as arriving.
const MAX_FRAGMENT_GAP: Duration = millis(50);

/// A subscribing node and a publisher.
type Session = (NodeKey, NodeKey);

/// One subscription's wait for one publisher.
#[derive(Clone, Copy, Debug, Default)]
struct Wait {
    /// A number that changes with each event of the subscription's streams from the publisher.
    events: u64,
    /// For how long a message has been owed.
    owed: Duration,
    /// For how long a stream has been open with no packet from the publisher.
    unheard: Duration,
}

/// What has been seen on the wire since the last sample.
#[derive(Debug, Default)]
struct Activity {
    /// Some packet of the publisher has reached the subscriber.
    heard: BTreeSet<Session>,
    /// Data has reached the subscriber. It may be part of a large message, or of another topic.
    flowing: BTreeSet<Session>,
    /// The nodes that a fragment of a large message has reached.
    reassembling: BTreeSet<NodeKey>,
    /// A copy of a packet has arrived more than half a `node-timeout` after the publisher sent it.
    stale_copy: BTreeSet<Session>,
}

#[derive(Debug, Default)]
pub(crate) struct Silence {
    /// When the next sample is due.
    pub due: Time,
    last_sample: Time,
    activity: Activity,
    /// When each publisher last sent data, to anyone.
    last_sent: BTreeMap<NodeKey, Time>,
    /// The start of the last sample in which a fragment of a large message arrived.
    last_fragment: BTreeMap<Session, Time>,
    /// The highest sequence number of each topic that has left its publisher, on each lane.
    /// `LaneId::NONE` stands for the publisher's rings.
    sent: BTreeMap<(NodeKey, TopicId), BTreeMap<LaneId, u64>>,
    /// The control lane of each subscriber's last status.
    control_lanes: BTreeMap<Session, LaneId>,
    /// The data lanes to which a publisher has assigned each subscription, by control lane.
    assigned: BTreeSet<(NodeKey, LaneId, SubscriptionId, LaneId)>,
    /// The subscriber's last status on the control lane said that it waits at a barrier.
    at_barrier: BTreeSet<Session>,
    /// A data lane for which the subscriber's last status said that it has no room.
    held: BTreeMap<Session, LaneId>,
    waits: BTreeMap<(SubscriptionKey, NodeKey), Wait>,
}

impl Silence {
    /// A publisher has sent a packet on `lane`, or has written a record to a ring.
    pub(super) fn on_frames_sent(
        &mut self,
        now: Time,
        publisher: NodeKey,
        lane: LaneId,
        frames: Frames<'_>,
    ) {
        self.last_sent.insert(publisher, now);
        for frame in frames {
            let (topic, last) = match frame {
                Frame::Run(run) => (run.topic, run.end() - 1),
                Frame::Fragment(part) if part.offset + part.bytes.len() == part.total => {
                    (part.topic, part.seq)
                }
                Frame::Assign { subscription, to, .. } => {
                    self.assigned.insert((publisher, lane, subscription, to));
                    continue;
                }
                _ => continue,
            };
            let highest = self.sent.entry((publisher, topic)).or_default().entry(lane).or_default();
            *highest = last.max(*highest);
        }
    }

    pub(super) fn on_status_sent(&mut self, session: Session, status: &Status) {
        self.control_lanes.insert(session, status.session.control_lane());
        match (status.lane == status.session.control_lane(), status.held) {
            (true, true) => _ = self.at_barrier.insert(session),
            (true, false) => _ = self.at_barrier.remove(&session),
            (false, true) => _ = self.held.insert(session, status.lane),
            (false, false) => self.held.retain(|of, lane| (*of, *lane) != (session, status.lane)),
        }
    }

    /// Whether a status says that a data lane has run out of room while fragments reach its node.
    pub(super) fn waits_to_reassemble(&self, session: Session, status: &Status) -> bool {
        status.lane != status.session.control_lane()
            && status.held
            && status.credit <= status.received
            && self.activity.reassembling.contains(&session.0)
    }

    fn is_at_barrier(&self, session: Session) -> bool {
        self.at_barrier.contains(&session)
    }

    /// `data` is `None` for a control packet.
    pub(super) fn on_arrival(&mut self, session: Session, data: Option<&Data<'_>>) {
        self.activity.heard.insert(session);
        let Some(data) = data else { return };
        self.activity.flowing.insert(session);
        if data.frames.into_iter().any(|frame| matches!(frame, Frame::Fragment(_))) {
            self.activity.reassembling.insert(session.0);
            self.last_fragment.insert(session, self.last_sample);
        }
    }

    pub(super) fn on_stale_copy(&mut self, session: Session) {
        self.activity.stale_copy.insert(session);
    }

    /// Adds the time since the last sample to each wait, and panics if one has got too long.
    pub(super) fn sample(
        &mut self,
        now: Time,
        oracle: &Oracle,
        faults: &FaultHistory,
        processes: &impl Processes,
    ) {
        let running = oracle.nodes.iter().filter(|node| node.gone_at.is_none());
        let shortest = running.map(|node| node.config.node_timeout).min().unwrap_or_default();
        self.due = now + shortest / SAMPLES_PER_TIMEOUT;
        let interval = Span { start: self.last_sample, end: now };
        let mut waits = BTreeMap::new();
        for (key, subscription) in oracle.open_subscriptions() {
            let mut streams = BTreeMap::<NodeKey, Vec<_>>::new();
            for (&topic, stream) in &subscription.streams {
                streams.entry(oracle.topics[topic.0].node).or_default().push((topic, stream));
            }
            for (publisher, streams) in streams {
                let subscriber = subscription.node;
                let faults = SessionFaults { now, publisher, subscriber, oracle, faults };
                let session = (subscriber, publisher);
                let sample = Sample { silence: self, key, faults, session, interval, processes };
                waits.insert((key, publisher), sample.extend_wait(&streams));
            }
        }
        (self.waits, self.last_sample, self.activity) = (waits, now, Activity::default());
    }
}

/// One subscription and one publisher, over the interval since the last sample.
struct Sample<'a, P> {
    silence: &'a Silence,
    key: SubscriptionKey,
    faults: SessionFaults<'a>,
    session: Session,
    interval: Span,
    processes: &'a P,
}

impl<P: Processes> Sample<'_, P> {
    fn extend_wait(&self, streams: &[(TopicKey, &StreamRecord)]) -> Wait {
        let (key, SessionFaults { publisher, oracle, .. }) = (self.key, self.faults);
        let count = |(_, it): &(_, &StreamRecord)| it.next.wrapping_add(it.early + it.timeouts);
        let events = streams.iter().map(count).fold(0, u64::wrapping_add);
        let wait = self.silence.waits.get(&(key, publisher)).filter(|wait| wait.events == events);
        let Some(&(mut wait)) = wait else { return Wait { events, ..Wait::default() } };
        let elapsed = self.interval.end - self.interval.start;
        let check = |length: Duration, topic: TopicKey, what: &str| {
            let most = self.longest_wait(topic);
            assert!(length <= most, "{} has {what} for {length:?}", oracle.name(key, topic));
        };

        let mut owed =
            streams.iter().filter(|(topic, stream)| self.is_owed(*topic, stream)).peekable();
        if owed.peek().is_none() || self.seems_alive_across_partition() {
            wait.owed = Duration::ZERO;
        } else if self.could_receive()
            && let Some((topic, _)) = owed.find(|(topic, stream)| {
                !self.shares_full_lane(*topic) && self.could_send(*topic, stream)
            })
        {
            wait.owed += elapsed;
            check(wait.owed, *topic, "been told nothing");
        }

        let open = streams.iter().find(|(_, stream)| stream.ended.is_none());
        match open.filter(|_| !self.silence.activity.heard.contains(&self.session)) {
            None => wait.unheard = Duration::ZERO,
            Some((topic, _)) if self.could_receive() => {
                wait.unheard += elapsed;
                check(wait.unheard, *topic, "not ended, though its publisher was silent");
            }
            Some(_) => {}
        }
        wait
    }

    fn held(&self, fault: Fault) -> bool {
        self.faults.faults.held(fault, self.interval)
    }

    /// A subscriber cannot tell a stale copy of a beacon or a heartbeat from a new one, so its
    /// time-out for a publisher that is cut off starts again.
    fn seems_alive_across_partition(&self) -> bool {
        self.silence.activity.stale_copy.contains(&self.session)
            && self.held(Fault::Partition(self.faults.pair()))
    }

    fn longest_wait(&self, topic: TopicKey) -> Duration {
        let (subscriber, publisher) = self.session;
        let [own, other] = [subscriber, publisher].map(|n| &self.faults.oracle.nodes[n.0].config);
        let most = own.node_timeout.max(other.node_timeout) * 2;
        if !self.held(Fault::Unrepairable(self.faults.pair())) {
            return most;
        }
        // Only `max-stall` ends the wait for a packet that nothing can repair.
        most.max(self.faults.oracle.topics[topic.0].max_stall().saturating_add(seconds(2)))
    }

    /// A stream that has timed out is owed its messages again once no fault excuses their loss.
    fn is_owed(&self, topic: TopicKey, stream: &StreamRecord) -> bool {
        let SessionFaults { now, publisher, oracle, .. } = self.faults;
        let excuses = ExcuseFinder { key: self.key, topic, session: self.faults };
        let may_resume = || oracle.is_open(publisher) && excuses.for_ended_session(now).is_none();
        stream.next <= oracle.topics[topic.0].head()
            && stream.ended.is_none_or(|reason| reason == EndReason::Timeout && may_resume())
    }

    /// Whether the subscriber was running, had room, and was not busy with this publisher's data.
    fn could_receive(&self) -> bool {
        let (Silence { activity, held, .. }, subscriber) = (self.silence, self.session.0);
        // Under a small `memory`, a large message waits until another has been reassembled.
        let waits_for_memory =
            held.contains_key(&self.session) && activity.reassembling.contains(&subscriber);
        // Under a low rate limit, the fragments of one message come less often than the samples.
        let last_fragment = self.silence.last_fragment.get(&self.session);
        let is_between_fragments =
            last_fragment.is_some_and(|&at| self.interval.start - at <= MAX_FRAGMENT_GAP);
        !(waits_for_memory
            || is_between_fragments
            || activity.flowing.contains(&self.session)
            || self.held(Fault::Paused(subscriber))
            || self.held(Fault::QueueFull(self.key)))
    }

    /// Whether the full queue of another subscription on the node may stop the topic's lane. That
    /// takes a subscription to the same order group.
    fn shares_full_lane(&self, topic: TopicKey) -> bool {
        let SessionFaults { subscriber, oracle, .. } = self.faults;
        oracle.subscriptions_of(subscriber).any(|key| {
            let other = &oracle.subscriptions[key.0];
            let shares = other.groups.contains(&oracle.topics[topic.0].group);
            shares && !other.options.passive && self.held(Fault::QueueFull(key))
        })
    }

    /// Whether nothing kept the publisher from getting the stream's next message through.
    fn could_send(&self, topic: TopicKey, stream: &StreamRecord) -> bool {
        let publisher = self.faults.publisher;
        let record = &self.faults.oracle.nodes[publisher.0];
        // A barrier waits for packets that are shared with other subscribers.
        let needs_publisher =
            self.silence.is_at_barrier(self.session) || self.highest_sent(topic) < stream.next;
        !(record.gone_at.is_some()
            || self.interval.start <= record.may_hold_until
            || self.held(Fault::Paused(publisher))
            || self.held(Fault::BadLuck(self.faults.pair()))
            || self.processes.is_unflushed(publisher)
            || (needs_publisher && self.is_publisher_held_back()))
    }

    /// The highest sequence number that has left the publisher on a lane of this subscription. A
    /// topic may be on several lanes, each with a speed of its own, and on rings.
    fn highest_sent(&self, topic: TopicKey) -> u64 {
        let ((subscriber, publisher), oracle) = (self.session, self.faults.oracle);
        let reads_ring = self.processes.reads_ring(subscriber, publisher);
        let control =
            self.silence.control_lanes.get(&self.session).copied().unwrap_or(LaneId::NONE);
        let id = oracle.subscriptions[self.key.0].id;
        let is_own = |lane: LaneId| match lane == LaneId::NONE {
            true => reads_ring,
            false => self.silence.assigned.contains(&(publisher, control, id, lane)),
        };
        let lanes = self.silence.sent.get(&(publisher, oracle.topics[topic.0].id));
        let own = lanes.into_iter().flatten().filter(|(lane, _)| is_own(**lane));
        own.map(|(_, &seq)| seq).max().unwrap_or(0)
    }

    /// Whether the publisher has another subscriber, and was lately sending or had cause to wait.
    fn is_publisher_held_back(&self) -> bool {
        let SessionFaults { subscriber, publisher, oracle, faults, .. } = self.faults;
        let lately =
            Span { start: self.interval.start.earlier_by(RETRY_INTERVAL), ..self.interval };
        let is_in_trouble = |node: NodeKey| {
            let pair = NodePair::of(node, publisher);
            let own = [Fault::Paused(node), Fault::Setback(node)];
            let shared = [Fault::Partition(pair), Fault::Unrepairable(pair), Fault::BadLuck(pair)];
            let queues = oracle.subscriptions_of(node).map(Fault::QueueFull);
            own.into_iter().chain(shared).chain(queues).any(|fault| faults.held(fault, lately))
        };
        let uses_services = self.processes.uses_services(publisher);
        let subscribes = |node: NodeKey| {
            (uses_services && self.processes.uses_services(node))
                || oracle.subscriptions_of(node).any(|key| oracle.wants_from(key, publisher))
        };
        let mut others = (0..oracle.nodes.len()).map(NodeKey).filter(|&node| node != subscriber);
        let is_busy = self.silence.last_sent.get(&publisher).is_some_and(|&at| at >= lately.start);
        others.any(|node| subscribes(node) && (is_busy || is_in_trouble(node)))
    }
}
