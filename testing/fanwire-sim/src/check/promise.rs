//! The delivery promise: from one start, each number once, as a message with the right bytes or
//! inside a loss that has a reason. Only a message in arrival order may come before its turn.

use std::time::Duration;

use fanwire_proto::wire::Run;
use fanwire_proto::{Delivery, EndReason, Pace, StreamName, Time};

use super::history::History;
use super::{Checkers, StreamRecord};
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};

/// The rule that a delivery breaks.
type Verdict = Result<(), String>;

fn require(condition: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if condition { Ok(()) } else { Err(otherwise()) }
}

impl Checkers {
    pub fn on_delivery(
        &mut self,
        now: Time,
        key: SubscriptionKey,
        name: StreamName,
        delivery: Delivery,
    ) {
        if self.off {
            return;
        }
        let publisher = self.oracle.key(name.source).map(|node| &self.oracle.nodes[node.0]);
        let topic = publisher.and_then(|publisher| publisher.topics.get(name.topic).copied());
        let topic = topic.unwrap_or_else(|| panic!("{key:?} got a topic nobody has: {name:?}"));
        if let Err(broken) = self.judge(now, key, topic, delivery) {
            panic!("{} {broken}", self.oracle.name(key, topic));
        }
        let publisher = self.oracle.topics[topic.0].node;
        if let Delivery::Loss { last, .. } = delivery
            && self.is_lossless(key, publisher)
            && !self.history.excuses_loss(key, topic, last, &self.oracle)
        {
            self.loss_accounting.lost(now, publisher, key);
        }
    }

    fn judge(
        &mut self,
        now: Time,
        key: SubscriptionKey,
        topic: TopicKey,
        delivery: Delivery,
    ) -> Verdict {
        let known = self.oracle.subscriptions[key.0].streams.get_mut(&topic).map(std::mem::take);
        let stream = match (known, delivery) {
            (None, Delivery::Start { seq }) => self.judge_start(key, topic, seq)?,
            (None, _) => return Err("got an event before its start".into()),
            (Some(mut stream), _) => {
                self.judge_next(key, topic, &mut stream, delivery)?;
                if let Delivery::Run(Run { seq, .. })
                | Delivery::Message { seq, .. }
                | Delivery::Loss { first: seq, .. } = delivery
                {
                    let record = &self.oracle.topics[topic.0];
                    let published = record.published_at[record.index_of(seq)];
                    stream.longest_delay = stream.longest_delay.max(now - published);
                    self.delays.iter_mut().for_each(|delays| delays.push(now - published));
                }
                stream
            }
        };
        self.oracle.subscriptions[key.0].streams.insert(topic, stream);
        Ok(())
    }

    fn judge_start(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        seq: u64,
    ) -> Result<StreamRecord, String> {
        let subscription = &self.oracle.subscriptions[key.0];
        require(subscription.matching.contains(&topic), || "matches no pattern".into())?;
        let earliest = subscription.earliest_starts.get(&topic).copied().unwrap_or(1);
        let latest = self.acked.latest_start(key, topic, &self.oracle);
        let latest = latest.unwrap_or(self.oracle.topics[topic.0].head() + 1);
        let reach = History::reach(key, topic, &self.oracle);
        let (earliest, latest) =
            (earliest.saturating_sub(reach.end).max(1), latest.saturating_sub(reach.start).max(1));
        require((earliest..=latest).contains(&seq), || {
            format!("started at {seq}, and not within {earliest} to {latest}")
        })?;
        Ok(StreamRecord { start: seq, next: seq, ..StreamRecord::default() })
    }

    fn judge_next(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        stream: &mut StreamRecord,
        delivery: Delivery,
    ) -> Verdict {
        let ended = stream.ended.take();
        let may_go_on = ended.is_none_or(|reason| reason == EndReason::Timeout);
        require(may_go_on, || "got an event after it was closed".into())?;
        match delivery {
            Delivery::Start { .. } => Err("got a second start".into()),
            Delivery::Message { seq, data } => self.judge_message(key, topic, stream, seq, data),
            Delivery::Run(run) => {
                for (seq, data) in (run.seq..).zip(run.messages()) {
                    self.judge_message(key, topic, stream, seq, data)?;
                }
                let count = run.messages().count();
                require(count > 0 && count == usize::from(run.count), || {
                    "got a miscounted run".into()
                })
            }
            Delivery::Loss { first, last } => {
                self.judge_numbers(topic, stream, first, last)?;
                stream.losses.push(first..=last);
                let excused = self.is_loss_excused(key, self.oracle.topics[topic.0].node)
                    || self.history.excuses_loss(key, topic, last, &self.oracle);
                require(excused, || format!("lost {first} to {last} for no reason"))
            }
            Delivery::End(reason) => {
                require(ended != Some(reason), || "got the same end twice".into())?;
                stream.ended = Some(reason);
                stream.timeouts += u64::from(reason == EndReason::Timeout);
                self.judge_end(key, topic, stream, reason)
            }
        }
    }

    fn judge_numbers(
        &self,
        topic: TopicKey,
        stream: &mut StreamRecord,
        first: u64,
        last: u64,
    ) -> Verdict {
        let (due, head) = (stream.next, self.oracle.topics[topic.0].head());
        require(first == due && first <= last, || format!("got {first} when {due} was due"))?;
        let repeated = stream.ahead.range(first..=last).next();
        require(repeated.is_none(), || {
            format!("lost {first} to {last}, and has had {repeated:?}")
        })?;
        stream.next = last + 1;
        while stream.ahead.remove(&stream.next) {
            stream.next += 1;
        }
        require(last <= head, || format!("got {last}, which was never published"))
    }

    fn judge_message(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        stream: &mut StreamRecord,
        seq: u64,
        data: &[u8],
    ) -> Verdict {
        if self.oracle.subscriptions[key.0].options.arrival && seq > stream.next {
            let head = self.oracle.topics[topic.0].head();
            require(seq <= head, || format!("got {seq}, which was never published"))?;
            require(stream.ahead.insert(seq), || format!("got {seq} twice"))?;
            stream.early += 1;
        } else {
            self.judge_numbers(topic, stream, seq, seq)?;
        }
        stream.delivered += 1;
        let record = &self.oracle.topics[topic.0];
        let len = record.lengths[record.index_of(seq)];
        let intact = data.len() == len && self.oracle.payload(topic, seq).is_in(data);
        require(intact, || format!("got the wrong bytes in message {seq}"))
    }

    fn judge_end(
        &self,
        key: SubscriptionKey,
        topic: TopicKey,
        stream: &StreamRecord,
        reason: EndReason,
    ) -> Verdict {
        let record = &self.oracle.topics[topic.0];
        require(stream.ahead.is_empty(), || format!("ended with a hole at {}", stream.next))?;
        if reason == EndReason::Timeout {
            return require(self.may_time_out(key, record.node), || {
                "timed out for no reason".into()
            });
        }
        require(!self.oracle.is_open(record.node), || "was closed by an open publisher".into())?;
        let given = self.oracle.nodes[record.node.0].end_reason;
        require(reason == given, || format!("ended as {reason}, though its publisher {given}"))?;
        let (told, owed) = (stream.delivered + stream.lost(), record.head() + 1 - stream.start);
        require(told == owed, || format!("was closed with {told} of {owed} delivered or lost"))
    }

    /// A closing node no longer waits for its own queues.
    fn is_lossless(&self, key: SubscriptionKey, publisher: NodeKey) -> bool {
        let subscription = &self.oracle.subscriptions[key.0];
        self.oracle.nodes[publisher.0].config.pace == Pace::Slowest
            && !subscription.options.passive
            && self.oracle.is_open(subscription.node)
    }

    fn is_loss_excused(&self, key: SubscriptionKey, publisher: NodeKey) -> bool {
        let max_stall = self.oracle.nodes[publisher.0].config.max_stall;
        self.fault_history.strict_since.is_none()
            && (!self.is_lossless(key, publisher)
                || self.was_cut_off(key, publisher)
                || self
                    .fault_history
                    .may_have_lacked_ring(publisher, self.oracle.subscriptions[key.0].node)
                || max_stall.is_some_and(|most| self.fault_history.may_have_stalled(key, most)))
    }

    /// Whether the publisher crashed, gave up waiting at its close, or may have lost touch.
    fn was_cut_off(&self, key: SubscriptionKey, publisher: NodeKey) -> bool {
        let node = self.oracle.subscriptions[key.0].node;
        let (from, to) = (&self.oracle.nodes[publisher.0], &self.oracle.nodes[node.0]);
        let timeout = (from.config.node_timeout.min(to.config.node_timeout))
            .min(from.config.max_stall.unwrap_or(Duration::MAX));
        from.crashed
            || from.unconfirmed.as_ref().is_some_and(|nodes| nodes.contains(&to.id))
            || self.fault_history.may_have_parted(publisher, node, timeout)
    }

    /// A closing publisher waits only briefly for a passive subscription, and not at all for a
    /// node that is leaving.
    fn may_time_out(&self, key: SubscriptionKey, publisher: NodeKey) -> bool {
        let subscription = &self.oracle.subscriptions[key.0];
        let is_minor = subscription.options.passive && self.fault_history.strict_since.is_none();
        self.was_cut_off(key, publisher)
            || !self.oracle.is_open(subscription.node)
            || (is_minor && !self.oracle.is_open(publisher))
    }

    /// A stream that timed out earlier must still learn of a close on a healed network.
    pub fn must_end_closed(&self, publisher: NodeKey) -> bool {
        self.fault_history.strict_since.is_some_and(|since| {
            self.oracle.nodes[publisher.0].closing_since.is_some_and(|closing| closing >= since)
        })
    }
}
