//! Holds the messages that wait behind a gap, and queues events in order until they are read.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;

use super::Delivery;
use crate::machine::run::Run;
use crate::{Event, Loss};

/// Enough buffers to take a whole batch of datagrams without allocating.
const MAX_SPARES: usize = 32;

/// The packets that there is memory for; each level also admits those of the levels before it. Some
/// memory is reserved for the lower levels, so that the live feed cannot crowd out its own repairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Admission {
    Nothing,
    NextInOrder,
    Replies,
    All,
}

#[derive(Debug)]
enum Ready {
    Messages(Run),
    Event(Event<'static>),
}

#[derive(Debug)]
pub(super) struct ReorderBuffer {
    /// The first sequence number that is neither in `ready` nor delivered.
    next: u64,
    /// The runs that wait behind a gap, by their first sequence number.
    held: BTreeMap<u64, Run>,
    ready: VecDeque<Ready>,
    spares: Vec<Vec<u8>>,
    used: usize,
    memory: usize,
}

impl ReorderBuffer {
    pub fn new(memory: usize) -> Self {
        let (held, ready, spares) = Default::default();
        Self { next: 0, held, ready, spares, used: 0, memory }
    }

    pub fn start_at(&mut self, seq: u64) {
        self.next = seq;
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    #[inline]
    pub fn admission(&self) -> Admission {
        match self.used {
            used if used <= self.memory / 8 * 6 => Admission::All,
            used if used <= self.memory / 8 * 7 => Admission::Replies,
            used if used <= self.memory || self.ready.is_empty() => Admission::NextInOrder,
            _ => Admission::Nothing,
        }
    }

    /// Adds messages, none of which may have been added before.
    #[inline]
    pub fn insert(&mut self, seqs: Range<u64>, blocks: &[u8]) {
        if seqs.start != self.next {
            return self.hold(seqs, blocks);
        }
        if let Some(Ready::Messages(last)) = self.ready.back_mut()
            && last.can_take(seqs.start, blocks)
        {
            self.used += last.extend(seqs.end, blocks);
        } else {
            let mut run = Run::at(seqs.start, self.spares.pop().unwrap_or_default());
            run.extend(seqs.end, blocks);
            self.used += run.memory();
            self.ready.push_back(Ready::Messages(run));
        }
        self.advance(seqs.end);
    }

    fn hold(&mut self, seqs: Range<u64>, blocks: &[u8]) {
        match self.held.range_mut(..seqs.start).next_back() {
            Some((_, before)) if before.can_take(seqs.start, blocks) => {
                self.used += before.extend(seqs.end, blocks);
            }
            _ => {
                let run = Run { seqs, blocks: blocks.to_vec() };
                self.used += run.memory();
                self.held.insert(run.seqs.start, run);
            }
        }
    }

    /// Reports the messages from `next` up to `end` as lost. None of them may be held.
    pub fn lose_until(&mut self, end: u64) {
        match self.ready.back_mut() {
            Some(Ready::Event(Event::Loss(before))) => before.last = end - 1,
            _ => self.push_event(Event::Loss(Loss { first: self.next, last: end - 1 })),
        }
        self.advance(end);
    }

    #[inline]
    fn advance(&mut self, next: u64) {
        self.next = next;
        while let Some(run) = self.held.remove(&self.next) {
            self.next = run.seqs.end;
            self.ready.push_back(Ready::Messages(run));
        }
    }

    pub fn push_event(&mut self, event: Event<'static>) {
        // A feed that comes and goes with no message in between ends only once.
        if !matches!(self.ready.back(), Some(Ready::Event(last)) if *last == event) {
            self.ready.push_back(Ready::Event(event));
        }
    }

    /// Refills a delivery that has been read, if anything is ready.
    pub fn refill(&mut self, delivery: &mut Delivery) {
        match self.ready.pop_front() {
            Some(Ready::Messages(run)) => {
                self.used -= run.memory();
                let read = mem::replace(&mut delivery.run, run);
                delivery.offset = 0;
                if self.spares.len() < MAX_SPARES {
                    self.spares.push(read.blocks);
                }
            }
            Some(Ready::Event(event)) => delivery.event = Some(event),
            None => {}
        }
    }
}
