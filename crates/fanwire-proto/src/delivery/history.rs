//! The streams' side of a history: which of them await one, and what happens to their live
//! messages meanwhile.

use std::ops::Range;
use std::time::Duration;

use super::messages::Messages;
use super::stream::{Origin, Stream};
use super::subscriptions::{Subscriptions, Verdict};
use super::{Streams, Topic};
use crate::base::config::Transport;
use crate::base::ids::{LaneId, SubscriptionId, TopicId};
use crate::base::interests::Interest;
use crate::lane::rx::ReadResult;
use crate::session::subscriber::Context;
use crate::telemetry::{Notice, Telemetry};
use crate::wire::{Retained, Span};

/// How a publisher treats full queues.
pub(crate) struct Patience {
    pub max_stall: Option<Duration>,
    /// It is closing or gone, so what a queue has no room for is kept.
    pub keeps: bool,
}

/// Gives live messages to a stream that is catching up, or whose queue is full of history.
/// `None` if that leaves nothing to tell. `Skip` also stands for messages that were set aside for
/// want of room in the queue: either way the stream is in arrears.
#[cold]
pub(crate) fn deliver_behind(
    stream: &mut Stream,
    origin: Origin,
    (messages, via): (Messages<'_>, Transport),
    patience: Patience,
    cx: &mut Context,
) -> Option<Verdict> {
    let (_, seq, _) = messages.span();
    let mut told = stream.work_off(origin, seq, cx);
    if told && stream.merge.is_none() {
        told = stream.take(origin, messages, via, cx);
        if told {
            return None;
        }
    }
    if stream.set_aside(messages, via, false, cx) {
        // What waits only for history has nothing to be told.
        return (!told).then_some(Verdict::Skip);
    }
    // It has just given up its history, which may be all that was in the way.
    if stream.work_off(origin, seq, cx) && stream.take(origin, messages, via, cx) {
        return None;
    }
    if stream.set_aside(messages, via, false, cx) {
        return Some(Verdict::Skip);
    }
    let verdict =
        cx.subscriptions.judge_full(cx.now, stream.subscription, patience.max_stall, cx.sink);
    if verdict == Verdict::Shed && patience.keeps && stream.set_aside(messages, via, true, cx) {
        return Some(Verdict::Skip);
    }
    Some(verdict)
}

impl Streams {
    /// Starts a subscription within what is offered, or has one that has been away await what it
    /// missed. Returns the messages to ask for.
    pub fn await_history(&mut self, offer: &Retained<'_>, cx: &mut Context) -> Vec<Range<u64>> {
        let &Retained { lane, subscription, topic: id, first, next, name } = offer;
        let options = cx.subscriptions.options(subscription);
        let is_wanted = |want: Interest| want.subscription == subscription;
        if !cx.subscriptions.interests().matching(name).any(is_wanted) {
            return Vec::new();
        }
        let first = first.max(next.saturating_sub(options.history));
        // A subscription whose place was forgotten may have had any of the history.
        let start = if subscription.first_version() <= self.forgotten { next } else { first };
        let Some((stream, is_new)) = self.open((id, name), subscription, start, cx) else {
            return Vec::new();
        };
        let awaited = stream.await_history(lane, first..next, cx);
        if is_new {
            self.report_short_history(
                name,
                subscription,
                first..next,
                cx.subscriptions,
                cx.telemetry,
            );
        }
        awaited
    }

    /// Reports a new stream whose subscription asked for messages from before those `retained`.
    pub(crate) fn report_short_history(
        &self,
        topic: &str,
        subscription: SubscriptionId,
        retained: Range<u64>,
        subscriptions: &Subscriptions,
        telemetry: &mut Telemetry,
    ) {
        let (first, retained) = (retained.start, retained.end - retained.start);
        let asked = subscriptions.options(subscription).history;
        // A subscription that was honoured earlier starts at 1, and is told of the rest as loss.
        if first > 1 && retained < asked && subscription.first_version() > self.applied_version {
            let publisher = self.source;
            telemetry.short_histories.report(publisher, subscription, || Notice::HistoryCutShort {
                publisher,
                topic: topic.into(),
                asked,
                retained,
                first,
            });
        }
    }

    /// Whether a stream awaits history, or has live messages set aside.
    pub fn is_catching_up(&self) -> bool {
        self.topics.values().flat_map(|topic| &topic.streams).any(|stream| stream.merge.is_some())
    }

    pub fn awaits_history(&self, subscription: SubscriptionId, topic: TopicId) -> bool {
        let mut streams = self.topics.get(topic).into_iter().flat_map(|topic| &topic.streams);
        streams.any(|stream| stream.subscription == subscription && stream.awaits_history())
    }

    pub fn deliver_history(
        &mut self,
        subscription: SubscriptionId,
        messages: Messages<'_>,
        via: Transport,
        cx: &mut Context,
    ) -> ReadResult {
        let (id, _, _) = messages.span();
        let Some(Topic { name, streams, .. }) = self.topics.get_mut(id) else {
            return ReadResult::Taken;
        };
        let origin = Origin { source: self.source, topic: name };
        let mut own = streams.iter_mut().filter(|stream| stream.subscription == subscription);
        if !own.all(|stream| stream.take_history(origin, messages, via, cx)) {
            return ReadResult::Wait;
        }
        self.settle_one(id, cx);
        ReadResult::Taken
    }

    /// What has not come of a span never will.
    pub fn conclude_history(&mut self, subscription: SubscriptionId, span: Span, cx: &mut Context) {
        let streams = self.topics.get_mut(span.topic).into_iter().flat_map(|t| &mut t.streams);
        let mut own = streams.filter(|stream| stream.subscription == subscription);
        if own.any(|stream| stream.forgo_history(span.numbers.end, |_| true)) {
            self.settle_one(span.topic, cx);
        }
    }

    /// Reports as lost what was to come on the lanes that are over.
    pub fn forgo_history(&mut self, is_over: impl Fn(LaneId) -> bool, cx: &mut Context) {
        for (id, topic) in self.topics.iter_mut() {
            let forgone = |any, stream: &mut Stream| stream.forgo_history(u64::MAX, &is_over) | any;
            if topic.streams.iter_mut().fold(false, forgone) {
                topic.settle((self.source, id), self.ending, &mut self.arrears, cx);
            }
        }
    }

    fn settle_one(&mut self, id: TopicId, cx: &mut Context) {
        if let Some(topic) = self.topics.get_mut(id) {
            topic.settle((self.source, id), self.ending, &mut self.arrears, cx);
        }
    }
}
