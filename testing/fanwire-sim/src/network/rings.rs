//! Shared memory: rings that promise no more than their traits do. Of what a reader is too slow
//! for, only the record in its hand survives, and it is woken only if it has asked to be.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fanwire_proto::{RingNeeds, RingReader, RingSize, RingWriter};

use crate::base::keys::NodeKey;

const CHUNK: usize = 64 << 10;
const WORD: usize = 8;

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the rings have done since the rig last looked.
#[derive(Debug, Default)]
pub(crate) struct News {
    pub woken: Vec<NodeKey>,
    /// Each record's writer and length.
    pub written: Vec<(NodeKey, usize)>,
    pub read: u64,
    pub overruns: u64,
}

/// The ends of rings that one node has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Holdings {
    pub writers: usize,
    pub readers: usize,
}

/// What a reader did last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Posture {
    Holding,
    /// It would not be woken for the next record.
    Looking,
    Asleep,
}

#[derive(Debug, Default)]
struct Register {
    admitted: u64,
    /// The readers that have been used, by their node, their writer and their own number.
    postures: BTreeMap<(NodeKey, NodeKey, u64), Posture>,
    news: News,
    holdings: BTreeMap<NodeKey, Holdings>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rings(Arc<Mutex<Register>>);

impl Rings {
    /// With less `memory` than it asks for, a ring holds less.
    pub fn open(&self, node: NodeKey, size: RingSize, memory: usize, first: u64) -> SimRingWriter {
        let slots = (size.capacity.min(memory) / CHUNK).max(2);
        let (records, sleepers) = Default::default();
        let ring = Ring { slots, chunks: [first].into(), records, sleepers };
        self.hold(node, |holdings| holdings.writers += 1);
        SimRingWriter {
            node,
            rings: self.clone(),
            ring: Arc::new(Mutex::new(ring)),
            window: (size.window / CHUNK).min(slots),
            chunk: vec![0xDD; CHUNK],
            filled: 0,
        }
    }

    fn hold(&self, node: NodeKey, change: impl FnOnce(&mut Holdings)) {
        change(lock(&self.0).holdings.entry(node).or_default());
    }

    pub fn holdings(&self, node: NodeKey) -> Holdings {
        lock(&self.0).holdings.get(&node).copied().unwrap_or_default()
    }

    /// The node is about to sleep. While it holds a record it may have given the writer up.
    pub fn check_sleep(&self, node: NodeKey) {
        let register = lock(&self.0);
        let all =
            register.postures.range((node, NodeKey(0), 0)..(NodeKey(node.0 + 1), NodeKey(0), 0));
        let writers =
            |wanted| all.clone().filter(move |(_, p)| **p == wanted).map(|(key, _)| key.1);
        for writer in writers(Posture::Looking) {
            let holds = writers(Posture::Holding).any(|other| other == writer);
            assert!(holds, "{node:?} sleeps, and has not asked {writer:?} to wake it");
        }
    }

    pub fn take_news(&self) -> News {
        std::mem::take(&mut lock(&self.0).news)
    }
}

#[derive(Debug)]
struct Ring {
    slots: usize,
    /// The number of each chunk's first record, oldest first. Never empty.
    chunks: VecDeque<u64>,
    records: VecDeque<Arc<[u8]>>,
    sleepers: Vec<NodeKey>,
}

impl Ring {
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
    ring: Arc<Mutex<Ring>>,
    /// The most chunks that may hold promised records.
    window: usize,
    chunk: Vec<u8>,
    filled: usize,
}

impl SimRingWriter {
    pub fn admit(&self, node: NodeKey, first: u64) -> Box<dyn RingReader> {
        let (rings, ring) = (self.rings.clone(), self.ring.clone());
        rings.hold(node, |holdings| holdings.readers += 1);
        let register = &mut lock(&self.rings.0);
        register.admitted += 1;
        let key = (node, self.node, register.admitted);
        Box::new(SimRingReader { node, key, rings, ring, next: first, in_hand: None })
    }
}

impl RingWriter for SimRingWriter {
    fn make_room(&mut self, len: usize, needs: RingNeeds) -> bool {
        if self.written().len() >= len {
            return true;
        }
        assert!(len <= CHUNK, "{:?} asked its ring for {len} bytes", self.node);
        let ring = &mut *lock(&self.ring);
        if ring.chunks_holding(needs.promised) >= self.window {
            return false;
        }
        ring.chunks.push_back(ring.end());
        while ring.chunks.len() > ring.slots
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
        let (ring, news) = (&mut *lock(&self.ring), &mut lock(&self.rings.0).news);
        ring.records.push_back(self.written()[..len].into());
        self.filled = (self.filled + WORD + len.next_multiple_of(WORD)).min(CHUNK);
        news.written.push((self.node, len));
        news.woken.append(&mut ring.sleepers);
    }

    fn oldest(&self) -> u64 {
        lock(&self.ring).chunks[0]
    }
}

impl Drop for SimRingWriter {
    fn drop(&mut self) {
        self.rings.hold(self.node, |holdings| holdings.writers -= 1);
    }
}

#[derive(Debug)]
struct SimRingReader {
    node: NodeKey,
    key: (NodeKey, NodeKey, u64),
    rings: Rings,
    ring: Arc<Mutex<Ring>>,
    next: u64,
    in_hand: Option<Arc<[u8]>>,
}

impl SimRingReader {
    fn adopt(&self, posture: Posture) {
        lock(&self.rings.0).postures.insert(self.key, posture);
    }
}

impl RingReader for SimRingReader {
    fn peek(&mut self) -> Option<(u64, &[u8])> {
        if self.in_hand.is_none() {
            let ring = lock(&self.ring);
            if self.next < ring.chunks[0] {
                self.next = ring.chunks[(ring.slots / 4).min(ring.chunks.len() - 1)];
                lock(&self.rings.0).news.overruns += 1;
            }
            self.in_hand = ring.records.get((self.next - ring.chunks[0]) as usize).cloned();
        }
        self.adopt(if self.in_hand.is_some() { Posture::Holding } else { Posture::Looking });
        self.in_hand.as_deref().map(|record| (self.next, record))
    }

    fn advance(&mut self) {
        assert!(self.in_hand.take().is_some(), "{:?} passed a record unseen", self.node);
        self.next += 1;
        self.adopt(Posture::Looking);
        lock(&self.rings.0).news.read += 1;
    }

    fn prepare_sleep(&mut self) -> bool {
        if self.peek().is_some() {
            return false;
        }
        self.adopt(Posture::Asleep);
        let sleepers = &mut lock(&self.ring).sleepers;
        if !sleepers.contains(&self.node) {
            sleepers.push(self.node);
        }
        true
    }
}

impl Drop for SimRingReader {
    fn drop(&mut self) {
        self.rings.hold(self.node, |holdings| holdings.readers -= 1);
        lock(&self.rings.0).postures.remove(&self.key);
    }
}
