//! The streams whose messages can be extracted from a capture.

use std::fmt;
use std::net::SocketAddr;
use std::ops::Range;

use fanwire_proto::NodeId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum StreamKey {
    Mold { session: fanwire_mold::Session, groups: Vec<SocketAddr> },
    Fanwire { publisher: NodeId, topic: u32 },
}

/// A session or a topic that can be extracted. It displays as `NAME@PLACE`, which
/// [`Report::choose`](crate::Report::choose) accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CapturedStream {
    pub(crate) name: String,
    /// A session's group, or a topic's publisher.
    pub(crate) place: String,
    pub(crate) numbers: Range<u64>,
    /// The publisher stopped before its input was done.
    pub aborted: bool,
    pub(crate) origin: StreamKey,
}

impl fmt::Display for CapturedStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.place)
    }
}
