//! What one subscription has asked for, and what it has been told.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use fanwire_proto::{EndReason, SubscriptionId, SubscriptionOptions, Time};

use super::topic_record::{Position, TopicRecord};
use crate::base::keys::{GroupKey, NodeKey, SubscriptionKey, TopicKey};

/// What one subscription has been told of one publisher's topic.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StreamRecord {
    pub start: u64,
    /// The lowest sequence number that the subscription has not been told of.
    pub next: u64,
    /// The sequence numbers beyond `next` that a subscription in arrival order has had.
    pub ahead: BTreeSet<u64>,
    /// How many messages came before an earlier message.
    pub early: u64,
    /// The longest time from a message's publication until it was delivered or reported lost.
    pub longest_delay: Duration,
    pub delivered: u64,
    pub losses: Vec<RangeInclusive<u64>>,
    /// The last end, if no other event has followed it.
    pub ended: Option<EndReason>,
    pub timeouts: u64,
}

impl StreamRecord {
    pub fn lost(&self) -> u64 {
        self.losses.iter().map(|loss| loss.end() - loss.start() + 1).sum()
    }
}

#[derive(Debug)]
struct PatternRecord {
    text: String,
    added: Position,
    is_removed: bool,
}

/// A topic that a subscription's patterns match at present.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Match {
    /// When the oldest of those patterns was added.
    pub added: Position,
    /// The topic's next sequence number when the match began, or 1 for a younger topic.
    pub earliest_start: u64,
    /// The start events of a [`Leftover`] that the stream's own start cannot be told from.
    pub spare_starts: u32,
}

/// What a subscription's backlog may still hold of a topic whose patterns were removed.
#[derive(Debug)]
pub(crate) struct Leftover {
    pub earliest_start: u64,
    /// The topic's last sequence number at the removal.
    pub last: u64,
    /// How many of the stopped streams had not delivered their start.
    pub starts: u32,
    pub stream: Option<StreamRecord>,
}

#[derive(Debug)]
pub(crate) struct SubscriptionRecord {
    pub key: SubscriptionKey,
    pub node: NodeKey,
    pub id: SubscriptionId,
    pub made_at: Time,
    /// A subscription with a `max-delay` counts as passive.
    pub options: SubscriptionOptions,
    pub removed: bool,
    /// Oldest first.
    patterns: Vec<PatternRecord>,
    pub matching: BTreeMap<TopicKey, Match>,
    /// These three include what only removed patterns match.
    pub ever_matched: BTreeSet<TopicKey>,
    pub groups: BTreeSet<GroupKey>,
    pub publishers: BTreeSet<NodeKey>,
    pub streams: BTreeMap<TopicKey, StreamRecord>,
    /// The queue has refused an event, and its node may not have offered all such events again.
    pub may_have_backlog: bool,
    pub leftovers: BTreeMap<TopicKey, Leftover>,
}

impl SubscriptionRecord {
    pub fn new(
        now: Time,
        key: SubscriptionKey,
        (node, id): (NodeKey, SubscriptionId),
        options: SubscriptionOptions,
    ) -> Self {
        let passive = options.passive || options.max_delay.is_some();
        Self {
            key,
            node,
            id,
            made_at: now,
            options: SubscriptionOptions { passive, ..options },
            removed: false,
            patterns: Vec::new(),
            matching: BTreeMap::new(),
            ever_matched: BTreeSet::new(),
            groups: BTreeSet::new(),
            publishers: BTreeSet::new(),
            streams: BTreeMap::new(),
            may_have_backlog: false,
            leftovers: BTreeMap::new(),
        }
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.patterns.iter().filter(|it| !it.is_removed).map(|it| it.text.as_str())
    }

    /// Each topic must then be passed to `rematch`.
    pub fn add_patterns(&mut self, patterns: &[&str], added: Position) {
        let mut new: BTreeSet<&str> = patterns.iter().copied().collect();
        self.patterns().for_each(|pattern| _ = new.remove(pattern));
        let record = |&text: &&str| PatternRecord { text: text.into(), added, is_removed: false };
        self.patterns.extend(new.iter().map(record));
    }

    /// Returns how many of the patterns it had. Each topic must then be passed to `rematch`.
    pub fn remove_patterns(&mut self, patterns: &[&str]) -> usize {
        let held = self.patterns.iter_mut().filter(|it| !it.is_removed);
        let removed = held.filter(|it| patterns.contains(&it.text.as_str()));
        removed.map(|it| it.is_removed = true).count()
    }

    /// Begins, keeps or stops the match of a topic. A match that begins starts at `earliest_start`
    /// or later.
    pub fn rematch(&mut self, key: TopicKey, topic: &mut TopicRecord, earliest_start: u64) {
        let parts: Vec<_> = topic.name.split('.').collect();
        let mut fitting =
            self.patterns.iter().filter(|it| fits(it.text.split('.'), &parts)).peekable();
        let Some(first) = fitting.peek() else { return };
        if self.ever_matched.insert(key) {
            topic.wanted_by.push((self.key, first.added));
            self.groups.insert(topic.group);
            self.publishers.insert(topic.node);
        }
        match fitting.find(|it| !it.is_removed).map(|it| it.added) {
            Some(added) => {
                let new = Match { added, earliest_start, spare_starts: 0 };
                self.matching.entry(key).or_insert(new).added = added;
            }
            None => self.stop_stream(key, topic.head()),
        }
    }

    fn stop_stream(&mut self, topic: TopicKey, last: u64) {
        let Some(Match { earliest_start, spare_starts, .. }) = self.matching.remove(&topic) else {
            return;
        };
        let stream = self.streams.remove(&topic);
        if self.may_have_backlog {
            let new = Leftover { earliest_start, last, starts: 0, stream: None };
            let leftover = self.leftovers.entry(topic).or_insert(new);
            leftover.last = last;
            leftover.starts += spare_starts + u32::from(stream.is_none());
            leftover.stream = stream.or(leftover.stream.take());
        }
    }

    /// Makes way for a start event at `seq`, of a stream that may go back by `depth` for a history.
    /// A start that may be the present match's is taken to be, and ends the leftover.
    pub fn before_start(&mut self, topic: TopicKey, seq: u64, depth: u64) {
        let present = self.matching.get_mut(&topic);
        let present = present.filter(|it| seq >= it.earliest_start.saturating_sub(depth));
        match (present, self.leftovers.get_mut(&topic)) {
            (Some(present), Some(leftover)) => {
                present.spare_starts = leftover.starts;
                self.leftovers.remove(&topic);
            }
            (Some(present), None) if present.spare_starts > 0 => {
                present.spare_starts -= 1;
                self.streams.remove(&topic);
            }
            (None, Some(leftover)) if leftover.starts > 0 => {
                leftover.starts -= 1;
                leftover.stream = None;
            }
            _ => {}
        }
    }

    /// Takes out the record of the stream that the topic's next event belongs to.
    pub fn take_stream(&mut self, topic: TopicKey) -> Option<StreamRecord> {
        match self.leftovers.get_mut(&topic) {
            Some(leftover) => leftover.stream.take(),
            None => self.streams.get_mut(&topic).map(std::mem::take),
        }
    }

    pub fn put_stream(&mut self, topic: TopicKey, stream: StreamRecord) {
        match self.leftovers.get_mut(&topic) {
            Some(leftover) => leftover.stream = Some(stream),
            None => _ = self.streams.insert(topic, stream),
        }
    }

    /// The node has gone to sleep while the queue had room, so it has kept nothing back.
    pub fn on_backlog_drained(&mut self) {
        self.may_have_backlog = false;
        self.leftovers.clear();
    }
}

/// Written apart from the protocol's own matching, so that the two can disagree.
fn fits<'a>(mut pattern: impl Iterator<Item = &'a str>, topic: &[&str]) -> bool {
    match (pattern.next(), topic) {
        (None, []) | (Some("**"), [_, ..]) => true,
        (Some(wanted), [part, topic @ ..]) => {
            (wanted == "*" || wanted == *part) && fits(pattern, topic)
        }
        _ => false,
    }
}
