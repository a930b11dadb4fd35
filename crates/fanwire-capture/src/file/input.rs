//! A window on a stream, in which records are read in place.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use crate::error::ReadError;

/// Small enough to stay in the processor's cache between the kernel's copy and our reading.
const FIRST_BUFFER: usize = 128 << 10;

/// Far above any real packet, so that a damaged length is caught before it is allocated.
const MAX_RECORD: usize = 16 << 20;

pub(super) struct RecordReader<'r> {
    source: Box<dyn Read + 'r>,
    buffer: Vec<u8>,
    unread: Range<usize>,
}

impl<'r> RecordReader<'r> {
    pub fn new(source: impl Read + 'r) -> Self {
        Self { source: Box::new(source), buffer: vec![0; FIRST_BUFFER], unread: 0..0 }
    }

    /// The buffered bytes, of which there are at least `len` unless the stream ends first.
    #[inline]
    pub fn fill_to(&mut self, len: usize) -> io::Result<&[u8]> {
        if self.unread.len() < len {
            self.fill(len)?;
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    /// The first `N` bytes of the next record, or `None` if the stream ends before it.
    #[inline]
    pub fn peek<const N: usize>(&mut self) -> Result<Option<[u8; N]>, ReadError> {
        match self.fill_to(N)? {
            [] => Ok(None),
            bytes => bytes.first_chunk().copied().map(Some).ok_or(ReadError::CutOff),
        }
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&[u8], ReadError> {
        if len > MAX_RECORD {
            return Err(ReadError::damaged(format!("a record claims {len} bytes")));
        }
        if self.fill_to(len)?.len() < len {
            return Err(ReadError::CutOff);
        }
        let start = self.unread.start;
        self.unread.start += len;
        Ok(&self.buffer[start..start + len])
    }

    /// The stream from the first unread byte on.
    pub fn into_stream(self) -> impl Read + 'r {
        io::Cursor::new(self.buffer[self.unread].to_vec()).chain(self.source)
    }

    #[cold]
    fn fill(&mut self, len: usize) -> io::Result<()> {
        self.buffer.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        self.buffer.resize(self.buffer.len().max(len), 0);
        while self.unread.end < len {
            match self.source.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => break,
                Ok(count) => self.unread.end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
