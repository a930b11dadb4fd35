//! Publishing.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::time::Duration;

use fanwire::{Claim, Publisher};

use super::arguments::{array, id, out, required, text, write_handle};
use super::call;
use super::node::NodeHandle;
use super::policy::{self, PolicyHandle};
use crate::error::Status;
use crate::waiting::{duration, wait_in_slices};
use crate::{handle, nodes, publishing};

/// Publishes to one topic, from one thread at a time.
pub struct PublisherHandle;

/// What to do with a claimed message.
#[derive(Clone, Copy)]
#[repr(u32)]
#[expect(dead_code, reason = "only C makes these")]
pub enum Commit {
    /// Publish nothing.
    Never = 0,
    /// Publish it, as `fanwire_publish` does.
    Now = 1,
    /// Publish it, as `fanwire_publish_more` does.
    More = 2,
}

/// Part of a message.
#[repr(C)]
pub struct Part {
    /// The part's bytes.
    pub data: *const c_void,
    /// The length of `data`.
    pub size: usize,
}

/// Writes a message of `size` bytes, and returns a `fanwire_commit`.
pub type OnClaim =
    Option<unsafe extern "C" fn(context: *mut c_void, data: *mut c_void, size: usize) -> u32>;

/// Opens a publisher. The topic's stream lasts until the node closes, and publishers of the same
/// topic share its numbering.
/// Errors: FANWIRE_SETTING, if the settings contradict each other for this topic.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_publisher_open(
    node: *mut NodeHandle,
    topic: *const c_char,
    publisher: *mut *mut PublisherHandle,
) -> Status {
    // SAFETY: the header's contract.
    unsafe { fanwire_publisher_open_with(node, topic, ptr::null(), publisher) }
}

/// As `fanwire_publisher_open`, with a policy unless that is NULL. A topic keeps the policy that it
/// got from its first publisher or feed.
/// Errors: FANWIRE_SETTING, if the policy contradicts itself, the node's or the topic's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_publisher_open_with(
    node: *mut NodeHandle,
    topic: *const c_char,
    policy: *const PolicyHandle,
    publisher: *mut *mut PublisherHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(publisher, || {
            publishing::open(id(node), text(topic, "topic")?, &policy::copy(policy)?)
        })
    })
}

/// Copies a message, which leaves at once. It waits up to `timeout_ns` while the pace holds the
/// publisher back. A call that fails has published nothing.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_publish(
    publisher: *mut PublisherHandle,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let data = unsafe { array(data.cast(), size, "data")? };
        publishing::publish(id(publisher), data, false, timeout_ns)
    })
}

/// As `fanwire_publish`, and says that more follows, so that messages can share datagrams. The
/// message may wait for a full batch, a flush, a plain publish, or the node's next duty cycle.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_publish_more(
    publisher: *mut PublisherHandle,
    data: *const c_void,
    size: usize,
    timeout_ns: u64,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let data = unsafe { array(data.cast(), size, "data")? };
        publishing::publish(id(publisher), data, true, timeout_ns)
    })
}

/// As `fanwire_publish`, for one message that is made of `count` parts, such as a header and a body.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_publish_parts(
    publisher: *mut PublisherHandle,
    parts: *const Part,
    count: usize,
    timeout_ns: u64,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let parts: Vec<&[u8]> = unsafe {
            let bytes = |part: &Part| array(part.data.cast(), part.size, "a part's data");
            array(parts, count, "parts")?.iter().map(bytes).collect::<Result<_, _>>()?
        };
        let mut publisher = handle::enter::<Publisher>(id(publisher))?;
        wait_in_slices(&publisher.liveness(), duration(timeout_ns), |slice| match slice.is_zero() {
            true => publisher.try_publish_parts(&parts),
            false => publisher.publish_parts_timeout(&parts, slice),
        })
    })
}

/// Lends `fill` `size` zeroed bytes to write a message in, which saves a copy. The node waits for
/// `fill`, so it must be quick and leave the node's handles alone.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_claim(
    publisher: *mut PublisherHandle,
    size: usize,
    timeout_ns: u64,
    fill: OnClaim,
    context: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        fill_claim(publisher, timeout_ns, fill, context, |publisher, slice| match slice.is_zero() {
            true => publisher.try_claim(size),
            false => publisher.claim_timeout(size, slice),
        })
    }
}

/// As `fanwire_claim`, but a buffer in shared memory is not cleared, and may hold parts of this
/// node's earlier messages. So on one host, a loan takes no longer for being large.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_loan(
    publisher: *mut PublisherHandle,
    size: usize,
    timeout_ns: u64,
    fill: OnClaim,
    context: *mut c_void,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        fill_claim(publisher, timeout_ns, fill, context, |publisher, slice| match slice.is_zero() {
            true => publisher.try_loan(size),
            false => publisher.loan_timeout(size, slice),
        })
    }
}

/// With no time to wait, `open` must use a `try_` call. Only its refusal makes an event loop come
/// back to try again.
///
/// # Safety
///
/// The header's contract.
#[inline]
unsafe fn fill_claim(
    publisher: *mut PublisherHandle,
    timeout_ns: u64,
    fill: OnClaim,
    context: *mut c_void,
    open: impl Fn(&mut Publisher, Duration) -> fanwire::Result<Claim<'_>>,
) -> Status {
    call(|| {
        let fill = required(fill, "fill")?;
        let mut publisher = handle::enter::<Publisher>(id(publisher))?;
        wait_in_slices(&publisher.liveness(), duration(timeout_ns), |slice| {
            let mut claim = open(&mut publisher, slice)?;
            let size = claim.len();
            // SAFETY: the header's contract; the claim has `size` bytes.
            match nodes::run_callback(|| unsafe { fill(context, claim.as_mut_ptr().cast(), size) })
            {
                choice if choice == Commit::Now as u32 => claim.commit(),
                choice if choice == Commit::More as u32 => claim.commit_more(),
                _ => {}
            }
            Ok(())
        })
    })
}

/// Lets everything that the publisher's node has published leave at once.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_flush(publisher: *mut PublisherHandle) -> Status {
    call(|| Ok(handle::enter::<Publisher>(id(publisher))?.flush()?))
}

/// How many subscriptions, on all nodes, are sure to get the next message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_count_subscribers(
    publisher: *mut PublisherHandle,
    count: *mut usize,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        required(unsafe { out(count) }, "count")?.write(publishing::subscribers(id(publisher))?);
        Ok(())
    })
}

/// Waits until `count` subscriptions are sure to get the next message.
/// Errors: FANWIRE_TIMED_OUT.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_wait_for_subscribers(
    publisher: *mut PublisherHandle,
    count: usize,
    timeout_ns: u64,
) -> Status {
    call(|| publishing::wait_for_subscribers(id(publisher), count, duration(timeout_ns)))
}

/// Frees the publisher. What it has published is still delivered.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_publisher_close(publisher: *mut PublisherHandle) -> Status {
    call(|| handle::close::<Publisher>(id(publisher)))
}
