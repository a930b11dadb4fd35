//! Fetches the messages that a publisher has retained for a subscription (wire format, "History").
//!
//! The publisher offers each subscription its history on a replay lane of its own. A receiver here
//! tells the subscription's streams what to await, requests that page by page, and reads the lane.
//! The live lanes never wait for a replay: each stream buffers its live messages meanwhile
//! (`delivery::merge`).

mod fetcher;
mod receiver;
mod receivers;

pub(crate) use self::receivers::ReplayReceivers;
