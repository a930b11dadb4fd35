//! Publishing by pull: the application is asked for a message only when one can leave.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::runtime::driver::Driver;
use crate::sync::lock;

/// What a [`Feed`]'s function did with the buffer that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fed {
    /// It has nothing to send after all.
    Nothing,
    /// It wrote a message, and has no other until the feed is marked ready again.
    Last,
    /// It wrote a message, and wants another turn.
    More,
}

pub(crate) type Fill = Box<dyn FnMut(&mut Vec<u8>) -> Fed + Send>;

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

/// The feeds that have been marked ready since the reactor last looked.
#[derive(Debug, Default)]
pub(crate) struct Marked {
    pub ids: Mutex<Vec<u64>>,
    pub any: AtomicBool,
}

/// Links a handle to the reactor's side of its feed.
#[derive(Debug)]
pub(crate) struct Mark {
    pub id: u64,
    /// The feed is waiting for its turn.
    pub waiting: Arc<AtomicBool>,
    pub marked: Arc<Marked>,
}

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
    mark: Mark,
}

impl Feed {
    pub(crate) fn new(driver: Arc<Driver>, mark: Mark) -> Self {
        Self { driver, mark }
    }

    /// Says that there is something to send. It never waits for the pace, and saying it again
    /// before the function has been called adds nothing.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`](crate::Error::Closed).
    pub fn ready(&self) -> Result<()> {
        self.driver.check_process()?;
        let Mark { id, waiting, marked } = &self.mark;
        if !waiting.swap(true, Ordering::AcqRel) {
            lock(&marked.ids).push(*id);
            marked.any.store(true, Ordering::Release);
            self.driver.threaded.iter().for_each(|threaded| self.driver.announce(threaded));
        }
        if self.driver.threaded.is_none() {
            // If this thread holds the reactor already, its next turn finds the mark.
            drop(self.driver.do_work(None));
        }
        self.driver.check_running()
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        // If this thread holds the reactor already, the feed is found abandoned at its next turn.
        let fill = self.driver.lock().map(|mut reactor| reactor.feeds.remove(self.mark.id));
        drop(fill);
    }
}
