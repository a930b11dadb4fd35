//! The publishing half's parts, its duty cycle, and the application's calls that involve more than
//! one part.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::barriers::{BarrierContext, Barriers};
use super::data_plane::{DataPlane, TopicError};
use super::direct::DirectSend;
use super::handshake::HandshakeResponder;
use super::holds::Holds;
use super::remote_subscriber::{TransportMismatch, all_sessions_ended};
use super::replies::ReplyQueue;
use super::stall_detector::StallDetector;
use super::subscribers::RemoteSubscribers;
use crate::base::budget::Budget;
use crate::base::config::Config;
use crate::base::ids::{BarrierId, NodeId, TopicId, Version};
use crate::base::limits::MAX_TOPICS;
use crate::base::policy::TopicPolicy;
use crate::base::time::Time;
use crate::peer_repair::AckRequests;
use crate::routing::{Policies, Router};
use crate::telemetry::{LeftBehindCause, Telemetry};
use crate::transport::{PathLimits, TxContext};
use crate::wire::{Header, Unreachable};

#[derive(Debug)]
pub(crate) struct Outbound {
    pub data_plane: DataPlane,
    pub subscribers: RemoteSubscribers,
    pub replies: ReplyQueue,
    /// What the node's beacons are to say about its subscribers.
    pub unreachable: Unreachable,
    pub(super) handshake: HandshakeResponder,
    pub(super) stall_detector: StallDetector,
    pub(super) holds: Holds,
    /// Only under `repair = peers`.
    pub(super) ack_requests: Option<Box<AckRequests>>,
    barriers: Barriers,
    /// A topic's lanes or holds have changed, so a message that has been refused may now be taken.
    has_rerouted: bool,
}

impl Outbound {
    pub fn new(config: &Config, budget: &Budget, header: Header, secret: u64) -> Self {
        Self {
            data_plane: DataPlane::new(config, header),
            subscribers: RemoteSubscribers::new(),
            replies: ReplyQueue::default(),
            unreachable: Unreachable::default(),
            handshake: HandshakeResponder::new(config, budget, secret),
            stall_detector: StallDetector::new(config),
            holds: Holds::new(),
            ack_requests: AckRequests::new(config, header.source),
            barriers: Barriers::new(
                BarrierId(config.initial_sequence.packets),
                config.topics_per_barrier,
            ),
            has_rerouted: false,
        }
    }

    /// The topics and the data lanes.
    #[inline]
    pub fn router(&self) -> &Router {
        &self.data_plane.router
    }

    #[inline]
    pub fn router_mut(&mut self) -> &mut Router {
        &mut self.data_plane.router
    }

    /// `name` must be a valid topic. The same name gives the same topic again. Without a
    /// `policy`, a new topic has the node's.
    pub fn open_topic(
        &mut self,
        now: Time,
        name: &str,
        policy: Option<&TopicPolicy>,
        telemetry: &mut Telemetry,
    ) -> Result<TopicId, TopicError> {
        if self.data_plane.is_closed() {
            return Err(TopicError::Closed);
        }
        if let Some(topic) = self.router().topics.find(name) {
            let agrees = policy.is_none_or(|it| it == self.router().topics.policy_of(topic));
            return if agrees { Ok(topic) } else { Err(TopicError::OtherPolicy(topic)) };
        }
        if self.router().topics.len() >= MAX_TOPICS {
            return Err(TopicError::TooMany);
        }
        let id = policy.map_or(Some(Policies::NODE), |policy| self.router_mut().add_policy(policy));
        let id = id.ok_or(TopicError::TooManyPolicies)?;
        let policy = self.data_plane.router.topics.policies.get(id);
        self.stall_detector.allow_for(policy.max_stall);
        let subscribers = self.subscribers.iter().flat_map(|s| s.subscribers_of(name, policy));
        let topic = self.data_plane.add_topic(now, name, id, subscribers.collect());
        // A node that wants the topic but cannot have it is made to ask again, and so is told.
        for subscriber in self
            .subscribers
            .iter_mut()
            .filter(|s| s.mismatch == Some(TransportMismatch::Harmless) && s.patterns.matches(name))
        {
            subscriber.mismatch = None;
            let reset = all_sessions_ended(subscriber.node, &self.data_plane.router);
            self.replies.push(subscriber.route.unicast, reset);
        }
        let set = self.router().topics.set_of(topic);
        if set.lanes.is_empty() && !set.subscribers.is_empty() {
            let (barriers, cx) = self.barriers(telemetry);
            barriers.place_topic(now, topic, cx);
        }
        self.data_plane.bind(topic, name);
        Ok(topic)
    }

    /// The nodes that are sure to get the topic's next message, and by how many subscriptions.
    pub fn topic_subscribers(&self, topic: TopicId) -> impl Iterator<Item = (NodeId, usize)> {
        let topics = &self.router().topics;
        let (name, order_group) = (&topics.get(topic).name, topics.order_group_of(topic));
        topics.set_of(topic).nodes().filter_map(move |node| {
            let count = self.subscribers.get(node)?.started_subscriptions(name, order_group);
            (count > 0).then_some((node, count))
        })
    }

    /// Whether a subscriber's session is sent all new messages that this version of its patterns wants.
    pub fn has_applied(&self, node: NodeId, version: Version) -> bool {
        let session = self.subscribers.get(node).and_then(|it| it.session.as_ref());
        session.is_some_and(|it| it.is_established() && it.applied_version >= version)
    }

    /// Uses up a topic's next sequence number without a message, and tells its subscribers.
    pub fn skip_message(&mut self, topic: TopicId) {
        self.data_plane.skip(topic);
        for node in self.data_plane.router.topics.set_of(topic).nodes() {
            self.subscribers.session_mut(node).into_iter().for_each(|it| it.snapshots.request());
        }
        self.subscribers.schedule_slice(Time::ZERO);
    }

    /// Before a message that would hold a lane up for long, takes the subscriptions that do not want
    /// its topic off the topic's lanes. Returns whether there were any.
    #[cold]
    pub fn isolate_large_messages(&mut self, topic: TopicId, telemetry: &mut Telemetry) -> bool {
        let needs_plan = self.router_mut().on_large_message(topic);
        if needs_plan {
            self.replan(telemetry);
        }
        needs_plan
    }

    /// Writes as much of a message for one subscriber as will leave soon.
    pub fn send_direct(&mut self, now: Time, to: NodeId, message: &[u8], send: &mut DirectSend) {
        if let Some(session) = self.subscribers.session_mut(to).filter(|s| s.is_established())
            && !self.data_plane.is_closed()
            && send.write(now, message, session, &mut self.data_plane.router)
        {
            self.subscribers.wake();
        }
    }

    /// For writing a barrier, which may change any lane and any subscriber set.
    pub(super) fn barriers<'a>(
        &'a mut self,
        telemetry: &'a mut Telemetry,
    ) -> (&'a mut Barriers, BarrierContext<'a>) {
        if !self.data_plane.is_closed() {
            self.invalidate_views();
        }
        self.holds.invalidate();
        self.has_rerouted = true;
        let Self { barriers, data_plane, subscribers, .. } = self;
        (barriers, BarrierContext { data_plane, subscribers, telemetry })
    }

    /// Gives every subscriber set its lanes. The subscribers whose lanes change are sent a barrier.
    pub(super) fn replan(&mut self, telemetry: &mut Telemetry) {
        let (barriers, cx) = self.barriers(telemetry);
        barriers.replan(cx);
    }

    pub(super) fn invalidate_views(&mut self) {
        self.ack_requests.iter_mut().for_each(|ack_requests| ack_requests.invalidate_views());
    }

    /// The subscribers may have given this node up, and get time to join again.
    pub fn restart_join_delay(&mut self, now: Time) {
        if !self.data_plane.is_closed() && self.subscribers.len() > 0 {
            self.data_plane.join_delay.start(now);
        }
    }

    /// This node has a new address, which its subscribers may not have heard of.
    pub fn set_interface(&mut self, now: Time, interface: IpAddr) {
        self.handshake.set_interface(interface);
        self.unreachable.rechecks += 1;
        self.restart_join_delay(now);
    }

    /// Has every lane size its new packets for its receivers' paths.
    pub fn resize_packets(&mut self, paths: &dyn PathLimits) {
        let data = self.data_plane.router.lanes.network_lanes().map(|lane| &mut lane.socket);
        let control = self.subscribers.sessions_mut().map(|session| &mut session.lane.socket);
        let replays = self.data_plane.history.iter_mut().flat_map(|history| history.lanes_mut());
        data.chain(control).chain(replays).for_each(|lane| lane.resize_packets(paths));
    }

    /// The first step of a duty cycle. Discovery searches for other nodes until `search_end`.
    #[inline]
    pub fn run_timers(&mut self, now: Time, search_end: Time, telemetry: &mut Telemetry) {
        self.data_plane.join_delay.expire(now, search_end);
        if now >= self.stall_detector.due() {
            self.check_for_stalls(now, telemetry);
        }
        if self.subscribers.is_slice_due(now)
            && let Some(node) = self.subscribers.take_due_slice(now)
        {
            let (barriers, cx) = self.barriers(telemetry);
            barriers.write_due_slice(now, node, cx);
        }
        if !self.data_plane.is_closed() && self.router_mut().is_plan_stale(now) {
            self.replan(telemetry);
        }
        if now >= self.holds.due() {
            self.holds.apply(now, &mut self.data_plane.router.topics);
            self.has_rerouted = true;
        }
        if let Some(ack_requests) = &mut self.ack_requests
            && ack_requests.poll_views(now, self.subscribers.len())
            && !self.data_plane.is_closed()
        {
            let confirmed = |node| Some(self.subscribers.session(node)?.confirmed.barrier);
            let interface = self.handshake.interface();
            ack_requests.renew_views(&mut self.data_plane.router, interface, confirmed);
        }
        if now >= telemetry.subscriber_stats.deadline() {
            telemetry.review(now);
        }
    }

    fn check_for_stalls(&mut self, now: Time, telemetry: &mut Telemetry) {
        let lanes = &mut self.data_plane.router.lanes;
        let stalls = self.stall_detector.check(now, lanes, &mut self.subscribers);
        self.unreachable.stalled = stalls.suspects;
        for node in stalls.passed_over {
            self.subscribers.report_loss(node, LeftBehindCause::Stalled, telemetry);
        }
        stalls.expired.into_iter().for_each(|node| self.evict_stalled(node, telemetry));
    }

    /// The second step: sends the replies, and what is due on the control lanes.
    #[inline]
    pub fn send_control(&mut self, now: Time, tx: &mut TxContext<'_>) {
        self.replies.send(tx);
        self.subscribers.send(now, &mut self.data_plane.router, tx);
    }

    /// The third step: sends a batch on each data lane and replay lane. Returns whether more could
    /// go at once.
    #[inline]
    pub fn send_lanes(&mut self, now: Time, tx: &mut TxContext<'_>) -> bool {
        let (router, history) = (&mut self.data_plane.router, &mut self.data_plane.history);
        let mut more = router.send(now, tx);
        if let Some(ack_requests) = &mut self.ack_requests {
            ack_requests.send(now, &mut router.lanes, tx);
        }
        more |= history.as_mut().is_some_and(|history| history.send(now, tx));
        more | router.skip_slow_lanes() | std::mem::take(&mut self.has_rerouted)
    }

    /// The last step: returns when the next duty cycle is due.
    #[inline]
    pub fn take_deadline(&mut self, now: Time, search_end: Time) -> Time {
        let DataPlane { router, history, join_delay, .. } = &mut self.data_plane;
        let ack_requests = self.ack_requests.as_ref();
        router
            .take_deadline(now)
            .min(join_delay.deadline(search_end))
            .min(self.subscribers.deadline())
            .min(self.stall_detector.due().min(self.holds.due()))
            .min(ack_requests.map_or(Time::NEVER, |requests| requests.deadline(&router.lanes)))
            .min(history.as_ref().map_or(Time::NEVER, |history| history.deadline()))
    }

    /// Ends every stream, behind what has been published.
    pub fn end(&mut self, aborted: bool, telemetry: &mut Telemetry) {
        self.data_plane.close();
        let (barriers, cx) = self.barriers(telemetry);
        barriers.close(aborted, cx);
        self.router_mut().lanes.iter_mut().for_each(|lane| lane.core_mut().awaiting_ack = true);
    }

    /// The subscribers that still lack something, the end of the streams included, and whether a
    /// closing node should wait for each.
    pub fn unconfirmed(&self) -> BTreeMap<NodeId, bool> {
        let Router { topics, lanes, .. } = self.router();
        let on_data_lanes = lanes.iter().flat_map(|lane| {
            lane.receivers().iter().filter(|receiver| lane.owes(receiver)).map(|r| r.node)
        });
        let on_control_lanes = self.subscribers.iter().filter(|s| s.is_owed_control());
        let is_binding = |node| {
            self.subscribers.get(node).is_some_and(|subscriber| subscriber.is_worth_waiting_for())
                || topics.has_active_subscriber(node)
        };
        let nodes = on_data_lanes.chain(on_control_lanes.map(|subscriber| subscriber.node));
        let mut all: BTreeMap<_, _> = nodes.map(|node| (node, is_binding(node))).collect();
        for (node, binding) in self.data_plane.history.iter().flat_map(|h| h.unconfirmed()) {
            *all.entry(node).or_default() |= binding;
        }
        all
    }
}
