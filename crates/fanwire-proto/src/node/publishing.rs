//! The calls with which an application publishes, and asks about its topics.

use std::sync::Arc;

use super::endpoint::Endpoint;
use crate::base::ids::{NodeId, TopicId};
use crate::base::policy::TopicPolicy;
use crate::base::time::Time;
use crate::lane::tx::{Backlog, LaneKind, LeaseRefusal};
use crate::session::publisher::{
    Claim, DirectSend, Outbound, PublishError, Readiness, RingLease, TopicError, WhenFull,
};
use crate::transport::ring::{RingNeeds, RingWriter};

/// A longer message shares no lane with a subscription that does not want it. This much takes 21 ms
/// at 100 Mbit/s.
const MAX_SHARED_MESSAGE: usize = 256 << 10;

/// From [`Node::publish_path`](crate::Node::publish_path).
#[derive(Debug)]
pub struct PublishPath<'a>(pub(super) &'a mut Endpoint);

impl<'a> PublishPath<'a> {
    /// `name` must pass [`check_topic`](crate::check_topic). A name always gives the same topic.
    pub fn topic(self, now: Time, name: &str) -> Result<TopicId, TopicError> {
        self.open(now, name, None)
    }

    /// As [`PublishPath::topic`], with a policy that the topic keeps for its life.
    pub fn topic_with(
        self,
        now: Time,
        name: &str,
        policy: &TopicPolicy,
    ) -> Result<TopicId, TopicError> {
        self.open(now, name, Some(policy))
    }

    fn open(
        self,
        now: Time,
        name: &str,
        policy: Option<&TopicPolicy>,
    ) -> Result<TopicId, TopicError> {
        let Endpoint { outbound, clock, context, .. } = self.0;
        let topic = outbound.open_topic(clock.read(now), name, policy, &mut context.telemetry)?;
        self.0.on_roles_changed();
        Ok(topic)
    }

    #[inline]
    fn prepare(&mut self, topic: TopicId, len: usize) {
        if len > MAX_SHARED_MESSAGE {
            let Endpoint { outbound, context, dirty, .. } = self.0;
            *dirty |= outbound.isolate_large_messages(topic, &mut context.telemetry);
        }
    }

    #[inline(always)]
    fn count(self, published: bool) -> bool {
        self.0.context.telemetry.counters.messages_published += u64::from(published);
        published
    }

    /// Gives a message its sequence number and packs it. A packet that is not full leaves only
    /// after [`PublishPath::flush`].
    #[inline]
    pub fn publish(
        mut self,
        topic: TopicId,
        data: &[u8],
        when_full: WhenFull,
    ) -> Result<Backlog, PublishError> {
        self.prepare(topic, data.len());
        let backlog = self.0.outbound.data_plane.publish(topic, data, when_full)?;
        self.count(true);
        Ok(backlog)
    }

    /// Publishes a message if it fits in the open run, behind its topic's last message. Returns
    /// false, having done nothing, if the message needs [`PublishPath::publish`].
    #[inline(always)]
    pub fn extend_run(self, topic: TopicId, data: &[u8]) -> bool {
        let published = self.0.outbound.data_plane.extend_run(topic, data);
        self.count(published)
    }

    /// Leases the ring that is the topic's only lane, with room for a message of `len` bytes.
    #[inline]
    pub fn lease_ring<R: RingWriter>(
        self,
        topic: TopicId,
        len: usize,
        more_follows: bool,
    ) -> Result<RingLease<R>, LeaseRefusal> {
        self.0.outbound.data_plane.lease_ring(topic, len, more_follows)
    }

    #[inline]
    pub fn end_lease<R: RingWriter>(self, lease: RingLease<R>) {
        let count = self.0.outbound.data_plane.end_lease(lease);
        self.0.context.telemetry.counters.messages_published += count;
    }

    /// For a message that the application was told is published, and that then met
    /// [`PublishError::NoMemory`]. Its sequence number is used up, and subscribers get a loss
    /// event.
    pub fn skip_message(self, topic: TopicId) {
        self.0.outbound.skip_message(topic);
        self.0.dirty = true;
        self.count(true);
    }

    /// Reserves room for a message that the application will write in place.
    pub fn claim(mut self, topic: TopicId, len: usize) -> Result<Claim, PublishError> {
        self.prepare(topic, len);
        self.0.outbound.data_plane.claim(topic, len)
    }

    /// For a large message that is to be written in place: fails as [`PublishPath::claim`] would, or
    /// else gives a ring of the topic that may lend a buffer. Publishing that buffer copies nothing.
    pub fn ring_for_buffer(
        mut self,
        topic: TopicId,
        len: usize,
    ) -> Result<Option<(&'a mut dyn RingWriter, RingNeeds)>, PublishError> {
        self.prepare(topic, len);
        self.0.outbound.data_plane.ring_for_buffer(topic, len)
    }

    pub fn claimed_mut(self, claim: &Claim) -> &'a mut [u8] {
        self.0.outbound.data_plane.claimed_mut(claim)
    }

    pub fn commit(self, claim: Claim) -> Backlog {
        let backlog = self.0.outbound.data_plane.commit(claim);
        self.count(true);
        backlog
    }

    pub fn abandon(self, claim: Claim) {
        self.0.outbound.data_plane.abandon(claim);
    }

    /// Lets what has been published leave, once its batch is large or old enough.
    #[inline]
    pub fn flush(self) {
        self.0.outbound.router_mut().lanes.flush();
    }

    /// Lets what has been published leave, however small its batch.
    pub fn flush_now(self) {
        self.0.outbound.router_mut().lanes.flush_now();
    }

    /// Tells the time after [`Backlog::Begun`], so that the wait for a flush can be measured.
    pub fn start_waiting(self, now: Time) {
        self.0.outbound.router_mut().lanes.start_waiting(self.0.clock.read(now));
    }

    /// Whether a feed should be asked for a message. After [`Readiness::Later`], run the node once
    /// more to set its deadline.
    pub fn readiness(self, now: Time, topic: TopicId) -> Readiness {
        self.0.outbound.data_plane.readiness(self.0.clock.read(now), topic)
    }

    /// Writes as much of a message to one subscriber as can leave soon.
    pub fn send_direct(self, now: Time, to: NodeId, message: &[u8], progress: &mut DirectSend) {
        self.0.outbound.send_direct(self.0.clock.read(now), to, message, progress);
    }
}

/// From [`Node::publications`](crate::Node::publications).
#[derive(Clone, Copy, Debug)]
pub struct Publications<'a>(pub(super) &'a Outbound);

impl<'a> Publications<'a> {
    pub fn topic_count(self) -> usize {
        self.0.router().topics.len()
    }

    pub fn find(self, name: &str) -> Option<TopicId> {
        self.0.router().topics.find(name)
    }

    pub fn policy(self, topic: TopicId) -> &'a TopicPolicy {
        self.0.router().topics.policy_of(topic)
    }

    /// The number that barriers give the topic's order group.
    pub fn order_group(self, topic: TopicId) -> usize {
        self.0.router().topics.order_group_of(topic)
    }

    /// Each topic with the count of its messages so far, oldest topic first.
    pub fn published(self) -> impl Iterator<Item = (Arc<str>, u64)> + 'a {
        self.0.router().topics.iter().map(|(_, topic)| (topic.name.clone(), topic.published()))
    }

    /// The sequence number of the topic's last message.
    pub fn published_on(self, topic: TopicId) -> u64 {
        self.0.router().topics.get(topic).published()
    }

    pub fn claimed(self, claim: &Claim) -> &'a [u8] {
        self.0.data_plane.claimed(claim)
    }

    pub fn max_message(self) -> usize {
        self.0.data_plane.max_message()
    }

    /// Whether some subscriber of the topic reads it from shared memory.
    pub fn has_ring(self, topic: TopicId) -> bool {
        self.0.router().lanes_of(topic).any(|lane| lane.kind() == LaneKind::Ring)
    }

    pub fn backlog(self, topic: TopicId) -> Backlog {
        self.0.router().backlog(topic)
    }

    /// The index of the topic's set of subscribers. Topics with the same set share their lanes, and
    /// so their backlog, for as long as [`Publications::grouping`] stays the same.
    pub fn subscriber_set(self, topic: TopicId) -> usize {
        self.0.router().topics.get(topic).set
    }

    /// Changes whenever topics move between subscriber sets.
    pub fn grouping(self) -> u64 {
        self.0.router().topics.generation()
    }

    /// How many subscriptions are sure to get the topic's next message.
    pub fn subscribers(self, topic: TopicId) -> usize {
        self.0.topic_subscribers(topic).map(|(_, subscriptions)| subscriptions).sum()
    }

    /// The nodes that are sure to get the topic's next message, each with its count of
    /// subscriptions.
    pub fn topic_subscribers(self, topic: TopicId) -> impl Iterator<Item = (NodeId, usize)> + 'a {
        self.0.topic_subscribers(topic)
    }

    /// `None` if the topic retains nothing. Otherwise, whether the topic's history has yet to fill,
    /// so that a feed with no subscriber can add to it and displace nothing.
    pub fn history_has_room(self, topic: TopicId) -> Option<bool> {
        self.0.data_plane.history.as_ref().and_then(|history| history.has_room(topic))
    }

    /// Whether the node is still within `discovery-hold`, giving running subscribers time to join.
    pub fn is_holding(self) -> bool {
        self.0.data_plane.join_delay.is_running()
    }

    /// Whether everything published has been sent once.
    pub fn is_drained(self) -> bool {
        self.0.router().lanes.is_drained()
    }
}
