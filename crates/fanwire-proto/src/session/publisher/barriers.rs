//! Moves subscriptions between data lanes without losing, repeating or reordering a message (wire
//! format, "Barriers").
//!
//! A Barrier frame in each affected data lane makes the affected subscribers stop there. Control
//! frames on each subscriber's control lane then say which lanes to leave and to join.

use std::collections::BTreeMap;

use super::data_plane::DataPlane;
use super::lane_change::{LaneChange, SubscriberChange};
use super::subscribers::RemoteSubscribers;
use super::topic_scan::TopicScan;
use crate::base::ids::{BarrierId, NodeId, TopicId, Version};
use crate::base::time::Time;
use crate::history::tx::HistoryRequest;
use crate::routing::{LanePlan, PlannedLane, Router};
use crate::telemetry::Telemetry;
use crate::wire::{Begin, Frame};

/// A slice of a scan has fewer topics if each may match many subscriptions of the node.
const MAX_STREAMS_PER_BARRIER: usize = 1 << 18;

/// What a barrier tells one subscriber about topics.
#[derive(Clone, Copy, Debug)]
enum Listing<'a> {
    Nothing,
    /// Where these topics begin for the patterns that are new.
    Scan(&'a [TopicId]),
    /// The next sequence numbers of these topics, for every pattern.
    Snapshot(&'a [TopicId]),
    /// Both, for all topics, so that loss is exact whatever the lanes have dropped.
    Final(&'a [TopicId]),
}

/// What a barrier is written to.
pub(super) struct BarrierContext<'a> {
    pub data_plane: &'a mut DataPlane,
    pub subscribers: &'a mut RemoteSubscribers,
    pub telemetry: &'a mut Telemetry,
}

#[derive(Debug)]
pub(super) struct Barriers {
    last: BarrierId,
    topics_per_barrier: usize,
    /// Once the publisher is closing, the End frame that follows every barrier.
    end: Option<Frame<'static>>,
}

impl Barriers {
    pub fn new(last: BarrierId, topics_per_barrier: usize) -> Self {
        Self { last, topics_per_barrier, end: None }
    }

    /// Takes every subscriber off all lanes, and ends its streams. So does each later barrier.
    pub fn close(&mut self, aborted: bool, cx: BarrierContext<'_>) {
        self.end = Some(Frame::End { aborted });
        let sessions = cx.subscribers.iter().filter(|subscriber| subscriber.session.is_some());
        self.write_final(sessions.map(|subscriber| subscriber.node).collect(), cx);
    }

    fn write_final(&mut self, nodes: Vec<NodeId>, mut cx: BarrierContext<'_>) {
        let topics = &cx.data_plane.router.topics;
        let all = TopicScan::everything().next_slice(topics, usize::MAX);
        let mut changes = self.plan_and_apply(None, &mut cx);
        for node in nodes {
            changes.entry(node).or_default();
        }
        self.write(changes, |_| Listing::Final(&all), &mut cx);
    }

    /// Plans the lanes again, and writes one barrier for the subscribers that the plan affects.
    pub fn replan(&mut self, mut cx: BarrierContext<'_>) {
        let changes = self.plan_and_apply(None, &mut cx);
        self.write(changes, |_| Listing::Nothing, &mut cx);
    }

    /// As `replan`, for a new topic that is the first of its subscriber set.
    pub fn place_topic(&mut self, now: Time, topic: TopicId, mut cx: BarrierContext<'_>) {
        let plan = cx.data_plane.router.plan_for(now, topic);
        let changes = self.apply(&plan, None, &mut cx);
        self.write(changes, |_| Listing::Nothing, &mut cx);
    }

    /// Applies a subscriber's patterns to the next slice of its scan.
    pub fn write_scan(&mut self, node: NodeId, mut cx: BarrierContext<'_>) {
        if self.end.is_some() {
            return self.write_final(vec![node], cx);
        }
        let topics = &mut cx.data_plane.router.topics;
        let Some(subscriber) = cx.subscribers.get_mut(node) else { return };
        let Some(session) = &mut subscriber.session else { return };
        let limit = MAX_STREAMS_PER_BARRIER.div_ceil(subscriber.patterns.subscription_count() + 1);
        let slice = session.scan.next_slice(topics, self.topics_per_barrier.min(limit));
        topics.regroup(node, &slice, |name, policy| subscriber.subscribers_of(name, policy));
        let mut changes = self.plan_and_apply(Some(node), &mut cx);
        changes.entry(node).or_default();
        let listing = |other| if other == node { Listing::Scan(&slice) } else { Listing::Nothing };
        self.write(changes, listing, &mut cx);
    }

    /// Writes the slice of a scan or of a sequence snapshot that is due for a subscriber.
    pub fn write_due_slice(&mut self, now: Time, node: NodeId, mut cx: BarrierContext<'_>) {
        let Some(session) = cx.subscribers.session_mut(node) else { return };
        let is_scanning = !session.scan.is_done();
        if is_scanning && (self.end.is_some() || !session.snapshots.take_empty_slice()) {
            return self.write_scan(node, cx);
        }
        let Router { topics, lanes, .. } = &mut cx.data_plane.router;
        let slice = match is_scanning {
            true => Vec::new(),
            false => session.snapshots.next_slice(now, topics, self.topics_per_barrier),
        };
        // The final barrier has had a complete snapshot already.
        if self.end.is_some() {
            return;
        }
        let mut change = SubscriberChange::default();
        for lane in lanes.iter_mut() {
            let is_on = lane.receivers().staying().any(|receiver| receiver.node == node);
            if let Some(packet) = lane.content_end().checked_sub(1).filter(|_| is_on) {
                change.wait_for(lane, packet);
                lane.flush();
            }
        }
        self.last.0 += 1;
        cx.subscribers.wake();
        self.write_control_frames(node, change, Listing::Snapshot(&slice), &mut cx);
    }

    fn plan_and_apply(
        &self,
        scanning: Option<NodeId>,
        cx: &mut BarrierContext<'_>,
    ) -> BTreeMap<NodeId, SubscriberChange> {
        let router = &mut cx.data_plane.router;
        let plan = if self.end.is_some() { router.plan_end() } else { router.plan() };
        self.apply(&plan, scanning, cx)
    }

    fn apply(
        &self,
        plan: &LanePlan,
        scanning: Option<NodeId>,
        cx: &mut BarrierContext<'_>,
    ) -> BTreeMap<NodeId, SubscriberChange> {
        let router = &mut cx.data_plane.router;
        let (barrier, subscribers) = (BarrierId(self.last.0 + 1), &*cx.subscribers);
        let mut change = LaneChange { barrier, subscribers, scanning, changes: BTreeMap::new() };
        let nobody = PlannedLane::new();
        for (slot, lane) in router.lanes.with_slots() {
            let planned = plan.get(&slot).unwrap_or(&nobody);
            change.stop_receivers(lane, planned, &mut router.pool);
            change.add_receivers(lane, planned, &router.topics.policies);
        }
        router.lanes.close_unused(&mut router.pool);
        change.changes
    }

    fn write<'a>(
        &mut self,
        changes: BTreeMap<NodeId, SubscriberChange>,
        listing: impl Fn(NodeId) -> Listing<'a>,
        cx: &mut BarrierContext<'_>,
    ) {
        if !changes.is_empty() {
            self.last.0 += 1;
            cx.subscribers.wake();
            cx.telemetry.counters.cuts += 1;
        }
        for (node, change) in changes {
            self.write_control_frames(node, change, listing(node), cx);
        }
    }

    /// Writes one subscriber's side of the last barrier on its control lane.
    fn write_control_frames(
        &self,
        node: NodeId,
        change: SubscriberChange,
        listing: Listing<'_>,
        cx: &mut BarrierContext<'_>,
    ) {
        let Some(subscriber) = cx.subscribers.get_mut(node) else { return };
        let Some(session) = &mut subscriber.session else { return };
        let Router { topics, factory, pool, .. } = &mut cx.data_plane.router;
        let (id, applied, interests) =
            (session.id(), session.applied_version, &subscriber.patterns.interests);
        let (since, offered, listed): (_, &[_], &[_]) = match listing {
            Listing::Nothing => (applied, &[], &[]),
            Listing::Scan(slice) => (applied, slice, slice),
            Listing::Snapshot(slice) => (Version::default(), &[], slice),
            Listing::Final(all) => (Version::default(), all, all),
        };
        match listing {
            Listing::Scan(_) => session.scan.on_slice_written(),
            Listing::Final(_) => session.scan = TopicScan::default(),
            Listing::Nothing | Listing::Snapshot(_) => {}
        }
        let (version, partial) = (subscriber.patterns.version, !session.scan.is_done());
        let snapshot = matches!(listing, Listing::Snapshot(_));
        let begin = Begin { barrier: self.last, version, since, partial, snapshot };
        _ = session.lane.push(Frame::Begin(begin), pool);
        let mut addressed = 0;
        let mut push = |order_group: usize, frame: Frame<'_>| {
            if std::mem::replace(&mut addressed, order_group) != order_group {
                _ = session.lane.push(Frame::OrderGroup(order_group as u8), pool);
            }
            _ = session.lane.push(frame, pool);
        };
        let mut is_sent_data = change.joins_a_lane();
        change.into_frames().for_each(|(order_group, frame)| push(order_group, frame));
        if let Some(history) = &mut cx.data_plane.history {
            let route = subscriber.route;
            let request = HistoryRequest {
                node,
                session: id,
                route,
                interests,
                since: applied,
                topics: offered,
            };
            is_sent_data |= history.offer(&request, topics, factory, |offer| {
                push(topics.order_group_of(offer.topic), Frame::Retained(offer))
            });
        }
        for &topic in listed {
            let entry = topics.get(topic);
            if interests.matching(&entry.name).any(|interest| interest.added > since) {
                let order_group = topics.order_group_of(topic);
                push(order_group, Frame::Topic { topic, next: entry.next_seq, name: &entry.name });
                topics.max_stall_frame(topic).into_iter().for_each(|it| push(order_group, it));
            }
        }
        for frame in [Frame::Resume].into_iter().chain(self.end) {
            _ = session.lane.push(frame, pool);
        }

        session.on_barrier_written(begin);
        subscriber.was_stalled &= partial;
        if is_sent_data {
            subscriber.count_joined(cx.telemetry);
        }
    }
}
