//! The delivery promise. Whatever the lanes pass on, each subscription gets each number of each
//! topic once and in order, as a message or inside a loss event.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Context;
use super::lane::Reading;
use super::messages::{Kept, Messages};
use super::subscriptions::Verdict;
use crate::ids::{NodeId, SubscriptionId, TopicId, Version};
use crate::io::{Delivery, EndReason, StreamName, Via};
use crate::limits::MAX_TOPICS;

/// One subscription's place in one topic.
#[derive(Debug)]
struct Stream {
    subscription: SubscriptionId,
    next: u64,
    started: bool,
    /// The end that it has been told, with nothing since.
    ended: Option<EndReason>,
    kept: VecDeque<Kept>,
}

#[derive(Debug)]
struct Topic {
    name: Box<str>,
    /// No message below this will be offered again.
    passed: u64,
    streams: Vec<Stream>,
    in_arrears: bool,
}

/// The topics of one publisher that this node wants.
#[derive(Debug)]
pub(super) struct Streams {
    source: NodeId,
    topics: BTreeMap<TopicId, Topic>,
    /// Topics with a start, loss or end that has not been told. These never hold up a lane.
    arrears: VecDeque<TopicId>,
    ending: Option<EndReason>,
    /// The subscriptions up to this one have been matched against every topic.
    pub honoured: Version,
    pub max_stall: Option<Duration>,
    /// A subscription that is not passive has been given loss for not being polled.
    pub shed: bool,
    /// Once the publisher is closing: the bytes that may still be kept instead of being shed.
    keepable: Option<usize>,
}

impl Stream {
    #[inline]
    fn offer(&self, source: NodeId, topic: &str, delivery: Delivery, cx: &mut Context) -> bool {
        cx.sink.offer(StreamName { subscription: self.subscription, source, topic }, delivery)
    }

    /// Offers the part of the messages that the subscription lacks, which must come next.
    #[inline]
    fn take(
        &mut self,
        source: NodeId,
        topic: &str,
        messages: Messages,
        via: Via,
        cx: &mut Context,
    ) -> bool {
        let taken = self.offer(source, topic, messages.from(self.next), cx);
        if taken {
            let (_, _, end) = messages.span();
            let (counters, count) = (&mut cx.log.counters, end - self.next);
            counters.messages_delivered += count;
            match via {
                Via::Multicast => counters.delivered_multicast += count,
                Via::Unicast => counters.delivered_unicast += count,
            }
            (self.next, self.ended) = (end, None);
        }
        taken
    }

    /// Tells the subscription of its start, and of what it lacks below `seq`.
    #[inline]
    fn catch_up(&mut self, source: NodeId, topic: &str, seq: u64, cx: &mut Context) -> bool {
        if !self.started {
            self.started = self.offer(source, topic, Delivery::Start { seq: self.next }, cx);
        }
        self.started && (self.next >= seq || self.make_good(source, topic, seq, cx))
    }

    /// Gives what was kept, and the rest below `seq` as loss.
    #[cold]
    fn make_good(&mut self, source: NodeId, topic: &str, seq: u64, cx: &mut Context) -> bool {
        while let Some(kept) = self.kept.pop_front() {
            let (_, first, end) = kept.messages().span();
            let told = end <= self.next
                || (self.lose_below(source, topic, first, cx)
                    && self.take(source, topic, kept.messages(), kept.via, cx));
            if !told {
                self.kept.push_front(kept);
                return false;
            }
        }
        self.lose_below(source, topic, seq, cx)
    }

    fn lose_below(&mut self, source: NodeId, topic: &str, seq: u64, cx: &mut Context) -> bool {
        if self.next < seq
            && self.offer(source, topic, Delivery::Loss { first: self.next, last: seq - 1 }, cx)
        {
            let lost = &mut cx.log.counters.messages_lost;
            *lost = lost.saturating_add(seq - self.next);
            (self.next, self.ended) = (seq, None);
        }
        self.next >= seq
    }

    fn end(&mut self, source: NodeId, topic: &str, reason: EndReason, cx: &mut Context) -> bool {
        if self.ended != Some(reason) && self.offer(source, topic, Delivery::End(reason), cx) {
            self.ended = Some(reason);
        }
        self.ended == Some(reason)
    }
}

impl Topic {
    fn fall_behind(&mut self, id: TopicId, arrears: &mut VecDeque<TopicId>) {
        if !std::mem::replace(&mut self.in_arrears, true) {
            arrears.push_back(id);
        }
    }

    /// Keeps the messages for the subscriptions that lack them and are not passive. Returns
    /// whether `room` allowed it.
    #[cold]
    fn keep(&mut self, messages: Messages<'_>, via: Via, room: &mut usize, cx: &Context) -> bool {
        let (_, _, end) = messages.span();
        let is_owed =
            |s: &&mut Stream| s.next < end && !cx.subscriptions.is_passive(s.subscription);
        for stream in self.streams.iter_mut().filter(is_owed) {
            let kept = Kept::new(messages, via);
            let Some(left) = room.checked_sub(kept.footprint()) else { return false };
            *room = left;
            stream.kept.push_back(kept);
        }
        true
    }

    /// Returns whether every stream has been told all there is to tell.
    fn settle(&mut self, source: NodeId, ending: Option<EndReason>, cx: &mut Context) -> bool {
        self.streams.iter_mut().fold(true, |settled, stream| {
            let told = stream.catch_up(source, &self.name, self.passed, cx)
                && ending.is_none_or(|reason| stream.end(source, &self.name, reason, cx));
            settled & told
        })
    }
}

impl Streams {
    pub fn new(source: NodeId) -> Self {
        Self {
            source,
            topics: BTreeMap::new(),
            arrears: VecDeque::new(),
            ending: None,
            honoured: Version::default(),
            max_stall: None,
            shed: false,
            keepable: None,
        }
    }

    pub fn wants(&self, topic: TopicId) -> bool {
        self.topics.contains_key(&topic)
    }

    pub fn in_arrears(&self) -> bool {
        !self.arrears.is_empty()
    }

    /// Learns that a topic's next message is `next`, and starts the subscriptions up to `version`
    /// that match it.
    pub fn learn(
        &mut self,
        id: TopicId,
        name: &str,
        next: u64,
        version: Version,
        cx: &mut Context,
    ) {
        for want in cx.subscriptions.interests().matching(name) {
            if want.subscription > version || id.0 as usize >= MAX_TOPICS {
                continue;
            }
            let new = || Topic { name: name.into(), passed: 1, streams: vec![], in_arrears: false };
            let streams = &mut self.topics.entry(id).or_insert_with(new).streams;
            if streams.iter().all(|stream| stream.subscription != want.subscription) {
                // A topic that an honoured subscription has not met was created after it, in
                // this node's absence, so all of the topic is owed.
                let next = if want.subscription <= self.honoured { 1 } else { next };
                let (subscription, kept) = (want.subscription, VecDeque::new());
                streams.push(Stream { subscription, next, started: false, ended: None, kept });
            }
        }
        if let Some(topic) = self.topics.get_mut(&id) {
            topic.passed = topic.passed.max(next);
            if !topic.settle(self.source, None, cx) {
                topic.fall_behind(id, &mut self.arrears);
            }
        }
    }

    /// Messages that must wait for one subscription may be offered again: the others skip them.
    #[inline]
    pub fn deliver(&mut self, messages: Messages<'_>, via: Via, cx: &mut Context) -> Reading {
        let (id, seq, end) = messages.span();
        let Some(topic) = self.topics.get_mut(&id) else { return Reading::Taken };
        let (mut wait, mut behind, mut shed) = (false, false, false);
        for stream in topic.streams.iter_mut().filter(|stream| stream.next < end) {
            if stream.catch_up(self.source, &topic.name, seq, cx)
                && stream.take(self.source, &topic.name, messages, via, cx)
            {
                continue;
            }
            let verdict =
                cx.subscriptions.judge_full(cx.now, stream.subscription, self.max_stall, cx.sink);
            wait |= verdict == Verdict::Wait;
            behind |= verdict != Verdict::Wait;
            shed |= verdict == Verdict::Shed;
        }
        if wait {
            return Reading::Wait;
        }
        topic.passed = topic.passed.max(end);
        if behind {
            topic.fall_behind(id, &mut self.arrears);
            self.shed |= shed
                && !self.keepable.as_mut().is_some_and(|room| topic.keep(messages, via, room, cx));
        }
        Reading::Taken
    }

    /// The publisher is closing, and leaves once everything has arrived. It would never hear of
    /// a later loss, and what remains is finite, so from now on that is kept rather than shed.
    pub fn foresee_end(&mut self, cx: &Context) {
        self.keepable.get_or_insert(cx.pool.budget());
    }

    pub fn end(&mut self, reason: EndReason, cx: &mut Context) {
        if self.ending == Some(EndReason::Closed) && reason != EndReason::Closed {
            return;
        }
        self.ending = Some(reason);
        for (&id, topic) in &mut self.topics {
            topic.fall_behind(id, &mut self.arrears);
        }
        self.settle(cx);
    }

    /// The publisher is back, so an end that is still untold need not be told.
    pub fn resume(&mut self) {
        self.ending.take_if(|reason| *reason == EndReason::Timeout);
        self.shed = false;
    }

    /// Tells what is in arrears, as far as the queues have room.
    pub fn settle(&mut self, cx: &mut Context) {
        self.arrears.retain(|id| {
            self.topics.get_mut(id).is_some_and(|topic| {
                topic.in_arrears = !topic.settle(self.source, self.ending, cx);
                topic.in_arrears
            })
        });
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.topics.retain(|_, topic| {
            topic.streams.retain(|stream| stream.subscription != subscription);
            !topic.streams.is_empty()
        });
    }
}
