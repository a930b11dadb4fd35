//! The handles of publishers.

use std::time::Duration;

use fanwire::{Policy, Publisher};

use crate::error::Result;
use crate::handle::{self, ExclusiveRef, Liveness, kind};
use crate::nodes::node;
use crate::waiting::wait_in_slices;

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

#[inline(always)]
pub fn publish(
    publisher: &mut ExclusiveRef<Publisher>,
    data: &[u8],
    more_follows: bool,
    timeout: Duration,
) -> Result<()> {
    if offer(publisher, data, more_follows) {
        Ok(())
    } else {
        publish_later(&publisher.liveness(), publisher, data, timeout)
    }
}

/// The slow path. Unless the pace stopped the first attempt, this attempt fails too, and gives the
/// error.
#[cold]
fn publish_later(
    liveness: &Liveness<Publisher>,
    publisher: &mut Publisher,
    data: &[u8],
    timeout: Duration,
) -> Result<()> {
    wait_in_slices(liveness, timeout, |slice| publisher.publish_timeout(data, slice))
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
