//! Opening, driving and closing a node.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;

use fanwire::{Node, Settings};

use super::arguments::{id, out, required, write_handle};
use super::call;
use super::settings::SettingsHandle;
use crate::error::Status;
use crate::waiting::duration;
use crate::{handle, nodes};

/// One participant, with its sockets and memory. A program needs only one, and any thread may
/// use it.
pub struct NodeHandle;

/// How a node's messages fared. Every subscriber has everything if the three counts are 0.
#[repr(C)]
pub struct Outcome {
    /// The times that a subscriber was left behind.
    pub left_behind: u64,
    /// The subscribing nodes that had not confirmed everything when the node stopped.
    pub unconfirmed: u64,
    /// Messages that were accepted but still had no number when the time ran out.
    pub discarded: u64,
    /// Room for later releases.
    pub reserved: [u64; 4],
}

/// Opens a node. With NULL for `settings` they come from the environment. Unless they name a
/// network, nothing leaves this host.
/// Errors: FANWIRE_SETTING, FANWIRE_INTERFACE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_open(
    settings: *const SettingsHandle,
    node: *mut *mut NodeHandle,
) -> Status {
    let open = || match id(settings) {
        0 => handle::open(Node::new()?),
        settings => handle::open(Node::open(Settings::clone(&*handle::share(settings)?))?),
    };
    // SAFETY: the header's contract.
    call(|| unsafe { write_handle(node, open) })
}

/// The node's id, which its subscribers see as the source of its messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_id(node: *const NodeHandle, node_id: *mut u64) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        required(unsafe { out(node_id) }, "node_id")?.write(nodes::node(id(node))?.id().into());
        Ok(())
    })
}

/// Gives a caller-driven node one duty cycle, without blocking, as polling and publishing do.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_node_drive(node: *mut NodeHandle) -> Status {
    call(|| Ok(nodes::node(id(node))?.drive()?))
}

/// For the application's own event loop, before each wait: a descriptor that becomes readable when
/// there is something to do, and the longest to wait on it. Afterwards drive the node and poll its
/// subscribers. The descriptor is always the same, and is the node's to close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_prepare_wait(
    node: *mut NodeHandle,
    descriptor: *mut c_int,
    timeout_ns: *mut u64,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let (descriptor, timeout) = unsafe { (out(descriptor), out(timeout_ns)) };
        let node = nodes::node(id(node))?;
        required(descriptor, "descriptor")?.write(node.descriptor()?.as_raw_fd());
        let longest = node.prepare_wait()?.and_then(|time| time.as_nanos().try_into().ok());
        required(timeout, "timeout_ns")?.write(longest.unwrap_or(u64::MAX));
        Ok(())
    })
}

/// Waits until everything published so far has been sent once.
/// Errors: FANWIRE_TIMED_OUT.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_node_drain(node: *mut NodeHandle, timeout_ns: u64) -> Status {
    call(|| Ok(nodes::node(id(node))?.drain(duration(timeout_ns))?))
}

/// Stops the node as `fanwire_node_close` does, but within `limit_ns`, and says how its messages
/// fared unless `outcome` is NULL. The handle stays open, for its counters and notices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_shut_down(
    node: *mut NodeHandle,
    limit_ns: u64,
    outcome: *mut Outcome,
) -> Status {
    call(|| {
        let closed = nodes::shut_down(id(node), duration(limit_ns))?;
        // SAFETY: the header's contract.
        report(&closed, unsafe { out(outcome) });
        Ok(())
    })
}

/// As `fanwire_node_shut_down`, for a program that stops before its input is done. What has been
/// published is still delivered, and the subscribers are then told that the node aborted. Of a
/// close and an abort, the first decides that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_abort(
    node: *mut NodeHandle,
    limit_ns: u64,
    outcome: *mut Outcome,
) -> Status {
    call(|| {
        let closed = nodes::abort(id(node), duration(limit_ns))?;
        // SAFETY: the header's contract.
        report(&closed, unsafe { out(outcome) });
        Ok(())
    })
}

fn report(closed: &fanwire::Outcome, outcome: Option<&mut MaybeUninit<Outcome>>) {
    if let Some(outcome) = outcome {
        outcome.write(Outcome {
            left_behind: closed.left_behind,
            unconfirmed: closed.unconfirmed.len() as u64,
            discarded: closed.discarded,
            reserved: [0; 4],
        });
    }
}

/// Sends what has been published, waits until the subscribers have confirmed it or the setting
/// `linger` has passed, and frees the handle. The node's subscribers then yield what they have
/// queued. They and its other handles must still be closed, before or after.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_node_close(node: *mut NodeHandle) -> Status {
    call(|| nodes::close(id(node)))
}
