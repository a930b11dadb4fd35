//! Sends any stream of messages between real nodes, and proves that what arrived is the same. This
//! is the workload of `fanwire demo`.

mod feed;

use std::time::{Duration, Instant};

use fanwire::{EndReason, Event, Node};
use serde::{Deserialize, Serialize};

use crate::endpoint::{Inbox, Outbox};
use crate::stats::per_second;
use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{Error, Result, RunOptions};
pub use feed::SyntheticFeed;

const TOPIC: &str = "copy";
/// BLAKE3 is many times faster on long input than on single small messages.
const HASH_BLOCK: usize = 64 << 10;

/// Identifies a sequence of messages: equal fingerprints mean equal messages in equal order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopyFingerprint {
    pub messages: u64,
    pub bytes: u64,
    /// BLAKE3 over each message's length and bytes, in hexadecimal.
    pub digest: String,
}

#[derive(Debug, Default)]
struct Fingerprinter {
    hasher: blake3::Hasher,
    block: Vec<u8>,
    messages: u64,
    bytes: u64,
}

impl Fingerprinter {
    #[inline]
    fn add(&mut self, message: &[u8]) {
        self.messages += 1;
        self.bytes += message.len() as u64;
        self.block.extend((message.len() as u64).to_le_bytes());
        if self.block.len() + message.len() < HASH_BLOCK {
            self.block.extend_from_slice(message);
        } else {
            self.hasher.update(&self.block).update(message);
            self.block.clear();
        }
    }

    fn finish(mut self) -> CopyFingerprint {
        let digest = self.hasher.update(&self.block).finalize().to_hex().to_string();
        CopyFingerprint { messages: self.messages, bytes: self.bytes, digest }
    }
}

/// What [`CopySender`] sent.
#[derive(Clone, Debug)]
pub struct Original {
    pub fingerprint: CopyFingerprint,
    /// From the start until every subscriber had confirmed the end.
    pub elapsed: Duration,
}

impl Original {
    pub fn messages_per_second(&self) -> f64 {
        per_second(self.fingerprint.messages, self.elapsed)
    }

    pub fn bytes_per_second(&self) -> f64 {
        per_second(self.fingerprint.bytes, self.elapsed)
    }
}

/// What [`receive`] received.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    pub fingerprint: CopyFingerprint,
    /// Messages that loss events announced.
    pub lost: u64,
    /// False if the publisher vanished instead of closing.
    pub saw_end: bool,
}

impl Received {
    /// How this copy differs from the original; `None` if it is exact.
    pub fn difference(&self, original: &CopyFingerprint) -> Option<String> {
        let (got, sent) = (self.fingerprint.messages, original.messages);
        if got != sent || self.lost > 0 {
            Some(format!("received {got} of {sent} messages, and was told of {} lost", self.lost))
        } else if self.fingerprint != *original {
            Some("received different bytes".to_owned())
        } else if !self.saw_end {
            Some("lost the publisher before the end of the stream".to_owned())
        } else {
            None
        }
    }
}

/// Publishes the original, in constant memory.
pub struct CopySender<'a> {
    node: &'a Node,
    outbox: Outbox<'a>,
    fingerprinter: Fingerprinter,
    began: Instant,
}

impl std::fmt::Debug for CopySender<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CopySender").field("messages", &self.fingerprinter.messages).finish()
    }
}

impl<'a> CopySender<'a> {
    /// Waits until `subscribers` nodes that run [`receive`] are sure to get the first message.
    pub fn open(node: &'a Node, options: &'a RunOptions<'a>, subscribers: usize) -> Result<Self> {
        let outbox = Outbox::open(node, options, TOPIC)?;
        outbox.await_subscribers(subscribers)?;
        Ok(CopySender {
            node,
            outbox,
            fingerprinter: Fingerprinter::default(),
            began: Instant::now(),
        })
    }

    pub fn publish(&mut self, message: &[u8]) -> Result<()> {
        self.outbox.publish_more(message)?;
        self.fingerprinter.add(message);
        Ok(())
    }

    /// Closes the node, which ends the stream.
    pub fn finish(mut self) -> Result<Original> {
        self.outbox.drain()?;
        self.node.close();
        Ok(Original { elapsed: self.began.elapsed(), fingerprint: self.fingerprinter.finish() })
    }
}

/// Receives one [`CopySender`]'s stream to its end. Calls `ready` once listening.
pub fn receive(node: &Node, options: &RunOptions<'_>, ready: impl FnOnce()) -> Result<Received> {
    let mut inbox = Inbox::open(node, options, TOPIC)?;
    ready();
    let mut fingerprinter = Fingerprinter::default();
    let mut timer = WaitTimer::new(options);
    let (mut lost, mut end) = (0, None);
    while end.is_none() {
        let events = inbox.poll(MAX_SLEEP, |event| match event {
            Event::Message(message) => fingerprinter.add(message.data),
            Event::Loss(loss) => lost += loss.count(),
            Event::End(event) => end = Some(event.reason),
            _ => {}
        })?;
        match events {
            _ if options.stopped() => return Err(Error::Interrupted),
            0 => timer.check()?,
            _ => timer = WaitTimer::new(options),
        }
    }
    let saw_end = matches!(end, Some(EndReason::Closed));
    Ok(Received { fingerprint: fingerprinter.finish(), lost, saw_end })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint<M: AsRef<[u8]>>(messages: &[M]) -> CopyFingerprint {
        let mut fingerprinter = Fingerprinter::default();
        messages.iter().for_each(|message| fingerprinter.add(message.as_ref()));
        fingerprinter.finish()
    }

    fn received<M: AsRef<[u8]>>(messages: &[M]) -> Received {
        Received { fingerprint: fingerprint(messages), lost: 0, saw_end: true }
    }

    #[test]
    fn only_the_same_messages_in_the_same_order_are_an_exact_copy() {
        let original = fingerprint(&["ab", "c"]);
        assert_eq!(received(&["ab", "c"]).difference(&original), None);
        let wrong: [&[&str]; 6] =
            [&["ab", "d"], &["c", "ab"], &["a", "bc"], &["ab"], &["ab", "c", ""], &[]];
        for messages in wrong {
            assert!(received(messages).difference(&original).is_some(), "{messages:?}");
        }
    }

    #[test]
    fn one_changed_bit_is_seen_on_either_side_of_a_block() {
        let messages = vec![vec![1; 10], vec![2; 3 * HASH_BLOCK], vec![3; 10]];
        let original = fingerprint(&messages);
        for index in 0..messages.len() {
            let mut changed = messages.clone();
            *changed[index].last_mut().unwrap() ^= 1;
            let difference = received(&changed).difference(&original);
            assert_eq!(difference.as_deref(), Some("received different bytes"));
        }
    }

    #[test]
    fn a_copy_with_an_unknown_tail_or_a_reported_loss_is_not_exact() {
        let (original, copy) = (fingerprint(&["a"]), received(&["a"]));
        assert!(Received { saw_end: false, ..copy.clone() }.difference(&original).is_some());
        assert!(Received { lost: 1, ..copy }.difference(&original).is_some());
    }
}
