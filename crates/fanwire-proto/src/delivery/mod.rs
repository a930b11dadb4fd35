//! The delivery promise. Whatever the lanes pass on, each subscription gets each number of each
//! topic once and in order, as a message or inside a loss event.

pub(crate) mod by_topic;
mod history;
mod memory;
pub(crate) mod messages;
mod pending_events;
mod positions;
mod sink;
pub(crate) mod stream;
pub(crate) mod subscriptions;

use std::collections::BTreeMap;
use std::time::Duration;

use self::by_topic::ByTopic;
use self::history::{Patience, deliver_behind};
use self::memory::TableCharge;
use self::messages::{Messages, Spilled};
use self::pending_events::PendingEvents;
use self::positions::Positions;
pub use self::sink::{Delivery, EndReason, Sink, StreamName};
use self::stream::{Origin, Stream};
use self::subscriptions::Verdict;
use crate::base::budget::{Budget, Shortage};
use crate::base::config::Transport;
use crate::base::ids::{NodeId, SubscriptionId, TopicId, Version};
use crate::lane::rx::ReadResult;
use crate::session::subscriber::Context;
use crate::wire::Fragment;

/// The streams that a reader delivers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryOrder {
    All,
    /// Those that take messages in any order.
    Arrival,
    /// Those that wait this long for a gap.
    Delay(Duration),
}

#[derive(Debug)]
struct Topic {
    name: Box<str>,
    /// No message below this will be offered again.
    passed: u64,
    streams: Vec<Stream>,
}

/// The topics of one publisher that this node wants.
#[derive(Debug)]
pub(crate) struct Streams {
    pub source: NodeId,
    topics: ByTopic<Topic>,
    /// Where each subscription has streams, so that ending it takes no search.
    topics_of: BTreeMap<SubscriptionId, Vec<TopicId>>,
    arrears: PendingEvents,
    ending: Option<EndReason>,
    /// The subscriptions up to this one have been matched against every topic.
    pub applied_version: Version,
    pub max_stall: Option<Duration>,
    /// A subscription that is not passive has been given loss for not being polled.
    pub dropped_as_slow: bool,
    closing: bool,
    /// What a queue has no room for is kept instead of being shed, as far as memory goes.
    keeps: bool,
    charge: TableCharge,
    /// Where the streams stood when the publisher fell silent.
    saved: Positions,
    /// The subscriptions up to this one had streams whose positions have been forgotten.
    pub forgotten: Version,
}

impl Topic {
    fn new(name: &str) -> Self {
        Self { name: name.into(), passed: 1, streams: Vec::with_capacity(1) }
    }

    /// Keeps the messages for the subscriptions that lack them and are not passive. Returns
    /// whether there was memory for that.
    #[cold]
    fn keep(&mut self, messages: Messages<'_>, via: Transport, cx: &Context) -> bool {
        let (_, seq, end) = messages.span();
        let is_owed = |s: &&mut Stream| {
            s.lacks(seq..end)
                && s.merge.is_none()
                && !cx.subscriptions.options(s.subscription).passive
        };
        for stream in self.streams.iter_mut().filter(is_owed) {
            let Some(spilled) = Spilled::new(messages, via, &cx.budgets.last_messages) else {
                return false;
            };
            stream.spilled.push_back(spilled);
        }
        true
    }

    /// Tells each stream what it is owed, or else puts it in arrears.
    fn settle(
        &mut self,
        (source, id): (NodeId, TopicId),
        ending: Option<EndReason>,
        arrears: &mut PendingEvents,
        cx: &mut Context,
    ) {
        let origin = Origin { source, topic: &self.name };
        for stream in &mut self.streams {
            if !stream.settle(origin, self.passed, ending, cx) {
                arrears.add(id, stream);
            }
        }
    }
}

impl Streams {
    pub fn new(source: NodeId, tables: &Budget) -> Self {
        Self {
            source,
            topics: ByTopic::new(),
            topics_of: BTreeMap::new(),
            arrears: PendingEvents::default(),
            ending: None,
            applied_version: Version::default(),
            max_stall: None,
            dropped_as_slow: false,
            closing: false,
            keeps: false,
            charge: TableCharge::new(tables),
            saved: Positions::default(),
            forgotten: Version::default(),
        }
    }

    pub fn wants(&self, topic: TopicId) -> bool {
        self.topics.get(topic).is_some()
    }

    pub fn in_arrears(&self) -> bool {
        !self.arrears.is_empty()
    }

    /// A subscription's stream of a topic, and whether it is new. `None` if the topic has no room.
    fn open(
        &mut self,
        (id, name): (TopicId, &str),
        subscription: SubscriptionId,
        start: u64,
        cx: &Context,
    ) -> Option<(&mut Stream, bool)> {
        let streams = &self.topics.get_or_insert(id, || Topic::new(name))?.streams;
        let known = streams.iter().position(|stream| stream.subscription == subscription);
        if known.is_none() {
            self.charge.add_stream(Some(name).filter(|_| streams.is_empty()));
            self.charge.update(self.topics.index_bytes());
        }
        let streams = &mut self.topics.get_mut(id)?.streams;
        if let Some(known) = known {
            return Some((&mut streams[known], false));
        }
        let (options, saved) =
            (cx.subscriptions.options(subscription), self.saved.get(subscription, id));
        // A topic that an honoured subscription has not met was created after it, in this node's
        // absence, so all of the topic is owed.
        let start = if subscription.first_version() <= self.applied_version { 1 } else { start };
        // Doubling would waste more than a topic's other costs, where it has few streams.
        streams.reserve_exact(if streams.len() < streams.capacity() {
            0
        } else {
            1 + streams.len() / 4
        });
        streams.push(match saved {
            Some(position) => Stream::restored(subscription, options, position),
            None => Stream::new(subscription, options, start),
        });
        self.topics_of.entry(subscription).or_default().push(id);
        streams.last_mut().map(|stream| (stream, saved.is_none()))
    }

    /// Learns that a topic's next message is `next`, and starts the subscriptions up to `version`
    /// that match it. Returns whether that was news to one that should have known the topic.
    pub fn learn(
        &mut self,
        id: TopicId,
        name: &str,
        next: u64,
        version: Version,
        cx: &mut Context,
    ) -> bool {
        let mut missed = false;
        for want in cx.subscriptions.interests().matching(name) {
            if want.subscription.first_version() > version {
                continue;
            }
            let Some((_, is_new)) = self.open((id, name), want.subscription, next, cx) else {
                break;
            };
            missed |= is_new && want.subscription.first_version() <= self.applied_version;
            if is_new {
                self.report_short_history(
                    name,
                    want.subscription,
                    next..next,
                    cx.subscriptions,
                    cx.telemetry,
                );
            }
        }
        self.pass(id, next, cx);
        missed
    }

    /// No message of a topic below `next` will come, so the streams that lack one have lost it.
    #[cold]
    pub fn pass(&mut self, id: TopicId, next: u64, cx: &mut Context) {
        if let Some(topic) = self.topics.get_mut(id) {
            topic.passed = topic.passed.max(next);
            topic.settle((self.source, id), None, &mut self.arrears, cx);
        }
    }

    /// Messages that must wait for one subscription may be offered again: the others skip them.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        messages: Messages<'_>,
        serves: DeliveryOrder,
        via: Transport,
        cx: &mut Context,
    ) -> ReadResult {
        let (id, seq, end) = messages.span();
        let Some(topic) = self.topics.get_mut(id) else { return ReadResult::Taken };
        let origin = Origin { source: self.source, topic: &topic.name };
        let (mut wait, mut dropped_as_slow) = (false, false);
        for stream in topic.streams.iter_mut().filter(|stream| stream.lacks(seq..end)) {
            let in_turn = match serves {
                _ if stream.merge.is_some() => false,
                DeliveryOrder::All => stream.catch_up(origin, seq, cx),
                DeliveryOrder::Arrival => stream.options.arrival,
                DeliveryOrder::Delay(delay) => {
                    stream.options.max_delay == Some(delay) && stream.catch_up(origin, seq, cx)
                }
            };
            // What a reader that runs ahead leaves, the main reader offers again.
            if (in_turn && stream.take(origin, messages, via, cx)) || serves != DeliveryOrder::All {
                continue;
            }
            let verdict = if cx.subscriptions.allowance.is_catching_up(stream.subscription) {
                let patience = Patience { max_stall: self.max_stall, keeps: self.keeps };
                match deliver_behind(stream, origin, (messages, via), patience, cx) {
                    Some(verdict) => verdict,
                    None => continue,
                }
            } else {
                cx.subscriptions.judge_full(cx.now, stream.subscription, self.max_stall, cx.sink)
            };
            if verdict == Verdict::Wait {
                wait = true;
            } else {
                self.arrears.add(id, stream);
            }
            dropped_as_slow |= verdict == Verdict::Shed;
        }
        if wait {
            return ReadResult::Wait;
        }
        if serves == DeliveryOrder::All {
            topic.passed = topic.passed.max(end);
        }
        if dropped_as_slow {
            self.dropped_as_slow |= !(self.keeps && topic.keep(messages, via, cx));
        }
        ReadResult::Taken
    }

    /// Reports as lost the message of a fragment, which there is no memory to reassemble.
    #[cold]
    pub fn lose_message(&mut self, part: &Fragment<'_>, cx: &mut Context) {
        cx.telemetry.report_shortage(cx.now, self.source, Shortage::Message(part.total));
        let Some(topic) = self.topics.get(part.topic) else { return };
        let is_owed =
            |stream: &Stream| !stream.options.passive && stream.lacks(part.seq..part.seq + 1);
        self.dropped_as_slow |= topic.streams.iter().any(is_owed);
        self.pass(part.topic, part.seq + 1, cx);
    }

    /// A cut is complete, and its table has listed every topic of the subscriptions up to `version`.
    pub fn honour(&mut self, version: Version) {
        self.applied_version = self.applied_version.max(version);
        self.saved.retain(|subscription| subscription.first_version() > version);
    }

    /// The publisher is closing, and leaves once everything has arrived. It would never hear of
    /// a later loss, and what remains is finite, so from now on that is kept rather than shed.
    pub fn on_end_announced(&mut self) {
        (self.closing, self.keeps) = (true, true);
    }

    /// Until the next session no full queue is waited for: its messages are kept, or else lost.
    pub fn stop_waiting(&mut self) {
        (self.max_stall, self.keeps) = (Some(Duration::ZERO), true);
    }

    pub fn is_end_announced(&self) -> bool {
        self.closing
    }

    pub fn end(&mut self, reason: EndReason, cx: &mut Context) {
        if reason == EndReason::Timeout {
            self.forgo_history(|_| true, cx);
        }
        // Only a time-out is provisional.
        if self.ending.is_some_and(|known| known != EndReason::Timeout && known != reason) {
            return;
        }
        self.ending = Some(reason);
        for (id, topic) in self.topics.iter_mut() {
            topic.streams.iter_mut().for_each(|stream| self.arrears.add(id, stream));
        }
        self.settle(cx);
    }

    /// The publisher is back, so an end that is still untold need not be told.
    pub fn resume(&mut self) {
        self.ending.take_if(|reason| *reason == EndReason::Timeout);
        (self.dropped_as_slow, self.keeps) = (false, self.closing);
        self.charge.full_since = None;
    }

    /// Tells what is in arrears, as far as the queues have room.
    pub fn settle(&mut self, cx: &mut Context) {
        self.arrears.work_off(|subscription, id| {
            let Some(Topic { name, passed, streams }) = self.topics.get_mut(id) else {
                return true;
            };
            let origin = Origin { source: self.source, topic: name };
            let own = streams.iter_mut().find(|stream| stream.subscription == subscription);
            own.is_none_or(|stream| {
                stream.in_arrears = !stream.settle(origin, *passed, self.ending, cx);
                !stream.in_arrears
            })
        });
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.arrears.forget(subscription);
        self.saved.retain(|other| other != subscription);
        for id in self.topics_of.remove(&subscription).unwrap_or_default() {
            self.topics.remove_if(id, |topic| {
                topic.streams.retain(|stream| stream.subscription != subscription);
                self.charge.remove_stream(Some(&*topic.name).filter(|_| topic.streams.is_empty()));
                topic.streams.is_empty()
            });
        }
        self.charge.update(self.topics.index_bytes());
    }
}
