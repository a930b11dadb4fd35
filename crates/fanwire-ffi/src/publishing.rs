//! The handles of publishers.

use std::time::Duration;

use fanwire::Publisher;

use crate::failure::Result;
use crate::handle::{self, Exclusive, kind};
use crate::nodes::node;
use crate::waiting::patiently;

kind!(Publisher, 2, "publisher");

pub fn open(node_handle: u64, topic: &str) -> Result<u64> {
    handle::open(node(node_handle)?.publisher(topic)?)
}

/// Whether the message could be published at once.
#[inline]
pub fn offer(publisher: &mut Publisher, data: &[u8], more_follows: bool) -> bool {
    match more_follows {
        true => publisher.try_publish_more(data).is_ok(),
        false => publisher.try_publish(data).is_ok(),
    }
}

#[inline]
pub fn publish(
    publisher: &mut Exclusive<Publisher>,
    data: &[u8],
    more_follows: bool,
    timeout: Duration,
) -> Result<()> {
    if offer(publisher, data, more_follows) {
        Ok(())
    } else {
        publish_later(publisher, data, timeout)
    }
}

/// Whatever stopped the first attempt stops this one too, unless it was the pace.
#[cold]
fn publish_later(
    publisher: &mut Exclusive<Publisher>,
    data: &[u8],
    timeout: Duration,
) -> Result<()> {
    patiently(&publisher.liveness(), timeout, |slice| publisher.publish_timeout(data, slice))
}

pub fn subscribers(handle: u64) -> Result<usize> {
    let publisher = handle::enter::<Publisher>(handle)?;
    // This has the errors that the count itself would pass over.
    publisher.wait_for_subscribers(0, Duration::ZERO)?;
    Ok(publisher.subscribers())
}

pub fn wait_for_subscribers(handle: u64, count: usize, timeout: Duration) -> Result<()> {
    let publisher = handle::enter::<Publisher>(handle)?;
    patiently(&publisher.liveness(), timeout, |slice| publisher.wait_for_subscribers(count, slice))
}
