//! Request and reply.

use std::ffi::{CString, c_char, c_void};
use std::ptr;

use fanwire::{Replies, Reply, Request, Responder};

use super::arguments::{array, c_string, id, out, required, text, write_handle};
use super::call;
use super::node::NodeHandle;
use crate::error::Status;
use crate::handle::{self, kind};
use crate::waiting::{duration, wait_in_slices};
use crate::{nodes, services};

/// The replies to one request, for one thread at a time.
pub struct RepliesHandle;

/// Receives requests, on one thread at a time.
pub struct ResponderHandle;

/// A request that has been received. It can be kept, and answered later from any thread.
pub struct RequestHandle;

/// What a request asks. Its pointers last until the request is closed.
#[repr(C)]
pub struct RequestInfo {
    /// The topic that it was sent to.
    pub topic: *const c_char,
    /// The node that asks.
    pub source: u64,
    /// The bytes that were sent.
    pub data: *const c_void,
    /// The length of `data`.
    pub size: usize,
    /// How long the asker was sure to go on waiting, when this was received.
    pub time_left_ns: u64,
    /// Room for later releases.
    pub reserved: [u64; 4],
}

/// Is given the bytes that a responder's node replied with.
pub type OnReply = Option<
    unsafe extern "C" fn(context: *mut c_void, source: u64, data: *const c_void, size: usize),
>;

struct OpenRequest {
    request: Request,
    _topic: CString,
}

kind!(OpenRequest, 9, "request");

/// # Safety
///
/// The header's contract.
unsafe fn deliver_reply(
    on_reply: OnReply,
    context: *mut c_void,
    reply: impl FnOnce() -> crate::error::Result<Reply>,
) -> crate::error::Result<()> {
    let (on_reply, Reply { source, data, .. }) = (required(on_reply, "on_reply")?, reply()?);
    // SAFETY: the caller's promise.
    unsafe { on_reply(context, source.into(), data.as_ptr().cast(), data.len()) };
    Ok(())
}

/// Sends a request to every responder of a topic, and gives `on_reply` the first reply. After
/// FANWIRE_NO_RESPONDERS it was not sent; after FANWIRE_NO_REPLY or FANWIRE_TIMED_OUT it may have
/// been acted on.
/// Errors: those three, FANWIRE_TOO_LARGE, FANWIRE_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_request(
    node: *mut NodeHandle,
    topic: *const c_char,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
    on_reply: OnReply,
    context: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        let (topic, data) = (text(topic, "topic")?, array(data.cast(), size, "data")?);
        let request = || Ok(nodes::node(id(node))?.request(topic, data, duration(timeout_ns))?);
        deliver_reply(on_reply, context, request)
    })
}

/// Starts a request without waiting. Every responder's reply comes through `replies`.
/// Errors: FANWIRE_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_ask(
    node: *mut NodeHandle,
    topic: *const c_char,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
    replies: *mut *mut RepliesHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(replies, || {
            let (topic, data) = (text(topic, "topic")?, array(data.cast(), size, "data")?);
            services::ask(id(node), topic, data, duration(timeout_ns))
        })
    })
}

/// Waits until the next request on a topic is sure to reach `count` responders.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_LIMIT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_wait_for_responders(
    node: *mut NodeHandle,
    topic: *const c_char,
    count: usize,
    timeout_ns: u64,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let topic = unsafe { text(topic, "topic")? };
        Ok(nodes::node(id(node))?.wait_for_responders(topic, count, duration(timeout_ns))?)
    })
}

/// Waits until `fanwire_replies_next` would not. If that times out, the request goes on.
/// Errors: FANWIRE_TIMED_OUT.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_replies_wait(replies: *mut RepliesHandle, timeout_ns: u64) -> Status {
    call(|| services::wait_for_reply(id(replies), duration(timeout_ns)))
}

/// Waits for the next reply. The end is FANWIRE_NO_REPLY if every responder has replied, dropped
/// the request or gone, FANWIRE_TIMED_OUT if its time is up first, or FANWIRE_NO_RESPONDERS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_replies_next(
    replies: *mut RepliesHandle,
    on_reply: OnReply,
    context: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe { deliver_reply(on_reply, context, || services::next_reply(id(replies))) })
}

/// Gives the request up, and frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_replies_close(replies: *mut RepliesHandle) -> Status {
    call(|| handle::close::<Replies>(id(replies)))
}

/// Takes the requests on a topic or a pattern. Published messages do not reach it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_responder_open(
    node: *mut NodeHandle,
    pattern: *const c_char,
    responder: *mut *mut ResponderHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(responder, || {
            handle::open(nodes::node(id(node))?.responder(text(pattern, "pattern")?)?)
        })
    })
}

/// Waits up to `timeout_ns` for a request, which must then be closed.
/// Errors: FANWIRE_TIMED_OUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_responder_next(
    responder: *mut ResponderHandle,
    timeout_ns: u64,
    request: *mut *mut RequestHandle,
    question: *mut RequestInfo,
) -> Status {
    let receive = || {
        // SAFETY: the header's contract.
        let place = required(unsafe { out(question) }, "question")?;
        let request = services::next_request(id(responder), duration(timeout_ns))?;
        let topic = c_string(request.topic());
        // Both pointers are to the heap, so they outlive the move into the handle.
        place.write(RequestInfo {
            topic: topic.as_ptr(),
            source: request.source().into(),
            data: ptr::from_ref(request.data()).cast(),
            size: request.data().len(),
            time_left_ns: request.time_left().as_nanos().try_into().unwrap_or(u64::MAX),
            reserved: [0; 4],
        });
        handle::open(OpenRequest { request, _topic: topic })
    };
    // SAFETY: the header's contract.
    call(|| unsafe { write_handle(request, receive) })
}

/// Declines the requests that are waiting, and frees the responder.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_responder_close(responder: *mut ResponderHandle) -> Status {
    call(|| handle::close::<Responder>(id(responder)))
}

/// Sends the one reply, to the asker alone. It is no failure if the asker has given up.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_reply(
    request: *mut RequestHandle,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let data = unsafe { array(data.cast(), size, "data")? };
        let received = handle::share::<OpenRequest>(id(request))?;
        // Only a refused `try_` call makes an event loop come back to try again.
        wait_in_slices(&received.liveness(), duration(timeout_ns), |slice| match slice.is_zero() {
            true => received.request.try_reply(data),
            false => received.request.reply_timeout(data, slice),
        })
    })
}

/// Frees the request. If it has had no reply, the asker is told to expect none.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_request_close(request: *mut RequestHandle) -> Status {
    call(|| handle::close::<OpenRequest>(id(request)))
}
