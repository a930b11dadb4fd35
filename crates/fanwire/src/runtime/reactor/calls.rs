//! The reactor's side of the application: its topics and subscriptions, and what it is told.

use fanwire_proto::limits::{MAX_PATTERNS, MAX_TOPICS};
use fanwire_proto::notice;
use fanwire_proto::{
    Counters, Node, Sink, Stage, SubscriptionId, SubscriptionOptions, TopicError, TopicId,
};

use super::{EventStore, Phase, Reactor, now};
use crate::Notice;
use crate::error::{Error, Result, check_topic};
use crate::runtime::event_queue::EventQueueState;

impl Reactor {
    pub fn topic(&mut self, name: &str) -> Result<TopicId> {
        check_topic(name)?;
        if self.phase != Phase::Open {
            return Err(Error::Closed);
        }
        let known = self.node.publications().topic_count();
        let topic = self.node.publish_path().topic(now(), name);
        if let Some(etcd) =
            self.etcd.as_ref().filter(|_| self.node.publications().topic_count() > known)
        {
            etcd.membership.publish(name);
        }
        topic.map_err(|refusal| match refusal {
            TopicError::Closed => Error::Closed,
            TopicError::TooMany => Error::Limit {
                what: "topics",
                limit: MAX_TOPICS,
                remedy: "put part of the name in the message, or open another node",
            },
        })
    }

    pub fn subscribe(
        &mut self,
        patterns: &[&str],
        terms: SubscriptionOptions,
        store: EventStore,
    ) -> Result<SubscriptionId> {
        let network =
            self.network.as_mut().filter(|_| self.phase == Phase::Open).ok_or(Error::Closed)?;
        let subscription = self.node.subscribe(patterns, terms).ok_or(Error::Limit {
            what: "patterns",
            limit: MAX_PATTERNS,
            remedy: "cover many topics with one wildcard",
        })?;
        self.sink.insert(subscription, store, terms.passive || terms.max_delay.is_some());
        self.etcd.iter().for_each(|etcd| etcd.membership.subscribe(subscription, patterns));
        self.capped_buffer.take().into_iter().for_each(|notice| network.sockets.notice(notice));
        Ok(subscription)
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        if let Some(inbox) = self.sink.remove(subscription) {
            note_waits(&mut self.node, inbox.state());
        }
        self.node.unsubscribe(subscription);
        self.etcd.iter().for_each(|etcd| etcd.membership.unsubscribe(subscription));
    }

    /// Wakes the subscribers that have new events, and returns whether there were any.
    pub fn notify_subscribers(&mut self) -> bool {
        self.sink.notify_written()
            | self.wake_service_waiters()
            | std::mem::take(&mut self.has_posted)
    }

    pub fn wake_all_subscribers(&self) {
        self.sink.iter().for_each(|(_, inbox)| inbox.state().arrived.notify());
        self.views.posted.notify();
        self.service_hub.wakeup.notify();
    }

    pub fn has_events(&self) -> bool {
        self.sink.iter().any(|(_, inbox)| !inbox.is_empty() && !inbox.state().is_abandoned())
            || self.views.has_views()
            || self.sink.services.has_events()
    }

    /// Takes over what the subscribers have measured of their own queues.
    fn collect_waits(&mut self) {
        self.sink.iter().for_each(|(_, inbox)| note_waits(&mut self.node, inbox.state()));
    }

    pub fn counters(&mut self) -> Counters {
        self.collect_waits();
        let mut counters = self.node.stats().all_counters();
        self.sink.correct(&mut counters);
        counters
    }

    pub fn notice(&mut self, notice: Notice) {
        self.node.reporter().notice(now(), notice);
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.collect_waits();
        if let Some(network) = &mut self.network {
            network
                .sockets
                .notices
                .drain(..)
                .for_each(|notice| self.node.reporter().notice(now(), notice));
        }
        if let Some(size) = self.publish_queue.as_mut().and_then(|queue| queue.skipped_size.take())
        {
            self.notice(notice::message_discarded(size));
        }
        self.node.next_incident().map(Notice::from)
    }
}

fn note_waits(node: &mut Node, inbox: &EventQueueState) {
    let (longest, breaches) = inbox.take_waits();
    node.reporter().delays(now(), Stage::ApplicationQueue, longest, breaches);
}
