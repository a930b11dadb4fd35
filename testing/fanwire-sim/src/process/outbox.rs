//! The publishing side of an application: messages wait here while their node is busy.

use std::collections::VecDeque;

use fanwire_proto::{Node, PublishError, Time, TopicId, WhenFull};

use crate::base::keys::TopicKey;
use crate::base::totals::Totals;
use crate::check::Checkers;
use crate::check::payload::Payload;
use crate::network::rings::SimRingWriter;

/// Which of the node's calls a message goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PublishCall {
    Publish(WhenFull),
    /// The message is claimed, written in place, and committed.
    Commit,
    /// The message is claimed, filled with junk, and abandoned.
    Abandon,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub len: usize,
    pub call: PublishCall,
    pub flush: bool,
}

impl From<usize> for Message {
    fn from(len: usize) -> Self {
        Self { len, call: PublishCall::Publish(WhenFull::Refuse), flush: true }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub waiting: VecDeque<(TopicKey, Message)>,
    /// The last message was published without a flush, so the node need not have sent it.
    pub is_unflushed: bool,
    scratch: Vec<u8>,
}

impl Outbox {
    /// Publishes until the node is busy, and returns whether it took anything.
    pub fn drain(
        &mut self,
        now: Time,
        node: &mut Node,
        checkers: &mut Checkers,
        totals: &mut Totals,
    ) -> bool {
        let before = self.waiting.len();
        while let Some(&(topic, message)) = self.waiting.front() {
            let (id, payload) = checkers.oracle.next_message(topic);
            checkers.check_subscriber_count(topic, node.publications().subscribers(id));
            match self.publish(node, id, message, payload) {
                Ok(()) if message.call == PublishCall::Abandon => totals.count("claims: abandoned"),
                Ok(()) => {
                    totals.add("claims: committed", (message.call == PublishCall::Commit).into());
                    checkers.oracle.published(now, topic, message.len);
                }
                Err(PublishError::Busy) => {
                    totals.count("messages: refused as busy");
                    node.publish_path().flush();
                    self.is_unflushed = false;
                    break;
                }
                Err(error) => panic!("{message:?} was refused: {error:?}"),
            }
            self.waiting.pop_front();
            self.is_unflushed = !message.flush;
            if message.flush {
                node.publish_path().flush();
            }
        }
        self.waiting.len() < before
    }

    fn publish(
        &mut self,
        node: &mut Node,
        topic: TopicId,
        message: Message,
        payload: Payload,
    ) -> Result<(), PublishError> {
        match message.call {
            PublishCall::Publish(when_full) => {
                self.scratch.resize(message.len, 0);
                payload.write(&mut self.scratch);
                let tries_lease = when_full == WhenFull::Refuse && message.len.is_multiple_of(2);
                if !(tries_lease && publish_under_lease(node, topic, &self.scratch)) {
                    node.publish_path().publish(topic, &self.scratch, when_full)?;
                }
            }
            PublishCall::Commit => {
                let claim = node.publish_path().claim(topic, message.len)?;
                payload.write(node.publish_path().claimed_mut(&claim));
                node.publish_path().commit(claim);
            }
            PublishCall::Abandon => {
                let claim = node.publish_path().claim(topic, message.len)?;
                node.publish_path().claimed_mut(&claim).fill(0xEE);
                node.publish_path().abandon(claim);
            }
        }
        Ok(())
    }
}

/// Writes a message as an application does whose topic has only a ring. Returns whether it could.
fn publish_under_lease(node: &mut Node, topic: TopicId, data: &[u8]) -> bool {
    let more_follows = data.len().is_multiple_of(4);
    let lease = node.publish_path().lease_ring::<SimRingWriter>(topic, data.len(), more_follows);
    let Ok(mut lease) = lease else { return false };
    let is_written =
        if more_follows { lease.publish_more(topic, data) } else { lease.publish(topic, data) };
    assert!(is_written, "a new lease had no room for its message");
    node.publish_path().end_lease(lease);
    true
}
