//! The messages of a demonstration: the user's, or a generated feed.

use std::fs::File;
use std::io;
use std::path::Path;

use fanwire_bench::feed::Feed;

use crate::framing::{Framing, Reader};
use crate::outcome::Failure;
use crate::stdio::Stream;

const GENERATED_MESSAGES: u64 = 1_000_000;

pub enum Source {
    Generated { feed: Feed, bytes: u64 },
    File { name: String, size: Option<u64>, reader: Reader<Stream> },
}

impl Source {
    pub fn open(file: Option<&Path>, framing: Framing) -> Result<Source, Failure> {
        let (name, stream) = match file {
            None => return Ok(Source::Generated { feed: Feed::new(GENERATED_MESSAGES), bytes: 0 }),
            Some(path) if path == Path::new("-") => ("standard input".to_owned(), Stream::stdin()),
            Some(path) => (path.display().to_string(), File::open(path).map(Stream)),
        };
        let source = stream.and_then(|stream| Source::from_stream(name.clone(), stream, framing));
        source.map_err(|error| {
            Failure::error(format_args!("cannot read {name}: {error}; give --file a readable file"))
        })
    }

    fn from_stream(name: String, stream: Stream, framing: Framing) -> io::Result<Source> {
        let metadata = stream.0.metadata()?;
        if metadata.is_dir() {
            return Err(io::Error::other("it is a directory"));
        }
        let size = Some(metadata.len()).filter(|size| metadata.is_file() && *size > 0);
        Ok(Source::File { name, size, reader: Reader::new(stream, framing) })
    }

    pub fn name(&self) -> &str {
        match self {
            Source::Generated { .. } => "a generated market feed",
            Source::File { name, .. } => name,
        }
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Source::Generated { .. } => None,
            Source::File { size, .. } => *size,
        }
    }

    /// How many bytes have been taken so far.
    pub fn offset(&self) -> u64 {
        match self {
            Source::Generated { bytes, .. } => *bytes,
            Source::File { reader, .. } => reader.offset(),
        }
    }

    pub fn next_message(&mut self) -> Result<Option<&[u8]>, Failure> {
        match self {
            Source::Generated { feed, bytes } => {
                Ok(feed.next_message().inspect(|message| *bytes += message.len() as u64))
            }
            Source::File { name, reader, .. } => {
                reader.next_message().map_err(|error| Failure::error(format!("{name}, {error}")))
            }
        }
    }
}
