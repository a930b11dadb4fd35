//! The window of time that a fault between two nodes can excuse.
//!
//! A fault counts only once it has lasted long enough to end a session. It then covers the messages
//! that were published before its window closed, which is when the two nodes have had an undisturbed
//! *recovery time* in which to join again. A message from before the fault that is still undelivered
//! was in flight when the fault began, since the checker of silence lets no stream stop.

use std::time::Duration;

use fanwire_proto::{Time, Transport};

use super::fault_history::{Fault, FaultHistory, NodePair};
use super::oracle::{NodeRecord, Oracle};
use crate::base::keys::{NodeKey, TopicKey};
use crate::base::spans::Span;
use crate::{millis, seconds};

/// The longest pause between two tries of a handshake or of a TCP connection.
const LONGEST_RETRY: Duration = millis(250);

/// How often a node that was known only by unicast, and fell silent, is solicited.
const SEARCH_INTERVAL: Duration = seconds(1);

/// What may have made a session time out.
#[derive(Clone, Copy, Debug)]
pub(super) enum SessionEnd {
    Outage,
    BadLuck,
}

/// The faults that have affected one publisher and one subscribing node, up to `now`.
#[derive(Clone, Copy)]
pub(super) struct SessionFaults<'a> {
    pub now: Time,
    pub publisher: NodeKey,
    pub subscriber: NodeKey,
    pub oracle: &'a Oracle,
    pub faults: &'a FaultHistory,
}

impl SessionFaults<'_> {
    /// The publisher's record and the subscriber's.
    pub fn records(&self) -> [&NodeRecord; 2] {
        [self.publisher, self.subscriber].map(|node| &self.oracle.nodes[node.0])
    }

    pub fn pair(&self) -> NodePair {
        NodePair::of(self.publisher, self.subscriber)
    }

    /// Whether faults took half of a time-out, in a window that was open at `time` or later. Half
    /// is enough, as beacons and retries leave gaps of their own.
    pub fn may_have_timed_out(&self, topic: TopicKey, time: Time) -> Option<SessionEnd> {
        let silence = self.oracle.node_timeout(self.publisher, self.subscriber);
        let timeout = silence.min(self.oracle.topics[topic.0].max_stall());
        let mut faults = self.outages();
        let is_scripted = self.faults.held(Fault::Unrepairable(self.pair()), Span::at(self.now));
        if is_scripted || self.took(&faults, timeout / 2, timeout, time) {
            return Some(SessionEnd::Outage);
        }
        faults.push(Fault::BadLuck(self.pair()));
        faults.extend([self.publisher, self.subscriber].map(Fault::Moving));
        self.took(&faults, timeout / 2, timeout, time).then_some(SessionEnd::BadLuck)
    }

    /// A ring that cannot be had ends its session.
    pub fn lacked_ring(&self, time: Time) -> bool {
        let nodes = [self.publisher, self.subscriber];
        self.is_local() && self.any_held(nodes.map(Fault::NoRing), time)
    }

    /// Whether anything at all went wrong for either node, in a window open at `time` or later.
    pub fn had_setback(&self, time: Time) -> bool {
        let setbacks = [self.publisher, self.subscriber].map(Fault::Setback);
        let setbacks = setbacks.into_iter().chain([Fault::NoRoom(self.subscriber)]);
        self.lacks_multicast() || self.any_held(self.disturbances().chain(setbacks), time)
    }

    /// Whether a node insists on multicast that does not pass, so that every packet needs a repair.
    fn lacks_multicast(&self) -> bool {
        let [publisher, subscriber] = self.records();
        let insists = |node: &NodeRecord| node.config.transport == Some(Transport::Multicast);
        (insists(publisher) || insists(subscriber))
            && !self.is_local()
            && !publisher.multicast.reaches(subscriber.multicast)
    }

    /// Whether the faults took `needed` out of some interval of `length`, in a window that was open
    /// at `time` or later.
    pub fn took(&self, faults: &[Fault], needed: Duration, length: Duration, time: Time) -> bool {
        let whole_run = Span { start: Time::ZERO, end: self.now };
        if !faults.iter().any(|&fault| self.faults.held(fault, whole_run)) {
            return false;
        }
        let relevant = self.relevant_to(time);
        let spans = self.faults.union(faults.iter().copied(), relevant);
        let ending_with = |span: Span| Span { start: span.end.earlier_by(length), end: span.end };
        spans.within(relevant).any(|span| spans.time_within(ending_with(span)) >= needed)
    }

    fn any_held(&self, faults: impl IntoIterator<Item = Fault>, time: Time) -> bool {
        let relevant = self.relevant_to(time);
        faults.into_iter().any(|fault| self.faults.held(fault, relevant))
    }

    /// The time in which a fault must lie for its window to be open at `time` or later. It reaches
    /// back to the last undisturbed recovery time before `time`.
    fn relevant_to(&self, time: Time) -> Span {
        let (recovery, past) = (self.recovery_time(), Span { start: Time::ZERO, end: time });
        let mut start = time;
        for span in self.faults.union(self.disturbances(), past).within(past).rev() {
            if start - span.end > recovery {
                break;
            }
            start = span.start;
        }
        Span { start: start.earlier_by(recovery), end: self.now }
    }

    fn is_local(&self) -> bool {
        let [publisher, subscriber] = self.records();
        publisher.place.host == subscriber.place.host
    }

    /// The faults under which the two nodes cannot exchange packets.
    fn outages(&self) -> Vec<Fault> {
        let mut faults = vec![
            Fault::Paused(self.publisher),
            Fault::Paused(self.subscriber),
            Fault::Partition(self.pair()),
        ];
        let uses_tcp = self.records().iter().any(|it| it.config.transport == Some(Transport::Tcp));
        if uses_tcp || self.is_local() {
            faults.push(Fault::RefusingDials(self.publisher));
        }
        faults
    }

    /// The faults that keep the two nodes from recovering.
    fn disturbances(&self) -> impl Iterator<Item = Fault> {
        let subscriptions = self.oracle.subscriptions_of(self.subscriber);
        let served = subscriptions.filter(|&key| self.oracle.wants_from(key, self.publisher));
        let faults = self.outages().into_iter().chain([Fault::BadLuck(self.pair())]);
        faults.chain(served.map(Fault::QueueFull))
    }

    /// How long the nodes may take to find each other again and to start a new session.
    fn recovery_time(&self) -> Duration {
        let [publisher, subscriber] = self.records();
        let beacon_interval = publisher.beacon_interval().max(subscriber.beacon_interval());
        let has_seeds = publisher.has_seeds || subscriber.has_seeds;
        let search = if has_seeds { SEARCH_INTERVAL } else { Duration::ZERO };
        beacon_interval * 2 + LONGEST_RETRY + search
    }
}
