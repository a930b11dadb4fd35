//! How `sub` writes events to standard output.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use fanwire::{Event, Message};

use crate::framing::{Framing, WriteError};
use crate::outcome::Failure;
use crate::progress::Progress;
use crate::stdio::Stream;
use crate::terminal::{plain, say};

const FILE_BUFFER: usize = 64 << 10;

/// The node sees a slow reader's progress only between two writes, so they are one page long.
const PIPE_BUFFER: usize = 4 << 10;

#[derive(Clone, Copy)]
pub enum Format {
    Lines { show_topic: bool },
    Prefixed(Framing),
    Json,
}

pub struct Output {
    out: BufWriter<Stream>,
    format: Format,
    is_terminal: bool,
    is_closed: bool,
    keeps_fresh: bool,
    told_of_newline: bool,
}

impl Output {
    pub fn open(format: Format) -> Result<Self, Failure> {
        let stream = Stream::stdout().map_err(Stream::write_failure)?;
        let is_terminal = stream.0.is_terminal();
        let is_file = stream.0.metadata().is_ok_and(|metadata| metadata.is_file());
        let out = BufWriter::with_capacity(if is_file { FILE_BUFFER } else { PIPE_BUFFER }, stream);
        Ok(Self {
            out,
            format,
            is_terminal,
            is_closed: false,
            keeps_fresh: false,
            told_of_newline: false,
        })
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

    pub fn write(&mut self, event: &Event<'_>) -> Result<(), Failure> {
        let written = match (self.format, event) {
            _ if self.is_closed => Ok(()),
            (Format::Json, _) if self.is_terminal => self.show_json(event),
            (Format::Json, _) => write_json(&mut self.out, event).and_then(|()| writeln!(self.out)),
            (Format::Lines { show_topic }, Event::Message(message)) if self.is_terminal => {
                self.show_line(message, show_topic)
            }
            (Format::Lines { show_topic }, Event::Message(message)) => {
                self.write_line(message, show_topic)
            }
            (Format::Prefixed(framing), Event::Message(Message { data, seq, topic, .. })) => {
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
            result => result.map_err(Stream::write_failure)?,
        }
        Ok(())
    }

    fn write_line(&mut self, message: &Message<'_>, show_topic: bool) -> io::Result<()> {
        if !self.told_of_newline && memchr::memchr(b'\n', message.data).is_some() {
            self.told_of_newline = true;
            say!(
                "message {} of {} holds a newline, so it reads as several; --framing len32 and \
                 --json keep messages apart",
                message.seq,
                message.topic
            );
        }
        if show_topic {
            write!(self.out, "{} ", message.topic)?;
        }
        self.out.write_all(message.data)?;
        self.out.write_all(b"\n")
    }

    /// A line for a terminal, on which a message can do no more than lay out its text.
    fn show_line(&mut self, message: &Message<'_>, show_topic: bool) -> io::Result<()> {
        if show_topic {
            write!(self.out, "{} ", plain(message.topic))?;
        }
        for line in String::from_utf8_lossy(message.data).split('\n') {
            let cells: Vec<_> = line.trim_end_matches('\r').split('\t').map(plain).collect();
            writeln!(self.out, "{}", cells.join("\t"))?;
        }
        Ok(())
    }

    fn show_json(&mut self, event: &Event<'_>) -> io::Result<()> {
        let mut line = Vec::new();
        write_json(&mut line, event)?;
        writeln!(self.out, "{}", plain(&String::from_utf8_lossy(&line)))
    }
}

fn write_json(out: &mut impl Write, event: &Event<'_>) -> io::Result<()> {
    let mut begin = |kind: &str| {
        write!(out, r#"{{"event":"{kind}","topic":"#)?;
        serde_json::to_writer(&mut *out, event.topic())?;
        write!(out, r#","source":"{}""#, event.source())
    };
    match event {
        Event::Start(start) => {
            begin("start")?;
            write!(out, r#","seq":{}"#, start.seq)?;
        }
        Event::Message(message) => {
            begin("message")?;
            write!(out, r#","seq":{},"#, message.seq)?;
            if let Ok(text) = str::from_utf8(message.data) {
                out.write_all(br#""data":"#)?;
                serde_json::to_writer(&mut *out, text)?;
            } else {
                write!(out, r#""data_base64":"{}""#, BASE64.encode(message.data))?;
            }
        }
        Event::Loss(loss) => {
            begin("loss")?;
            write!(out, r#","first":{},"last":{}"#, loss.first, loss.last)?;
        }
        Event::End(end) => {
            begin("end")?;
            write!(out, r#","reason":"{}""#, end.reason)?;
        }
        _ => begin("other")?,
    }
    out.write_all(b"}")
}
