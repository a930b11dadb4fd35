//! Delivers one publisher's messages to the subscriptions that match their topics.

use std::ops::Range;
use std::time::Duration;

use super::context::DeliveryContext;
use super::messages::{Messages, Spilled};
use super::pending_events::PendingEvents;
use super::sink::EndReason;
use super::stream::{StallPolicy, Stream, StreamOrigin};
use super::subscriptions::{FullQueueAction, Subscriptions};
use super::table::{StreamTable, TopicStreams};
use crate::base::budget::{Budget, Shortage};
use crate::base::config::Transport;
use crate::base::ids::{LaneId, NodeId, SubscriptionId, TopicId, Version};
use crate::lane::rx::ReadResult;
use crate::telemetry::{Notice, Telemetry};
use crate::wire::Fragment;

/// The order in which a reader goes through a lane, which decides the streams that it serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryOrder {
    /// In packet order, for every stream.
    InOrder,
    /// As packets arrive, for the streams that take messages in any order.
    Arrival,
    /// In packet order but past gaps of this age, for the streams with this `max_delay`.
    MaxDelay(Duration),
}

/// The streams of one publisher. They outlive its sessions.
#[derive(Debug)]
pub(crate) struct Streams {
    pub publisher: NodeId,
    pub table: StreamTable,
    /// A subscription that is not passive has lost messages in this session, for want of polling
    /// or of memory. Each status tells the publisher.
    pub dropped_as_slow: bool,
    /// The subscriptions up to this version had streams whose positions have been forgotten.
    pub forgotten: Version,
    /// The subscriptions up to this version have been matched against every topic.
    applied_version: Version,
    pending: PendingEvents,
    policy: StallPolicy,
    /// The publisher's End frame has arrived, though it may not have been read yet.
    is_end_announced: bool,
    /// The end event that the streams have delivered or are to deliver.
    ending: Option<EndReason>,
}

impl Streams {
    /// `overhead` is charged to `budget` for the publisher's other state, while it has a stream.
    pub fn new(publisher: NodeId, budget: &Budget, overhead: usize) -> Self {
        Self {
            publisher,
            table: StreamTable::new(budget, overhead),
            dropped_as_slow: false,
            forgotten: Version::default(),
            applied_version: Version::default(),
            pending: PendingEvents::default(),
            policy: StallPolicy::default(),
            is_end_announced: false,
            ending: None,
        }
    }

    pub fn applied_version(&self) -> Version {
        self.applied_version
    }

    pub fn wants(&self, topic: TopicId) -> bool {
        self.table.topics.get(topic).is_some()
    }

    #[inline]
    pub fn has_pending_events(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Whether any stream awaits a replay, or has live messages buffered behind one.
    pub fn is_merging(&self) -> bool {
        self.table.topics.values().flat_map(|topic| &topic.streams).any(Stream::is_merging)
    }

    pub fn is_end_announced(&self) -> bool {
        self.is_end_announced
    }

    pub fn get_mut(
        &mut self,
        topic: TopicId,
        subscription: SubscriptionId,
    ) -> Option<(&mut Stream, StreamOrigin<'_>)> {
        let topic = self.table.topics.get_mut(topic)?;
        let index = topic.index_of(subscription)?;
        let origin = StreamOrigin { publisher: self.publisher, topic: &topic.name };
        Some((&mut topic.streams[index], origin))
    }

    /// Makes sure that a subscription has a stream of a topic, of which the publisher retains the
    /// messages `retained`. A new stream begins at `start`. Returns whether the stream is new.
    pub fn open(
        &mut self,
        (id, name): (TopicId, &str),
        subscription: SubscriptionId,
        start: u64,
        retained: Range<u64>,
        subscriptions: &Subscriptions,
        telemetry: &mut Telemetry,
    ) -> bool {
        let options = subscriptions.options(subscription);
        // An applied subscription has a stream of every topic that existed then. So this topic is
        // younger than the subscription, and all of its messages are owed.
        let owes_all = subscription.first_version() <= self.applied_version;
        let start = if owes_all { 1 } else { start };
        let is_new = self.table.insert((id, name), subscription, options, start) == Some(true);
        let (publisher, asked) = (self.publisher, options.history);
        let (first, retained) = (retained.start, retained.end - retained.start);
        if is_new && !owes_all && first > 1 && retained < asked {
            telemetry.short_histories.report(publisher, subscription, || Notice::HistoryCutShort {
                publisher,
                topic: name.into(),
                asked,
                retained,
                first,
            });
        }
        is_new
    }

    /// Whether `bind_topic` has the memory that it needs. If not, the frame that names the topic
    /// must wait.
    pub fn can_bind_topic(
        &mut self,
        (id, name): (TopicId, &str),
        version: Version,
        cx: &DeliveryContext,
    ) -> bool {
        if self.table.has_room() {
            self.table.full_since = None;
            return true;
        }
        let needs_no_stream = cx.subscriptions.interests().matching(name).all(|interest| {
            interest.subscription.first_version() > version
                || self.table.get(id, interest.subscription).is_some()
        });
        if !needs_no_stream {
            self.table.full_since.get_or_insert(cx.lane.now);
        }
        needs_no_stream
    }

    /// Learns a topic's name and next sequence number, and opens a stream for each subscription up
    /// to `version` that matches it. Returns whether an applied subscription had missed the topic.
    pub fn bind_topic(
        &mut self,
        (id, name): (TopicId, &str),
        next: u64,
        version: Version,
        cx: &mut DeliveryContext,
    ) -> bool {
        let mut was_missed = false;
        for interest in cx.subscriptions.interests().matching(name) {
            let subscription = interest.subscription;
            if subscription.first_version() <= version {
                let telemetry = &mut *cx.lane.telemetry;
                let is_new = self.open(
                    (id, name),
                    subscription,
                    next,
                    next..next,
                    cx.subscriptions,
                    telemetry,
                );
                was_missed |= is_new && subscription.first_version() <= self.applied_version;
            }
        }
        self.skip_to(id, next, cx);
        was_missed
    }

    /// No message of a topic below `next` will come, so the streams that lack one have lost it.
    #[cold]
    pub fn skip_to(&mut self, id: TopicId, next: u64, cx: &mut DeliveryContext) {
        if let Some(topic) = self.table.topics.get_mut(id) {
            topic.passed = topic.passed.max(next);
            flush_streams((self.publisher, id), topic, None, &mut self.pending, cx);
        }
    }

    /// Delivers messages to the streams that `order` serves. If one stream blocks them, the lane
    /// offers them again later, and the other streams drop them as duplicates.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        messages: Messages<'_>,
        order: DeliveryOrder,
        transport: Transport,
        cx: &mut DeliveryContext,
    ) -> ReadResult {
        let (id, Range { start, end }) = (messages.topic(), messages.seqs());
        let Some(topic) = self.table.topics.get_mut(id) else { return ReadResult::Consumed };
        let origin = StreamOrigin { publisher: self.publisher, topic: &topic.name };
        let (mut is_blocked, mut is_dropped) = (false, false);
        for stream in topic.streams.iter_mut().filter(|stream| stream.lacks(start..end)) {
            let is_ready = match order {
                _ if stream.is_merging() => false,
                DeliveryOrder::InOrder => stream.advance_to(origin, start, cx),
                DeliveryOrder::Arrival => stream.options.arrival,
                DeliveryOrder::MaxDelay(delay) => {
                    stream.options.max_delay == Some(delay) && stream.advance_to(origin, start, cx)
                }
            };
            let is_taken = is_ready && stream.deliver(origin, messages, transport, cx);
            // The in-order reader will offer again whatever a reader ahead of it fails to deliver.
            if is_taken || order != DeliveryOrder::InOrder {
                continue;
            }
            let action = if cx.subscriptions.merge_accounts.is_merging(stream.subscription) {
                match stream.deliver_behind_replay(origin, (messages, transport), self.policy, cx) {
                    Some(action) => action,
                    None => continue,
                }
            } else {
                let (now, max_stall) = (cx.lane.now, self.policy.max_stall);
                cx.subscriptions.on_full_queue(now, stream.subscription, max_stall, cx.sink)
            };
            if action == FullQueueAction::Block {
                is_blocked = true;
            } else {
                self.pending.add(id, stream);
            }
            is_dropped |= action == FullQueueAction::DropAsSlow;
        }
        if is_blocked {
            return ReadResult::Blocked;
        }
        if order == DeliveryOrder::InOrder {
            topic.passed = topic.passed.max(end);
        }
        if is_dropped {
            self.dropped_as_slow |= !(self.policy.spills && spill(topic, messages, transport, cx));
        }
        ReadResult::Consumed
    }

    /// Reports as lost the message of a fragment, which there is no memory to reassemble.
    #[cold]
    pub fn lose_message(&mut self, fragment: &Fragment<'_>, cx: &mut DeliveryContext) {
        let &Fragment { topic: id, seq, total, .. } = fragment;
        cx.lane.telemetry.report_shortage(cx.lane.now, self.publisher, Shortage::Message(total));
        let Some(topic) = self.table.topics.get(id) else { return };
        let is_owed = |stream: &Stream| !stream.options.passive && stream.lacks(seq..seq + 1);
        self.dropped_as_slow |= topic.streams.iter().any(is_owed);
        self.skip_to(id, seq + 1, cx);
    }

    /// Reports as lost the retained messages that were to come on the lanes that are over.
    pub fn give_up_replays(&mut self, is_over: impl Fn(LaneId) -> bool, cx: &mut DeliveryContext) {
        for (id, topic) in self.table.topics.iter_mut() {
            let mut has_lost = false;
            for stream in &mut topic.streams {
                has_lost |= stream.give_up_replay(u64::MAX, &is_over);
            }
            if has_lost {
                flush_streams((self.publisher, id), topic, self.ending, &mut self.pending, cx);
            }
        }
    }

    /// Delivers the events that are due on one topic's streams.
    pub fn flush_topic(&mut self, id: TopicId, cx: &mut DeliveryContext) {
        if let Some(topic) = self.table.topics.get_mut(id) {
            flush_streams((self.publisher, id), topic, self.ending, &mut self.pending, cx);
        }
    }

    /// Delivers the pending events, as far as the queues have room.
    pub fn flush_pending(&mut self, cx: &mut DeliveryContext) {
        self.pending.drain(|subscription, id| {
            let Some(topic) = self.table.topics.get_mut(id) else { return true };
            let Some(index) = topic.index_of(subscription) else { return true };
            let origin = StreamOrigin { publisher: self.publisher, topic: &topic.name };
            let stream = &mut topic.streams[index];
            stream.has_pending_events =
                !stream.flush_pending(origin, topic.passed, self.ending, cx);
            !stream.has_pending_events
        });
    }

    /// A new session has begun, so a time-out that is still pending need not be delivered.
    pub fn on_session_opened(&mut self, max_stall: Option<Duration>) {
        self.ending.take_if(|reason| *reason == EndReason::Timeout);
        self.policy = StallPolicy { max_stall, spills: self.is_end_announced };
        (self.dropped_as_slow, self.table.full_since) = (false, None);
    }

    /// A barrier is complete, and has listed every topic of the subscriptions up to `version`.
    pub fn on_barrier_complete(&mut self, version: Version) {
        self.applied_version = self.applied_version.max(version);
        self.table.drop_saved(version);
    }

    /// The publisher is closing, and leaves once everything is acknowledged. It would never hear
    /// of a later drop, and its remaining messages are finite, so they are spilled instead.
    pub fn on_end_announced(&mut self) {
        (self.is_end_announced, self.policy.spills) = (true, true);
    }

    /// Until the next session no full queue is waited for: its messages are spilled, or else lost.
    pub fn stop_waiting(&mut self) {
        self.policy = StallPolicy { max_stall: Some(Duration::ZERO), spills: true };
    }

    /// Ends every stream.
    pub fn end(&mut self, reason: EndReason, cx: &mut DeliveryContext) {
        if reason == EndReason::Timeout {
            self.give_up_replays(|_| true, cx);
        }
        // Only a time-out can be replaced by another reason.
        if self.ending.is_some_and(|known| known != EndReason::Timeout && known != reason) {
            return;
        }
        self.ending = Some(reason);
        for (id, topic) in self.table.topics.iter_mut() {
            topic.streams.iter_mut().for_each(|stream| self.pending.add(id, stream));
        }
        self.flush_pending(cx);
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.pending.forget(subscription);
        self.table.remove(subscription);
    }

    /// Whether every stream has delivered its end, and the table has yet to be compacted.
    pub fn can_compact(&self) -> bool {
        self.ending.is_some() && !self.has_pending_events() && self.table.bytes() > 0
    }

    /// Frees the streams, and keeps only their positions.
    pub fn compact(&mut self) {
        self.table.compact(self.ending);
        self.pending = PendingEvents::default();
    }

    /// After `compact`: no subscription later than this version has had a message of the publisher.
    pub fn last_subscription(&self) -> Version {
        self.table.last_saved().max(self.forgotten)
    }
}

/// Delivers the events that are due on a topic's streams, and lists in `pending` each stream whose
/// queue fills up first.
fn flush_streams(
    (publisher, id): (NodeId, TopicId),
    topic: &mut TopicStreams,
    ending: Option<EndReason>,
    pending: &mut PendingEvents,
    cx: &mut DeliveryContext,
) {
    let origin = StreamOrigin { publisher, topic: &topic.name };
    for stream in &mut topic.streams {
        if !stream.flush_pending(origin, topic.passed, ending, cx) {
            pending.add(id, stream);
        }
    }
}

/// Copies the messages for each stream that lacks them and is not passive. Returns whether there
/// was memory for all the copies.
#[cold]
fn spill(
    topic: &mut TopicStreams,
    messages: Messages<'_>,
    transport: Transport,
    cx: &DeliveryContext,
) -> bool {
    let is_owed = |stream: &&mut Stream| {
        stream.lacks(messages.seqs())
            && !stream.is_merging()
            && !cx.subscriptions.options(stream.subscription).passive
    };
    topic.streams.iter_mut().filter(is_owed).all(|stream| {
        let spilled = Spilled::new(messages, transport, &cx.budgets.last_messages);
        spilled.map(|spilled| stream.spilled.push_back(spilled)).is_some()
    })
}
