//! The handles of nodes.

use std::cell::Cell;
use std::time::Duration;

use fanwire::{Error, Node, Outcome};

use crate::failure::{Failure, Result, Status};
use crate::handle::{self, Shared, kind};

kind!(Node, 1, "node");

thread_local!(static HOLDS_A_NODE: Cell<bool> = const { Cell::new(false) });

/// Runs a callback of the application's for which a node is waiting.
#[inline]
pub fn holding<T>(callback: impl FnOnce() -> T) -> T {
    let before = HOLDS_A_NODE.replace(true);
    let result = callback();
    HOLDS_A_NODE.set(before);
    result
}

pub fn is_holding() -> bool {
    HOLDS_A_NODE.get()
}

/// Refuses what would wait for the callback that it is called from.
pub fn check_not_holding() -> Result<()> {
    const REFUSAL: &str =
        "that cannot be done while a claim or a feed is being filled; do it afterwards";
    if is_holding() { Err(Failure::new(Status::InUse, REFUSAL)) } else { Ok(()) }
}

#[inline]
pub fn node(handle: u64) -> Result<Shared<Node>> {
    let node = handle::share::<Node>(handle)?;
    if node.is_inherited() { Err(Error::Forked.into()) } else { Ok(node) }
}

pub fn shut_down(handle: u64, limit: Duration) -> Result<Outcome> {
    check_not_holding()?;
    Ok(node(handle)?.close_within(limit))
}

pub fn abort(handle: u64, limit: Duration) -> Result<Outcome> {
    check_not_holding()?;
    Ok(node(handle)?.abort_within(limit))
}

pub fn close(handle: u64) -> Result<()> {
    check_not_holding()?;
    // Done here and not by the last user, because it is what ends the other users' waits.
    if let Ok(node) = node(handle) {
        node.close();
    }
    handle::close::<Node>(handle)
}
