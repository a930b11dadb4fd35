//! Isolation: another subscription's full queue, or a node that is paused or gone, keeps a
//! subscription waiting only briefly.
//!
//! The checker samples each subscription's wait for each order group while there is such a
//! *suspect*. A wait starts again at each event, and at each sample that has an excuse for it.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::{Pace, Time};

use super::backlog;
use super::excuse::ExcuseFinder;
use super::fault_history::{Fault, FaultHistory};
use super::fault_window::SessionFaults;
use super::history::HistoryOffers;
use super::oracle::Oracle;
use super::processes::Processes;
use super::subscription_record::SubscriptionRecord;
use crate::base::keys::{GroupKey, NodeKey, SubscriptionKey, TopicKey};
use crate::base::spans::Span;
use crate::base::totals::Totals;
use crate::millis;

const JUDGED: &str = "isolation: ms of waiting judged";

const SAMPLE_INTERVAL: Duration = millis(20);

/// The longest wait is this and so many round trips.
const LONGEST_WAIT: Duration = millis(150);
const ROUND_TRIPS: u32 = 8;

/// Under less `memory` than this, the lanes of a node compete for packets.
const AMPLE_MEMORY: usize = 64 << 20;

/// Requests and live objects, which the oracle does not list, could fill a smaller backlog.
const AMPLE_BACKLOG: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
struct Wait {
    /// A number that changes with each event of the subscription's streams in the group.
    events: u64,
    since: Time,
}

#[derive(Debug, Default)]
pub(super) struct Isolation {
    /// When the next sample is due.
    pub due: Time,
    last_sample: Time,
    waits: BTreeMap<(SubscriptionKey, GroupKey), Wait>,
    pub totals: Totals,
}

/// The records that a sample goes by, over the interval since the last sample.
pub(super) struct Evidence<'a, P> {
    pub interval: Span,
    pub oracle: &'a Oracle,
    pub faults: &'a FaultHistory,
    pub offers: &'a HistoryOffers,
    pub processes: &'a P,
}

impl Isolation {
    pub fn next_interval(&mut self, now: Time) -> Span {
        self.due = now + SAMPLE_INTERVAL;
        Span { start: std::mem::replace(&mut self.last_sample, now), end: now }
    }

    /// Panics if a wait has got too long.
    pub fn sample(&mut self, evidence: &Evidence<'_, impl Processes>) {
        let (earlier, oracle) = (std::mem::take(&mut self.waits), evidence.oracle);
        let suspects = evidence.suspects();
        if suspects.is_empty() {
            return;
        }
        let Span { start, end: now } = evidence.interval;
        for (key, subscription) in oracle.open_subscriptions() {
            for (group, (events, owed)) in evidence.progress(subscription) {
                let publisher = oracle.groups[group.0].0;
                let is_near = |suspect: &&&SubscriptionRecord| {
                    suspect.key != key
                        && (suspect.node == subscription.node
                            || suspect.publishers.contains(&publisher))
                };
                let (Some(topic), Some(suspect)) = (owed, suspects.iter().find(is_near)) else {
                    continue;
                };
                let mut wait = Wait { events, since: now };
                let case = Case { evidence, subscription, topic, group, publisher };
                if let Some(&earlier) = earlier.get(&(key, group)).filter(|it| it.events == events)
                {
                    let excuse = case.excuse(&suspects);
                    self.totals.add(excuse.unwrap_or(JUDGED), (now - start).as_millis() as u64);
                    wait = if excuse.is_some() { wait } else { earlier };
                }
                assert!(
                    now - wait.since <= case.longest_wait(),
                    "{} has been kept waiting for {:?} beside {:?} on {:?}",
                    oracle.name(key, topic),
                    now - wait.since,
                    suspect.key,
                    suspect.node
                );
                self.waits.insert((key, group), wait);
            }
        }
    }
}

impl<'a, P: Processes> Evidence<'a, P> {
    fn held(&self, fault: Fault) -> bool {
        self.faults.held(fault, self.interval)
    }

    fn held_mostly(&self, fault: Fault) -> bool {
        let time = self.faults.union([fault], self.interval).time_within(self.interval);
        time * 2 >= self.interval.end - self.interval.start
    }

    /// Whether a node is paused, or is gone and may still count as a subscriber.
    fn is_stopped(&self, node: NodeKey) -> bool {
        let is_gone = self.oracle.nodes[node.0].gone_at.is_some();
        self.held(if is_gone { Fault::Setback(node) } else { Fault::Paused(node) })
    }

    /// The subscriptions whose queue is full or whose node has stopped.
    fn suspects(&self) -> Vec<&'a SubscriptionRecord> {
        let is_suspect = |it: &&SubscriptionRecord| {
            (it.may_have_backlog && self.held(Fault::QueueFull(it.key))) || self.is_stopped(it.node)
        };
        self.oracle.subscriptions.iter().filter(is_suspect).collect()
    }

    /// For each order group: a count of the subscription's events, and a topic on which it is owed
    /// a live message.
    fn progress(
        &self,
        subscription: &SubscriptionRecord,
    ) -> BTreeMap<GroupKey, (u64, Option<TopicKey>)> {
        let mut groups = BTreeMap::<_, (u64, _)>::new();
        for (&key, stream) in &subscription.streams {
            let topic = &self.oracle.topics[key.0];
            let is_refused = self.processes.refused(topic.node).is_some_and(|(it, _)| it == key);
            let is_owed = (is_refused || stream.next <= topic.head())
                && stream.ended.is_none()
                && !self.offers.is_history(subscription, key, stream.next);
            let (events, owed) = groups.entry(topic.group).or_default();
            *events = events.wrapping_add(stream.next).wrapping_add(stream.early);
            *owed = is_owed.then_some(key).or(*owed);
        }
        groups
    }
}

/// One subscription's wait for a message of one topic.
struct Case<'a, P> {
    evidence: &'a Evidence<'a, P>,
    subscription: &'a SubscriptionRecord,
    topic: TopicKey,
    group: GroupKey,
    publisher: NodeKey,
}

impl<P: Processes> Case<'_, P> {
    fn longest_wait(&self) -> Duration {
        let Evidence { oracle, processes, .. } = self.evidence;
        let batch_delay = oracle.nodes[self.publisher.0].config.max_batch_delay;
        LONGEST_WAIT + processes.longest_round_trip() * ROUND_TRIPS + batch_delay
    }

    /// The total that counts the waiting with the first excuse that holds.
    fn excuse(&self, suspects: &[&SubscriptionRecord]) -> Option<&'static str> {
        let (evidence, &SubscriptionRecord { key, node, .. }) = (self.evidence, self.subscription);
        Some(if evidence.held(Fault::QueueFull(key)) || evidence.held(Fault::Paused(node)) {
            "isolation: ms excused by the subscription itself"
        } else if !self.is_publisher_ready() {
            "isolation: ms excused by the publisher"
        } else if evidence.held(Fault::Trouble(self.publisher)) || self.is_hindered(node) {
            "isolation: ms excused by the path to the subscriber"
        } else if self.is_limited() {
            "isolation: ms excused by a limit"
        } else if self.pace_setters().any(|other| self.may_set_pace(other, suspects)) {
            "isolation: ms excused by a subscriber that sets the pace"
        } else if self.may_have_full_backlog(suspects) {
            "isolation: ms excused by the publisher's full backlog"
        } else if self.may_have_lost_session() {
            "isolation: ms excused by a lost session"
        } else {
            return None;
        })
    }

    fn is_publisher_ready(&self) -> bool {
        let (evidence, publisher) = (self.evidence, self.publisher);
        let record = &evidence.oracle.nodes[publisher.0];
        !(record.gone_at.is_some()
            || record.closing_since.is_some()
            || evidence.interval.start <= record.may_hold_until
            || evidence.processes.is_unflushed(publisher)
            || evidence.held(Fault::Paused(publisher)))
    }

    fn is_limited(&self) -> bool {
        let Evidence { oracle, .. } = self.evidence;
        let config = &oracle.nodes[self.publisher.0].config;
        config.data_limit.or(oracle.groups[self.group.0].1.data_limit).is_some()
            || config.memory < AMPLE_MEMORY
            || self.evidence.held_mostly(Fault::Repairing(self.publisher))
    }

    /// Whether something other than a full queue slows a running subscriber down.
    fn is_hindered(&self, node: NodeKey) -> bool {
        let evidence = self.evidence;
        evidence.oracle.nodes[node.0].config.memory < AMPLE_MEMORY
            || evidence.held(Fault::Trouble(node))
            || evidence.held_mostly(Fault::Receiving(node, self.group))
    }

    /// The other subscriptions that the publisher waits for, on this one's topics in the group.
    fn pace_setters(&self) -> impl Iterator<Item = &SubscriptionRecord> {
        let (oracle, own) = (self.evidence.oracle, self.subscription.key);
        let topics = self.subscription.ever_matched.iter().copied();
        let topics = topics.filter(|topic| oracle.topics[topic.0].group == self.group);
        topics.flat_map(move |topic| {
            let sets_pace = move |&other: &SubscriptionKey| match oracle.pace(other, topic) {
                Pace::Slowest => other != own,
                // The fastest subscriber sets the pace for those that cannot.
                Pace::Fastest => oracle.pace(own, topic) == Pace::Source,
                _ => false,
            };
            let others = oracle.topics[topic.0].wanted_by.iter().map(|&(other, _)| other);
            others.filter(sets_pace).map(|other| &oracle.subscriptions[other.0])
        })
    }

    /// Whether a subscription to the same topics is live and slow, or has no backlog left.
    fn may_set_pace(&self, other: &SubscriptionRecord, suspects: &[&SubscriptionRecord]) -> bool {
        let evidence = self.evidence;
        if evidence.is_stopped(other.node) {
            // Only under `slowest` is a node set aside.
            return evidence.oracle.groups[self.group.0].1.pace != Pace::Slowest;
        }
        if evidence.oracle.nodes[other.node.0].gone_at.is_some() {
            return false;
        }
        let is_unpolled =
            evidence.faults.held_throughout(Fault::Unpolled(other.key), evidence.interval);
        let on_node = suspects.iter().copied().filter(|it| it.node == other.node);
        self.is_hindered(other.node)
            || (evidence.held(Fault::QueueFull(other.key))
                && (!is_unpolled
                    || backlog::may_be_full_at_subscriber(other.node, on_node, evidence.oracle)))
    }

    /// Whether the publisher may have run out of room for a stopped node that is on the group's
    /// lanes.
    fn may_have_full_backlog(&self, suspects: &[&SubscriptionRecord]) -> bool {
        let (evidence @ Evidence { oracle, processes, .. }, publisher) =
            (self.evidence, self.publisher);
        let stopped = suspects.iter().copied();
        let stopped =
            stopped.filter(|it| evidence.is_stopped(it.node) && it.publishers.contains(&publisher));
        let refused = processes.refused(publisher).map_or(0, |(_, len)| len);
        let is_small = oracle.nodes[publisher.0].config.backlog < AMPLE_BACKLOG;
        (is_small && processes.uses_services(publisher))
            || (stopped.clone().any(|it| it.groups.contains(&self.group))
                && backlog::may_be_full_at_publisher(publisher, stopped, refused, oracle))
    }

    fn may_have_lost_session(&self) -> bool {
        let &Evidence { interval, oracle, faults, .. } = self.evidence;
        let (now, publisher, subscriber) = (interval.end, self.publisher, self.subscription.node);
        let session = SessionFaults { now, publisher, subscriber, oracle, faults };
        let excuses = ExcuseFinder { key: self.subscription.key, topic: self.topic, session };
        excuses.for_ended_session(now).is_some() || session.lacked_ring(now)
    }
}
