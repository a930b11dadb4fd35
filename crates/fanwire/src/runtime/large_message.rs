//! Gives a large message straight to a node that runs on its own thread.
//!
//! In the publish queue it would keep every other topic waiting, first while it was copied in, and
//! then for as long as the node had no memory for its packets. Here it is copied only into those
//! packets, and only its own publisher waits for memory.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use fanwire_proto::{PublishError, TopicId};
use fanwire_sys::LockGuard;

use super::callback::is_in_callback;
use super::driver::{Driver, ThreadShared};
use super::reactor::Reactor;
use crate::error::Result;
use crate::io::clock::now;

/// A message up to this size is copied in a fraction of a millisecond.
pub(crate) const LARGE_MESSAGE: usize = 1 << 20;

/// The reactor may be inside a feed's function, which may wait for a lock that the publishing
/// thread holds. So the message goes through the queue after this long.
const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(10);

/// Returns what the node made of the message, or `None` if it has to go through the queue.
#[cold]
pub(crate) fn publish(
    driver: &Driver,
    threaded: &ThreadShared,
    topic: TopicId,
    message: &[u8],
) -> Result<Option<Result<(), PublishError>>> {
    let mut writer = driver.lock_claimable(&threaded.publish_queue)?;
    if writer.take_unsignalled() {
        driver.wake_reactor(threaded);
    }
    writer.admit(topic)?;
    let Some(mut reactor) = try_lock_reactor(driver, threaded) else { return Ok(None) };
    let Reactor { node, publish_queue: Some(reader), .. } = &mut *reactor else { return Ok(None) };
    // During `discovery-hold` the queue takes messages that the node does not.
    if node.publications().is_holding() {
        return Ok(None);
    }
    // What was published earlier goes first. Nothing is added while the writer is locked.
    let had_work = reader.can_drain();
    while reader.can_drain() {
        reader.drain_into(now(), node);
    }
    let is_admitted = reader.is_empty() && writer.admit(topic).is_ok();
    drop(writer);
    let published = if is_admitted {
        reader.publish_directly(topic, message, node)
    } else {
        Err(PublishError::Busy)
    };
    drop(reactor);
    // Each duty cycle makes a waiting publisher try again, so a mere refusal must not cause one.
    if had_work || published.is_ok() {
        driver.waker.wake();
    }
    Ok(Some(published))
}

fn try_lock_reactor<'a>(
    driver: &'a Driver,
    threaded: &ThreadShared,
) -> Option<LockGuard<'a, Reactor>> {
    if is_in_callback() {
        return None;
    }
    let deadline = now() + LONGEST_LOCK_WAIT;
    threaded.contenders.fetch_add(1, Ordering::Relaxed);
    let mut reactor = driver.reactor.try_lock();
    while reactor.is_none() && now() < deadline {
        thread::yield_now();
        reactor = driver.reactor.try_lock();
    }
    threaded.contenders.fetch_sub(1, Ordering::Relaxed);
    reactor
}
