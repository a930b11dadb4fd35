//! History: a publisher retains each topic's latest messages, and replays them to subscriptions
//! that start late (wire format, "History").
//!
//! `tx` stores the messages and sends each replay on a lane of its own. `rx` fetches a replay and
//! merges it with the live stream. This module may use `delivery` and the layers below it.

pub(crate) mod rx;
pub(crate) mod tx;
