//! Waiting on several handles of different kinds at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fanwire::Waitable;
use pyo3::prelude::*;

use crate::convert::Time;
use crate::error::CallResult;
use crate::handle::{Held, SharedHandle};
use crate::map::Watcher;
use crate::requests::{Replies, Responder};
use crate::subscriber::Subscriber;
use crate::wait::Deadline;

#[derive(Debug, FromPyObject)]
pub enum Source {
    Subscriber(Py<Subscriber>),
    Responder(Py<Responder>),
    Replies(Py<Replies>),
    Watcher(Py<Watcher>),
}

/// A handle that this thread has to itself for one wait.
trait HeldSource {
    fn waitable(&mut self) -> &mut dyn Waitable;
}

impl<T: AsWaitable> HeldSource for Held<'_, T> {
    fn waitable(&mut self) -> &mut dyn Waitable {
        self.as_waitable()
    }
}

pub trait AsWaitable: Send {
    fn as_waitable(&mut self) -> &mut dyn Waitable;
}

impl<T: Waitable + Send> AsWaitable for T {
    fn as_waitable(&mut self) -> &mut dyn Waitable {
        self
    }
}

fn hold<T: AsWaitable>(
    handle: &SharedHandle<T>,
    slice: Duration,
) -> CallResult<Box<dyn HeldSource + '_>> {
    // Two threads that each hold one handle must not spin for the other's, so each shows as waiting.
    Ok(Box::new(handle.hold(slice.max(Duration::from_nanos(1)))?))
}

impl Source {
    fn hold(&self, slice: Duration) -> CallResult<Box<dyn HeldSource + '_>> {
        match self {
            Self::Subscriber(it) => hold(&it.get().reader, slice),
            Self::Responder(it) => hold(&it.get().0, slice),
            Self::Replies(it) => hold(&it.get().replies, slice),
            Self::Watcher(it) => hold(&it.get().0, slice),
        }
    }

    fn is_ready(&self, py: Python<'_>, node: &fanwire::Node) -> PyResult<bool> {
        let waited = self
            .hold(Duration::ZERO)
            .and_then(|mut held| Ok(node.wait_any(&mut [held.waitable()], Duration::ZERO)?));
        match waited {
            Ok(_) => Ok(self.subscriber().is_none_or(|subscriber| subscriber.has_wanted(py))),
            Err(failure) if failure.is_delay() || failure.is_closed() => Ok(false),
            Err(failure) => Err(failure.into()),
        }
    }

    fn subscriber(&self) -> Option<&Subscriber> {
        if let Self::Subscriber(subscriber) = self { Some(subscriber.get()) } else { None }
    }
}

/// Returns the index of a source that has something to receive.
pub fn wait_any(
    py: Python<'_>,
    node: &fanwire::Node,
    sources: &[Source],
    timeout: Option<Time>,
) -> PyResult<usize> {
    let has_pending = |source: &Source| source.subscriber().is_some_and(Subscriber::has_pending);
    if sources.iter().any(has_pending) {
        // The node does not know of an event that has left its queue, so the turns are taken here.
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let first = TURN.fetch_add(1, Ordering::Relaxed) % sources.len();
        for index in (first..sources.len()).chain(0..first) {
            if has_pending(&sources[index]) || sources[index].is_ready(py, node)? {
                return Ok(index);
            }
        }
    }
    let mut deadline = Deadline::after(timeout);
    loop {
        let index = deadline.wait(py, |slice| {
            let mut held: Vec<_> =
                sources.iter().map(|source| source.hold(slice)).collect::<CallResult<_>>()?;
            let mut handles: Vec<_> = held.iter_mut().map(|it| it.waitable()).collect();
            Ok(node.wait_any(&mut handles, slice)?)
        })??;
        // A subscriber may have had only events that the program does not want.
        if sources[index].subscriber().is_none_or(|subscriber| subscriber.has_wanted(py)) {
            return Ok(index);
        }
        py.check_signals()?;
    }
}
