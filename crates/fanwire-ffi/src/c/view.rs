//! The views of a topic.

use std::ffi::{c_char, c_void};

use fanwire::{NodeId, Views};

use super::arguments::{id, required, text, write_handle};
use super::call;
use super::node::NodeHandle;
use crate::error::Status;
use crate::waiting::duration;
use crate::{handle, services};

/// Yields a topic's present view and then each later one, to one thread at a time.
pub struct ViewsHandle;

/// Who publishes a topic and who subscribes to it, at one point.
#[repr(C)]
pub struct TopicView {
    /// Higher than that of the view before. With etcd it names the same members on every node.
    pub number: u64,
    /// The publishing nodes, in order of id.
    pub publishers: *const u64,
    /// The length of `publishers`.
    pub publisher_count: usize,
    /// The subscribing nodes, in order of id.
    pub subscribers: *const u64,
    /// The length of `subscribers`.
    pub subscriber_count: usize,
    /// Views before this one may have been missed. This one is whole all the same.
    pub after_gap: bool,
}

/// Is given a view.
pub type OnView = Option<unsafe extern "C" fn(context: *mut c_void, view: *const TopicView)>;

/// Watches who publishes a topic and who subscribes to it. Watching makes this node neither.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_views_open(
    node: *mut NodeHandle,
    topic: *const c_char,
    views: *mut *mut ViewsHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(views, || services::watch_topic(id(node), text(topic, "topic")?))
    })
}

/// Waits up to `timeout_ns` for a view, and gives it to `on_view`.
/// Errors: FANWIRE_TIMED_OUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_views_next(
    views: *mut ViewsHandle,
    timeout_ns: u64,
    on_view: OnView,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_view = required(on_view, "on_view")?;
        let view = services::next_view(id(views), duration(timeout_ns))?;
        let numbers = |ids: Vec<NodeId>| ids.into_iter().map(u64::from).collect::<Vec<_>>();
        let (publishers, subscribers) = (numbers(view.publishers), numbers(view.subscribers));
        let view = TopicView {
            number: view.number,
            publishers: publishers.as_ptr(),
            publisher_count: publishers.len(),
            subscribers: subscribers.as_ptr(),
            subscriber_count: subscribers.len(),
            after_gap: view.after_gap,
        };
        // SAFETY: the header's contract.
        unsafe { on_view(context, &view) };
        Ok(())
    })
}

/// Ends the watch, and frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_views_close(views: *mut ViewsHandle) -> Status {
    call(|| handle::close::<Views>(id(views)))
}
