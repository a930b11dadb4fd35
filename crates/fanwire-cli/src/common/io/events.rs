//! How `sub` and `mold sub` write events to standard output.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD as BASE64;
use fanwire_framing::{Framing, WriteError};

use super::progress::Progress;
use super::stderr::{plain, say};
use super::stdio::BlockingFile;
use crate::common::outcome::Failure;

const FILE_BUFFER: usize = 64 << 10;

/// The node sees a slow reader's progress only between two writes, so they are one page long.
const PIPE_BUFFER: usize = 4 << 10;

#[derive(Clone, Copy)]
pub enum Format {
    Lines { show_topic: bool },
    Prefixed(Framing),
    Json,
}

impl Format {
    /// What the flags ask for.
    pub fn choose(framing: Framing, json: bool, show_topic: bool) -> Result<Self, Failure> {
        match framing {
            Framing::Lines => Ok(if json { Self::Json } else { Self::Lines { show_topic } }),
            _ if !json && !show_topic => Ok(Self::Prefixed(framing)),
            _ => Err(Failure::usage(format_args!(
                "{} writes lines, not --framing {framing}; leave one out",
                if json { "--json" } else { "--show-topic" }
            ))),
        }
    }
}

/// An event of either protocol.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub source: &'a dyn Display,
    pub kind: EventKind<'a>,
}

#[derive(Clone, Copy)]
pub enum EventKind<'a> {
    Start { seq: u64 },
    Message { seq: u64, data: &'a [u8] },
    Loss { first: u64, last: u64 },
    End { reason: &'a dyn Display },
    Other,
}

pub struct Output {
    out: BufWriter<BlockingFile>,
    format: Format,
    is_terminal: bool,
    is_closed: bool,
    keeps_fresh: bool,
    has_warned_of_newline: bool,
}

impl Output {
    pub fn open(format: Format) -> Result<Self, Failure> {
        let stream = BlockingFile::stdout().map_err(BlockingFile::write_failure)?;
        let is_terminal = stream.0.is_terminal();
        let is_file = stream.0.metadata().is_ok_and(|metadata| metadata.is_file());
        let out = BufWriter::with_capacity(if is_file { FILE_BUFFER } else { PIPE_BUFFER }, stream);
        Ok(Self {
            out,
            format,
            is_terminal,
            is_closed: false,
            keeps_fresh: false,
            has_warned_of_newline: false,
        })
    }

    /// Writes to a pipe in large pieces, where no publisher watches the reader's progress.
    pub fn open_in_bulk(format: Format) -> Result<Self, Failure> {
        let output = Self::open(format)?;
        Ok(Self { out: BufWriter::with_capacity(FILE_BUFFER, output.out.into_parts().0), ..output })
    }

    /// Progress is hidden if the messages may reach the same terminal, also through a pipe.
    pub fn progress(&self) -> Progress {
        let kind = self.out.get_ref().0.metadata().map(|metadata| metadata.file_type());
        let is_stored = kind.is_ok_and(|kind| kind.is_file() || kind.is_char_device());
        if is_stored && !self.is_terminal { Progress::new(None) } else { Progress::hidden() }
    }

    /// Whether a write has found that the reader has gone, as `head` does.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Asks the system whether the reader has gone.
    pub fn has_hung_up(&self) -> bool {
        self.out.get_ref().has_hung_up()
    }

    #[inline]
    pub fn write<'a>(&mut self, record: impl Into<Record<'a>>) -> Result<(), Failure> {
        let record = record.into();
        let topic = record.topic;
        let written = match (self.format, record.kind) {
            _ if self.is_closed => Ok(()),
            (Format::Json, _) if self.is_terminal => self.show_json(&record),
            (Format::Json, _) => {
                write_json(&mut self.out, &record).and_then(|()| writeln!(self.out))
            }
            (Format::Lines { show_topic }, EventKind::Message { data, .. }) if self.is_terminal => {
                self.show_line(topic, data, show_topic)
            }
            (Format::Lines { show_topic }, EventKind::Message { seq, data }) => {
                self.warn_of_newline(topic, seq, data);
                self.write_line(topic, data, show_topic)
            }
            (Format::Prefixed(framing), EventKind::Message { seq, data }) => {
                match framing.write(&mut self.out, data) {
                    Ok(()) => Ok(()),
                    Err(WriteError::Io(error)) => Err(error),
                    Err(error) => {
                        return Err(Failure::error(format!("message {seq} of {topic}: {error}")));
                    }
                }
            }
            _ => Ok(()),
        };
        self.check(written)
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        let flushed = self.out.flush();
        self.check(flushed)
    }

    /// Leaves stale messages nowhere to wait but in the node, where newer ones replace them.
    pub fn keep_fresh(&mut self) {
        self.out.get_ref().shrink_pipe();
        self.keeps_fresh = true;
    }

    /// After [`keep_fresh`](Self::keep_fresh), waits until the reader has taken what was written.
    pub fn await_reader(&mut self) -> Result<(), Failure> {
        if !self.keeps_fresh {
            return Ok(());
        }
        let taken = self.out.flush().and_then(|()| self.out.get_ref().await_room());
        self.check(taken)
    }

    fn check(&mut self, result: io::Result<()>) -> Result<(), Failure> {
        match result {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.is_closed = true,
            result => result.map_err(BlockingFile::write_failure)?,
        }
        Ok(())
    }

    fn warn_of_newline(&mut self, topic: &str, seq: u64, data: &[u8]) {
        if !self.has_warned_of_newline && memchr::memchr(b'\n', data).is_some() {
            self.has_warned_of_newline = true;
            say!(
                "message {seq} of {topic} holds a newline, so it reads as several; --framing len32 \
                 and --json keep messages apart"
            );
        }
    }

    fn write_line(&mut self, topic: &str, data: &[u8], show_topic: bool) -> io::Result<()> {
        if show_topic {
            write!(self.out, "{topic} ")?;
        }
        self.out.write_all(data)?;
        self.out.write_all(b"\n")
    }

    /// A line for a terminal, on which a message can do no more than lay out its text.
    fn show_line(&mut self, topic: &str, data: &[u8], show_topic: bool) -> io::Result<()> {
        if show_topic {
            write!(self.out, "{} ", plain(topic))?;
        }
        for line in String::from_utf8_lossy(data).split('\n') {
            let cells: Vec<_> = line.trim_end_matches('\r').split('\t').map(plain).collect();
            writeln!(self.out, "{}", cells.join("\t"))?;
        }
        Ok(())
    }

    fn show_json(&mut self, record: &Record<'_>) -> io::Result<()> {
        let mut line = Vec::new();
        write_json(&mut line, record)?;
        writeln!(self.out, "{}", plain(&String::from_utf8_lossy(&line)))
    }
}

fn write_json(out: &mut impl Write, record: &Record<'_>) -> io::Result<()> {
    let mut begin = |kind: &str| {
        write!(out, r#"{{"event":"{kind}","topic":"#)?;
        serde_json::to_writer(&mut *out, record.topic)?;
        write!(out, r#","source":"{}""#, record.source)
    };
    match record.kind {
        EventKind::Start { seq } => {
            begin("start")?;
            write!(out, r#","seq":{seq}"#)?;
        }
        EventKind::Message { seq, data } => {
            begin("message")?;
            write!(out, r#","seq":{seq},"#)?;
            if let Ok(text) = str::from_utf8(data) {
                out.write_all(br#""data":"#)?;
                serde_json::to_writer(&mut *out, text)?;
            } else {
                write!(out, r#""data_base64":"{}""#, Base64Display::new(data, &BASE64))?;
            }
        }
        EventKind::Loss { first, last } => {
            begin("loss")?;
            write!(out, r#","first":{first},"last":{last}"#)?;
        }
        EventKind::End { reason } => {
            begin("end")?;
            write!(out, r#","reason":"{reason}""#)?;
        }
        EventKind::Other => begin("other")?,
    }
    out.write_all(b"}")
}
