//! Gives a large message straight to a node that runs on its own thread.
//!
//! In the publish queue it would keep every other topic waiting, first while it was copied in, and
//! then for as long as the node had no memory for its packets. Here it is copied only into those
//! packets, and only its own publisher waits for memory.

use fanwire_proto::{PublishError, TopicId};

use super::callback::{is_in_callback, is_node_thread};
use super::driver::{Driver, ThreadShared};
use super::reactor::Reactor;
use crate::error::Result;
use crate::io::clock::now;

/// A message up to this size is copied in a fraction of a millisecond.
pub(crate) const LARGE_MESSAGE: usize = 1 << 20;

/// Returns what the node made of the message, or `None` if it has to go through the queue.
#[cold]
pub(crate) fn publish(
    driver: &Driver,
    threaded: &ThreadShared,
    topic: TopicId,
    message: &[u8],
) -> Result<Option<Result<(), PublishError>>> {
    // This thread may hold the reactor's lock already.
    if is_in_callback() || is_node_thread() {
        return Ok(None);
    }
    let mut writer = driver.lock_claimable(&threaded.publish_queue)?;
    if writer.take_unsignalled() {
        driver.wake_reactor(threaded);
    }
    if let Err(refusal) = writer.admit(topic) {
        return Ok(Some(Err(refusal)));
    }
    drop(writer);

    let mut reactor = driver.lock()?;
    let Reactor { node, publish_queue: Some(reader), .. } = &mut *reactor else { return Ok(None) };
    // During `discovery-hold` the queue takes messages that the node does not.
    if node.publications().is_holding() {
        return Ok(None);
    }
    let had_work = reader.has_work();
    let published = reader.publish_directly(now(), topic, message, node);
    drop(reactor);
    // Each duty cycle makes a waiting publisher try again, so a mere refusal must not cause one.
    if had_work || published.is_ok() {
        driver.waker.wake();
    }
    Ok(Some(published))
}
