//! What stands between a stream and the live messages while it catches up: the history that it
//! awaits, and the live messages that have come meanwhile.

use std::collections::VecDeque;
use std::ops::Range;

use crate::base::config::Transport;
use crate::base::ids::LaneId;
use crate::base::ranges::RangeSet;
use crate::delivery::messages::{Messages, Spilled};
use crate::delivery::stream::{Origin, Stream};
use crate::session::subscriber::Context;

#[derive(Debug)]
pub(crate) struct ReplayMerge {
    /// The lane on which `awaited` is to come.
    lane: LaneId,
    awaited: RangeSet,
    /// What it lacks below this was offered and given up, and is loss even if nothing follows.
    forgone: u64,
    live: VecDeque<Spilled>,
}

impl ReplayMerge {
    /// One past the last message that it awaits or has.
    fn end(&self) -> u64 {
        self.awaited.end().max(self.live.back().map_or(0, |spilled| spilled.messages().span().2))
    }

    fn first_awaited(&self) -> u64 {
        self.awaited.first().map_or(u64::MAX, |numbers| numbers.start)
    }
}

impl Stream {
    fn merge(&mut self, cx: &mut Context) -> &mut ReplayMerge {
        self.merge.get_or_insert_with(|| {
            cx.subscriptions.allowance.open(self.subscription);
            let (awaited, live) = Default::default();
            Box::new(ReplayMerge { lane: LaneId::NONE, awaited, forgone: 0, live })
        })
    }

    /// Awaits on `lane` the part of `offered` that it lacks. Returns all that it now awaits.
    pub(crate) fn await_history(
        &mut self,
        lane: LaneId,
        offered: Range<u64>,
        cx: &mut Context,
    ) -> Vec<Range<u64>> {
        let spilled = self.spilled.back().map_or(0, |spilled| spilled.messages().span().2);
        let known = self.merge.as_ref().map_or(0, |merge| merge.end()).max(spilled);
        for numbers in self.missing(offered.start.max(known)..offered.end) {
            self.merge(cx).awaited.insert(numbers);
        }
        let Some(merge) = &mut self.merge else { return Vec::new() };
        merge.lane = lane;
        merge.awaited.iter().collect()
    }

    pub(crate) fn awaits_history(&self) -> bool {
        self.merge.as_ref().is_some_and(|merge| merge.awaited.len() > 0)
    }

    /// Stops waiting for what is below `end`, if `is_over` says so of its lane. Returns whether
    /// there was any, which is then told as loss.
    pub(crate) fn forgo_history(&mut self, end: u64, is_over: impl Fn(LaneId) -> bool) -> bool {
        let Some(merge) = self.merge.as_mut().filter(|merge| is_over(merge.lane)) else {
            return false;
        };
        let any = merge.first_awaited() < end;
        if any {
            merge.forgone = merge.forgone.max(merge.awaited.end().min(end));
        }
        merge.awaited.remove_below(end);
        any
    }

    /// Offers retained messages. Returns false if they must be offered again.
    pub(crate) fn take_history(
        &mut self,
        origin: Origin,
        messages: Messages,
        via: Transport,
        cx: &mut Context,
    ) -> bool {
        let (_, seq, end) = messages.span();
        let Some(merge) = self.merge.as_mut().filter(|merge| merge.awaited.covers(end - 1..end))
        else {
            return true;
        };
        // They come in order, so what they have passed over was evicted.
        merge.awaited.remove_below(seq);
        let taken = self.work_off(origin, seq, cx) && self.take(origin, messages, via, cx);
        if let Some(merge) = self.merge.as_mut().filter(|_| taken) {
            merge.awaited.remove_below(end);
        }
        taken
    }

    /// Sets live messages aside, and returns whether there was room. If not, the history gives
    /// way: a lane that waited for it would hold back everyone else. The last messages of a
    /// publisher that will not wait have a budget of their own.
    pub(crate) fn set_aside(
        &mut self,
        messages: Messages,
        via: Transport,
        is_last_chance: bool,
        cx: &mut Context,
    ) -> bool {
        let (subscription, (_, _, end)) = (self.subscription, messages.span());
        // Messages are offered again when another subscription has made them wait.
        if self.merge.as_ref().is_some_and(|merge| end <= merge.end()) {
            return true;
        }
        let spilled = if is_last_chance {
            Spilled::new(messages, via, &cx.budgets.last_messages)
        } else {
            let has_room = cx.subscriptions.allowance.has_room(subscription, cx.pool.budget());
            has_room.then(|| Spilled::new(messages, via, &cx.budgets.all)).flatten()
        };
        let Some(spilled) = spilled else {
            self.forgo_history(u64::MAX, |_| true);
            return false;
        };
        let bytes = spilled.footprint();
        self.merge(cx).live.push_back(spilled);
        cx.subscriptions.allowance.charge(subscription, bytes);
        true
    }

    /// Tells all below `passed` that no awaited message comes before, and ends the recall when
    /// nothing is left of it. Returns false if the queue had no room for that.
    pub(crate) fn work_off(&mut self, origin: Origin, passed: u64, cx: &mut Context) -> bool {
        let Some(mut merge) = self.merge.take() else { return self.catch_up(origin, passed, cx) };
        let (awaited, mut told) = (merge.first_awaited(), true);
        while let Some(spilled) = merge.live.front().filter(|_| told) {
            let (_, seq, _) = spilled.messages().span();
            if seq > awaited {
                break;
            }
            told = self.catch_up(origin, seq, cx)
                && self.take(origin, spilled.messages(), spilled.via, cx);
            if told {
                cx.subscriptions.allowance.refund(self.subscription, spilled.footprint());
                merge.live.pop_front();
            }
        }
        told = told && self.catch_up(origin, passed.max(merge.forgone).min(awaited), cx);
        if told && merge.awaited.len() == 0 {
            cx.subscriptions.allowance.close(self.subscription);
        } else {
            self.merge = Some(merge);
        }
        told
    }
}
