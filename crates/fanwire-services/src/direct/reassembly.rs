//! Puts direct messages together from their fragments.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{Budget, Charge, Node, NodeId, Shortage, Time, try_append};

use crate::wire::DirectMessage;

/// How often the unfinished messages of nodes that have gone are dropped.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// How much is kept of a message that can never fit: enough to decode what it responds to.
const MAX_HEAD: usize = 256 << 10;

#[derive(Debug)]
struct PartialMessage {
    total: usize,
    received: usize,
    /// The bytes so far, or `None` once the message has been dropped. The charge covers only those
    /// bytes, since the rest of the buffer's capacity is not yet resident.
    buffer: Option<(Vec<u8>, Charge)>,
    last_fragment_at: Time,
}

pub(crate) enum Reassembled<'a> {
    Whole(Cow<'a, [u8]>),
    /// There is no memory for a message of `size` bytes, which began with `head`.
    Dropped {
        head: Vec<u8>,
        size: usize,
        /// Other messages were arriving too, so this message may fit if it is sent again.
        was_contended: bool,
    },
}

#[derive(Debug)]
pub(crate) struct DirectReassembler {
    budget: Budget,
    sync_responses: BTreeMap<NodeId, PartialMessage>,
    /// Every other kind of message. While a node has one here, its sync response is interrupted.
    others: BTreeMap<NodeId, PartialMessage>,
    sweep_due: Time,
    /// The sender and size of the last dropped message, until the node has been told of it.
    unreported_drop: Option<(NodeId, usize)>,
}

impl DirectReassembler {
    pub fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            sync_responses: BTreeMap::new(),
            others: BTreeMap::new(),
            sweep_due: Time::ZERO,
            unreported_drop: None,
        }
    }

    /// Returns something if the fragment completes its message, or causes it to be dropped.
    pub fn on_fragment<'a>(
        &mut self,
        now: Time,
        source: NodeId,
        fragment: DirectFragment<'a>,
    ) -> Option<Reassembled<'a>> {
        let DirectFragment { total, offset, bytes } = fragment;
        let is_sync_response = if offset == 0 {
            self.others.remove(&source);
            DirectMessage::is_sync_response(bytes)
        } else {
            !self.others.contains_key(&source)
        };
        let partials = if is_sync_response { &mut self.sync_responses } else { &mut self.others };
        if offset == 0 {
            partials.remove(&source);
            if bytes.len() == total {
                return Some(Reassembled::Whole(bytes.into()));
            }
            let buffer = Some((Vec::new(), self.budget.empty_charge()));
            partials.insert(
                source,
                PartialMessage { total, received: 0, buffer, last_fragment_at: now },
            );
        }
        let partial =
            partials.get_mut(&source).filter(|it| (it.total, it.received) == (total, offset))?;
        let received = offset + bytes.len();
        (partial.received, partial.last_fragment_at) = (received, now);
        let can_never_fit = total > self.budget.limit();
        let dropped = partial.buffer.take_if(|(buffer, charge)| {
            (can_never_fit && offset >= MAX_HEAD)
                || !charge.try_set(received)
                || !try_append(buffer, bytes, total)
        });
        if received == total
            && let Some((whole, _)) = partials.remove(&source)?.buffer
        {
            return Some(Reassembled::Whole(whole.into()));
        }
        let (buffered, _) = dropped?;
        let head = if offset == 0 { bytes.into() } else { buffered };
        self.unreported_drop = Some((source, total));
        let mut all = self.sync_responses.values().chain(self.others.values());
        let was_contended = !can_never_fit && all.any(|other| other.buffer.is_some());
        Some(Reassembled::Dropped { head, size: total, was_contended })
    }

    /// When an unfinished message from `source` last grew.
    pub fn last_fragment_at(&self, source: NodeId) -> Option<Time> {
        let both = self.sync_responses.get(&source).into_iter().chain(self.others.get(&source));
        both.map(|partial| partial.last_fragment_at).max()
    }

    /// Reports a dropped message, and forgets senders that have gone. Returns the next deadline.
    pub fn run(&mut self, real: Time, now: Time, node: &mut Node) -> Time {
        if let Some((source, size)) = self.unreported_drop.take() {
            node.telemetry_writer().shortage(real, source, Shortage::Direct(size));
        }
        if self.sync_responses.is_empty() && self.others.is_empty() {
            return Time::NEVER;
        }
        if now >= self.sweep_due {
            self.sweep_due = now + SWEEP_INTERVAL;
            self.sync_responses.retain(|&source, _| node.peers().is_subscribed_to(source));
            self.others.retain(|&source, _| node.peers().is_subscribed_to(source));
        }
        self.sweep_due
    }
}
