//! Splits input into messages.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use fanwire_proto::limits::MAX_MESSAGE;

use super::kind::Framing;

/// Input that cannot be read as messages. It displays the place, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[error("message {number}, at byte {offset}: {cause}")]
pub struct ReadError {
    number: u64,
    offset: u64,
    cause: Cause,
}

const CHECK_INPUT: &str = "check that the input is complete and that --framing matches it";

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(
        "its prefix says {0} bytes, and the limit is {MAX_MESSAGE}; check that --framing matches \
         the input (prefixes are big-endian), or split the message"
    )]
    Oversized(usize),
    #[error(
        "the line is longer than the limit of {MAX_MESSAGE} bytes; split it, or give --framing if \
         the input is not lines"
    )]
    LongLine,
    #[error("the input is truncated inside the length prefix; {CHECK_INPUT}")]
    TruncatedPrefix,
    #[error("the input is truncated after {found} of the message's {size} bytes; {CHECK_INPUT}")]
    Truncated { found: usize, size: usize },
    #[error("reading failed: {0}; check the file or device, then publish the rest from that byte")]
    Io(io::Error),
    #[error("there is no memory to read it; give the process more memory, or split the message")]
    NoMemory,
}

impl Cause {
    fn of(error: io::Error) -> Self {
        if error.kind() == ErrorKind::OutOfMemory { Self::NoMemory } else { Self::Io(error) }
    }
}

const FIRST_BUFFER: usize = 256 << 10;

/// Splits a stream into messages. It holds one buffer, which grows only to fit one message.
#[derive(Debug)]
pub struct Reader<R> {
    source: R,
    framing: Framing,
    buffer: Vec<u8>,
    unread: Range<usize>,
    /// How many unread bytes are known to hold no newline.
    searched: usize,
    source_ended: bool,
    messages: u64,
    offset: u64,
}

/// The lengths of a whole message at the front of the unread bytes.
struct Frame {
    message: usize,
    total: usize,
}

impl<R: Read> Reader<R> {
    pub fn new(source: R, framing: Framing) -> Self {
        Self {
            source,
            framing,
            buffer: vec![0; FIRST_BUFFER],
            unread: 0..0,
            searched: 0,
            source_ended: false,
            messages: 0,
            offset: 0,
        }
    }

    /// Whether the next message is already in memory, so that asking for it cannot block.
    pub fn has_message(&mut self) -> bool {
        matches!(self.frame(), Ok(Some(_)))
    }

    /// The next message, or `None` at the end of the input.
    pub fn next_message(&mut self) -> Result<Option<&[u8]>, ReadError> {
        let frame = loop {
            match self.frame() {
                Ok(Some(frame)) => break frame,
                Ok(None) if self.source_ended => return Ok(None),
                Ok(None) => self.fill().map_err(|error| self.error(Cause::of(error)))?,
                Err(cause) => return Err(self.error(cause)),
            }
        };
        let start = self.unread.start + self.framing.prefix_len();
        self.unread.start += frame.total;
        self.searched = 0;
        self.messages += 1;
        self.offset += frame.total as u64;
        Ok(Some(&self.buffer[start..start + frame.message]))
    }

    /// The bytes of input that the messages so far took, framing included.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    fn frame(&mut self) -> Result<Option<Frame>, Cause> {
        match self.framing {
            _ if self.unread.is_empty() => Ok(None),
            Framing::Lines => self.line(),
            Framing::Len16 | Framing::Len32 => self.prefixed(),
        }
    }

    fn line(&mut self) -> Result<Option<Frame>, Cause> {
        let unread = &self.buffer[self.unread.clone()];
        let rest = &unread[self.searched..];
        if rest.first() != Some(&b'\n') {
            self.searched += memchr::memchr(b'\n', rest).unwrap_or(rest.len());
        }
        let message = self.searched;
        if message > MAX_MESSAGE {
            Err(Cause::LongLine)
        } else if message < unread.len() {
            Ok(Some(Frame { message, total: message + 1 }))
        } else {
            Ok(self.source_ended.then_some(Frame { message, total: message }))
        }
    }

    fn prefixed(&self) -> Result<Option<Frame>, Cause> {
        let incomplete = |cause| if self.source_ended { Err(cause) } else { Ok(None) };
        let unread = &self.buffer[self.unread.clone()];
        let Some((prefix, body)) = unread.split_at_checked(self.framing.prefix_len()) else {
            return incomplete(Cause::TruncatedPrefix);
        };
        let size = prefix.iter().fold(0, |size, byte| size << 8 | usize::from(*byte));
        if size > MAX_MESSAGE {
            Err(Cause::Oversized(size))
        } else if size > body.len() {
            incomplete(Cause::Truncated { found: body.len(), size })
        } else {
            Ok(Some(Frame { message: size, total: prefix.len() + size }))
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        if self.unread.start > 0 {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        if self.unread.end == self.buffer.len() {
            let longest_frame = MAX_MESSAGE + Framing::Len32.prefix_len();
            let len = (self.buffer.len() * 2).min(longest_frame);
            self.buffer.try_reserve_exact(len - self.buffer.len())?;
            self.buffer.resize(len, 0);
        }
        match self.source.read(&mut self.buffer[self.unread.end..]) {
            Ok(0) => self.source_ended = true,
            Ok(count) => self.unread.end += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn error(&self, cause: Cause) -> ReadError {
        ReadError { number: self.messages + 1, offset: self.offset, cause }
    }
}
