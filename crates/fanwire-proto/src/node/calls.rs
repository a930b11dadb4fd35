//! The application's calls: publishing, subscribing, and what it measures.

use std::time::Duration;

use super::Node;
use crate::base::ids::{SubscriptionId, TopicId};
use crate::base::time::Time;
use crate::discovery::Record;
use crate::session::publisher::{Backlog, Claim, PublishError, Readiness, TopicError, WhenFull};
use crate::session::subscriber::SubscriptionOptions;
use crate::telemetry::stage::Stage;

impl Node {
    fn after_change(&mut self) {
        self.telemetry.budget =
            self.max_delay.into_iter().chain(self.inbound.shortest_delay()).min();
        let topics = self.outbound.topic_count() as u64;
        self.discovery.set_record(Record {
            publishes: topics > 0,
            subscribes: !self.inbound.interests().is_empty(),
            version: topics + self.inbound.version().0,
        });
    }

    /// `name` must pass [`check_topic`](crate::check_topic). A name always gives the same topic.
    pub fn topic(&mut self, now: Time, name: &str) -> Result<TopicId, TopicError> {
        let topic = self.outbound.topic(self.clock.read(now), name, &mut self.telemetry)?;
        self.after_change();
        Ok(topic)
    }

    /// Numbers a message. A packet that is not full leaves only after [`Node::flush`].
    #[inline]
    pub fn publish(
        &mut self,
        topic: TopicId,
        data: &[u8],
        when_full: WhenFull,
    ) -> Result<Backlog, PublishError> {
        let backlog = self.outbound.publish(topic, data, when_full)?;
        self.telemetry.counters.messages_published += 1;
        Ok(backlog)
    }

    /// Publishes a message if it fits behind its topic's last one, which leaves the backlog light.
    /// Returns false, having done nothing, if it takes [`Node::publish`].
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, data: &[u8]) -> bool {
        let published = self.outbound.extend_run(topic, data);
        self.telemetry.counters.messages_published += u64::from(published);
        published
    }

    /// Publishes and shows a message in one step, if a ring is its only lane and nothing waits
    /// ahead of it. Returns false, having done nothing, if it takes [`Node::publish`].
    #[inline]
    pub fn publish_in_ring(&mut self, topic: TopicId, data: &[u8]) -> bool {
        let published = self.outbound.publish_in_ring(topic, data);
        self.telemetry.counters.messages_published += u64::from(published);
        published
    }

    /// For a message that the application was told is published, and that met
    /// [`PublishError::NoMemory`]: it takes its number, and its subscribers get a loss event.
    pub fn skip_message(&mut self, topic: TopicId) {
        self.outbound.skip_message(topic, &mut self.telemetry);
        self.telemetry.counters.messages_published += 1;
        self.dirty = true;
    }

    pub fn claim(&mut self, topic: TopicId, len: usize) -> Result<Claim, PublishError> {
        self.outbound.claim(topic, len)
    }

    pub fn claimed(&self, claim: &Claim) -> &[u8] {
        self.outbound.claimed(claim)
    }

    pub fn claimed_mut(&mut self, claim: &Claim) -> &mut [u8] {
        self.outbound.claimed_mut(claim)
    }

    pub fn commit(&mut self, claim: Claim) -> Backlog {
        self.telemetry.counters.messages_published += 1;
        self.outbound.commit(claim)
    }

    pub fn abandon(&mut self, claim: Claim) {
        self.outbound.abandon(claim);
    }

    /// Lets what has been published leave, once its batch is large or old enough.
    #[inline]
    pub fn flush(&mut self) {
        self.outbound.flush();
    }

    /// Lets what has been published leave, however small its batch.
    pub fn flush_now(&mut self) {
        self.outbound.flush_now();
    }

    /// Tells the time after [`Backlog::Begun`], so that the wait for a flush can be measured.
    pub fn start_waiting(&mut self, now: Time) {
        self.outbound.start_waiting(self.clock.read(now));
    }

    /// For a feed. After [`Readiness::Later`], run the node once more to set its deadline.
    pub fn readiness(&mut self, now: Time, topic: TopicId) -> Readiness {
        self.outbound.readiness(self.clock.read(now), topic)
    }

    /// `None` if the node retains nothing. Otherwise, whether the topic's history has yet to fill,
    /// so that a feed with no subscriber can add to it and displace nothing.
    pub fn history_has_room(&self, topic: TopicId) -> Option<bool> {
        self.outbound.history_has_room(topic)
    }

    /// Whether there is a latency budget, and so a reason to measure the stages that cost to.
    #[inline]
    pub fn has_budget(&self) -> bool {
        self.telemetry.budget.is_some()
    }

    /// For a stage that only the caller can measure.
    pub fn note_delay(&mut self, now: Time, stage: Stage, delay: Duration) {
        self.telemetry.delay(self.clock.peek(now), stage, delay);
    }

    /// As [`Node::note_delay`], for the longest of several that the caller has judged itself.
    pub fn note_delays(&mut self, now: Time, stage: Stage, longest: Duration, breaches: u64) {
        self.telemetry.delays(self.clock.peek(now), stage, longest, breaches);
    }

    pub fn backlog(&self, topic: TopicId) -> Backlog {
        self.outbound.backlog(topic)
    }

    /// A small number. Topics that have the same share their lanes, and so their backlog, for as
    /// long as [`Node::grouping`] stays the same.
    pub fn subscriber_set(&self, topic: TopicId) -> usize {
        self.outbound.audience(topic)
    }

    pub fn grouping(&self) -> u64 {
        self.outbound.grouping()
    }

    pub fn max_message(&self) -> usize {
        self.outbound.max_message()
    }

    /// The subscriptions that are sure to get the topic's next message.
    pub fn subscribers(&self, topic: TopicId) -> usize {
        self.outbound.subscribers(topic)
    }

    /// The node is still giving running subscribers time to join.
    pub fn is_holding(&self) -> bool {
        self.outbound.is_holding()
    }

    /// Everything published has been sent once.
    pub fn is_drained(&self) -> bool {
        self.outbound.is_drained()
    }

    /// Whether messages have arrived that are not yet in their subscriptions' queues, or were not
    /// when the node closed.
    pub fn has_undelivered(&self) -> bool {
        self.inbound.has_undelivered()
    }

    /// The patterns must pass [`check_pattern`](crate::check_pattern). `None` if the node would
    /// have too many.
    pub fn subscribe(
        &mut self,
        patterns: &[&str],
        options: SubscriptionOptions,
    ) -> Option<SubscriptionId> {
        let subscription = self.inbound.subscribe(patterns, options);
        self.after_change();
        subscription
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.inbound.unsubscribe(subscription);
        self.after_change();
    }
}
