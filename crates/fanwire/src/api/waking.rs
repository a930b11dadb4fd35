//! Wake-ups for any executor, on which the calls that never wait become asynchronous ones.

use std::task::Waker;

use crate::error::{Error, Result};
use crate::runtime::driver::Driver;
use crate::sync::Signal;
use crate::{Node, Subscriber, Views};

impl Driver {
    /// Has the node's own thread wake `task` at the next notification of `signal`.
    pub(crate) fn wake_later(&self, signal: &Signal, task: &Waker) -> Result<()> {
        self.check_process()?;
        self.needs_thread().map(|()| signal.wake_later(task))
    }

    pub(crate) fn needs_thread(&self) -> Result<()> {
        self.threaded.as_ref().map(drop).ok_or(Error::Conflict(
            "an async call needs a node on its own thread; leave the setting `reactor` at `thread`",
        ))
    }
}

impl Node {
    /// Wakes `task` once, after the node's next turn or when it closes. Ask for this first, then
    /// try the call that was held back, and sleep only if it still is.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node.
    pub fn wake_on_progress(&self, task: &Waker) -> Result<()> {
        self.driver.wake_later(&self.driver.progress, task)
    }
}

impl Views {
    /// As [`Subscriber::wake_on_event`], for the next view.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node.
    pub fn wake_on_event(&self, task: &Waker) -> Result<()> {
        self.driver.wake_later(&self.board.posted, task)
    }
}

impl Subscriber {
    /// Wakes `task` once, when the next event arrives or the node closes. Ask for this first,
    /// then poll, and sleep only if there was nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node.
    pub fn wake_on_event(&self, task: &Waker) -> Result<()> {
        self.driver.wake_later(&self.events.inbox.state.arrived, task)
    }
}
