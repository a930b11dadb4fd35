//! One subscription's place in one topic.

use std::collections::VecDeque;
use std::ops::Range;

use super::messages::{Messages, Spilled};
use super::subscriptions::SubscriptionOptions;
use crate::base::config::Transport;
use crate::base::ids::{NodeId, SubscriptionId};
use crate::base::ranges::RangeSet;
use crate::delivery::{Delivery, EndReason, StreamName};
use crate::history::rx::ReplayMerge;
use crate::session::subscriber::Context;

/// Whose topic it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin<'a> {
    pub source: NodeId,
    pub topic: &'a str,
}

#[derive(Debug)]
pub(crate) struct Stream {
    pub subscription: SubscriptionId,
    pub options: SubscriptionOptions,
    /// Every number below this has been delivered or reported lost.
    next: u64,
    /// The numbers beyond `next` that were delivered on arrival.
    ahead: RangeSet,
    started: bool,
    pub in_arrears: bool,
    /// The end that it has been told, with nothing since.
    ended: Option<EndReason>,
    pub spilled: VecDeque<Spilled>,
    /// While it is catching up with a history, nothing live may bypass this.
    pub merge: Option<Box<ReplayMerge>>,
}

impl Stream {
    pub fn new(subscription: SubscriptionId, options: SubscriptionOptions, next: u64) -> Self {
        let (ahead, started, in_arrears, ended, spilled, merge) = Default::default();
        Self { subscription, options, next, ahead, started, in_arrears, ended, spilled, merge }
    }

    /// A stream that was told `ended` when it had accounted for everything below `next`.
    pub fn restored(
        subscription: SubscriptionId,
        options: SubscriptionOptions,
        (next, ended): (u64, Option<EndReason>),
    ) -> Self {
        Self { started: true, ended, ..Self::new(subscription, options, next) }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    /// The parts of `numbers` that it has yet to account for.
    pub fn missing(&self, numbers: Range<u64>) -> Vec<Range<u64>> {
        let (mut parts, mut from) = (Vec::new(), numbers.start.max(self.next));
        for had in self.ahead.iter().chain(std::iter::once(numbers.end..u64::MAX)) {
            parts.extend(Some(from..had.start.min(numbers.end)).filter(|part| !part.is_empty()));
            from = from.max(had.end);
        }
        parts
    }

    /// Whether it has yet to account for any of these.
    #[inline]
    pub fn lacks(&self, numbers: Range<u64>) -> bool {
        self.next < numbers.end && !self.ahead.covers(numbers)
    }

    #[inline]
    fn offer(&self, origin: Origin, delivery: Delivery, cx: &mut Context) -> bool {
        let Origin { source, topic } = origin;
        cx.sink.offer(StreamName { subscription: self.subscription, source, topic }, delivery)
    }

    #[inline]
    fn account_for(&mut self, numbers: Range<u64>) {
        self.ended = None;
        if numbers.start > self.next {
            return self.ahead.insert(numbers);
        }
        self.next = numbers.end;
        if let Some(ahead) = self.ahead.first().filter(|ahead| ahead.start <= self.next) {
            self.next = self.next.max(ahead.end);
            self.ahead.remove_below(self.next);
        }
    }

    /// Offers the part of the messages that the subscription lacks, whatever comes before them.
    #[inline(always)]
    pub fn take(
        &mut self,
        origin: Origin,
        messages: Messages,
        via: Transport,
        cx: &mut Context,
    ) -> bool {
        let (_, seq, end) = messages.span();
        if self.ahead.len() > 0 && self.ahead.overlaps(seq..end) {
            return self.take_parts(origin, messages, via, cx);
        }
        if self.next >= end {
            return true;
        }
        let first = seq.max(self.next);
        let taken = self.start(origin, cx) && self.offer(origin, messages.from(first), cx);
        if taken {
            let (counters, count) = (&mut cx.telemetry.counters, end - first);
            counters.messages_delivered += count;
            match via {
                Transport::Multicast => counters.delivered_multicast += count,
                Transport::Unicast => counters.delivered_unicast += count,
                Transport::Tcp => counters.delivered_tcp += count,
                Transport::Shm => counters.delivered_shm += count,
            }
            self.account_for(first..end);
        }
        taken
    }

    /// Each region's lane packs the same messages in its own way, so a member that has changed
    /// regions may have had some of a run on arrival.
    #[cold]
    fn take_parts(
        &mut self,
        origin: Origin,
        messages: Messages,
        via: Transport,
        cx: &mut Context,
    ) -> bool {
        let (_, seq, end) = messages.span();
        let mut parts = self.missing(seq..end).into_iter();
        parts.all(|part| self.take(origin, messages.part(part), via, cx))
    }

    #[inline]
    fn start(&mut self, origin: Origin, cx: &mut Context) -> bool {
        self.started = self.started || self.offer(origin, Delivery::Start { seq: self.next }, cx);
        self.started
    }

    /// Tells the subscription of its start, and of what it lacks below `seq`.
    #[inline]
    pub fn catch_up(&mut self, origin: Origin, seq: u64, cx: &mut Context) -> bool {
        self.start(origin, cx) && (self.next >= seq || self.make_good(origin, seq, cx))
    }

    /// Gives what was kept, and the rest below `seq` as loss.
    #[cold]
    fn make_good(&mut self, origin: Origin, seq: u64, cx: &mut Context) -> bool {
        while let Some(spilled) = self.spilled.pop_front() {
            let (_, first, _) = spilled.messages().span();
            if !(self.lose_below(origin, first, cx)
                && self.take(origin, spilled.messages(), spilled.via, cx))
            {
                self.spilled.push_front(spilled);
                return false;
            }
        }
        self.spilled = VecDeque::new();
        self.lose_below(origin, seq, cx)
    }

    fn lose_below(&mut self, origin: Origin, seq: u64, cx: &mut Context) -> bool {
        while self.next < seq {
            let lost = self.next..self.ahead.first().map_or(seq, |ahead| ahead.start.min(seq));
            if !self.offer(origin, Delivery::Loss { first: lost.start, last: lost.end - 1 }, cx) {
                return false;
            }
            let count = &mut cx.telemetry.counters.messages_lost;
            *count = count.saturating_add(lost.end - lost.start);
            self.account_for(lost);
        }
        true
    }

    /// Returns whether it has been told all that can be told without more history.
    pub fn settle(
        &mut self,
        origin: Origin,
        passed: u64,
        ending: Option<EndReason>,
        cx: &mut Context,
    ) -> bool {
        self.work_off(origin, passed, cx)
            && (self.merge.is_some() || ending.is_none_or(|end| self.end(origin, end, cx)))
    }

    fn end(&mut self, origin: Origin, reason: EndReason, cx: &mut Context) -> bool {
        // Nothing will fill the holes between what came on arrival.
        if !self.lose_below(origin, self.ahead.end(), cx) {
            return false;
        }
        if self.ended != Some(reason) && self.offer(origin, Delivery::End(reason), cx) {
            self.ended = Some(reason);
        }
        self.ended == Some(reason)
    }
}
