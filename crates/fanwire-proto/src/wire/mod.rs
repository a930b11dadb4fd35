//! The wire format of `docs/internals/wire-format.md`. Decoding checks everything, and allocates
//! nothing. A packet is declared in `packet.rs` and encoded in `codec.rs`. The frames inside data
//! packets are in `frame.rs`.
//!
//! It uses only `base`.

mod aggregate_ack;
mod codec;
mod direct;
mod encrypted;
pub mod field;
mod frame;
mod header;
mod history;
mod hold;
mod list;
mod membership;
mod packet;
mod path_mtu;
mod reachability;
mod region;
mod run;

pub use aggregate_ack::{AggregateAck, FastestMember, Minimum, RankSet, ViewId};
pub use direct::DirectFragment;
pub use encrypted::{Channel, Envelope, Incarnation, KeyHandshake, KeyHint, Series, UserEnvelope};
pub use field::Malformed;
pub use frame::{Begin, BufferFrame, Fragment, Frame, Frames};
pub use header::{Header, Rejected, VERSION, other_version};
pub use history::{Fetch, Retained, Span};
pub(crate) use hold::HOLD_LIFETIME;
pub use hold::{HeldSubscription, Hold};
pub use list::{
    CounterValue, Item, List, ListedNode, ListedSubscriber, ListedTopic, Pattern, read_topic,
};
pub use membership::{Answer, Inquiry, ListedLane, MAX_INQUIRED, Roles, TopicName};
pub use packet::{
    Beacon, CAPABILITIES, Data, Evicted, Heartbeat, ListKind, Listing, Nak, Packet, Query, Refused,
    Retry, Status, Subscribe, Welcome,
};
pub use path_mtu::{MtuAck, MtuProbe, Segment};
pub use reachability::{PathProbe, StalledSet};
pub use region::{
    AckRequest, Aggregate, AggregationHop, PeerNak, Regional, RoundId, STRIPE, Token, TokenAck,
    TokenAckKind, ViewMember, ViewPage,
};
pub use run::{Run, RunHeader, copy_message, split_message};

pub(crate) use codec::is_segment;
pub(crate) use frame::{MAX_FRAGMENT_HEADER, start_fragment};
pub(crate) use header::{COMMON_HEADER, DATA, DATA_HEADER, KIND_AT, peek};
pub(crate) use list::ListWriter;
pub(crate) use reachability::Unreachable;
pub(crate) use run::{
    MAX_RUN_HEADER, MAX_RUN_MESSAGE, finish_run, prefix_len, put_prefix, start_run, write_prefix,
};
