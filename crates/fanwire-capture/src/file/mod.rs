//! Capture files (pcap and pcapng, perhaps gzipped) as a stream of records. Nothing here looks
//! inside a packet.

mod byte_order;
mod input;
mod pcap;
mod pcapng;

use std::fmt;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use serde::Serialize;

use crate::error::{OpenError, ReadError};
use input::RecordReader;

const GZIP: &[u8] = b"\x1f\x8b";
const OTHER_COMPRESSORS: [(&[u8], &str); 5] = [
    (b"\x28\xb5\x2f\xfd", "zstd"),
    (b"\xfd7zXZ", "xz"),
    (b"BZh", "bzip2"),
    (b"\x04\x22\x4d\x18", "lz4"),
    (b"PK\x03\x04", "zip"),
];

/// How many bytes of an unknown file are examined, to say what it is.
const SAMPLE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Pcap,
    Pcapng,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pcap => "pcap",
            Self::Pcapng => "pcapng",
        })
    }
}

/// One packet, as it was captured.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    /// Nanoseconds since 1970.
    pub time: u64,
    pub link: u16,
    pub bytes: &'a [u8],
    /// The packet's length on the link, which exceeds that of `bytes` under a snap length.
    pub len: usize,
}

/// An open capture, which can be read once.
pub struct Capture<'r> {
    input: RecordReader<'r>,
    pub(crate) format: Format,
    pub(crate) gzipped: bool,
    /// The packets that the capturing program says it missed.
    pub(crate) dropped: u64,
}

impl fmt::Debug for Capture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").field("format", &self.format).finish_non_exhaustive()
    }
}

impl<'r> Capture<'r> {
    /// Finds the format from the first bytes. `source` needs no buffer, and is never sought in.
    pub fn open(source: impl Read + 'r) -> Result<Self, OpenError> {
        let mut input = RecordReader::new(source);
        let gzipped = input.fill_to(GZIP.len())?.starts_with(GZIP);
        if gzipped {
            input = RecordReader::new(MultiGzDecoder::new(input.into_stream()));
        }
        let format = match input.fill_to(4)?.first_chunk() {
            Some(magic) if pcap::Layout::of(magic).is_some() => Format::Pcap,
            Some(&pcapng::MAGIC) => Format::Pcapng,
            _ => return Err(identify(input.fill_to(SAMPLE)?)),
        };
        Ok(Self { input, format, gzipped, dropped: 0 })
    }

    pub(crate) fn read(&mut self, visit: impl FnMut(Record<'_>)) -> Result<(), ReadError> {
        match self.format {
            Format::Pcap => pcap::read(&mut self.input, visit),
            Format::Pcapng => pcapng::read(&mut self.input, &mut self.dropped, visit),
        }
    }
}

fn identify(start: &[u8]) -> OpenError {
    let start = &start[..start.len().min(SAMPLE)];
    if start.is_empty() {
        OpenError::Empty
    } else if let Some((_, name)) = OTHER_COMPRESSORS.iter().find(|(m, _)| start.starts_with(m)) {
        OpenError::Compressed(name)
    } else if start.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
        OpenError::Text
    } else {
        OpenError::Unknown(start[..start.len().min(8)].escape_ascii().to_string())
    }
}
