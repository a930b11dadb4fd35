//! The duty cycle. Whoever holds the reactor's lock runs it.
//!
//! A cycle reads the rings and the sockets into the protocol, takes what the application has
//! published, fires the timers and sends, and last calls the feeds for the room that is left.

use std::sync::Arc;
use std::time::Duration;

use fanwire_proto::limits::{MAX_PATTERNS, MAX_POLICIES, MAX_TOPICS};
use fanwire_proto::{
    Counters, Node, Notice, PublishError, Sink, SubscriptionId, SubscriptionOptions, Time,
    TopicError, TopicId,
};
use fanwire_sys::{BufferMut, Epoll, PollSet, Ready, Waker};

use super::config::{identity, protocol_config};
use super::feeds::Feeds;
use super::heap_trimmer::HeapTrimmer;
use super::membership::ViewSource;
use super::queues::publish_queue::PublishReader;
use super::services::ServiceHost;
use super::shutdown::{Outcome, Phase, Shutdown};
use super::sink::{EventStore, SubscriptionSink};
use crate::error::{Error, Result, check_topic};
use crate::io::clock::now;
use crate::io::interface_info::CurrentInterface;
use crate::io::{NodeIo, lend_buffer};
use crate::settings::{Policy, Settings};

/// How often memory that has not been needed is freed.
const RECLAIM_INTERVAL: Duration = Duration::from_secs(5);

/// Enough reads to empty a ring of the largest size that is kept for a reader which has not stopped.
const MAX_LAST_READS: usize = 256;

const TOO_MANY_PATTERNS: Error = Error::Limit {
    what: "patterns",
    limit: MAX_PATTERNS,
    remedy: "cover many topics with one wildcard",
};

const UNSUBSCRIBED: Error = Error::Conflict(
    "the subscription has ended; change its patterns only while its subscriber is open",
);

fn topic_error(error: TopicError) -> Error {
    match error {
        TopicError::Closed => Error::Closed,
        TopicError::TooMany => Error::Limit {
            what: "topics",
            limit: MAX_TOPICS,
            remedy: "put part of the name in the message, or open another node",
        },
        TopicError::TooManyPolicies => Error::Limit {
            what: "different policies",
            limit: MAX_POLICIES,
            remedy: "give more of its topics the same policy, or open another node",
        },
        TopicError::OtherPolicy(_) => Error::Conflict(
            "the topic has another policy, and keeps its first; give all its publishers the same",
        ),
    }
}

#[derive(Debug)]
pub(crate) struct Reactor {
    /// The protocol.
    pub node: Node,
    /// `None` once the node has stopped.
    io: Option<NodeIo>,
    /// What the application publishes. Only a node on its own thread has this queue.
    pub publish_queue: Option<PublishReader>,
    pub feeds: Feeds,
    /// The node has had a feed or a live object of the application's, whose code a cycle may run.
    pub has_callbacks: bool,
    /// Where the protocol delivers to.
    pub sink: SubscriptionSink,
    pub view_source: ViewSource,
    /// One for each network, as the application sees them.
    pub interfaces: Arc<[CurrentInterface]>,
    shutdown: Shutdown,
    /// The last duty cycle found that messages have lately come through rings alone.
    pub is_rings_only: bool,
    heap_trimmer: HeapTrimmer,
    reclaim_due: Time,
    /// When the sockets were last read, which is the time of the last duty cycle.
    pub last_read: Time,
}

/// The duty cycle.
impl Reactor {
    /// Runs one duty cycle. `ready` is the result of a wait, if there was one. With `flush`,
    /// packets leave even if more messages were promised for them. Returns whether another cycle
    /// is needed at once.
    #[inline]
    pub fn do_work(&mut self, ready: Option<&PollSet>, flush: bool) -> bool {
        let Some(io) = &mut self.io else { return false };
        let now = now();
        (self.last_read, self.sink.now) = (now, now);
        let rings_have_more = self.node.read_rings(now, &mut self.sink);
        let read = io.read(now, ready, &mut self.node, &mut self.sink);
        let has_unread = rings_have_more || read.has_more;
        self.is_rings_only = read.is_rings_only;
        if let Some(queue) = &mut self.publish_queue {
            queue.drain_into(now, &mut self.node);
        } else if now < self.reclaim_due && self.is_idle(now) {
            // Most cycles of a spinning node end here, the cycle that brings a message included.
            return has_unread;
        }
        self.send_all(now, flush) || has_unread
    }

    /// Whether the next duty cycle may close the node, or free memory.
    pub fn has_slow_work(&self, now: Time) -> bool {
        !self.shutdown.is_open() || now >= self.reclaim_due
    }

    /// Runs a duty cycle for a thread that some socket has woken, and that only wants what has
    /// come. Returns whether another cycle is needed at once.
    pub fn receive(&mut self, now: Time, ready: &[Ready]) -> bool {
        let Some(io) = &mut self.io else { return false };
        (self.last_read, self.sink.now) = (now, now);
        let has_unread = self.node.read_rings(now, &mut self.sink)
            | io.read_after_wake(now, ready, &mut self.node, &mut self.sink);
        let is_idle = self.publish_queue.as_ref().is_none_or(PublishReader::is_idle);
        (!(is_idle && self.is_idle(now)) && self.send_queued(now)) || has_unread
    }

    /// Runs a duty cycle that reads no socket. Returns whether another is needed at once.
    pub fn send_queued(&mut self, now: Time) -> bool {
        if let Some(queue) = &mut self.publish_queue {
            queue.drain_into(now, &mut self.node);
        }
        self.send_all(now, true)
    }

    /// The second half of a duty cycle. Returns whether more could be sent at once.
    #[inline]
    fn send_all(&mut self, now: Time, flush: bool) -> bool {
        if flush {
            self.node.publish_path().flush();
        }
        let mut has_unsent = self.send(now);
        if !self.feeds.is_idle() {
            has_unsent |= self.serve_feeds();
        }
        if let Some(queue) = &mut self.publish_queue {
            has_unsent |= queue.after_send(now, &mut self.node);
        }
        if self.shutdown.phase == Phase::Draining && self.has_published_all() {
            self.shutdown.phase = Phase::Closing;
            self.end_streams(self.is_cut_short());
            has_unsent = true;
        }
        if now >= self.reclaim_due {
            self.reclaim(now);
        }
        has_unsent
    }

    /// Fires the timers and sends one batch. Returns whether more could be sent at once.
    #[inline]
    pub fn send(&mut self, now: Time) -> bool {
        let Self { io: Some(io), node, sink, view_source, .. } = self else { return false };
        if io.before_send(now, node) {
            view_source.etcd.iter().for_each(|etcd| etcd.update_addresses(node));
        }
        view_source.before_send(node);
        sink.now = now;
        sink.report_shortages(node);
        sink.services.run(now, node, io);
        let has_more = node.run(now, &mut io.sockets, sink);
        io.after_send(now, node);
        view_source.after_send(node);
        if node.closed().is_some() {
            self.stop();
        }
        has_more
    }

    /// Returns whether another duty cycle is needed at once.
    fn serve_feeds(&mut self) -> bool {
        if self.is_stopped() {
            return false;
        }
        let now = now();
        let served = self.feeds.serve(now, !self.shutdown.is_open(), &mut self.node);
        self.node.publish_path().flush();
        // Even with nothing new, this sets the timers that a waiting feed needs.
        self.send(now) || (served && !self.feeds.is_idle())
    }

    /// Whether the second half of a duty cycle would do nothing.
    #[inline]
    pub fn is_idle(&mut self, now: Time) -> bool {
        self.io.as_ref().is_some_and(|io| io.is_idle(now))
            && self.shutdown.is_open()
            && self.feeds.is_idle()
            && self.sink.services.is_idle(now)
            && self.view_source.is_idle()
            && self.node.is_idle(now)
    }

    #[cold]
    fn reclaim(&mut self, now: Time) {
        self.reclaim_due = now + RECLAIM_INTERVAL;
        self.publish_queue.iter().for_each(PublishReader::reclaim);
        self.io.iter_mut().for_each(|io| io.sockets.reclaim());
        self.sink.reclaim(now, &mut self.node);
        self.heap_trimmer.trim_after_release(&mut self.node);
        while let Some(subscription) = self.sink.any_abandoned() {
            self.unsubscribe(subscription);
        }
    }
}

/// Sleeping and waking.
impl Reactor {
    /// Whether an application thread has left work for the next duty cycle.
    pub fn has_work(&self) -> bool {
        self.feeds.any_newly_ready()
            || self.publish_queue.as_ref().is_some_and(PublishReader::has_work)
    }

    /// Asks the rings' writers for a wake-up, and returns until when the node may sleep if nothing
    /// arrives.
    pub fn prepare_sleep(&mut self) -> Time {
        // Without a thread of the node's own, it is the application that goes to sleep.
        if self.publish_queue.is_none() {
            self.node.direct_reads().end();
        }
        let mut deadline = self.node.deadline().min(self.reclaim_due);
        if let Some(io) = &mut self.io {
            io.expect_sleep();
            deadline = deadline.min(io.deadline()).min(self.sink.services.deadline());
        }
        if self.node.prepare_sleep() { deadline } else { Time::ZERO }
    }

    /// Copies the descriptors to sleep on, with the waker first.
    pub fn copy_descriptors(&self, into: &mut PollSet) {
        if let Some(io) = &self.io {
            into.clone_from(io.descriptors());
        }
    }

    pub fn epoll(&mut self) -> Result<Arc<Epoll>> {
        let io = self.io.as_mut().ok_or(Error::Closed)?;
        io.epoll().map_err(Error::io("make a descriptor to wait on"))
    }

    /// Moves the sockets into these epoll sets alone. Returns whether they are in any.
    pub fn set_epolls(&mut self, sets: &[Arc<Epoll>]) -> bool {
        self.io.as_mut().is_some_and(|io| io.set_epolls(sets))
    }

    pub fn links_epoll(&self) -> Option<Arc<Epoll>> {
        self.io.as_ref().map(NodeIo::links_epoll)
    }

    pub fn has_links(&self) -> bool {
        self.io.as_ref().is_some_and(NodeIo::has_links)
    }

    /// Wakes the threads whose handles have new events, and returns whether any handle has.
    pub fn notify_waiters(&mut self) -> bool {
        self.sink.notify_waiters() | self.view_source.take_posted()
    }

    /// Wakes every thread that waits on a handle, as the node has stopped.
    pub fn wake_all(&self) {
        self.sink.wake_all();
        self.view_source.views.posted.notify();
    }

    /// Whether any handle has an event that the application has not taken.
    pub fn has_events(&self) -> bool {
        self.sink.has_events() || self.view_source.views.has_views()
    }
}

/// The application's calls.
impl Reactor {
    /// Finds or makes a topic. A new one gets `policy`, and from `settings` what that leaves out.
    pub fn topic(&mut self, name: &str, policy: &Policy, settings: &Settings) -> Result<TopicId> {
        check_topic(name)?;
        self.check_open()?;
        let publications = self.node.publications();
        if let Some(topic) = publications.find(name) {
            if !policy.is_empty() {
                settings.check_unchanged(name, publications.policy(topic), policy)?;
            }
            return Ok(topic);
        }
        let topic = match settings.topic_policy(name, policy)? {
            Some(policy) => self.node.publish_path().topic_with(now(), name, &policy),
            None => self.node.publish_path().topic(now(), name),
        };
        let topic = topic.map_err(topic_error)?;
        self.view_source.etcd.iter().for_each(|etcd| etcd.publish(name));
        Ok(topic)
    }

    /// Admits a large message, and lends a buffer for it if the topic has a ring with one to spare.
    pub fn lend_buffer(
        &mut self,
        topic: TopicId,
        len: usize,
    ) -> Result<Option<BufferMut>, PublishError> {
        let ring = self.node.publish_path().ring_for_buffer(topic, len)?;
        Ok(ring.and_then(|(ring, needs)| lend_buffer(ring, len, needs)))
    }

    pub fn check_open(&self) -> Result<()> {
        if self.shutdown.is_open() { Ok(()) } else { Err(Error::Closed) }
    }

    pub fn subscribe(
        &mut self,
        patterns: &[&str],
        options: SubscriptionOptions,
        store: EventStore,
    ) -> Result<SubscriptionId> {
        let io = self.io.as_mut().filter(|_| self.shutdown.is_open()).ok_or(Error::Closed)?;
        let subscription = self.node.subscribe(patterns, options).ok_or(TOO_MANY_PATTERNS)?;
        self.sink.insert(subscription, store, options.passive || options.max_delay.is_some());
        self.view_source.etcd.iter().for_each(|etcd| etcd.add_patterns(subscription, patterns));
        // The size of the receive buffer matters only once the node subscribes.
        if let Some(notice) = io.capped_buffer.take() {
            self.node.telemetry_writer().notice(now(), notice);
        }
        Ok(subscription)
    }

    pub fn add_patterns(&mut self, subscription: SubscriptionId, patterns: &[&str]) -> Result<()> {
        self.check_subscribed(subscription)?;
        if !self.node.add_patterns(subscription, patterns) {
            return Err(TOO_MANY_PATTERNS);
        }
        self.view_source.etcd.iter().for_each(|etcd| etcd.add_patterns(subscription, patterns));
        Ok(())
    }

    /// Returns how many of the patterns the subscription had.
    pub fn remove_patterns(
        &mut self,
        subscription: SubscriptionId,
        patterns: &[&str],
    ) -> Result<usize> {
        self.check_subscribed(subscription)?;
        self.view_source.etcd.iter().for_each(|etcd| etcd.remove_patterns(subscription, patterns));
        self.sink.on_patterns_removed(subscription);
        Ok(self.node.remove_patterns(subscription, patterns))
    }

    fn check_subscribed(&self, subscription: SubscriptionId) -> Result<()> {
        self.check_open()?;
        if self.sink.contains(subscription) { Ok(()) } else { Err(UNSUBSCRIBED) }
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.sink.remove(subscription, &mut self.node);
        self.node.unsubscribe(subscription);
        self.view_source.etcd.iter().for_each(|etcd| etcd.unsubscribe(subscription));
    }

    #[cfg(feature = "services")]
    pub fn services(&mut self) -> (&mut ServiceHost, &mut Node) {
        (&mut self.sink.services, &mut self.node)
    }

    pub fn counters(&mut self) -> Counters {
        self.sink.report_delays(&mut self.node);
        let mut counters = self.node.stats().all_counters();
        self.sink.correct(&mut counters);
        counters
    }

    pub fn next_notice(&mut self) -> Option<Notice> {
        self.sink.report_delays(&mut self.node);
        self.node.next_incident().map(Notice::from)
    }

    /// Whether everything that was accepted has been sent once.
    pub fn is_drained(&self) -> bool {
        self.has_drained_queues() && self.node.publications().is_drained()
    }
}

/// Opening and closing.
impl Reactor {
    /// `waker` ends a sleep on the node's descriptors.
    pub fn open(settings: &Settings, waker: &Waker) -> Result<Self> {
        let identity = identity()?;
        let mut io = NodeIo::open(settings, identity.id, waker)?;
        let config = protocol_config(settings, &io)?;
        let mut node = Node::new(&config, identity, now());
        io.sockets.set_budget(node.budget().share(config.memory / 4));
        io.report_notices(now(), &mut node);
        // The seeds' addresses reach the protocol only in the first duty cycle.
        node.discovery_mut().set_unresolved_seeds(!settings.peers.is_empty());
        Ok(Self {
            sink: SubscriptionSink::new(ServiceHost::new(&config, &node, settings.queue)),
            view_source: ViewSource::start(settings, &mut node, waker)?,
            interfaces: io.interface_infos.clone(),
            node,
            io: Some(io),
            publish_queue: None,
            feeds: Feeds::default(),
            has_callbacks: false,
            shutdown: Shutdown::default(),
            is_rings_only: false,
            heap_trimmer: HeapTrimmer::default(),
            reclaim_due: Time::ZERO,
            last_read: Time::ZERO,
        })
    }

    /// Stops taking input. The streams end once what has been accepted is published.
    pub fn begin_closing(&mut self, aborted: bool) {
        self.shutdown.begin(aborted);
        self.sink.services.close();
    }

    /// The node then leaves its publishers, so it first takes what their rings hold for it.
    fn end_streams(&mut self, aborted: bool) {
        self.node.direct_reads().end();
        let mut reads = 0..MAX_LAST_READS;
        while self.node.read_rings(now(), &mut self.sink) && reads.next().is_some() {}
        self.node.end(now(), aborted);
    }

    /// Whether the application's input was cut short, so that the streams must end as aborted.
    fn is_cut_short(&self) -> bool {
        self.shutdown.aborted || self.feeds.has_failed
    }

    /// Whether the protocol has been given every message that the application handed over.
    fn has_drained_queues(&self) -> bool {
        self.publish_queue.as_ref().is_none_or(PublishReader::is_empty)
            && self.sink.services.is_drained()
    }

    fn has_published_all(&self) -> bool {
        self.has_drained_queues() && self.feeds.is_idle() && !self.node.publications().is_holding()
    }

    /// Ends the streams where they are, tells the other nodes that this node leaves, and closes
    /// the sockets.
    pub fn stop(&mut self) {
        let Some(mut io) = self.io.take() else { return };
        self.shutdown.phase = Phase::Closing;
        let unsent_by_feeds = self.feeds.unsent(&self.node);
        let dropped_with_feeds = self.feeds.clear();
        if let Some(etcd) = &self.view_source.etcd {
            etcd.leave();
            etcd.apply_changes(&mut self.node);
        }
        let unsent =
            unsent_by_feeds + self.publish_queue.as_mut().map_or(0, PublishReader::discard);
        let unallocated = self.publish_queue.as_ref().map_or(0, |queue| queue.unallocated);
        self.shutdown.discarded = unsent + dropped_with_feeds + unallocated;
        // A message with no sequence number is in no loss event, so only the end can tell of it.
        self.end_streams(self.is_cut_short() || unsent > 0);
        self.node.run(now(), &mut io.sockets, &mut self.sink);
        self.node.stop(&mut io.sockets);
        io.report_notices(now(), &mut self.node);
    }

    pub fn is_stopped(&self) -> bool {
        self.io.is_none()
    }

    pub fn outcome(&self) -> Outcome {
        self.shutdown.outcome(&self.node)
    }
}
