//! The handles of nodes.

use std::cell::Cell;
use std::time::Duration;

use fanwire::{Error, Node, Outcome};

use crate::error::{CallError, Result, Status};
use crate::handle::{self, SharedRef, kind};

kind!(Node, 1, "node");

thread_local!(static IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

/// Runs an application's callback while a node waits for it.
#[inline]
pub fn run_callback<T>(callback: impl FnOnce() -> T) -> T {
    let before = IN_CALLBACK.replace(true);
    let result = callback();
    IN_CALLBACK.set(before);
    result
}

pub fn is_in_callback() -> bool {
    IN_CALLBACK.get()
}

/// Refuses a call that would wait for the very callback that makes it.
pub fn check_not_in_callback() -> Result<()> {
    const MESSAGE: &str =
        "that cannot be done while a claim or a feed is being filled; do it afterwards";
    if is_in_callback() { Err(CallError::new(Status::InUse, MESSAGE)) } else { Ok(()) }
}

#[inline]
pub fn node(handle: u64) -> Result<SharedRef<Node>> {
    let node = handle::share::<Node>(handle)?;
    if node.is_inherited() { Err(Error::Forked.into()) } else { Ok(node) }
}

pub fn shut_down(handle: u64, limit: Duration) -> Result<Outcome> {
    check_not_in_callback()?;
    Ok(node(handle)?.close_within(limit))
}

pub fn abort(handle: u64, limit: Duration) -> Result<Outcome> {
    check_not_in_callback()?;
    Ok(node(handle)?.abort_within(limit))
}

pub fn close(handle: u64) -> Result<()> {
    check_not_in_callback()?;
    // The node is closed here and not by the handle's last user, since closing is what ends the
    // other users' waits.
    if let Ok(node) = node(handle) {
        node.close();
    }
    handle::close::<Node>(handle)
}
