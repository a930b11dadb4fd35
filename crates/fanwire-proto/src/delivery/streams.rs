//! Delivers one publisher's messages to the subscriptions that match their topics.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::context::DeliveryContext;
use super::full_queue::{FullQueueAction, Refusal, StallPolicy};
use super::messages::Messages;
use super::pending_events::PendingEvents;
use super::scope::LaneScope;
use super::sink::EndReason;
use super::stream::{Stream, StreamOrigin};
use super::subscriptions::{SubscriptionOptions, Subscriptions};
use super::table::{StreamTable, TopicStreams};
use crate::base::budget::{Budget, Shortage};
use crate::base::config::Transport;
use crate::base::ids::{LaneId, NodeId, SubscriptionId, TopicId, Version};
use crate::base::interests::Interest;
use crate::lane::rx::ReadResult;
use crate::telemetry::Notice;
use crate::wire::{Fragment, Welcome};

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

/// How some messages have been read from their lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading<'a> {
    pub scope: &'a LaneScope,
    pub order: DeliveryOrder,
    /// The transport that the counters credit with the messages.
    pub transport: Transport,
    /// The subscriptions with a `max_delay` up to this have been given later packets already, so the
    /// messages would reach them out of order.
    pub overtaken: Option<Duration>,
}

/// The versions of the patterns by which a barrier lists topics.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TopicListing {
    /// The topics are those of the patterns that were added after `since`, up to `version`.
    pub since: Version,
    pub version: Version,
    /// Earlier barriers have matched the patterns up to this version against every topic.
    pub applied: Version,
}

/// What has named a topic.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Announcer<'a> {
    /// A Bind frame in this lane.
    Lane(&'a LaneScope),
    Barrier(TopicListing),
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
    /// The patterns up to this version have been matched against every topic.
    applied_version: Version,
    /// The same for the topics of each order group that is ahead of that.
    applied_ahead: BTreeMap<u8, Version>,
    /// Full queues are no longer waited for, whatever a topic's `max-stall`.
    has_stopped_waiting: bool,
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
            applied_ahead: BTreeMap::new(),
            has_stopped_waiting: false,
            pending: PendingEvents::default(),
            policy: StallPolicy::default(),
            is_end_announced: false,
            ending: None,
        }
    }

    pub fn applied_version(&self) -> Version {
        self.applied_version
    }

    pub fn applied_in(&self, order_group: u8) -> Version {
        self.applied_ahead.get(&order_group).copied().unwrap_or(self.applied_version)
    }

    /// Whether a subscription that a lane serves has a stream of the topic.
    pub fn wants(&self, topic: TopicId, scope: &LaneScope) -> bool {
        let mut streams = self.table.topics.get(topic).into_iter().flat_map(|topic| &topic.streams);
        streams.any(|stream| scope.serves(stream.subscription))
    }

    /// The name of a message's topic, if the message is the next event of a subscription's stream.
    #[inline]
    pub fn expects(&self, id: TopicId, seq: u64, subscription: SubscriptionId) -> Option<&str> {
        let topic = self.table.topics.get(id)?;
        topic.streams[topic.index_of(subscription)?].expects(seq).then_some(&topic.name)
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

    #[inline]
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
        interest @ Interest { subscription, added, .. }: Interest,
        start: u64,
        retained: Range<u64>,
        applied: Version,
        cx: &mut DeliveryContext,
    ) -> bool {
        let (options, telemetry) = (cx.subscriptions.options(subscription), &mut cx.lane.telemetry);
        // An applied pattern has a stream of every topic that existed then. So this topic is
        // younger than the pattern, and all of its messages are owed.
        let owes_all = added <= applied;
        let start = if owes_all { 1 } else { start };
        let is_new = self.table.insert((id, name), interest, options, start) == Some(true);
        let (publisher, asked) = (self.publisher, options.history);
        let (first, retained) = (retained.start, retained.end - retained.start);
        if is_new && !owes_all && first > 1 && retained < asked {
            telemetry.short_histories.report(publisher, subscription, || Notice::HistoryCutShort {
                publisher,
                topic: name.into(),
                asked,
                retained,
                first,
                name: String::new(),
            });
        }
        is_new
    }

    /// The oldest matching pattern of each subscription that a frame which names a topic is for. A
    /// Bind frame is for the subscriptions of its lane, and any other for those with a pattern that
    /// its barrier lists.
    fn addressees(name: &str, by: Announcer<'_>, cx: &DeliveryContext) -> Vec<Interest> {
        let is_addressed = |it: &Interest| match by {
            Announcer::Lane(scope) => it.added <= scope.in_force && scope.serves(it.subscription),
            Announcer::Barrier(listing) => listing.since < it.added && it.added <= listing.version,
        };
        let interests = cx.subscriptions.matching(name);
        let by_subscription = interests.chunk_by(|a, b| a.subscription == b.subscription);
        by_subscription.filter(|own| own.iter().any(is_addressed)).map(|own| own[0]).collect()
    }

    /// Whether `bind_topic` has the memory that it needs. If not, the frame that names the topic
    /// must wait.
    pub fn can_bind_topic(
        &mut self,
        (id, name): (TopicId, &str),
        by: Announcer<'_>,
        cx: &DeliveryContext,
    ) -> bool {
        if self.table.has_room() {
            self.table.full_since = None;
            return true;
        }
        let has_stream = |interest: &Interest| self.table.get(id, interest.subscription).is_some();
        let needs_no_stream = Self::addressees(name, by, cx).iter().all(has_stream);
        if !needs_no_stream {
            self.table.full_since.get_or_insert(cx.lane.now);
        }
        needs_no_stream
    }

    /// Learns a topic's name and next sequence number. Returns whether an applied pattern had
    /// missed the topic.
    pub fn bind_topic(
        &mut self,
        (id, name): (TopicId, &str),
        next: u64,
        by: Announcer<'_>,
        cx: &mut DeliveryContext,
    ) -> bool {
        let (interests, mut was_missed) = (Self::addressees(name, by, cx), false);
        let applied = match by {
            Announcer::Lane(scope) => self.applied_in(scope.order_group),
            Announcer::Barrier(listing) => listing.applied,
        };
        for &interest in &interests {
            let is_new = self.open((id, name), interest, next, next..next, applied, cx);
            was_missed |= is_new && interest.added <= applied;
        }
        let is_addressed = |id| interests.binary_search_by_key(&id, |it| it.subscription).is_ok();
        self.skip_to(id, next, is_addressed, cx);
        was_missed
    }

    pub fn set_max_stall(&mut self, id: TopicId, max_stall: Option<Duration>) {
        self.table.topics.get_mut(id).into_iter().for_each(|it| it.max_stall = Some(max_stall));
    }

    /// No message of a topic below `next` will come for some subscriptions, so those of them that
    /// lack one have lost it.
    #[cold]
    pub fn skip_to(
        &mut self,
        id: TopicId,
        next: u64,
        is_affected: impl Fn(SubscriptionId) -> bool,
        cx: &mut DeliveryContext,
    ) {
        if let Some(topic) = self.table.topics.get_mut(id) {
            let streams =
                topic.streams.iter_mut().filter(|stream| is_affected(stream.subscription));
            streams.for_each(|stream| stream.passed = stream.passed.max(next));
            flush_streams((self.publisher, id), topic, None, &mut self.pending, cx);
        }
    }

    /// Delivers messages to the streams that their lane serves in this order. If one stream blocks
    /// them, the lane offers them again later, and the other streams drop them as duplicates.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        messages: Messages<'_>,
        reading: Reading<'_>,
        cx: &mut DeliveryContext,
    ) -> ReadResult {
        let (id, Range { start, end }) = (messages.topic(), messages.seqs());
        let Reading { scope, order, transport, overtaken } = reading;
        let Some(topic) = self.table.topics.get_mut(id) else { return ReadResult::Consumed };
        let origin = StreamOrigin { publisher: self.publisher, topic: &topic.name };
        let mut result = ReadResult::Consumed;
        for stream in &mut topic.streams {
            if !(scope.serves(stream.subscription)
                && stream.lacks(start..end)
                && stream.passed < end)
            {
                continue;
            }
            let SubscriptionOptions { arrival, max_delay, .. } = stream.options;
            let is_late =
                overtaken.is_some() && max_delay.is_some() && max_delay <= overtaken && !arrival;
            let is_ready = match order {
                DeliveryOrder::InOrder if stream.is_merging() => false,
                DeliveryOrder::InOrder => !is_late && stream.advance_to(origin, start, cx),
                // The in-order reader will come to these messages later.
                _ if stream.is_merging() => continue,
                DeliveryOrder::Arrival if arrival => true,
                DeliveryOrder::MaxDelay(delay) if max_delay == Some(delay) => {
                    stream.advance_to(origin, start, cx)
                }
                DeliveryOrder::Arrival | DeliveryOrder::MaxDelay(_) => continue,
            };
            if (is_ready && stream.deliver(origin, messages, transport, cx))
                || order == DeliveryOrder::Arrival
            {
                continue;
            }
            let own_limit = topic.max_stall.filter(|_| !self.has_stopped_waiting);
            let policy = StallPolicy {
                max_stall: own_limit.unwrap_or(self.policy.max_stall),
                ..self.policy
            };
            let (subscription, publisher) = (stream.subscription, self.publisher);
            let refusal = Refusal { subscription, publisher, scope, policy };
            let action = if order != DeliveryOrder::InOrder || (is_late && !stream.is_merging()) {
                Some(FullQueueAction::Skip)
            } else if cx.subscriptions.merge_accounts.is_merging(subscription) {
                stream.deliver_behind_replay(origin, (messages, transport), refusal, cx)
            } else {
                stream.on_full_queue(origin, (messages, transport), refusal, cx)
            };
            match action {
                Some(FullQueueAction::Block) => result = ReadResult::Blocked,
                Some(action) => {
                    stream.passed = end;
                    self.pending.add(id, stream);
                    self.dropped_as_slow |= action == FullQueueAction::DropAsSlow;
                }
                None => {}
            }
        }
        result
    }

    /// Reports as lost the message of a fragment, which there is no memory to reassemble.
    #[cold]
    pub fn lose_message(
        &mut self,
        fragment: &Fragment<'_>,
        scope: &LaneScope,
        cx: &mut DeliveryContext,
    ) {
        let &Fragment { topic: id, seq, total, .. } = fragment;
        cx.lane.telemetry.report_shortage(cx.lane.now, self.publisher, Shortage::Message(total));
        let Some(topic) = self.table.topics.get(id) else { return };
        let mut streams = topic.streams.iter().filter(|stream| scope.serves(stream.subscription));
        self.dropped_as_slow |= streams.any(|it| !it.options.passive && it.lacks(seq..seq + 1));
        self.skip_to(id, seq + 1, |subscription| scope.serves(subscription), cx);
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
            // A publisher's last events must get in before this node stops.
            cx.full_queues.backlogs.takes_all =
                self.ending.is_some() && cx.full_queues.backlogs.contains(subscription);
            stream.has_pending_events = !stream.flush_pending(origin, self.ending, cx);
            cx.full_queues.backlogs.takes_all = false;
            !stream.has_pending_events
        });
    }

    /// A new session has begun, so a time-out that is still pending need not be delivered.
    pub fn on_session_opened(&mut self, welcome: &Welcome) {
        self.ending.take_if(|reason| *reason == EndReason::Timeout);
        let (Welcome { max_stall, waits_for_sole_subscriber, .. }, is_ending) =
            (*welcome, self.is_end_announced);
        self.policy = StallPolicy { max_stall, waits_for_sole_subscriber, is_ending };
        self.has_stopped_waiting = false;
        (self.dropped_as_slow, self.table.full_since) = (false, None);
    }

    /// Every topic of one order group has been listed for the patterns up to `version`.
    pub fn on_applied_in(&mut self, order_group: u8, version: Version) {
        if version > self.applied_in(order_group) {
            self.applied_ahead.insert(order_group, version);
        }
    }

    /// The same for all order groups.
    pub fn on_applied(&mut self, version: Version) {
        self.applied_version = self.applied_version.max(version);
        self.applied_ahead.retain(|_, ahead| *ahead > version);
        self.table.drop_saved(version);
    }

    /// The publisher is closing, and leaves once everything is acknowledged.
    pub fn on_end_announced(&mut self) {
        (self.is_end_announced, self.policy.is_ending) = (true, true);
    }

    /// Until the next session no full queue is waited for: its messages go to the backlog, or
    /// else are lost.
    pub fn stop_waiting(&mut self) {
        let max_stall = Some(Duration::ZERO);
        self.policy = StallPolicy { max_stall, waits_for_sole_subscriber: false, is_ending: true };
        self.has_stopped_waiting = true;
    }

    /// Ends every stream.
    pub fn end(&mut self, reason: EndReason, cx: &mut DeliveryContext) {
        if reason == EndReason::Timeout {
            self.give_up_replays(|_| true, cx);
        }
        // Only a time-out can be replaced by another reason. Any other also ends the streams that
        // have begun since.
        self.ending = self.ending.filter(|&known| known != EndReason::Timeout).or(Some(reason));
        for (id, topic) in self.table.topics.iter_mut() {
            topic.streams.iter_mut().for_each(|stream| self.pending.add(id, stream));
        }
        self.flush_pending(cx);
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.pending.forget(subscription);
        self.table.remove(subscription);
    }

    /// A subscription has given up a pattern. Closes the streams that it no longer wants.
    pub fn remove_pattern(
        &mut self,
        (pattern, interest): (&str, Interest),
        subscriptions: &mut Subscriptions,
    ) {
        let subscription = interest.subscription;
        self.table.saved.on_pattern_removed(pattern, interest, subscriptions.version());
        for (id, name) in self.table.matching(subscription, pattern) {
            if subscriptions.interests().matching(&name).all(|it| it.subscription != subscription) {
                if let Some((stream, _)) = self.get_mut(id, subscription) {
                    stream.abandon_merge(subscriptions);
                }
                self.table.close(id, subscription);
            }
        }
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
        if !stream.flush_pending(origin, ending, cx) {
            pending.add(id, stream);
        }
    }
}
