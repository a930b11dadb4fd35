//! A receiver's configuration.

use std::net::SocketAddr;
use std::time::Duration;

use crate::Session;
use crate::machine::limits::DEFAULT_MEMORY;

/// The first message that a receiver wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StartAt {
    /// The one with this number.
    Seq(u64),
    /// Wherever the first packet heard is.
    Live,
}

/// How a [`Sequencer`](super::Sequencer) is set up.
/// [`ReceiverBuilder`](crate::ReceiverBuilder) explains each choice.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SequencerConfig {
    /// The session to follow; by default the first that is heard.
    pub session: Option<Session>,
    /// By default message 1 if there is a request server, and otherwise live.
    pub start_at: Option<StartAt>,
    /// In order of preference.
    pub request_servers: Vec<SocketAddr>,
    /// Whether there is a feed B, for which a gap on feed A should wait.
    pub redundant: bool,
    /// The age at which a gap is given up; by default none, or 100 ms with no request server.
    pub max_delay: Option<Duration>,
    /// How long the feed may be silent, and a request unanswered. The default is 5 s.
    pub timeout: Duration,
    /// The bytes for messages that wait behind a gap or to be read. The default is 512 MiB.
    pub memory: usize,
}

impl Default for SequencerConfig {
    fn default() -> Self {
        Self {
            session: None,
            start_at: None,
            request_servers: Vec::new(),
            redundant: false,
            max_delay: None,
            timeout: Duration::from_secs(5),
            memory: DEFAULT_MEMORY,
        }
    }
}
