//! Calls the feeds that are ready, round robin, as their packets can leave.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use fanwire_proto::{Node, PublishError, Readiness, Time, TopicId, WhenFull, notice};
use fanwire_sys::lock;

use super::callback::run_callback;
use crate::error::Error;

/// The most calls in one duty cycle, so that eager feeds cannot keep the sockets waiting.
const MAX_CALLS: usize = 2048;

/// What a [`Feed`](crate::Feed)'s function did with the buffer that it was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fed {
    /// It has nothing to send after all.
    Nothing,
    /// It wrote a message, and has no other until the feed is marked ready again.
    Last,
    /// It wrote a message, and wants to be called again.
    More,
}

pub(crate) type Fill = Box<dyn FnMut(&mut Vec<u8>) -> Fed + Send>;

/// The feeds that have been marked ready since the reactor last served feeds.
#[derive(Debug, Default)]
struct ReadyFeeds {
    ids: Mutex<Vec<u64>>,
    any: AtomicBool,
}

/// Links a handle to the reactor's side of its feed.
#[derive(Debug)]
pub(crate) struct FeedLink {
    pub id: u64,
    /// The feed is listed as ready.
    waiting: Arc<AtomicBool>,
    ready_feeds: Arc<ReadyFeeds>,
}

impl FeedLink {
    /// Lists the feed as ready, and returns whether it was not listed already.
    pub fn mark_ready(&self) -> bool {
        let is_new = !self.waiting.swap(true, Ordering::AcqRel);
        if is_new {
            lock(&self.ready_feeds.ids).push(self.id);
            self.ready_feeds.any.store(true, Ordering::Release);
        }
        is_new
    }
}

struct FeedEntry {
    topic: TopicId,
    name: Box<str>,
    fill: Fill,
    waiting: Arc<AtomicBool>,
    /// A message that the node had no room for, with what the function returned.
    unsent: Option<(Vec<u8>, Fed)>,
    /// The function's last call asked for another.
    eager: bool,
}

impl fmt::Debug for FeedEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Feed").field("topic", &self.name).finish_non_exhaustive()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Feeds {
    entries: BTreeMap<u64, FeedEntry>,
    last_id: u64,
    ready_feeds: Arc<ReadyFeeds>,
    /// A feed that is served goes to the back; one that must wait keeps its position.
    ready: VecDeque<u64>,
    buffer: Vec<u8>,
    /// Messages that were written, and whose feeds were dropped before they could be sent.
    discarded: u64,
    /// A feed has been stopped for a fault, so its topic lacks what it was meant to send.
    pub has_failed: bool,
}

impl Feeds {
    pub fn insert(&mut self, topic: TopicId, name: &str, fill: Fill) -> FeedLink {
        self.last_id += 1;
        let (id, waiting) = (self.last_id, Arc::<AtomicBool>::default());
        let entry = FeedEntry {
            topic,
            name: name.into(),
            fill,
            waiting: waiting.clone(),
            unsent: None,
            eager: false,
        };
        self.entries.insert(id, entry);
        FeedLink { id, waiting, ready_feeds: self.ready_feeds.clone() }
    }

    /// Returns the function, which is best dropped once the reactor has been unlocked.
    pub fn remove(&mut self, id: u64) -> Option<Fill> {
        let entry = self.entries.remove(&id)?;
        self.discarded += u64::from(entry.unsent.is_some());
        Some(entry.fill)
    }

    /// How many feeds have a message that found no room, or still owe their subscribers one.
    pub fn unsent(&self, node: &Node) -> u64 {
        let ready_feeds = lock(&self.ready_feeds.ids);
        let ready: BTreeSet<_> = self.ready.iter().chain(ready_feeds.iter()).collect();
        let owes = |(id, entry): &(&u64, &FeedEntry)| {
            entry.unsent.is_some()
                || (ready.contains(id) && node.publications().subscribers(entry.topic) > 0)
        };
        self.entries.iter().filter(owes).count() as u64
    }

    /// Drops every feed. Returns how many messages were discarded with feeds that were removed
    /// earlier.
    pub fn clear(&mut self) -> u64 {
        self.ready.clear();
        run_callback(|| self.entries.clear());
        self.discarded
    }

    #[inline]
    pub fn any_newly_ready(&self) -> bool {
        self.ready_feeds.any.load(Ordering::Acquire)
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.ready.is_empty() && !self.any_newly_ready()
    }

    /// When `closing`, each feed that is ready gets one last call. Returns whether any was served.
    pub fn serve(&mut self, now: Time, closing: bool, node: &mut Node) -> bool {
        if self.ready_feeds.any.swap(false, Ordering::Acquire) {
            let mut ids = lock(&self.ready_feeds.ids);
            self.ready.extend(ids.drain(..));
        }
        let (mut position, mut calls) = (0, 0);
        while calls < MAX_CALLS
            && let Some(&id) = self.ready.get(position)
        {
            let live = self.entries.get_mut(&id).filter(|e| Arc::strong_count(&e.waiting) > 1);
            let Some(entry) = live else {
                self.ready.remove(position);
                run_callback(|| drop(self.remove(id)));
                continue;
            };
            let fed = match node.publish_path().readiness(now, entry.topic) {
                Readiness::Now => entry.publish(&mut self.buffer, closing, node),
                Readiness::NoSubscriber if entry.adds_to_history(closing, node) => {
                    entry.publish(&mut self.buffer, closing, node)
                }
                Readiness::NoSubscriber if closing => Ok(Some(Fed::Nothing)),
                _ => Ok(None),
            };
            match fed {
                Ok(None) => {
                    position += 1;
                    continue;
                }
                Ok(Some(Fed::More)) if !entry.waiting.swap(true, Ordering::AcqRel) => {
                    self.ready.push_back(id);
                }
                Ok(Some(_)) => {}
                Err(error) => {
                    self.has_failed = true;
                    node.telemetry_writer()
                        .notice(now, notice::feed_stopped(entry.name.to_string(), error));
                    run_callback(|| drop(self.remove(id)));
                }
            }
            self.ready.remove(position);
            calls += 1;
        }
        calls > 0
    }
}

impl FeedEntry {
    /// Whether the feed is called though nobody is subscribed. No pace then holds it back, so an
    /// eager feed would never stop, and must wait once the history is full.
    fn adds_to_history(&self, closing: bool, node: &Node) -> bool {
        node.publications()
            .history_has_room(self.topic)
            .is_some_and(|room| room || closing || !self.eager)
    }

    /// `None` if the message has to wait.
    fn publish(
        &mut self,
        buffer: &mut Vec<u8>,
        is_last_call: bool,
        node: &mut Node,
    ) -> Result<Option<Fed>, String> {
        let fed = if let Some((message, fed)) = self.unsent.take() {
            *buffer = message;
            fed
        } else {
            // The flag is cleared before the call, so that a change during the call leads to
            // another call. After the last call it stays set, and the feed can never be listed
            // again.
            self.waiting.swap(is_last_call, Ordering::AcqRel);
            buffer.clear();
            run_callback(|| (self.fill)(buffer)).ok_or("its function panicked")?
        };
        self.eager = fed == Fed::More;
        if fed == Fed::Nothing {
            return Ok(Some(fed));
        }
        match node.publish_path().publish(self.topic, buffer, WhenFull::Accept) {
            Ok(_) => Ok(Some(fed)),
            Err(PublishError::TooLarge { limit }) => {
                Err(Error::MessageTooLarge { size: buffer.len(), limit }.to_string())
            }
            Err(PublishError::NoMemory) => Err(Error::no_memory(buffer.len()).to_string()),
            Err(PublishError::Busy | PublishError::Closed) => {
                self.unsent = Some((std::mem::take(buffer), fed));
                Ok(None)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fanwire_proto::{Config, Identity};

    use super::*;

    #[test]
    fn a_message_that_never_found_room_is_counted_whether_its_feed_or_its_node_goes_first() {
        let mut feeds = Feeds::default();
        let ids = [0, 1, 2, 3].map(|id| feeds.insert(TopicId(id), "t", Box::new(|_| Fed::Last)).id);
        for id in &ids[..2] {
            feeds.entries.get_mut(id).unwrap().unsent = Some((vec![1], Fed::Last));
        }
        drop([ids[1], ids[2]].map(|id| feeds.remove(id)));
        let identity = Identity { id: 1.into(), salt: 2, secret: 3, seed: 4 };
        let node = Node::new(&Config::default(), identity, Time::ZERO);
        assert_eq!([feeds.unsent(&node), feeds.clear()], [1, 1]);
    }
}
