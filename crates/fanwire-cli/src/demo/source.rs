//! The messages of a demonstration: the user's, or a generated feed.

use std::path::Path;

use fanwire_bench::copy::Feed;

use crate::framing::Framing;
use crate::input::Input;
use crate::outcome::Failure;
use crate::progress::Progress;

const GENERATED_MESSAGES: u64 = 1_000_000;

pub enum Source {
    Generated { feed: Feed, bytes: u64 },
    File(Input),
}

impl Source {
    pub fn open(file: Option<&Path>, framing: Framing) -> Result<Source, Failure> {
        match file {
            None => Ok(Source::Generated { feed: Feed::new(GENERATED_MESSAGES), bytes: 0 }),
            Some(_) => Input::open(None, file, framing).map(Source::File),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Source::Generated { .. } => "a generated market feed",
            Source::File(input) => input.name(),
        }
    }

    pub fn progress(&self) -> Progress {
        match self {
            Source::Generated { .. } => Progress::new(None),
            Source::File(input) => input.progress(),
        }
    }

    /// How many bytes have been taken so far.
    pub fn offset(&self) -> u64 {
        match self {
            Source::Generated { bytes, .. } => *bytes,
            Source::File(input) => input.offset(),
        }
    }

    pub fn next_message(&mut self) -> Result<Option<&[u8]>, Failure> {
        match self {
            Source::Generated { feed, bytes } => {
                Ok(feed.next_message().inspect(|message| *bytes += message.len() as u64))
            }
            Source::File(input) => input.next_message(),
        }
    }
}
