//! The messages of a demonstration: the user's, or a generated feed.

use std::path::Path;

use fanwire_bench::copy::SyntheticFeed;
use fanwire_framing::Framing;

use crate::common::Failure;
use crate::common::io::{Input, Progress};

const GENERATED_MESSAGES: u64 = 1_000_000;

pub enum DemoInput {
    Generated { feed: SyntheticFeed, bytes: u64 },
    File(Input),
}

impl DemoInput {
    pub fn open(file: Option<&Path>, framing: Framing) -> Result<DemoInput, Failure> {
        match file {
            None => {
                Ok(DemoInput::Generated { feed: SyntheticFeed::new(GENERATED_MESSAGES), bytes: 0 })
            }
            Some(_) => Input::open(None, file, framing).map(DemoInput::File),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            DemoInput::Generated { .. } => "a generated market feed",
            DemoInput::File(input) => input.name(),
        }
    }

    pub fn progress(&self) -> Progress {
        match self {
            DemoInput::Generated { .. } => Progress::new(None),
            DemoInput::File(input) => input.progress(),
        }
    }

    /// How many bytes have been taken so far.
    pub fn offset(&self) -> u64 {
        match self {
            DemoInput::Generated { bytes, .. } => *bytes,
            DemoInput::File(input) => input.offset(),
        }
    }

    pub fn next_message(&mut self) -> Result<Option<&[u8]>, Failure> {
        match self {
            DemoInput::Generated { feed, bytes } => {
                Ok(feed.next_message().inspect(|message| *bytes += message.len() as u64))
            }
            DemoInput::File(input) => input.next_message(),
        }
    }
}
