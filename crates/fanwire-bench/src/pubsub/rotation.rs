//! A stream that rotates over several topics.
//!
//! The stream's messages are numbered from 1, across all its topics. Topic `k` of `n` is
//! `PREFIX.stream.k`, and has the messages `k + 1`, `k + 1 + n` and so on. With several
//! audiences it is `PREFIX.stream.audienceA.k`. The control messages keep a topic of their own.

use fanwire::Node;

use super::workload::Pairing;
use crate::endpoint::Outbox;
use crate::{Result, RunOptions, Workload};

/// The client's topics. A stream on one topic has none, and shares the topic of the control
/// messages.
pub(crate) struct Rotation<'a> {
    outboxes: Vec<Outbox<'a>>,
    next_topic: usize,
    sent: u64,
}

impl<'a> Rotation<'a> {
    pub fn open(
        node: &'a Node,
        options: &'a RunOptions<'a>,
        &Workload { topics, audiences, .. }: &Workload,
    ) -> Result<Rotation<'a>> {
        let prefix = |index| match audiences {
            1 => Pairing::STREAM.outward_topic.to_owned(),
            _ => audience_prefix(index % audiences),
        };
        let open = |index| Outbox::open(node, options, &format!("{}.{index}", prefix(index)));
        let outboxes = (0..if topics > 1 { topics } else { 0 }).map(open).collect::<Result<_>>()?;
        Ok(Rotation { outboxes, next_topic: 0, sent: 0 })
    }

    /// How many subscriptions the topic with this index has.
    pub fn subscribers(&self, topic: usize) -> usize {
        self.outboxes[topic].subscribers()
    }

    /// The topic of the next message, and the message's number in the stream.
    #[inline]
    pub fn next<'b>(&'b mut self, control: &'b mut Outbox<'a>) -> (u64, &'b mut Outbox<'a>) {
        let (next_topic, count) = (self.next_topic, self.outboxes.len());
        let Some(outbox) = self.outboxes.get_mut(next_topic) else {
            return (control.next_seq(), control);
        };
        self.next_topic = if next_topic + 1 == count { 0 } else { next_topic + 1 };
        self.sent += 1;
        (self.sent, outbox)
    }
}

/// What comes before the index in the name of a topic of one of several audiences.
pub(crate) fn audience_prefix(audience: usize) -> String {
    format!("{}.audience{audience}", Pairing::STREAM.outward_topic)
}

/// How many of the stream's first `sent` messages are on the topic with this index.
pub(crate) fn messages_on(topic: usize, topics: usize, sent: u64) -> u64 {
    sent / topics as u64 + u64::from((topic as u64) < sent % topics as u64)
}

/// The sequence number that a server expects next on each topic.
#[derive(Debug)]
pub(crate) struct TopicPositions(Vec<u64>);

impl TopicPositions {
    /// `None` for a stream on one topic.
    pub fn after(sent: u64, topics: usize) -> Option<TopicPositions> {
        let next = |topic| messages_on(topic, topics, sent) + 1;
        (topics > 1).then(|| TopicPositions((0..topics).map(next).collect()))
    }

    /// The topic's next sequence number, and the number in the stream of its message `seq`.
    #[inline]
    pub fn find(&mut self, topic: &str, seq: u64) -> Option<(&mut u64, u64)> {
        let dot = topic.bytes().rposition(|byte| byte == b'.')?;
        let (index, count) = (topic[dot + 1..].parse::<usize>().ok()?, self.0.len() as u64);
        let next = self.0.get_mut(index)?;
        Some((next, (seq - 1) * count + index as u64 + 1))
    }
}
