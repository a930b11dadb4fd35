//! Runs the application's code inside the reactor: a feed's function, or a live object's methods.
//!
//! That code runs under the reactor's lock, so a call from it into any node must fail and not wait.

use std::cell::Cell;

thread_local!(static IN_CALLBACK: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is inside a feed's or a live object's code, and so holds a reactor.
pub(crate) fn is_in_callback() -> bool {
    IN_CALLBACK.get()
}

/// Runs application code under the reactor's lock. `None` if it panicked.
pub(crate) fn run_callback<T>(work: impl FnOnce() -> T) -> Option<T> {
    let before = IN_CALLBACK.replace(true);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    IN_CALLBACK.set(before);
    result.ok()
}

thread_local!(static IS_NODE_THREAD: Cell<bool> = const { Cell::new(false) });

/// Whether this is the thread of some node, or stands in for one. An executor may poll a task
/// there, inside its waker, while the reactor is locked.
pub(super) fn is_node_thread() -> bool {
    IS_NODE_THREAD.get()
}

pub(super) fn as_node_thread(work: impl FnOnce()) {
    let before = IS_NODE_THREAD.replace(true);
    work();
    IS_NODE_THREAD.set(before);
}
