//! A bounded queue of records of any size, between an application thread and the reactor.
//!
//! Records go through a wait-free SPSC queue. A record that is too large for that queue goes into a
//! buffer of its own, and an empty record marks its place in the order.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use fanwire_sys::{SpscGauge, SpscReader, SpscWriter, lock, spsc_queue};

/// The large records' buffers. The lock is taken only to pass a buffer over, and only for records
/// of tens of kilobytes or more.
#[derive(Debug, Default)]
struct Overflow {
    waiting: VecDeque<Vec<u8>>,
    /// The size of the large records that are waiting or being read.
    bytes: usize,
    spare: Vec<Vec<u8>>,
    used_since_reclaim: bool,
}

impl Overflow {
    fn reclaim(&mut self) {
        if !std::mem::take(&mut self.used_since_reclaim) {
            self.spare.clear();
        }
    }
}

/// Why a record has no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReserveError {
    Full,
    /// The allocator refused a large record, and no other is waiting whose buffer would do.
    NoMemory,
}

pub(crate) fn record_queue(capacity: usize) -> io::Result<(RecordWriter, RecordReader)> {
    let (writer, reader) = spsc_queue(capacity)?;
    let overflow = Arc::<Mutex<Overflow>>::default();
    let writer = RecordWriter {
        spsc: writer,
        overflow: overflow.clone(),
        large: Vec::new(),
        len: 0,
        capacity,
    };
    Ok((writer, RecordReader { spsc: reader, overflow, large: None, capacity }))
}

#[derive(Debug)]
pub(crate) struct RecordWriter {
    spsc: SpscWriter,
    overflow: Arc<Mutex<Overflow>>,
    /// The reserved record, if it is too large for the SPSC queue.
    large: Vec<u8>,
    len: usize,
    capacity: usize,
}

impl RecordWriter {
    /// The bytes of the next record, which must not be empty. An empty queue takes any size.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<&mut [u8], ReserveError> {
        self.len = len;
        if len <= self.spsc.max_record() {
            self.spsc.reserve(len).ok_or(ReserveError::Full)
        } else {
            self.reserve_large()
        }
    }

    /// Makes sure that a `reserve` of this length will succeed, and touches no new memory.
    pub fn make_room(&mut self, len: usize) -> Result<(), ReserveError> {
        self.len = len;
        if len <= self.spsc.max_record() {
            self.reserve(len).map(drop)
        } else {
            self.make_large_room()
        }
    }

    fn reserve_large(&mut self) -> Result<&mut [u8], ReserveError> {
        self.make_large_room()?;
        self.large.resize(self.len, 0);
        Ok(&mut self.large)
    }

    fn make_large_room(&mut self) -> Result<(), ReserveError> {
        self.spsc.reserve(0).ok_or(ReserveError::Full)?;
        let mut overflow = lock(&self.overflow);
        if overflow.bytes > 0 && overflow.bytes + self.len > self.capacity {
            return Err(ReserveError::Full);
        }
        overflow.used_since_reclaim = true;
        if self.large.capacity() == 0 {
            self.large = overflow.spare.pop().unwrap_or_default();
        }
        let error = if overflow.bytes > 0 { ReserveError::Full } else { ReserveError::NoMemory };
        drop(overflow);
        if self.large.try_reserve_exact(self.len.saturating_sub(self.large.len())).is_err() {
            self.large = Vec::new();
            return Err(error);
        }
        Ok(())
    }

    /// The bytes that the last successful `reserve` gave.
    pub fn reserved(&self) -> &[u8] {
        if self.len <= self.spsc.max_record() { self.spsc.reserved() } else { &self.large }
    }

    pub fn reserved_mut(&mut self) -> &mut [u8] {
        if self.len <= self.spsc.max_record() {
            self.spsc.reserve(self.len).unwrap_or_default()
        } else {
            &mut self.large
        }
    }

    #[inline]
    pub fn commit(&mut self) {
        if self.len > self.spsc.max_record() {
            self.push_large();
        }
        self.spsc.commit();
    }

    #[cold]
    fn push_large(&mut self) {
        let mut overflow = lock(&self.overflow);
        overflow.bytes += self.len;
        overflow.waiting.push_back(std::mem::take(&mut self.large));
    }

    pub fn gauge(&self) -> SpscGauge {
        self.spsc.gauge()
    }

    /// Frees the large buffers if none was needed since the last call.
    pub fn reclaim(&self) {
        lock(&self.overflow).reclaim();
    }
}

#[derive(Debug)]
pub(crate) struct RecordReader {
    spsc: SpscReader,
    overflow: Arc<Mutex<Overflow>>,
    /// The current record, if it was too large for the SPSC queue.
    large: Option<Vec<u8>>,
    capacity: usize,
}

impl RecordReader {
    /// Makes the oldest record current, and returns whether there is one.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let Some(record) = self.spsc.peek() else { return false };
        if record.is_empty() && self.large.is_none() {
            self.fetch_large();
        }
        true
    }

    #[cold]
    fn fetch_large(&mut self) {
        self.large = lock(&self.overflow).waiting.pop_front();
    }

    #[inline]
    pub fn current(&self) -> &[u8] {
        self.large.as_deref().unwrap_or_else(|| self.spsc.current())
    }

    #[inline]
    pub fn release(&mut self) {
        if self.large.is_some() {
            self.return_large();
        }
        self.spsc.release();
    }

    #[cold]
    fn return_large(&mut self) {
        let (mut overflow, large) = (lock(&self.overflow), self.large.take().unwrap_or_default());
        overflow.bytes -= large.len();
        overflow.spare.push(large);
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.spsc.is_empty()
    }

    pub fn is_half_empty(&self) -> bool {
        self.spsc.used() <= self.capacity / 2
    }

    /// Frees the large buffers if none was needed since the last call.
    pub fn reclaim(&self) {
        lock(&self.overflow).reclaim();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push(writer: &mut RecordWriter, len: usize, byte: u8) -> bool {
        writer.reserve(len).map(|record| record.fill(byte)).map(|()| writer.commit()).is_ok()
    }

    #[test]
    fn large_records_keep_their_place_and_are_bounded() {
        let (mut writer, mut reader) = record_queue(1024).unwrap();
        assert!(push(&mut writer, 10, 1) && push(&mut writer, 5000, 2) && push(&mut writer, 20, 3));
        assert!(!push(&mut writer, 300, 4), "a second large record waits for the first");
        for (len, byte) in [(10, 1), (5000, 2), (20, 3)] {
            assert!(reader.advance());
            assert_eq!(reader.current(), vec![byte; len]);
            reader.release();
        }
        assert!(!reader.advance());
        assert!(push(&mut writer, 300, 4));
    }
}
