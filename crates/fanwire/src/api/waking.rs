//! Wake-ups for any executor. With these, the calls that never wait can be made asynchronous.

use std::task::Waker;

use super::node::Node;
use super::subscriber::Subscriber;
use super::views::Views;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;

impl Node {
    /// Wakes `task` once, after the node's next duty cycle or when it closes. Ask for this first,
    /// then try the call that was held back, and sleep only if it still is.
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
        self.driver.wake_later(&self.queue.posted, task)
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
        self.driver.wake_later(&self.events.queue.state.arrived, task)
    }
}
