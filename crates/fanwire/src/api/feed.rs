//! Publishing by pull: the application is asked for a message only when one can leave.

use std::sync::Arc;

use crate::error::Result;
use crate::runtime::driver::Driver;
use crate::runtime::feeds::FeedLink;

/// A source of messages that is asked for each one only when it can leave, so that it sends fresh
/// state and nothing queues. From [`Node::feed`](crate::Node::feed). Dropping it stops the feed.
///
/// ```no_run
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
///
/// let node = fanwire::Node::new()?;
/// let position = Arc::new(AtomicU64::new(0));
/// let current = position.clone();
/// let feed = node.feed("robot.position", move |message| {
///     message.extend(current.load(Relaxed).to_le_bytes());
///     fanwire::Fed::Last
/// })?;
/// for step in 0..1_000_000 {
///     position.store(step, Relaxed);
///     feed.ready()?;
/// }
/// # Ok::<(), fanwire::Error>(())
/// ```
#[derive(Debug)]
pub struct Feed {
    driver: Arc<Driver>,
    link: FeedLink,
}

impl Feed {
    pub(crate) fn new(driver: Arc<Driver>, link: FeedLink) -> Self {
        Self { driver, link }
    }

    /// Says that there is something to send. It never waits for the pace, and saying it again
    /// before the function has been called adds nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`](crate::Error::Closed).
    pub fn ready(&self) -> Result<()> {
        self.driver.check_process()?;
        if self.link.mark_ready() {
            self.driver.threaded.iter().for_each(|threaded| self.driver.wake_reactor(threaded));
        }
        if self.driver.threaded.is_none() {
            // This fails only if this thread holds the reactor, whose next duty cycle finds the
            // feed ready.
            drop(self.driver.do_work(None));
        }
        self.driver.check_running()
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        // If this thread holds the reactor, a later duty cycle finds the feed abandoned and removes
        // it. The feed's function may own handles, so it is dropped after the lock is released.
        let fill = self.driver.lock().map(|mut reactor| reactor.feeds.remove(self.link.id));
        drop(fill);
    }
}
