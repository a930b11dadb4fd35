//! What has been published on one topic, and under which policy.

use std::time::Duration;

use fanwire_proto::{Pace, Time, TopicId, TopicPolicy};

use crate::base::keys::{GroupKey, NodeKey, SubscriptionKey};

/// A place in the one order in which all topics were created, patterns added and messages published.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub u64);

#[derive(Debug)]
pub(crate) struct TopicRecord {
    pub node: NodeKey,
    pub name: String,
    pub id: TopicId,
    pub policy: TopicPolicy,
    pub group: GroupKey,
    /// The number that barriers give that group.
    pub wire_group: usize,
    pub created: Position,
    /// The sequence numbers that its publisher's initial sequence has skipped.
    pub skipped: u64,
    pub lengths: Vec<usize>,
    pub published_at: Vec<Time>,
    pub positions: Vec<Position>,
    /// Each subscription that has or had a pattern for the topic, and when its first such
    /// pattern was added. The publisher may not have heard of a removal.
    pub wanted_by: Vec<(SubscriptionKey, Position)>,
}

impl TopicRecord {
    /// The sequence number of the last message.
    pub fn head(&self) -> u64 {
        self.skipped + self.lengths.len() as u64
    }

    fn index_of(&self, seq: u64) -> usize {
        (seq - self.skipped - 1) as usize
    }

    pub fn len_of(&self, seq: u64) -> usize {
        self.lengths[self.index_of(seq)]
    }

    pub fn time_of(&self, seq: u64) -> Time {
        self.published_at[self.index_of(seq)]
    }

    pub fn position_of(&self, seq: u64) -> Position {
        self.positions[self.index_of(seq)]
    }

    /// The next sequence number as it was at `position`, or 1 if the topic was created later.
    pub fn next_at(&self, position: Position) -> u64 {
        if self.created > position {
            return 1;
        }
        self.skipped + 1 + self.positions.partition_point(|&it| it <= position) as u64
    }

    /// The memory that the messages published from `since` on take, with `overhead` for each.
    pub fn bytes_since(&self, since: Time, overhead: usize) -> usize {
        let first = self.published_at.partition_point(|&at| at < since);
        self.lengths[first..].iter().map(|len| len + overhead).sum()
    }

    /// The pace for a subscribing node of this name.
    pub fn pace_for(&self, name: &str) -> Pace {
        let flow = &self.policy.flow;
        let is_named = |pattern: &String| fits(pattern.as_bytes(), name.as_bytes());
        let may_hold = flow.paced_by.is_empty() || flow.paced_by.iter().any(is_named);
        if may_hold { flow.pace } else { Pace::Source }
    }

    pub fn max_stall(&self) -> Duration {
        self.policy.max_stall.unwrap_or(Duration::MAX)
    }
}

/// Written apart from the protocol's own matching of names, so that the two can disagree.
fn fits(pattern: &[u8], name: &[u8]) -> bool {
    match pattern {
        [] => name.is_empty(),
        [b'*', rest @ ..] => (0..=name.len()).any(|skipped| fits(rest, &name[skipped..])),
        [wanted, rest @ ..] => name.first() == Some(wanted) && fits(rest, &name[1..]),
    }
}
