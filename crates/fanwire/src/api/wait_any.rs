//! Waiting on several handles at once.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::node::Node;
use super::subscriber::Subscriber;
use crate::error::{Error, Result};

const OTHER_NODE: Error =
    Error::Conflict("one of these handles is of another node; wait on each node's handles apart");

/// A handle that [`Node::wait_any`] can wait on: a [`Subscriber`], a `Responder`, the `Replies` to a
/// request, or a map's `Watcher`.
pub trait Waitable: sealed::Sealed {}

pub(crate) mod sealed {
    use super::{Node, Result};

    #[expect(unnameable_types, reason = "only this crate's handles are waitable")]
    pub trait Sealed {
        fn is_of(&self, node: &Node) -> bool;
        /// Whether the handle's `recv` would return at once.
        fn is_ready(&mut self) -> Result<bool>;
        /// The number of the call that last named the handle.
        fn last_turn(&mut self) -> &mut u64;
    }
}

impl Waitable for Subscriber {}

impl sealed::Sealed for Subscriber {
    fn is_of(&self, node: &Node) -> bool {
        Arc::ptr_eq(&node.driver, &self.driver)
    }

    fn is_ready(&mut self) -> Result<bool> {
        Ok(self.events.has_event(&self.driver))
    }

    fn last_turn(&mut self) -> &mut u64 {
        &mut self.events.last_turn
    }
}

impl Node {
    /// Waits until one of this node's handles has something to receive, and returns its index. It
    /// takes nothing. Handles that stay ready are named in turn, so a busy one starves no other.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # let node = fanwire::Node::new()?;
    /// let (mut commands, mut frames) = (node.subscribe("command")?, node.subscribe("camera")?);
    /// match node.wait_any(&mut [&mut commands, &mut frames], Duration::MAX)? {
    ///     0 => println!("{:?}", commands.recv()?),
    ///     _ => println!("{:?}", frames.recv()?),
    /// }
    /// # Ok::<(), fanwire::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`]; [`Error::Closed`], once the node has closed and no handle has anything
    /// left; and [`Error::Conflict`] for a handle of another node.
    pub fn wait_any(&self, handles: &mut [&mut dyn Waitable], timeout: Duration) -> Result<usize> {
        let driver = &self.driver;
        driver.check_process()?;
        if !handles.iter().all(|handle| handle.is_of(self)) {
            return Err(OTHER_NODE);
        }
        let index = driver.wait_for(&driver.delivered, timeout, || {
            let mut chosen: Option<(u64, usize)> = None;
            for (index, handle) in handles.iter_mut().enumerate() {
                let turn = (*handle.last_turn(), index);
                if chosen.is_none_or(|chosen| turn < chosen) && handle.is_ready()? {
                    chosen = Some(turn);
                }
            }
            chosen.map(|(_, index)| index).ok_or(Error::WouldBlock)
        })?;
        *handles[index].last_turn() = driver.turns.fetch_add(1, Ordering::Relaxed) + 1;
        Ok(index)
    }
}
