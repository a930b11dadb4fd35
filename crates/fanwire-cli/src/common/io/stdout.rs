//! Buffered standard output.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use serde::Serialize;

use super::BlockingFile;
use crate::common::text::escape_keeping_layout;
use crate::common::{Failure, json};

const BUFFER: usize = 64 << 10;

/// Writes a command's whole result.
pub fn print(text: &str) -> Result<(), Failure> {
    Stdout::open()?.print(text)
}

/// Writes a command's whole result: `record` if JSON is wanted, and otherwise `text`.
pub fn print_result(text: &str, record: &impl Serialize, as_json: bool) -> Result<(), Failure> {
    if as_json { print(&json::line(record)) } else { print(text) }
}

/// Standard output. Once its reader has gone, it discards what is written.
pub struct Stdout {
    out: BufWriter<BlockingFile>,
    is_terminal: bool,
    is_closed: bool,
}

impl Stdout {
    pub fn open() -> Result<Self, Failure> {
        Self::with_pipe_buffer(BUFFER)
    }

    /// Buffers at most `capacity` bytes, unless the output is a regular file.
    pub fn with_pipe_buffer(capacity: usize) -> Result<Self, Failure> {
        let file = BlockingFile::stdout().map_err(write_failure)?;
        let is_terminal = file.0.is_terminal();
        let is_regular = file.0.metadata().is_ok_and(|metadata| metadata.is_file());
        let out = BufWriter::with_capacity(if is_regular { BUFFER } else { capacity }, file);
        Ok(Self { out, is_terminal, is_closed: false })
    }

    pub fn file(&self) -> &BlockingFile {
        self.out.get_ref()
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// Whether a write has found that the reader has gone.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Whether the reader has gone. Unlike [`is_closed`](Self::is_closed), this asks the system.
    pub fn has_no_reader(&self) -> bool {
        self.is_closed || self.file().has_hung_up()
    }

    #[inline]
    pub fn write_with(
        &mut self,
        write: impl FnOnce(&mut BufWriter<BlockingFile>) -> io::Result<()>,
    ) -> Result<(), Failure> {
        if self.is_closed {
            return Ok(());
        }
        write(&mut self.out).or_else(|error| self.on_error(error))
    }

    /// Writes the text as it is, and flushes.
    pub fn print(&mut self, text: &str) -> Result<(), Failure> {
        self.write_with(|out| out.write_all(text.as_bytes()))?;
        self.flush()
    }

    /// Writes a line of cells with tabs between them: exactly, unless a terminal would act on them.
    pub fn cells(&mut self, cells: &[&[u8]]) -> Result<(), Failure> {
        if self.is_terminal {
            let line = escape_keeping_layout(&cells.join(&b'\t'));
            return self.write_with(|out| writeln!(out, "{line}"));
        }
        // A cell may be a large reply, which there may be no memory to copy.
        let parts = cells.iter().flat_map(|cell| [b"\t", *cell]).skip(1);
        self.write_with(|out| parts.chain([&b"\n"[..]]).try_for_each(|part| out.write_all(part)))
    }

    pub fn json(&mut self, record: &impl Serialize) -> Result<(), Failure> {
        self.cells(&[json::to_string(record).as_bytes()])
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        self.write_with(Write::flush)
    }

    #[cold]
    fn on_error(&mut self, error: io::Error) -> Result<(), Failure> {
        self.is_closed = error.kind() == ErrorKind::BrokenPipe;
        if self.is_closed { Ok(()) } else { Err(write_failure(error)) }
    }
}

fn write_failure(error: io::Error) -> Failure {
    Failure::error(format_args!(
        "cannot write to standard output: {error}; send it somewhere writable, with room"
    ))
}
