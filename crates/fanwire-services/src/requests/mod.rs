//! Requests and their replies (wire format, "Requests").
//!
//! The asker publishes a request on a reserved topic, to which the responders subscribe. Each
//! responder answers with one direct message, a reply or a decline. `pending` is the asker's side,
//! `responders` the other side, and `expiry` keeps requests whose time is up from the responders.
//! This folder uses `context`, `direct`, `wire` and `base`.

mod expiry;
mod incoming;
mod pending;
mod responders;

pub use self::incoming::{IncomingRequest, ReplyToken};
pub(crate) use self::pending::PendingRequests;
pub use self::pending::{Reply, ReplyPoll, RequestId, RequestOutcome};
pub(crate) use self::responders::ResponderQueues;
