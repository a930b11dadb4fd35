//! Messages put in order, each once, in bounded memory.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Extracted;
use crate::flow::sequence::SequenceTracker;

/// When this many bytes wait behind a gap, the gap is given up. Two of the largest messages fit.
const MAX_WAITING: usize = 160 << 20;
/// About what a waiting message costs beyond its bytes.
const OVERHEAD: usize = 256;
const LISTED_GAPS: usize = 10;

/// All or part of a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct MessagePart<'a> {
    pub seq: u64,
    pub total: usize,
    pub offset: usize,
    pub bytes: &'a [u8],
}

impl<'a> MessagePart<'a> {
    pub fn whole(seq: u64, bytes: &'a [u8]) -> Self {
        Self { seq, total: bytes.len(), offset: 0, bytes }
    }
}

struct PartialMessage {
    bytes: Vec<u8>,
    arrived: SequenceTracker,
    lacking: u64,
}

pub(super) struct ReorderBuffer<W> {
    wanted: Range<u64>,
    waiting: BTreeMap<u64, PartialMessage>,
    waiting_bytes: usize,
    write: W,
    done: Extracted,
    /// Where the last gap ended.
    gap_end: Option<u64>,
}

impl<E, W: FnMut(u64, &[u8]) -> Result<(), E>> ReorderBuffer<W> {
    pub fn new(wanted: Range<u64>, write: W) -> Self {
        let (waiting, done) = (BTreeMap::new(), Extracted::default());
        Self { wanted, waiting, waiting_bytes: 0, write, done, gap_end: None }
    }

    #[inline]
    pub fn add(&mut self, part: MessagePart<'_>) -> Result<(), E> {
        if !self.wanted.contains(&part.seq) {
            return Ok(());
        }
        if part.seq == self.wanted.start && part.bytes.len() == part.total {
            self.deliver(part.bytes)?;
        } else {
            self.keep(part);
        }
        self.release(MAX_WAITING)
    }

    pub fn finish(mut self) -> Result<Extracted, E> {
        self.release(0)?;
        self.skip_to(self.wanted.end);
        Ok(self.done)
    }

    fn keep(&mut self, MessagePart { seq, total, offset, bytes }: MessagePart<'_>) {
        let message = self.waiting.entry(seq).or_insert_with(|| {
            self.waiting_bytes += total + OVERHEAD;
            PartialMessage {
                bytes: vec![0; total],
                arrived: SequenceTracker::default(),
                lacking: total as u64,
            }
        });
        let end = offset + bytes.len();
        if let Some(place) = message.bytes.get_mut(offset..end) {
            place.copy_from_slice(bytes);
            message.lacking -= message.arrived.add(0, offset as u64..end as u64, |_| {}).fresh();
        }
    }

    /// Writes what is due, and steps over gaps until no more than `limit` bytes wait.
    #[inline]
    fn release(&mut self, limit: usize) -> Result<(), E> {
        while let Some(first) = self.waiting.first_entry() {
            let (seq, next) = (*first.key(), self.wanted.start);
            let is_due = seq < next || (seq == next && first.get().lacking == 0);
            if !is_due && self.waiting_bytes <= limit {
                break;
            }
            let message = first.remove();
            self.waiting_bytes -= message.bytes.len() + OVERHEAD;
            if seq >= next && message.lacking == 0 {
                self.skip_to(seq);
                self.deliver(&message.bytes)?;
            } else {
                self.skip_to(seq + 1);
            }
        }
        Ok(())
    }

    fn deliver(&mut self, message: &[u8]) -> Result<(), E> {
        self.wanted.start += 1;
        self.done.messages += 1;
        (self.write)(self.wanted.start - 1, message)
    }

    fn skip_to(&mut self, seq: u64) {
        let (from, done) = (self.wanted.start, &mut self.done);
        if seq <= from {
            return;
        }
        self.wanted.start = seq;
        done.missing += seq - from;
        if self.gap_end.replace(seq) != Some(from) {
            done.gaps += 1;
            if done.first_gaps.len() < LISTED_GAPS {
                done.first_gaps.push([from, seq - 1]);
            }
        } else if let Some([_, last]) =
            done.first_gaps.last_mut().filter(|[_, last]| last + 1 == from)
        {
            *last = seq - 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn a_gap_is_given_up_when_too_much_waits_behind_it() {
        let (written, message) = (Cell::new(0), vec![7; 1 << 20]);
        let mut order = ReorderBuffer::new(1..301, |_, _: &[u8]| -> Result<(), ()> {
            written.set(written.get() + 1);
            Ok(())
        });
        for seq in (2..=300).chain([1]) {
            order.add(MessagePart::whole(seq, &message)).unwrap();
            assert!(order.waiting_bytes <= MAX_WAITING);
        }
        assert_eq!(written.get(), 299);
        assert_eq!(order.finish().unwrap().first_gaps, [[1, 1]]);
    }
}
