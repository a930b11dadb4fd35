//! One subscription's position in one topic of one publisher.
//!
//! A method that offers events to the queue returns false if the queue filled up first. The call
//! can then be repeated, and goes on from where it stopped.

use std::ops::Range;

use super::context::DeliveryContext;
use super::full_queue::{FullQueueAction, Refusal};
use super::merge::ReplayMerge;
use super::messages::{Messages, Spilled};
use super::sink::{Delivery, EndReason, StreamName};
use super::subscriptions::{SubscriptionOptions, Subscriptions};
use crate::base::config::Transport;
use crate::base::ids::{LaneId, NodeId, SubscriptionId};
use crate::base::ranges::RangeSet;

/// The publisher and topic of a stream. Streams are many, so they borrow these from their table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StreamOrigin<'a> {
    pub publisher: NodeId,
    pub topic: &'a str,
}

#[derive(Debug)]
pub(crate) struct Stream {
    pub(super) subscription: SubscriptionId,
    pub(super) options: SubscriptionOptions,
    /// The stream is listed in `PendingEvents`.
    pub(super) has_pending_events: bool,
    /// Every sequence number below this has been delivered or reported lost.
    next: u64,
    /// The sequence numbers beyond `next` that were delivered in arrival order.
    ahead: RangeSet,
    /// The start event has been delivered.
    started: bool,
    /// The end event that has been delivered, if nothing has followed it.
    ended: Option<EndReason>,
    /// The lanes will offer no message below this sequence number again.
    pub(super) passed: u64,
    /// While the stream is catching up, every live message must go through the merge.
    merge: Option<Box<ReplayMerge>>,
}

impl Stream {
    pub(super) fn new(
        subscription: SubscriptionId,
        options: SubscriptionOptions,
        next: u64,
    ) -> Self {
        Self {
            subscription,
            options,
            has_pending_events: false,
            next,
            ahead: RangeSet::default(),
            started: false,
            ended: None,
            passed: 1,
            merge: None,
        }
    }

    /// Makes a new stream continue one that had started, and whose last event was `ended`.
    pub(super) fn resumed(self, ended: Option<EndReason>) -> Self {
        Self { started: true, ended, ..self }
    }

    pub(super) fn next(&self) -> u64 {
        self.next
    }

    /// Whether any of these messages has yet to be delivered or reported lost.
    #[inline]
    pub(super) fn lacks(&self, seqs: Range<u64>) -> bool {
        self.next < seqs.end && !self.ahead.covers(seqs)
    }

    /// Whether message `seq` is the stream's next event, with nothing to be said before it.
    #[inline]
    pub(super) fn expects(&self, seq: u64) -> bool {
        let is_plain = self.started && self.ahead.len() == 0 && !self.is_merging();
        is_plain && self.next == seq && self.passed <= seq
    }

    /// Notes that the application has taken the next `count` messages by itself.
    #[inline]
    pub fn pass(&mut self, count: u64) {
        self.account_for(self.next..self.next + count);
    }

    /// The parts of `seqs` that the stream lacks.
    fn missing(&self, seqs: Range<u64>) -> Vec<Range<u64>> {
        let (mut parts, mut from) = (Vec::new(), seqs.start.max(self.next));
        for had in self.ahead.iter().chain(std::iter::once(seqs.end..u64::MAX)) {
            parts.extend(Some(from..had.start.min(seqs.end)).filter(|part| !part.is_empty()));
            from = from.max(had.end);
        }
        parts
    }

    #[inline]
    fn offer(&self, origin: StreamOrigin, delivery: Delivery, cx: &mut DeliveryContext) -> bool {
        let StreamOrigin { publisher: source, topic } = origin;
        let stream = StreamName { subscription: self.subscription, source, topic };
        cx.full_queues.backlogs.offer(stream, delivery, cx.sink)
    }

    /// Notes that these messages have been delivered or reported lost.
    #[inline]
    fn account_for(&mut self, seqs: Range<u64>) {
        self.ended = None;
        if seqs.start > self.next {
            return self.ahead.insert(seqs);
        }
        self.next = seqs.end;
        if let Some(ahead) = self.ahead.first().filter(|ahead| ahead.start <= self.next) {
            self.next = self.next.max(ahead.end);
            self.ahead.remove_below(self.next);
        }
    }

    /// Delivers those of the messages that the stream lacks, even if it lacks earlier ones too.
    #[inline(always)]
    pub(super) fn deliver(
        &mut self,
        origin: StreamOrigin,
        messages: Messages,
        transport: Transport,
        cx: &mut DeliveryContext,
    ) -> bool {
        let Range { start, end } = messages.seqs();
        if self.ahead.len() > 0 && self.ahead.overlaps(start..end) {
            return self.deliver_parts(origin, messages, transport, cx);
        }
        if self.next >= end {
            return true;
        }
        let first = start.max(self.next);
        let is_taken =
            self.start(origin, cx) && self.offer(origin, messages.delivery_from(first), cx);
        if is_taken {
            let (counters, count) = (&mut cx.lane.telemetry.counters, end - first);
            counters.messages_delivered += count;
            match transport {
                Transport::Multicast => counters.delivered_multicast += count,
                Transport::Unicast => counters.delivered_unicast += count,
                Transport::Tcp => counters.delivered_tcp += count,
                Transport::Shm => counters.delivered_shm += count,
            }
            self.account_for(first..end);
        }
        is_taken
    }

    /// Each region's lane packs the same messages in its own way. So after a change of region, a
    /// stream in arrival order may already have delivered parts of a run.
    #[cold]
    fn deliver_parts(
        &mut self,
        origin: StreamOrigin,
        messages: Messages,
        transport: Transport,
        cx: &mut DeliveryContext,
    ) -> bool {
        let mut parts = self.missing(messages.seqs()).into_iter();
        parts.all(|part| self.deliver(origin, messages.slice(part), transport, cx))
    }

    #[inline]
    fn start(&mut self, origin: StreamOrigin, cx: &mut DeliveryContext) -> bool {
        self.started = self.started || self.offer(origin, Delivery::Start { seq: self.next }, cx);
        self.started
    }

    /// Delivers the start event, and accounts for every message below `seq`.
    #[inline]
    pub(super) fn advance_to(
        &mut self,
        origin: StreamOrigin,
        seq: u64,
        cx: &mut DeliveryContext,
    ) -> bool {
        self.start(origin, cx) && (self.next >= seq || self.report_loss(origin, seq, cx))
    }

    /// Takes messages that the queue has just refused. Returns `None` if they are in the backlog.
    #[cold]
    pub(super) fn on_full_queue(
        &mut self,
        origin: StreamOrigin,
        (messages, transport): (Messages, Transport),
        refusal: Refusal,
        cx: &mut DeliveryContext,
    ) -> Option<FullQueueAction> {
        let decision = cx.full_queues.decide(cx.lane.now, refusal, cx.subscriptions, cx.sink);
        cx.full_queues.backlogs.takes_all = decision.tries_backlog;
        let is_taken = decision.tries_backlog
            && self.drain(origin, messages.seqs().start, cx)
            && self.deliver(origin, messages, transport, cx);
        cx.full_queues.backlogs.takes_all = false;
        (!is_taken).then_some(decision.otherwise)
    }

    #[cold]
    fn report_loss(&mut self, origin: StreamOrigin, below: u64, cx: &mut DeliveryContext) -> bool {
        while self.next < below {
            let lost = self.next..self.ahead.first().map_or(below, |ahead| ahead.start.min(below));
            if !self.offer(origin, Delivery::Loss { first: lost.start, last: lost.end - 1 }, cx) {
                return false;
            }
            let count = &mut cx.lane.telemetry.counters.messages_lost;
            *count = count.saturating_add(lost.end - lost.start);
            self.account_for(lost);
        }
        true
    }

    /// Delivers every event that is due. An end event waits until the stream has caught up.
    pub(super) fn flush_pending(
        &mut self,
        origin: StreamOrigin,
        ending: Option<EndReason>,
        cx: &mut DeliveryContext,
    ) -> bool {
        self.drain(origin, self.passed, cx)
            && (self.is_merging() || ending.is_none_or(|reason| self.end(origin, reason, cx)))
    }

    fn end(&mut self, origin: StreamOrigin, reason: EndReason, cx: &mut DeliveryContext) -> bool {
        // Nothing will fill the holes between the messages that were delivered in arrival order.
        if !self.report_loss(origin, self.ahead.end(), cx) {
            return false;
        }
        if self.ended != Some(reason) && self.offer(origin, Delivery::End(reason), cx) {
            self.ended = Some(reason);
        }
        self.ended == Some(reason)
    }
}

/// Catching up with retained messages.
impl Stream {
    #[inline]
    pub(super) fn is_merging(&self) -> bool {
        self.merge.is_some()
    }

    /// The lane on which the stream awaits retained messages.
    pub fn replay_lane(&self) -> Option<LaneId> {
        self.merge.as_ref().filter(|merge| merge.is_awaiting()).map(|merge| merge.lane)
    }

    fn start_merge(&mut self, cx: &mut DeliveryContext) -> &mut ReplayMerge {
        self.merge.get_or_insert_with(|| {
            cx.subscriptions.merge_accounts.on_merge_started(self.subscription);
            Box::new(ReplayMerge::new())
        })
    }

    /// The stream is being closed. Gives back what its merge is counted as.
    pub(super) fn abandon_merge(&mut self, subscriptions: &mut Subscriptions) {
        let Some(merge) = self.merge.take() else { return };
        let (accounts, bytes) =
            (&mut subscriptions.merge_accounts, merge.live.iter().map(Spilled::footprint));
        accounts.refund(self.subscription, bytes.sum());
        accounts.on_merge_finished(self.subscription);
    }

    /// Awaits on `lane` the part of `offered` that the stream lacks. Returns all that it awaits.
    pub fn await_replay(
        &mut self,
        lane: LaneId,
        offered: Range<u64>,
        cx: &mut DeliveryContext,
    ) -> Vec<Range<u64>> {
        let known = self.merge.as_ref().map_or(0, |merge| merge.end());
        for seqs in self.missing(offered.start.max(known)..offered.end) {
            self.start_merge(cx).awaited.insert(seqs);
        }
        let Some(merge) = &mut self.merge else { return Vec::new() };
        merge.lane = lane;
        merge.awaited.iter().collect()
    }

    /// Stops awaiting the messages below `end`, if `is_over` says so of their lane. Returns whether
    /// any was awaited. The next flush reports those as lost.
    pub fn give_up_replay(&mut self, end: u64, is_over: impl Fn(LaneId) -> bool) -> bool {
        self.merge.as_mut().is_some_and(|merge| is_over(merge.lane) && merge.give_up(end))
    }

    /// Delivers retained messages, unless the stream no longer awaits them.
    pub fn deliver_replayed(
        &mut self,
        origin: StreamOrigin,
        messages: Messages,
        transport: Transport,
        cx: &mut DeliveryContext,
    ) -> bool {
        let seqs = messages.seqs();
        let Some(merge) = self.merge.as_mut().filter(|merge| merge.expects(&seqs)) else {
            return true;
        };
        // A replay is in order, so the publisher has evicted any message that it passes over.
        merge.awaited.remove_below(seqs.start);
        let is_taken =
            self.drain(origin, seqs.start, cx) && self.deliver(origin, messages, transport, cx);
        if let Some(merge) = self.merge.as_mut().filter(|_| is_taken) {
            merge.awaited.remove_below(seqs.end);
        }
        is_taken
    }

    /// Takes live messages while this stream is merging, or while another stream's replay fills
    /// their common queue. Returns `None` if no event is left pending. `Skip` also stands for
    /// messages that were buffered because the queue is full.
    #[cold]
    pub(super) fn deliver_behind_replay(
        &mut self,
        origin: StreamOrigin,
        (messages, transport): (Messages, Transport),
        refusal: Refusal,
        cx: &mut DeliveryContext,
    ) -> Option<FullQueueAction> {
        let first = messages.seqs().start;
        let mut has_room = self.drain(origin, first, cx);
        if has_room && !self.is_merging() {
            has_room = self.deliver(origin, messages, transport, cx);
            if has_room {
                return None;
            }
        }
        if self.buffer_live(messages, transport, false, cx) {
            return (!has_room).then_some(FullQueueAction::Skip);
        }
        // The failure to buffer has given up the replay, which may be all that was in the way.
        if self.drain(origin, first, cx) && self.deliver(origin, messages, transport, cx) {
            return None;
        }
        if self.buffer_live(messages, transport, false, cx) {
            return Some(FullQueueAction::Skip);
        }
        let action = self.on_full_queue(origin, (messages, transport), refusal, cx)?;
        let is_spilled = action == FullQueueAction::DropAsSlow
            && refusal.policy.is_ending
            && self.buffer_live(messages, transport, true, cx);
        Some(if is_spilled { FullQueueAction::Skip } else { action })
    }

    /// Buffers live messages in the merge, and returns whether there was memory. If not, the
    /// replay is given up, as a lane that waited for it would hold back every other subscriber.
    /// With `are_last_messages`, the memory comes from the budget for those.
    fn buffer_live(
        &mut self,
        messages: Messages,
        transport: Transport,
        are_last_messages: bool,
        cx: &mut DeliveryContext,
    ) -> bool {
        // A lane offers messages again after another subscription has blocked it.
        if self.merge.as_ref().is_some_and(|merge| messages.seqs().end <= merge.end()) {
            return true;
        }
        let budget = if are_last_messages {
            Some(&cx.budgets.last_messages)
        } else {
            let accounts = &cx.subscriptions.merge_accounts;
            accounts.has_room(self.subscription, cx.lane.pool.budget()).then_some(&cx.budgets.all)
        };
        let Some(live) = budget.and_then(|budget| Spilled::new(messages, transport, budget)) else {
            self.give_up_replay(u64::MAX, |_| true);
            return false;
        };
        let bytes = live.footprint();
        self.start_merge(cx).live.push_back(live);
        cx.subscriptions.merge_accounts.charge(self.subscription, bytes);
        true
    }

    /// As `advance_to`, but delivers buffered live messages too, and stops at the first awaited
    /// message. Ends the merge when nothing is left of it.
    fn drain(&mut self, origin: StreamOrigin, seq: u64, cx: &mut DeliveryContext) -> bool {
        let Some(mut merge) = self.merge.take() else { return self.advance_to(origin, seq, cx) };
        let mut has_room = true;
        while has_room && let Some(live) = merge.ready() {
            let messages = live.messages();
            has_room = self.advance_to(origin, messages.seqs().start, cx)
                && self.deliver(origin, messages, live.transport, cx);
            if has_room {
                cx.subscriptions.merge_accounts.refund(self.subscription, live.footprint());
                merge.live.pop_front();
            }
        }
        has_room = has_room && self.advance_to(origin, merge.loss_limit(seq), cx);
        if has_room && !merge.is_awaiting() {
            cx.subscriptions.merge_accounts.on_merge_finished(self.subscription);
        } else {
            self.merge = Some(merge);
        }
        has_room
    }
}
