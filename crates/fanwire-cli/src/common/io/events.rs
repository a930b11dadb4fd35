//! How `sub`, `mold sub` and `analyze --extract` write a stream's events to standard output.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD as BASE64;
use fanwire::Event;
use fanwire_framing::{Framing, WriteError};

use super::{Progress, Stdout, say};
use crate::common::Failure;
use crate::common::text::{escape, escape_keeping_layout};

/// A node sees a slow reader's progress only between two writes, so writes to a pipe are one page
/// long.
const PIPE_BUFFER: usize = 4 << 10;

#[derive(Clone, Copy)]
pub enum EventFormat {
    Lines { show_topic: bool },
    Prefixed(Framing),
    Json,
}

impl EventFormat {
    /// The format that the flags ask for, unless they contradict each other.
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

/// An event of a Fanwire stream or of a MoldUDP64 session.
#[derive(Clone, Copy)]
pub struct PrintedEvent<'a> {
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

impl<'a> From<&'a Event<'_>> for PrintedEvent<'a> {
    #[inline]
    fn from(event: &'a Event<'_>) -> Self {
        let (source, kind): (&dyn Display, _) = match event {
            Event::Start(start) => (&start.source, EventKind::Start { seq: start.seq }),
            Event::Message(message) => {
                (&message.source, EventKind::Message { seq: message.seq, data: message.data })
            }
            Event::Loss(loss) => {
                (&loss.source, EventKind::Loss { first: loss.first, last: loss.last })
            }
            Event::End(end) => (&end.source, EventKind::End { reason: &end.reason }),
            _ => (&"", EventKind::Other),
        };
        PrintedEvent { topic: event.topic(), source, kind }
    }
}

pub struct EventPrinter {
    out: Stdout,
    format: EventFormat,
    keeps_fresh: bool,
    has_warned_of_newline: bool,
}

impl EventPrinter {
    pub fn open(format: EventFormat) -> Result<Self, Failure> {
        Ok(Self::new(Stdout::with_pipe_buffer(PIPE_BUFFER)?, format))
    }

    /// Writes to a pipe in large pieces, for a source that does not wait for the reader.
    pub fn open_in_bulk(format: EventFormat) -> Result<Self, Failure> {
        Ok(Self::new(Stdout::open()?, format))
    }

    fn new(out: Stdout, format: EventFormat) -> Self {
        Self { out, format, keeps_fresh: false, has_warned_of_newline: false }
    }

    /// Progress is hidden if the messages may reach the same terminal, also through a pipe.
    pub fn progress(&self) -> Progress {
        let kind = self.out.file().0.metadata().map(|metadata| metadata.file_type());
        let is_stored = kind.is_ok_and(|kind| kind.is_file() || kind.is_char_device());
        if is_stored && !self.out.is_terminal() { Progress::new(None) } else { Progress::hidden() }
    }

    /// See [`Stdout::is_closed`].
    pub fn is_closed(&self) -> bool {
        self.out.is_closed()
    }

    /// See [`Stdout::has_no_reader`].
    pub fn has_no_reader(&self) -> bool {
        self.out.has_no_reader()
    }

    #[inline]
    pub fn write<'a>(&mut self, record: impl Into<PrintedEvent<'a>>) -> Result<(), Failure> {
        let record = record.into();
        let topic = record.topic;
        match (self.format, record.kind) {
            _ if self.out.is_closed() => Ok(()),
            (EventFormat::Json, _) if self.out.is_terminal() => self.show_json(&record),
            (EventFormat::Json, _) => {
                self.out.write_with(|out| write_json(out, &record).and_then(|()| writeln!(out)))
            }
            (EventFormat::Lines { show_topic }, EventKind::Message { seq, data }) => {
                let prefix = show_topic.then_some(topic);
                if self.out.is_terminal() {
                    return self.show_line(prefix, data);
                }
                self.warn_of_newline(topic, seq, data);
                self.out.write_with(|out| write_line(out, prefix, data))
            }
            (EventFormat::Prefixed(framing), EventKind::Message { seq, data }) => {
                self.write_prefixed(framing, topic, seq, data)
            }
            _ => Ok(()),
        }
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        self.out.flush()
    }

    /// For `--latest`: leaves stale messages nowhere to wait but in the node, where newer ones
    /// replace them.
    pub fn keep_fresh(&mut self) {
        self.out.file().shrink_pipe();
        self.keeps_fresh = true;
    }

    /// After [`keep_fresh`](Self::keep_fresh), waits until the reader has taken what was written.
    pub fn await_reader(&mut self) -> Result<(), Failure> {
        if !self.keeps_fresh {
            return Ok(());
        }
        self.out.write_with(|out| out.flush().and_then(|()| out.get_ref().await_room()))
    }

    #[inline]
    fn write_prefixed(
        &mut self,
        framing: Framing,
        topic: &str,
        seq: u64,
        data: &[u8],
    ) -> Result<(), Failure> {
        let mut too_long = None;
        self.out.write_with(|out| match framing.write(out, data) {
            Err(WriteError::Io(error)) => Err(error),
            written => {
                too_long = written.err();
                Ok(())
            }
        })?;
        match too_long {
            Some(error) => Err(Failure::error(format_args!("message {seq} of {topic}: {error}"))),
            None => Ok(()),
        }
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

    fn show_line(&mut self, topic: Option<&str>, data: &[u8]) -> Result<(), Failure> {
        let (topic, text) = (topic.map(escape), escape_keeping_layout(data));
        self.out.write_with(|out| write_line(out, topic.as_deref(), text.as_bytes()))
    }

    fn show_json(&mut self, record: &PrintedEvent<'_>) -> Result<(), Failure> {
        self.out.write_with(|out| {
            let mut line = Vec::new();
            write_json(&mut line, record)?;
            writeln!(out, "{}", escape(&String::from_utf8_lossy(&line)))
        })
    }
}

#[inline]
fn write_line(out: &mut impl Write, topic: Option<&str>, data: &[u8]) -> io::Result<()> {
    if let Some(topic) = topic {
        write!(out, "{topic} ")?;
    }
    out.write_all(data)?;
    out.write_all(b"\n")
}

/// This runs for every message, so it writes its keys as literals instead of through `Serialize`.
fn write_json(out: &mut impl Write, record: &PrintedEvent<'_>) -> io::Result<()> {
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
