//! What becomes of a node that the program does not close.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, ThreadId};
use std::time::Duration;

use fanwire_sys::lock;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::Time;
use crate::describe;

/// The nodes to close at exit. It is locked only by threads that are attached to the interpreter,
/// which stops them at a safe point for a fork, so a child never finds it locked.
static NODES: Mutex<Vec<Weak<NodeState>>> = Mutex::new(Vec::new());

/// The thread that is shutting the interpreter down.
static EXITING: OnceLock<ThreadId> = OnceLock::new();

/// Whether another thread is shutting the interpreter down while this thread still runs.
pub fn is_abandoned_thread() -> bool {
    EXITING.get().is_some_and(|exiting| *exiting != thread::current().id())
}

#[derive(Debug)]
struct NodeState {
    node: fanwire::Node,
    is_closed: AtomicBool,
}

impl NodeState {
    fn close(&self, limit: Duration, aborted: bool) -> fanwire::Outcome {
        let closed =
            if aborted { self.node.abort_within(limit) } else { self.node.close_within(limit) };
        self.is_closed.store(true, Ordering::Relaxed);
        closed
    }

    fn needs_closing(&self) -> bool {
        !self.is_closed.load(Ordering::Relaxed) && !self.node.is_inherited()
    }
}

/// Keeps a node open. The Python node and each of its handles share one.
#[derive(Debug)]
pub struct NodeOwner(Arc<NodeState>);

impl NodeOwner {
    pub fn new(_: Python<'_>, node: fanwire::Node) -> Arc<Self> {
        let shared = Arc::new(NodeState { node, is_closed: AtomicBool::new(false) });
        let mut nodes = lock(&NODES);
        nodes.retain(|node| node.strong_count() > 0);
        nodes.push(Arc::downgrade(&shared));
        Arc::new(Self(shared))
    }

    #[inline]
    pub fn check_process(&self) -> fanwire::Result<()> {
        if self.is_inherited() { Err(fanwire::Error::Forked) } else { Ok(()) }
    }

    pub fn check_open(&self) -> fanwire::Result<()> {
        self.check_process()?;
        if self.is_closed() { Err(fanwire::Error::Closed) } else { Ok(()) }
    }

    pub fn is_closed(&self) -> bool {
        !self.0.needs_closing()
    }

    pub fn close(&self, limit: Duration, aborted: bool) -> fanwire::Outcome {
        self.0.close(limit, aborted)
    }
}

impl Deref for NodeOwner {
    type Target = fanwire::Node;

    #[inline]
    fn deref(&self) -> &fanwire::Node {
        &self.0.node
    }
}

impl Drop for NodeOwner {
    /// Closes in the background, as the garbage collector must not wait for subscribers, and they
    /// must still get everything.
    fn drop(&mut self) {
        if self.0.needs_closing() {
            let shared = self.0.clone();
            let close = move || drop(shared.close(Duration::MAX, false));
            if fanwire_sys::spawn_thread("fanwire-close", close).is_err() {
                self.0.close(Duration::ZERO, false);
            }
        }
    }
}

fn open_nodes(_: Python<'_>) -> Vec<Arc<NodeState>> {
    let nodes = lock(&NODES).clone();
    nodes.iter().filter_map(Weak::upgrade).filter(|node| node.needs_closing()).collect()
}

/// Lets each open node send what has been published, for a process that is about to end.
#[pyfunction]
pub fn drain_all(py: Python<'_>, limit: Time) {
    let open = open_nodes(py);
    // If anything stays unsent, the subscribers are told that the node has vanished.
    py.detach(|| open.iter().for_each(|shared| drop(shared.node.drain(limit.0))));
}

/// Closes every open node, side by side, as the interpreter exits. Returns how each close went.
#[pyfunction]
pub fn close_all(py: Python<'_>, limit: Time, aborted: bool) -> PyResult<Vec<Bound<'_, PyDict>>> {
    EXITING.get_or_init(|| thread::current().id());
    let open = open_nodes(py);
    let outcomes: Vec<_> = py.detach(|| {
        thread::scope(|scope| {
            for node in &open {
                // A node for which no thread can be had is only stopped, below.
                drop(thread::Builder::new().spawn_scoped(scope, || node.close(limit.0, aborted)));
            }
        });
        open.iter().map(|node| node.close(Duration::ZERO, aborted)).collect()
    });
    outcomes.iter().map(|closed| describe::closed(py, closed)).collect()
}
