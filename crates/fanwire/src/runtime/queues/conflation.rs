//! A conflating subscription's store: the newest message of each stream, and what it replaced.
//!
//! A queue would hand a reader that was behind its stale messages first. Here the reactor
//! overwrites in place, under a lock that the reader holds only to take one stream's update.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use fanwire_proto::{
    Budget, Charge, Delivery, EndReason, NodeId, StreamName, SubscriptionId, Time, heap_size,
};

use super::event_queue::{EventWriter, extent};

/// What a slot in `streams` takes, with its entries in `ready` and `free`.
const SLOT_BYTES: usize = size_of::<PendingUpdate>() + 2 * size_of::<usize>();

/// What a stream takes beside its slot and its message: its name, and its entry in `by_name`.
fn name_bytes(topic: &str) -> usize {
    heap_size(2 * size_of::<usize>() + topic.len()) + 2 * size_of::<(Arc<str>, usize)>()
}

/// What `by_name` takes for each publisher.
const SOURCE_BYTES: usize = 512;

/// What one stream has that its reader has not been given.
#[derive(Debug)]
struct PendingUpdate {
    source: NodeId,
    topic: Arc<str>,
    start: Option<u64>,
    /// The sequence numbers `next..passed` have been given to this buffer, but not to the reader.
    next: u64,
    passed: u64,
    /// The sequence number of the message in `data`, and when it arrived.
    newest: Option<(u64, Time)>,
    data: Vec<u8>,
    end: Option<EndReason>,
    /// The stream is in `ConflationBuffer::ready`.
    listed: bool,
}

#[derive(Debug)]
pub(crate) struct ConflationBuffer {
    streams: Vec<PendingUpdate>,
    by_name: BTreeMap<NodeId, BTreeMap<Arc<str>, usize>>,
    /// The streams with an update, oldest first, so that a busy topic cannot starve a quiet one.
    ready: VecDeque<usize>,
    /// The slots in `streams` that are not in use.
    free: Vec<usize>,
    /// The bytes of the streams' names and messages.
    contents: usize,
    charge: Charge,
    /// A pattern has been removed, so some streams may have stopped with no end to free them.
    pub has_stopped_streams: bool,
}

impl ConflationBuffer {
    pub fn new(memory: &Budget) -> Self {
        let (streams, by_name, ready, free) = Default::default();
        let charge = memory.share(memory.limit() / 2).empty_charge();
        Self { streams, by_name, ready, free, contents: 0, charge, has_stopped_streams: false }
    }

    fn recharge(&mut self) {
        let table = self.streams.len() * SLOT_BYTES + self.by_name.len() * SOURCE_BYTES;
        self.charge.set(table + self.contents);
    }

    /// A buffer with no update takes a message of any size, as an empty queue does.
    fn has_room(&self, bytes: usize) -> bool {
        self.is_empty() || bytes <= self.charge.budget().room()
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    /// `None` if the stream is new and there is no room for it and `len` bytes of message.
    fn index_of(&mut self, stream: StreamName<'_>, next: u64, len: usize) -> Option<usize> {
        if let Some(&index) =
            self.by_name.get(&stream.source).and_then(|topics| topics.get(stream.topic))
        {
            return Some(index);
        }
        if !self.has_room(SLOT_BYTES + name_bytes(stream.topic) + heap_size(len)) {
            return None;
        }
        let update = PendingUpdate {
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
        self.by_name.entry(stream.source).or_default().insert(update.topic.clone(), index);
        match self.streams.get_mut(index) {
            Some(slot) => *slot = update,
            None => self.streams.push(update),
        }
        self.contents += name_bytes(stream.topic);
        self.recharge();
        Some(index)
    }

    /// Makes a stream's buffer hold `len` bytes, if the budget and the allocator allow it.
    #[cold]
    fn grow(&mut self, index: usize, len: usize) -> bool {
        let before = heap_size(self.streams[index].data.capacity());
        let is_only_update = self.ready.iter().all(|&listed| listed == index);
        let has_room = is_only_update || self.has_room(heap_size(len) - before);
        let data = &mut self.streams[index].data;
        let has_grown = has_room && data.try_reserve_exact(len - data.len()).is_ok();
        self.contents += heap_size(data.capacity()) - before;
        self.recharge();
        has_grown
    }

    /// Takes a delivery, and returns how many messages that replaced. `None` if there is no room.
    pub fn put(
        &mut self,
        now: Time,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
    ) -> Option<u64> {
        // A stream may have been forgotten, and then resumes at this delivery's first sequence
        // number.
        let first = match delivery {
            Delivery::Start { seq } | Delivery::Message { seq, .. } => seq,
            Delivery::Run(run) => run.seq,
            Delivery::Loss { first, .. } => first,
            Delivery::End(_) => 1,
        };
        let data = match delivery {
            Delivery::Message { data, .. } => data,
            Delivery::Run(run) => run.messages().last().unwrap_or_default(),
            _ => &[],
        };
        let index = self.index_of(stream, first, data.len())?;
        if data.len() > self.streams[index].data.capacity() && !self.grow(index, data.len()) {
            return None;
        }
        let update = &mut self.streams[index];
        if !std::mem::replace(&mut update.listed, true) {
            self.ready.push_back(index);
        }
        // A publisher that timed out and came back has not ended after all.
        update.end = None;
        let (seq, count) = match delivery {
            Delivery::Message { seq, .. } => (seq, 1),
            Delivery::Run(run) => (run.end() - 1, run.count.into()),
            // A stream starts again when its pattern has been removed and added.
            Delivery::Start { seq } => {
                (update.start, update.next, update.passed) = (Some(seq), seq, seq);
                return Some(update.newest.take().is_some().into());
            }
            Delivery::Loss { last, .. } => {
                update.passed = last + 1;
                return Some(0);
            }
            Delivery::End(reason) => {
                update.end = Some(reason);
                return Some(0);
            }
        };
        update.data.clear();
        update.data.extend_from_slice(data);
        update.passed = seq + 1;
        Some(count - u64::from(update.newest.replace((seq, now)).is_none()))
    }

    /// Moves the oldest update to an empty queue, which has room for all its events.
    pub fn take(&mut self, subscription: SubscriptionId, into: &mut EventWriter) {
        let Some(index) = self.ready.pop_front() else { return };
        let update = &mut self.streams[index];
        let stream = StreamName { subscription, source: update.source, topic: &update.topic };
        let (newest, end) = (update.newest.take(), update.end.take());
        let loss =
            |first: u64, end: u64| (first < end).then(|| Delivery::Loss { first, last: end - 1 });
        let (before, after) =
            newest.map_or((update.passed, update.passed), |(seq, _)| (seq, seq + 1));
        let events = [
            update.start.take().map(|seq| Delivery::Start { seq }),
            loss(update.next, before),
            newest.map(|(seq, _)| Delivery::Message { seq, data: &update.data, buffer: None }),
            loss(after, update.passed),
            end.map(Delivery::End),
        ];
        let arrived = newest.map_or(Time::NEVER, |(_, arrived)| arrived);
        for event in events.into_iter().flatten() {
            // The queue refuses only a message that cannot be allocated, which becomes a loss
            // event.
            if let (Err(_), Some((first, last, _))) =
                (into.offer(arrived, stream, event), extent(event))
            {
                let _ = into.offer(arrived, stream, Delivery::Loss { first, last });
            }
        }
        (update.next, update.listed) = (update.passed, false);
        // A stream with no update is kept only to save allocations, and must leave room for
        // updates.
        if end.is_some() || self.charge.bytes() > self.charge.budget().limit() / 2 {
            self.forget(index);
        }
    }

    /// Frees the streams that have no update, if some of them may have stopped.
    pub fn reclaim(&mut self) {
        if self.has_stopped_streams {
            let indices = self.by_name.values().flat_map(BTreeMap::values).copied();
            let idle: Vec<_> = indices.filter(|&index| !self.streams[index].listed).collect();
            idle.into_iter().for_each(|index| self.forget(index));
            self.has_stopped_streams = !self.is_empty();
        }
    }

    fn forget(&mut self, index: usize) {
        let PendingUpdate { source, topic, data, .. } = &mut self.streams[index];
        self.contents -= name_bytes(topic) + heap_size(std::mem::take(data).capacity());
        self.free.push(index);
        if let Some(topics) = self.by_name.get_mut(source) {
            topics.remove(topic);
            if topics.is_empty() {
                self.by_name.remove(source);
            }
        }
        *topic = Arc::default();
        if self.by_name.is_empty() {
            (self.streams, self.ready, self.free) = Default::default();
        }
        self.recharge();
    }
}

#[cfg(test)]
mod tests {
    use super::super::event_queue::event_queue;
    use super::*;

    #[test]
    fn streams_that_stopped_with_no_end_are_freed_once_they_have_been_read() {
        let mut buffer = ConflationBuffer::new(&Budget::new(1 << 20));
        let (mut writer, _reader) = event_queue(1 << 16, None).unwrap();
        let stream = StreamName { subscription: SubscriptionId(1), source: 1.into(), topic: "t" };
        buffer.put(Time::ZERO, stream, Delivery::Message { seq: 1, data: b"x", buffer: None });
        buffer.has_stopped_streams = true;
        buffer.reclaim();
        assert!(!buffer.is_empty() && buffer.charge.bytes() > 0);
        buffer.take(stream.subscription, &mut writer);
        buffer.reclaim();
        assert_eq!((buffer.charge.bytes(), buffer.has_stopped_streams), (0, false));
    }
}
