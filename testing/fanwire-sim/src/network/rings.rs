//! Shared-memory rings that promise no more than their traits do. When the writer overruns a
//! reader, only the record that the reader has pinned survives. A reader is woken only if it has
//! asked to be.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fanwire_proto::{RingNeeds, RingReader, RingSize, RingWriter};

use crate::base::keys::NodeKey;

const CHUNK: usize = 64 << 10;
const WORD: usize = 8;

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the rings have done since the simulator last asked.
#[derive(Debug, Default)]
pub(crate) struct RingActivity {
    pub woken: Vec<NodeKey>,
    /// Each record, with its writer.
    pub written: Vec<(NodeKey, Arc<[u8]>)>,
    pub read: u64,
    /// The node of each reader that found itself overrun.
    pub overruns: Vec<NodeKey>,
}

/// How many writers and readers of rings one node has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RingCounts {
    pub writers: usize,
    pub readers: usize,
}

/// What a reader did last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ReaderState {
    /// The reader has a record that it has not consumed.
    Holding,
    /// The reader has no record, and would not be woken for the next one.
    Polling,
    Asleep,
}

#[derive(Debug, Default)]
struct RingRegistry {
    readers_added: u64,
    /// The readers that have been used, by their node, their writer and their own number.
    reader_states: BTreeMap<(NodeKey, NodeKey, u64), ReaderState>,
    activity: RingActivity,
    counts: BTreeMap<NodeKey, RingCounts>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rings(Arc<Mutex<RingRegistry>>);

impl Rings {
    /// With less `memory` than it asks for, a ring holds less.
    pub fn open(&self, node: NodeKey, size: RingSize, memory: usize, first: u64) -> SimRingWriter {
        let slots = (size.capacity.min(memory) / CHUNK).max(2);
        let (records, sleepers) = Default::default();
        let ring = SharedRing { slots, chunks: [first].into(), records, sleepers };
        self.update_counts(node, |counts| counts.writers += 1);
        SimRingWriter {
            node,
            rings: self.clone(),
            ring: Arc::new(Mutex::new(ring)),
            size,
            chunk: vec![0xDD; CHUNK],
            filled: 0,
        }
    }

    fn update_counts(&self, node: NodeKey, change: impl FnOnce(&mut RingCounts)) {
        change(lock(&self.0).counts.entry(node).or_default());
    }

    pub fn counts(&self, node: NodeKey) -> RingCounts {
        lock(&self.0).counts.get(&node).copied().unwrap_or_default()
    }

    /// Checks that a node which is about to sleep will be woken by each writer. A node that holds
    /// a record of some writer is exempt for that writer, which it may have given up.
    pub fn check_sleep(&self, node: NodeKey) {
        let registry = lock(&self.0);
        let all = registry
            .reader_states
            .range((node, NodeKey(0), 0)..(NodeKey(node.0 + 1), NodeKey(0), 0));
        let writers =
            |wanted| all.clone().filter(move |(_, p)| **p == wanted).map(|(key, _)| key.1);
        for writer in writers(ReaderState::Polling) {
            let holds = writers(ReaderState::Holding).any(|other| other == writer);
            assert!(holds, "{node:?} sleeps, and has not asked {writer:?} to wake it");
        }
    }

    pub fn is_reading(&self, reader: NodeKey, writer: NodeKey) -> bool {
        let all = (reader, writer, 0)..=(reader, writer, u64::MAX);
        lock(&self.0).reader_states.range(all).next().is_some()
    }

    /// The nodes whose readers have found themselves overrun since the last `take_activity`.
    pub fn overrun_nodes(&self) -> Vec<NodeKey> {
        lock(&self.0).activity.overruns.clone()
    }

    pub fn take_activity(&self) -> RingActivity {
        std::mem::take(&mut lock(&self.0).activity)
    }
}

#[derive(Debug)]
struct SharedRing {
    slots: usize,
    /// The number of each chunk's first record, oldest first. Never empty.
    chunks: VecDeque<u64>,
    records: VecDeque<Arc<[u8]>>,
    sleepers: Vec<NodeKey>,
}

impl SharedRing {
    fn end(&self) -> u64 {
        self.chunks[0] + self.records.len() as u64
    }

    fn chunks_holding(&self, from: u64) -> usize {
        let later = self.chunks.iter().filter(|&&first| first > from).count();
        if from < self.end() { (later + 1).min(self.chunks.len()) } else { 0 }
    }
}

#[derive(Debug)]
pub(crate) struct SimRingWriter {
    node: NodeKey,
    rings: Rings,
    ring: Arc<Mutex<SharedRing>>,
    size: RingSize,
    chunk: Vec<u8>,
    filled: usize,
}

impl SimRingWriter {
    pub fn add_reader(&self, node: NodeKey, first: u64) -> Box<dyn RingReader> {
        let (rings, ring) = (self.rings.clone(), self.ring.clone());
        rings.update_counts(node, |counts| counts.readers += 1);
        let registry = &mut lock(&self.rings.0);
        registry.readers_added += 1;
        let key = (node, self.node, registry.readers_added);
        Box::new(SimRingReader { node, key, rings, ring, next: first, pinned: None })
    }
}

impl RingWriter for SimRingWriter {
    fn make_room(&mut self, len: usize, needs: RingNeeds) -> bool {
        if self.written().len() >= len {
            return true;
        }
        assert!(len <= CHUNK, "{:?} asked its ring for {len} bytes", self.node);
        let ring = &mut *lock(&self.ring);
        let promised = ring.chunks_holding(needs.promised);
        if promised >= ring.slots || ring.chunks_holding(needs.paced) >= self.size.window / CHUNK {
            return false;
        }
        ring.chunks.push_back(ring.end());
        while ring.chunks.len() > ring.slots.min((self.size.unpromised / CHUNK).max(promised + 1))
            || (ring.chunks.len() > 2 && ring.chunks[1] <= needs.stable)
        {
            ring.records.drain(..(ring.chunks[1] - ring.chunks[0]) as usize);
            ring.chunks.pop_front();
        }
        self.filled = 0;
        true
    }

    fn room(&mut self) -> &mut [u8] {
        &mut self.chunk[self.filled..]
    }

    fn written(&self) -> &[u8] {
        &self.chunk[self.filled..]
    }

    fn commit(&mut self, len: usize) {
        let (ring, activity) = (&mut *lock(&self.ring), &mut lock(&self.rings.0).activity);
        let record: Arc<[u8]> = self.written()[..len].into();
        ring.records.push_back(record.clone());
        self.filled = (self.filled + WORD + len.next_multiple_of(WORD)).min(CHUNK);
        activity.written.push((self.node, record));
        activity.woken.append(&mut ring.sleepers);
    }

    fn oldest(&self) -> u64 {
        lock(&self.ring).chunks[0]
    }

    fn bytes_from(&self, record: u64) -> usize {
        lock(&self.ring).chunks_holding(record) * CHUNK
    }
}

impl Drop for SimRingWriter {
    fn drop(&mut self) {
        self.rings.update_counts(self.node, |counts| counts.writers -= 1);
    }
}

#[derive(Debug)]
struct SimRingReader {
    node: NodeKey,
    key: (NodeKey, NodeKey, u64),
    rings: Rings,
    ring: Arc<Mutex<SharedRing>>,
    next: u64,
    pinned: Option<Arc<[u8]>>,
}

impl SimRingReader {
    fn set_state(&self, state: ReaderState) {
        lock(&self.rings.0).reader_states.insert(self.key, state);
    }
}

impl RingReader for SimRingReader {
    fn peek(&mut self) -> Option<(u64, &[u8])> {
        if self.pinned.is_none() {
            let ring = lock(&self.ring);
            if self.next < ring.chunks[0] {
                self.next = ring.chunks[(ring.slots / 4).min(ring.chunks.len() - 1)];
                lock(&self.rings.0).activity.overruns.push(self.node);
            }
            self.pinned = ring.records.get((self.next - ring.chunks[0]) as usize).cloned();
        }
        self.set_state(if self.pinned.is_some() {
            ReaderState::Holding
        } else {
            ReaderState::Polling
        });
        self.pinned.as_deref().map(|record| (self.next, record))
    }

    fn advance(&mut self) {
        assert!(self.pinned.take().is_some(), "{:?} passed a record unseen", self.node);
        self.next += 1;
        self.set_state(ReaderState::Polling);
        lock(&self.rings.0).activity.read += 1;
    }

    fn prepare_sleep(&mut self) -> bool {
        if self.peek().is_some() {
            return false;
        }
        self.set_state(ReaderState::Asleep);
        let sleepers = &mut lock(&self.ring).sleepers;
        if !sleepers.contains(&self.node) {
            sleepers.push(self.node);
        }
        true
    }
}

impl Drop for SimRingReader {
    fn drop(&mut self) {
        self.rings.update_counts(self.node, |counts| counts.readers -= 1);
        lock(&self.rings.0).reader_states.remove(&self.key);
    }
}
