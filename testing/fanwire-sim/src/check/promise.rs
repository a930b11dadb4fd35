//! The delivery promise: from one start, each sequence number comes once, as a message with the
//! right bytes or inside a loss that has an excuse. Only a subscription in arrival order may get a
//! message before an earlier one.

use fanwire_proto::{Delivery, EndReason};

use super::acked_subscriptions::AckedSubscriptions;
use super::excuse::{Excuse, ExcuseFinder};
use super::fault_window::SessionFaults;
use super::history::{self, HistoryOffers};
use super::subscription_record::StreamRecord;
use super::topic_record::TopicRecord;

/// An error describes the rule that a delivery breaks.
type Verdict<T = ()> = Result<T, String>;

fn require(condition: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if condition { Ok(()) } else { Err(otherwise()) }
}

/// Judges the deliveries of one topic to one subscription.
pub(super) struct Promise<'a> {
    pub excuses: ExcuseFinder<'a>,
    pub acked: &'a AckedSubscriptions,
    pub offers: &'a HistoryOffers,
}

impl Promise<'_> {
    fn record(&self) -> &TopicRecord {
        &self.excuses.session.oracle.topics[self.excuses.topic.0]
    }

    /// Checks the first event of a stream.
    pub fn check_start(&self, delivery: Delivery<'_>) -> Verdict<StreamRecord> {
        let (key, oracle) = (self.excuses.key, self.excuses.session.oracle);
        let (earliest, latest) = self.live_start().ok_or("matches no pattern")?;
        let Delivery::Start { seq } = delivery else {
            return Err("got an event before its start".into());
        };
        let depth = history::depth(key, self.excuses.topic, oracle);
        let (earliest, latest) =
            (earliest.saturating_sub(depth.end).max(1), latest.saturating_sub(depth.start).max(1));
        require((earliest..=latest).contains(&seq), || {
            format!("started at {seq}, and not within {earliest} to {latest}")
        })?;
        Ok(StreamRecord { start: seq, next: seq, ..StreamRecord::default() })
    }

    /// The first and the last sequence number at which the stream's live messages may start.
    fn live_start(&self) -> Option<(u64, u64)> {
        let ExcuseFinder { key, topic, session } = self.excuses;
        let subscription = &session.oracle.subscriptions[key.0];
        if let Some(leftover) = subscription.leftovers.get(&topic) {
            return Some((leftover.earliest_start, leftover.last + 1));
        }
        let present = subscription.matching.get(&topic)?;
        let latest = self.acked.latest_start(subscription.node, present.added, self.record());
        Some((present.earliest_start, latest.unwrap_or(self.record().head() + 1)))
    }

    /// Checks a later event and enters it in `stream`. Returns the excuse for a loss.
    pub fn check_next(
        &self,
        stream: &mut StreamRecord,
        delivery: Delivery<'_>,
    ) -> Verdict<Option<Excuse>> {
        let ended = stream.ended.take();
        let may_go_on = ended.is_none_or(|reason| reason == EndReason::Timeout);
        require(may_go_on, || "got an event after it was closed".into())?;
        match delivery {
            Delivery::Start { .. } => return Err("got a second start".into()),
            Delivery::Message { seq, data, .. } => self.check_message(stream, seq, data)?,
            Delivery::Run(run) => {
                for (seq, data) in (run.seq..).zip(run.messages()) {
                    self.check_message(stream, seq, data)?;
                }
                let count = run.messages().count();
                let is_counted = count > 0 && count == usize::from(run.count);
                require(is_counted, || "got a miscounted run".into())?;
            }
            Delivery::Loss { first, last } => {
                return self.check_loss(stream, first, last).map(Some);
            }
            Delivery::End(reason) => {
                require(ended != Some(reason), || "got the same end twice".into())?;
                stream.ended = Some(reason);
                stream.timeouts += u64::from(reason == EndReason::Timeout);
                self.check_end(stream, reason)?;
            }
        }
        Ok(None)
    }

    /// Moves the stream past `first..=last`, which must be the numbers that it is due.
    fn advance(&self, stream: &mut StreamRecord, first: u64, last: u64) -> Verdict {
        let due = stream.next;
        require(first == due && first <= last, || format!("got {first} when {due} was due"))?;
        let repeated = stream.ahead.range(first..=last).next();
        require(repeated.is_none(), || {
            format!("lost {first} to {last}, and has had {repeated:?}")
        })?;
        stream.next = last + 1;
        while stream.ahead.remove(&stream.next) {
            stream.next += 1;
        }
        Ok(())
    }

    fn check_published(&self, seq: u64) -> Verdict {
        require(seq <= self.record().head(), || format!("got {seq}, which was never published"))?;
        let ExcuseFinder { key, topic, session } = self.excuses;
        let leftover = session.oracle.subscriptions[key.0].leftovers.get(&topic);
        require(leftover.is_none_or(|it| seq <= it.last), || {
            format!("got {seq}, which was published after its pattern was removed")
        })
    }

    fn check_message(&self, stream: &mut StreamRecord, seq: u64, data: &[u8]) -> Verdict {
        let (key, oracle) = (self.excuses.key, self.excuses.session.oracle);
        self.check_published(seq)?;
        if oracle.subscriptions[key.0].options.arrival && seq > stream.next {
            require(stream.ahead.insert(seq), || format!("got {seq} twice"))?;
            stream.early += 1;
        } else {
            self.advance(stream, seq, seq)?;
        }
        stream.delivered += 1;
        let is_intact = data.len() == self.record().len_of(seq)
            && oracle.payload(self.excuses.topic, seq).is_in(data);
        require(is_intact, || format!("got the wrong bytes in message {seq}"))
    }

    /// An excuse for the last message of a loss covers the earlier messages too.
    fn check_loss(&self, stream: &mut StreamRecord, first: u64, last: u64) -> Verdict<Excuse> {
        let (key, oracle) = (self.excuses.key, self.excuses.session.oracle);
        self.check_published(last)?;
        self.advance(stream, first, last)?;
        stream.losses.push(first..=last);
        if self.offers.excuses_loss(key, self.excuses.topic, last, oracle) {
            return Ok(Excuse::HistoryMemory);
        }
        let excuse = self.excuses.for_loss(self.record().time_of(last));
        excuse.ok_or_else(|| format!("lost {first} to {last} for no reason"))
    }

    fn check_end(&self, stream: &StreamRecord, reason: EndReason) -> Verdict {
        let SessionFaults { publisher, oracle, .. } = self.excuses.session;
        require(stream.ahead.is_empty(), || format!("ended with a hole at {}", stream.next))?;
        if reason == EndReason::Timeout {
            return require(self.excuses.may_time_out(), || "timed out for no reason".into());
        }
        require(!oracle.is_open(publisher), || "was closed by an open publisher".into())?;
        let given = oracle.nodes[publisher.0].end_reason;
        require(reason == given, || format!("ended as {reason}, though its publisher {given}"))?;
        let told = stream.delivered + stream.lost();
        let owed = self.record().head() + 1 - stream.start;
        require(told == owed, || format!("was closed with {told} of {owed} delivered or lost"))
    }
}
