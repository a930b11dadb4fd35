//! Publishing by pull.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use fanwire::{Error, Fed, Feed, MAX_MESSAGE};

use super::arguments::{id, required, text, write_handle};
use super::call;
use super::node::NodeHandle;
use super::policy::{self, PolicyHandle};
use crate::error::Status;
use crate::handle::{self, kind};
use crate::nodes;

/// A source of messages that is asked for each only when it can leave. Any thread may use it.
pub struct FeedHandle;

/// What a feed's function did.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Filled {
    /// It has nothing to send after all.
    Nothing = 0,
    /// It wrote a message, and has no other until the feed is marked ready again.
    Last = 1,
    /// It wrote a message, and wants to be called again.
    More = 2,
}

/// Writes a message of up to `*size` bytes, leaves its length there, and returns a `fanwire_fed`.
pub type OnFeed =
    Option<unsafe extern "C" fn(context: *mut c_void, data: *mut c_void, size: *mut usize) -> u32>;

/// Lets a close make sure that the feed's function has returned, and will not be called again.
#[derive(Default)]
struct CallbackGate {
    closed: AtomicBool,
    running: AtomicBool,
}

struct OpenFeed {
    feed: Feed,
    gate: Arc<CallbackGate>,
    process: u32,
}

kind!(OpenFeed, 5, "feed");

struct FeedCallback {
    fill: unsafe extern "C" fn(*mut c_void, *mut c_void, *mut usize) -> u32,
    context: *mut c_void,
    max_size: usize,
    gate: Arc<CallbackGate>,
}

// SAFETY: the header says that the function is called with its context on another thread.
unsafe impl Send for FeedCallback {}

impl FeedCallback {
    fn fill(&mut self, message: &mut Vec<u8>) -> Fed {
        let (mut size, mut filled) = (self.max_size, Filled::Nothing as u32);
        message.resize(size, 0);
        self.gate.running.store(true, SeqCst);
        if !self.gate.closed.load(SeqCst) {
            let data = message.as_mut_ptr().cast();
            // SAFETY: the header's contract, which holds until the feed is closed.
            filled = nodes::run_callback(|| unsafe { (self.fill)(self.context, data, &mut size) });
        }
        self.gate.running.store(false, SeqCst);
        // The node catches this panic, stops the feed, and says so in a notice.
        assert!(size <= self.max_size, "a feed's function gave a size over its `max_size`");
        message.truncate(size);
        match filled {
            _ if filled == Filled::Last as u32 => Fed::Last,
            _ if filled == Filled::More as u32 => Fed::More,
            _ => Fed::Nothing,
        }
    }
}

/// Opens a feed of messages of up to `max_size` bytes. After each `fanwire_feed_ready`, `fill` is
/// called as soon as the topic has a subscriber and a message could leave. It runs on the thread
/// that drives the node, which waits for it. It must be quick and leave the node's handles alone.
/// Errors: FANWIRE_TOO_LARGE, FANWIRE_SETTING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_feed_open(
    node: *mut NodeHandle,
    topic: *const c_char,
    max_size: usize,
    fill: OnFeed,
    context: *mut c_void,
    feed: *mut *mut FeedHandle,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { fanwire_feed_open_with(node, topic, ptr::null(), max_size, fill, context, feed) }
}

/// As `fanwire_feed_open`, with a policy as for `fanwire_publisher_open_with`.
/// Errors: FANWIRE_TOO_LARGE, FANWIRE_SETTING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_feed_open_with(
    node: *mut NodeHandle,
    topic: *const c_char,
    policy: *const PolicyHandle,
    max_size: usize,
    fill: OnFeed,
    context: *mut c_void,
    feed: *mut *mut FeedHandle,
) -> Status {
    let open = || {
        // SAFETY: the header's contract.
        let (topic, fill) = (unsafe { text(topic, "topic")? }, required(fill, "fill")?);
        if max_size > MAX_MESSAGE {
            return Err(Error::MessageTooLarge { size: max_size, limit: MAX_MESSAGE }.into());
        }
        let gate = Arc::<CallbackGate>::default();
        let mut callback = FeedCallback { fill, context, max_size, gate: gate.clone() };
        let (node, policy) = (nodes::node(id(node))?, policy::copy(policy)?);
        let feed = node.feed_with(topic, &policy, move |message| callback.fill(message))?;
        handle::open(OpenFeed { feed, gate, process: std::process::id() })
    };
    // SAFETY: the header's contract.
    call(|| unsafe { write_handle(feed, open) })
}

/// Says that there is something to send. It never waits for the pace. Do not hold a lock that the
/// feed's function takes.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_feed_ready(feed: *mut FeedHandle) -> Status {
    call(|| Ok(handle::share::<OpenFeed>(id(feed))?.feed.ready()?))
}

/// Stops and frees the feed. Its function is not called again and, unless this is called from a
/// claim's or a feed's function, has returned.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_feed_close(feed: *mut FeedHandle) -> Status {
    call(|| {
        if let Ok(open_feed) = handle::share::<OpenFeed>(id(feed)) {
            open_feed.gate.closed.store(true, SeqCst);
            let may_wait = !nodes::is_in_callback() && open_feed.process == std::process::id();
            while may_wait && open_feed.gate.running.load(SeqCst) {
                std::thread::yield_now();
            }
        }
        handle::close::<OpenFeed>(id(feed))
    })
}
