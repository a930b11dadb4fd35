//! The handles of publishers.

use std::time::Duration;

use fanwire::{Policy, Publisher};

use crate::error::Result;
use crate::handle::{self, ExclusiveRef, Liveness, kind};
use crate::nodes::node;
use crate::waiting::{duration, wait_in_slices};

kind!(Publisher, 2, "publisher", has_bias = true);

pub fn open(node_handle: u64, topic: &str, policy: &Policy) -> Result<u64> {
    handle::open(node(node_handle)?.publisher_with(topic, policy)?)
}

/// Publishes the message if that takes no wait, and returns whether it did.
#[inline(always)]
pub fn offer(publisher: &mut Publisher, data: &[u8], more_follows: bool) -> bool {
    match more_follows {
        true => publisher.try_publish_more(data).is_ok(),
        false => publisher.try_publish(data).is_ok(),
    }
}

/// All that a stream needs is here and the rest is out of line, as each store that a call makes
/// queues behind those to the ring.
#[inline(always)]
pub fn publish(handle: u64, data: &[u8], more_follows: bool, timeout_ns: u64) -> Result<()> {
    match handle::enter_by_bias::<Publisher>(handle) {
        Some(mut publisher) => match offer(&mut publisher, data, more_follows) {
            true => Ok(()),
            false => publish_later(&mut publisher, data, timeout_ns),
        },
        None => enter_and_publish(handle, data, more_follows, timeout_ns),
    }
}

#[inline(never)]
fn enter_and_publish(handle: u64, data: &[u8], more_follows: bool, timeout_ns: u64) -> Result<()> {
    let mut publisher = handle::enter::<Publisher>(handle)?;
    match offer(&mut publisher, data, more_follows) {
        true => Ok(()),
        false => publish_later(&mut publisher, data, timeout_ns),
    }
}

/// For a message that [`offer`] did not publish. Unless the pace stopped that attempt, this attempt
/// fails too, and gives the error.
#[inline(always)]
pub fn publish_later(
    publisher: &mut ExclusiveRef<Publisher>,
    data: &[u8],
    timeout_ns: u64,
) -> Result<()> {
    wait_to_publish(publisher.liveness(), publisher, data, timeout_ns)
}

#[cold]
#[inline(never)]
fn wait_to_publish(
    liveness: Liveness<Publisher>,
    publisher: &mut Publisher,
    data: &[u8],
    timeout_ns: u64,
) -> Result<()> {
    wait_in_slices(&liveness, duration(timeout_ns), |slice| publisher.publish_timeout(data, slice))
}

pub fn subscribers(handle: u64) -> Result<usize> {
    let publisher = handle::enter::<Publisher>(handle)?;
    // This call reports a closed or inherited node, which `subscribers` would count as 0.
    publisher.wait_for_subscribers(0, Duration::ZERO)?;
    Ok(publisher.subscribers())
}

pub fn wait_for_subscribers(handle: u64, count: usize, timeout: Duration) -> Result<()> {
    let publisher = handle::enter::<Publisher>(handle)?;
    wait_in_slices(&publisher.liveness(), timeout, |slice| {
        publisher.wait_for_subscribers(count, slice)
    })
}
