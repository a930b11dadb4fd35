//! The user's messages, for `pub`, `mold pub` and `demo`.

use std::ffi::OsString;
use std::io::{self, Cursor, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use fanwire_framing::{Framing, Reader};

use super::progress::Progress;
use super::stderr::say;
use super::{BlockingFile, open_input};
use crate::common::Failure;

pub struct Input {
    name: String,
    reader: Reader<Box<dyn Read + Send>>,
    size: Option<u64>,
    is_typed: bool,
    is_live: bool,
}

/// A file whose end is an error if it has shrunk, as when a log is rotated by truncation.
struct RegularFile {
    stream: BlockingFile,
    /// The file's size when it was opened.
    size: u64,
}

impl Read for RegularFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.stream.read(buffer)?;
        if len == 0 && self.stream.0.metadata()?.len() < self.size {
            return Err(io::Error::other("the file was truncated while it was being read"));
        }
        Ok(len)
    }
}

pub fn unreadable(name: &str, error: io::Error) -> Failure {
    Failure::error(format_args!("cannot read {name}: {error}; give --file a readable file"))
}

/// Opens the file that `--file` names, or else standard input. Also gives its name.
pub fn open_file_flag(file: Option<&Path>) -> Result<(String, BlockingFile), Failure> {
    let (name, opened) = open_input(file.unwrap_or(Path::new("-")));
    let stream = opened.map_err(|error| unreadable(&name, error))?;
    Ok((name, stream))
}

impl Input {
    /// The message if there is one, or else the file, or else standard input.
    pub fn open(
        message: Option<OsString>,
        file: Option<&Path>,
        framing: Framing,
    ) -> Result<Self, Failure> {
        if let Some(message) = message {
            return Self::from_argument(message.as_bytes());
        }
        let (name, stream) = open_file_flag(file)?;
        Self::from_stream(name.clone(), stream, framing).map_err(|error| unreadable(&name, error))
    }

    fn from_argument(message: &[u8]) -> Result<Self, Failure> {
        // The message is framed by length, so that it stays one message whatever it holds.
        let mut framed = Vec::new();
        Framing::Len32.write(&mut framed, message).map_err(Failure::usage)?;
        let reader = Reader::new(Box::new(Cursor::new(framed)) as _, Framing::Len32);
        Ok(Self { name: "MESSAGE".into(), reader, size: None, is_typed: true, is_live: false })
    }

    fn from_stream(name: String, stream: BlockingFile, framing: Framing) -> io::Result<Self> {
        let metadata = stream.0.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::other("it is a directory"));
        }
        let is_typed = stream.0.is_terminal();
        if is_typed {
            say!("reading messages from the terminal; Ctrl-D ends");
        }
        let size = Some(metadata.len()).filter(|size| metadata.is_file() && *size > 0);
        let source: Box<dyn Read + Send> = match size {
            Some(size) => Box::new(RegularFile { stream, size }),
            None => Box::new(stream),
        };
        let reader = Reader::new(source, framing);
        Ok(Self { name, reader, size, is_typed, is_live: !metadata.is_file() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether another program or a person writes the input. The signal that stops this command
    /// usually stops that writer too, so an end of input that comes with a signal proves nothing.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    pub fn progress(&self) -> Progress {
        if self.is_typed { Progress::hidden() } else { Progress::new(self.size) }
    }

    /// Whether [`next_message`](Self::next_message) will return without reading.
    pub fn has_message(&mut self) -> bool {
        self.reader.has_message()
    }

    pub fn next_message(&mut self) -> Result<Option<&[u8]>, Failure> {
        let name = &self.name;
        self.reader.next_message().map_err(|error| Failure::error(format_args!("{name}, {error}")))
    }

    pub fn offset(&self) -> u64 {
        self.reader.offset()
    }
}
