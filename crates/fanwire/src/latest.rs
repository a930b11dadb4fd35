//! A conflating subscription's store: the newest message of each stream, and what it replaced.
//!
//! A queue would hand a reader that was behind its stale messages first. Here the reactor
//! overwrites in place, under a lock that the reader holds only to take one stream's news.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fanwire_proto::{Delivery, EndReason, NodeId, StreamName, SubscriptionId, Time};

use crate::inbox::InboxWriter;

/// What one stream has that its reader has not been given.
#[derive(Debug)]
struct News {
    source: NodeId,
    topic: Arc<str>,
    start: Option<u64>,
    /// The numbers that have been accounted for to the store, but not to the reader.
    next: u64,
    passed: u64,
    /// The number of the message in `data`, and when it arrived.
    newest: Option<(u64, Time)>,
    data: Vec<u8>,
    end: Option<EndReason>,
    listed: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Latest {
    streams: Vec<News>,
    by_name: BTreeMap<NodeId, BTreeMap<Arc<str>, usize>>,
    /// The streams with news, oldest first, so that a busy topic cannot starve a quiet one.
    ready: VecDeque<usize>,
    /// Places in `streams` whose streams have ended.
    free: Vec<usize>,
}

impl Latest {
    pub fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    fn index_of(&mut self, stream: StreamName<'_>, next: u64) -> usize {
        let topics = self.by_name.entry(stream.source).or_default();
        if let Some(&index) = topics.get(stream.topic) {
            return index;
        }
        let news = News {
            source: stream.source,
            topic: stream.topic.into(),
            start: None,
            next,
            passed: next,
            newest: None,
            data: Vec::new(),
            end: None,
            listed: false,
        };
        let index = self.free.pop().unwrap_or(self.streams.len());
        topics.insert(news.topic.clone(), index);
        match self.streams.get_mut(index) {
            Some(place) => *place = news,
            None => self.streams.push(news),
        }
        index
    }

    /// Takes a delivery, and returns how many messages that replaced.
    pub fn put(&mut self, now: Time, stream: StreamName<'_>, delivery: Delivery<'_>) -> u64 {
        // A stream is forgotten when it ends, and one that goes on does so where it left off.
        let first = match delivery {
            Delivery::Start { seq } | Delivery::Message { seq, .. } => seq,
            Delivery::Run(run) => run.seq,
            Delivery::Loss { first, .. } => first,
            Delivery::End(_) => 1,
        };
        let index = self.index_of(stream, first);
        let news = &mut self.streams[index];
        if !std::mem::replace(&mut news.listed, true) {
            self.ready.push_back(index);
        }
        // A publisher that timed out and came back has not ended after all.
        news.end = None;
        let (seq, data, count) = match delivery {
            Delivery::Message { seq, data } => (seq, data, 1),
            Delivery::Run(run) => {
                (run.end() - 1, run.messages().last().unwrap_or_default(), run.count.into())
            }
            Delivery::Start { seq } => {
                news.start = Some(seq);
                return 0;
            }
            Delivery::Loss { last, .. } => {
                news.passed = last + 1;
                return 0;
            }
            Delivery::End(reason) => {
                news.end = Some(reason);
                return 0;
            }
        };
        news.data.clear();
        news.data.extend_from_slice(data);
        news.passed = seq + 1;
        count - u64::from(news.newest.replace((seq, now)).is_none())
    }

    /// Moves the oldest stream's news to an empty queue, which has room for all of it.
    pub fn take(&mut self, subscription: SubscriptionId, into: &mut InboxWriter) {
        let Some(index) = self.ready.pop_front() else { return };
        let news = &mut self.streams[index];
        let stream = StreamName { subscription, source: news.source, topic: &news.topic };
        let (newest, end) = (news.newest.take(), news.end.take());
        let loss =
            |first: u64, end: u64| (first < end).then(|| Delivery::Loss { first, last: end - 1 });
        let (before, after) = newest.map_or((news.passed, news.passed), |(seq, _)| (seq, seq + 1));
        let events = [
            news.start.take().map(|seq| Delivery::Start { seq }),
            loss(news.next, before),
            newest.map(|(seq, _)| Delivery::Message { seq, data: &news.data }),
            loss(after, news.passed),
            end.map(Delivery::End),
        ];
        let arrived = newest.map_or(Time::NEVER, |(_, arrived)| arrived);
        for event in events.into_iter().flatten() {
            into.offer(arrived, stream, event);
        }
        (news.next, news.listed) = (news.passed, false);
        if end.is_some() {
            self.forget(index);
        }
    }

    fn forget(&mut self, index: usize) {
        let News { source, topic, data, .. } = &mut self.streams[index];
        *data = Vec::new();
        self.free.push(index);
        if let Some(topics) = self.by_name.get_mut(source) {
            topics.remove(topic);
            if topics.is_empty() {
                self.by_name.remove(source);
            }
        }
    }
}
