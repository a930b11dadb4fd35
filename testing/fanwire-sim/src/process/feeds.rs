//! Feeds: an application that queues nothing, and publishes only when its node is ready.

use std::collections::VecDeque;
use std::time::Duration;

use fanwire_proto::{Node, PublishError, Readiness, Time, WhenFull};

use crate::base::keys::TopicKey;
use crate::base::totals::Totals;
use crate::check::{Checkers, Oracle};
use crate::micros;

/// The most messages that feeds publish in one duty cycle.
const MAX_MESSAGES: usize = 2048;

/// A rate limit may wake its node this long after it has room, so that packets leave in batches.
const LIMIT_STEP: Duration = micros(250);

#[derive(Debug)]
struct Feed {
    topic: TopicKey,
    len: usize,
    left: usize,
    /// The node's last answer for this feed was [`Readiness::Later`].
    is_deferred: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Feeds {
    ready: VecDeque<Feed>,
}

impl Feeds {
    pub fn add(&mut self, topic: TopicKey, count: usize, len: usize) {
        self.ready.extend((count > 0).then_some(Feed {
            topic,
            len,
            left: count,
            is_deferred: false,
        }));
    }

    pub fn clear(&mut self) {
        self.ready.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty()
    }

    pub fn topics(&self) -> impl Iterator<Item = TopicKey> {
        self.ready.iter().map(|feed| feed.topic)
    }

    /// The length of each message that is still to come.
    pub fn pending(&self) -> impl Iterator<Item = usize> {
        self.ready.iter().flat_map(|feed| std::iter::repeat_n(feed.len, feed.left))
    }

    /// Serves the feeds round-robin, as the reactor does, and returns whether any published.
    pub fn serve(
        &mut self,
        now: Time,
        node: &mut Node,
        checkers: &mut Checkers,
        totals: &mut Totals,
    ) -> bool {
        let (mut index, mut published, mut bytes) = (0, 0, Vec::new());
        while published < MAX_MESSAGES
            && let Some(feed) = self.ready.get_mut(index)
        {
            let (id, payload) = checkers.oracle.next_message(feed.topic);
            let readiness = node.publish_path().readiness(now, id);
            feed.is_deferred = readiness == Readiness::Later;
            totals.add("feeds: deferred", feed.is_deferred.into());
            let is_retained = readiness == Readiness::NoSubscriber
                && node.publications().history_has_room(id) == Some(true);
            let outcome = (readiness == Readiness::Now || is_retained).then(|| {
                bytes.resize(feed.len, 0);
                payload.write(&mut bytes);
                node.publish_path().publish(id, &bytes, WhenFull::Accept)
            });
            match outcome {
                None | Some(Err(PublishError::Busy)) => index += 1,
                Some(Err(error)) => panic!("{feed:?} was refused: {error:?}"),
                Some(Ok(_)) => {
                    checkers.oracle.published(now, feed.topic, feed.len);
                    totals.count("feeds: messages");
                    (feed.left, published) = (feed.left - 1, published + 1);
                    let again = self.ready.remove(index).filter(|feed| feed.left > 0);
                    self.ready.extend(again);
                }
            }
        }
        node.publish_path().flush();
        published > 0
    }

    /// The node is about to sleep until `due`, unless a packet comes. No feed that it has deferred
    /// may become ready in that time.
    pub fn check_sleep(&self, now: Time, due: Time, node: &mut Node, oracle: &Oracle) {
        if due - now <= LIMIT_STEP {
            return;
        }
        let latest = now + (due - now - LIMIT_STEP - micros(1).min(due - now - LIMIT_STEP));
        for feed in self.ready.iter().filter(|feed| feed.is_deferred) {
            let topic = &oracle.topics[feed.topic.0];
            assert!(
                node.publish_path().readiness(latest, topic.id) != Readiness::Now,
                "{:?} sleeps for {:?} while its feed of {} could send",
                topic.node,
                due - now,
                topic.name
            );
        }
    }
}
