//! Messages put in order: those that wait behind a gap, and the events that wait to be read.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::ops::Range;

use super::Delivery;
use super::run::Run;
use crate::{Event, Loss};

/// Enough buffers to take a whole batch of datagrams without allocating.
const MAX_SPARES: usize = 32;

/// What there is memory for. Each level keeps some back for the ones before it, so that the live
/// feed cannot crowd out the repairs that it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Room {
    Nothing,
    NextInOrder,
    Replies,
    Anything,
}

#[derive(Debug)]
enum Item {
    Messages(Run),
    Notice(Event<'static>),
}

#[derive(Debug)]
pub(super) struct Order {
    /// The first number that is neither in `ready` nor delivered.
    next: u64,
    held: BTreeMap<u64, Run>,
    ready: VecDeque<Item>,
    spares: Vec<Vec<u8>>,
    used: usize,
    memory: usize,
}

impl Order {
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
    pub fn room(&self) -> Room {
        match self.used {
            used if used <= self.memory / 8 * 6 => Room::Anything,
            used if used <= self.memory / 8 * 7 => Room::Replies,
            used if used <= self.memory || self.ready.is_empty() => Room::NextInOrder,
            _ => Room::Nothing,
        }
    }

    /// Takes messages of which none has come before.
    #[inline]
    pub fn insert(&mut self, seqs: Range<u64>, blocks: &[u8]) {
        if seqs.start != self.next {
            return self.hold(seqs, blocks);
        }
        if let Some(Item::Messages(last)) = self.ready.back_mut()
            && last.can_take(seqs.start, blocks)
        {
            self.used += last.extend(seqs.end, blocks);
        } else {
            let mut run = Run::at(seqs.start, self.spares.pop().unwrap_or_default());
            run.extend(seqs.end, blocks);
            self.used += run.memory();
            self.ready.push_back(Item::Messages(run));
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

    /// Reports as lost the messages from the next one up to `end`, of which none is held.
    pub fn lose_until(&mut self, end: u64) {
        match self.ready.back_mut() {
            Some(Item::Notice(Event::Loss(before))) => before.last = end - 1,
            _ => self.tell(Event::Loss(Loss { first: self.next, last: end - 1 })),
        }
        self.advance(end);
    }

    #[inline]
    fn advance(&mut self, next: u64) {
        self.next = next;
        while let Some(run) = self.held.remove(&self.next) {
            self.next = run.seqs.end;
            self.ready.push_back(Item::Messages(run));
        }
    }

    pub fn tell(&mut self, event: Event<'static>) {
        // A feed that comes and goes with no message in between ends only once.
        if !matches!(self.ready.back(), Some(Item::Notice(last)) if *last == event) {
            self.ready.push_back(Item::Notice(event));
        }
    }

    /// Refills a delivery that has been read, if anything is ready.
    pub fn refill(&mut self, delivery: &mut Delivery) {
        match self.ready.pop_front() {
            Some(Item::Messages(run)) => {
                self.used -= run.memory();
                let read = mem::replace(&mut delivery.run, run);
                delivery.offset = 0;
                if self.spares.len() < MAX_SPARES {
                    self.spares.push(read.blocks);
                }
            }
            Some(Item::Notice(event)) => delivery.notice = Some(event),
            None => {}
        }
    }
}
