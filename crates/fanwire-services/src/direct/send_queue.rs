//! Queues direct messages until the node can take them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::time::Duration;

use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{
    Budget, Charge, Config, DirectSend, Node, NodeId, SubscriptionOptions, Time, try_append,
};

use crate::base::error::ServiceError;
use crate::base::names::{INBOX, OUTBOX};
use crate::wire::DirectMessage;

/// The bytes of each class that may wait for one node. One more message may exceed this.
const MAX_BACKLOG: usize = 4 << 20;

/// The bytes that a queued message is charged beyond its length.
const OVERHEAD: usize = 64;

/// How many bytes of other messages may overtake a sync response before it is served again.
const MAX_OVERTAKING: usize = 64 << 10;

/// Each class has a memory budget of its own, so that none can crowd out another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrafficClass {
    Reply,
    SyncResponse,
    /// All other messages, which are short.
    Control,
}

/// Queued bytes, indexed by [`TrafficClass`].
type BytesByClass = [usize; 3];

/// Messages that leave in order.
#[derive(Debug, Default)]
struct MessageFifo {
    messages: VecDeque<(TrafficClass, Vec<u8>)>,
    /// How far the first message has been written.
    cursor: DirectSend,
}

/// The messages for one node.
#[derive(Debug, Default)]
struct PeerQueue {
    sync_responses: MessageFifo,
    /// Every other kind of message. These may interrupt a sync response.
    others: MessageFifo,
    /// How many bytes `others` has written beyond what the waiting sync responses have.
    overtaken_by: usize,
    bytes: BytesByClass,
    unreachable_since: Option<Time>,
}

impl PeerQueue {
    fn is_empty(&self) -> bool {
        self.sync_responses.messages.is_empty() && self.others.messages.is_empty()
    }

    /// Writes as much as the node takes, and returns whether it took anything.
    fn flush(&mut self, real: Time, to: NodeId, node: &mut Node) -> bool {
        let mut has_written = false;
        loop {
            if self.sync_responses.messages.is_empty() {
                self.overtaken_by = 0;
            }
            let serves_sync = self.others.messages.is_empty()
                || (self.others.cursor.offset == 0 && self.overtaken_by >= MAX_OVERTAKING);
            let (fifo, other) = match serves_sync {
                true => (&mut self.sync_responses, &self.others),
                false => (&mut self.others, &self.sync_responses),
            };
            let Some((class, message)) = fifo.messages.front() else { return has_written };
            // The two queues share one half of the data limit.
            fifo.cursor.paused_until = fifo.cursor.paused_until.max(other.cursor.paused_until);
            // Nothing depends on a clock query once its sender closes.
            fifo.cursor.is_expendable = DirectMessage::is_clock_query(message);
            let before = fifo.cursor.offset;
            node.publish_path().send_direct(real, to, message, &mut fifo.cursor);
            let written = fifo.cursor.offset.saturating_sub(before);
            has_written |= written > 0;
            self.overtaken_by = match serves_sync {
                true => self.overtaken_by.saturating_sub(written),
                false => self.overtaken_by + written,
            };
            if fifo.cursor.offset < message.len() {
                return has_written;
            }
            fifo.cursor.offset = 0;
            self.bytes[*class as usize] -= message.len() + OVERHEAD;
            fifo.messages.pop_front();
        }
    }
}

#[derive(Debug)]
pub(crate) struct DirectSendQueue {
    queues: BTreeMap<NodeId, PeerQueue>,
    /// The node that the last flush served first. The nodes are served round-robin, since one queue
    /// can use up the data limit.
    last_served: NodeId,
    /// The sum over all queues.
    bytes: BytesByClass,
    charges: [Charge; 3],
    /// How long messages wait for a node that is present but has no session.
    session_timeout: Duration,
    has_inbox: bool,
}

impl DirectSendQueue {
    pub fn new(config: &Config, budget: &Budget) -> Self {
        Self {
            queues: BTreeMap::new(),
            last_served: NodeId::from(0),
            bytes: BytesByClass::default(),
            charges: [4, 4, 8].map(|divisor| budget.share(config.memory / divisor).empty_charge()),
            session_timeout: config.node_timeout,
            has_inbox: false,
        }
    }

    /// Lets direct messages reach this node, for as long as it is open.
    pub fn open_inbox(&mut self, node: &mut Node) -> Result<(), ServiceError> {
        if !self.has_inbox {
            let options = SubscriptionOptions { passive: true, ..SubscriptionOptions::default() };
            node.subscribe(&[INBOX], options).ok_or(ServiceError::TooManyPatterns)?;
            self.has_inbox = true;
        }
        Ok(())
    }

    /// Lets this node send direct messages, even if it publishes nothing else.
    pub fn open_outbox(&self, real: Time, node: &mut Node) -> Result<(), ServiceError> {
        Ok(node.publish_path().topic(real, OUTBOX).map(drop)?)
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// The bytes of one class that wait for one node.
    pub fn backlog(&self, to: NodeId, class: TrafficClass) -> usize {
        self.queues.get(&to).map_or(0, |queue| queue.bytes[class as usize])
    }

    pub fn has_room(&self, to: NodeId, class: TrafficClass) -> bool {
        self.backlog(to, class) < MAX_BACKLOG
            && self.charges[class as usize].budget().room() > 0
            && self.queues.len() < 2 * MAX_PEERS
    }

    /// Queues a message whether or not there [is room](Self::has_room). Returns false if the
    /// allocator refuses to copy it.
    pub fn send(&mut self, to: NodeId, message: &DirectMessage<'_>) -> bool {
        let mut bytes = Vec::new();
        let body = message.encode_head(&mut bytes);
        let size = bytes.len() + body.len();
        if !try_append(&mut bytes, body, size) {
            return false;
        }
        let queue = self.queues.entry(to).or_default();
        let (class, fifo) = match message {
            DirectMessage::SyncResponse(_) => {
                (TrafficClass::SyncResponse, &mut queue.sync_responses)
            }
            DirectMessage::Reply { .. } => (TrafficClass::Reply, &mut queue.others),
            _ => (TrafficClass::Control, &mut queue.others),
        };
        fifo.messages.push_back((class, bytes));
        queue.bytes[class as usize] += size + OVERHEAD;
        self.bytes[class as usize] += size + OVERHEAD;
        self.update_charges();
        true
    }

    /// Queues a control message if there is room, and returns whether there was.
    pub fn try_send_control(&mut self, to: NodeId, message: &DirectMessage<'_>) -> bool {
        self.has_room(to, TrafficClass::Control) && self.send(to, message)
    }

    /// Hands the node what it can take, and drops the messages for nodes that have gone. Returns
    /// whether that made room.
    pub fn flush(&mut self, real: Time, now: Time, node: &mut Node) -> bool {
        let (last, mut first) = (self.last_served, None);
        for range in [(Excluded(last), Unbounded), (Unbounded, Included(last))] {
            for (&to, queue) in self.queues.range_mut(range) {
                if node.peers().is_subscriber(to) {
                    queue.unreachable_since = None;
                    if queue.flush(real, to, node) {
                        first.get_or_insert(to);
                    }
                } else if now - *queue.unreachable_since.get_or_insert(now) >= self.session_timeout
                    || !node.peers().is_present(to)
                {
                    *queue = PeerQueue::default();
                }
            }
        }
        self.last_served = first.unwrap_or(last);
        self.queues.retain(|_, queue| !queue.is_empty());
        let before = self.bytes;
        self.bytes =
            std::array::from_fn(|class| self.queues.values().map(|q| q.bytes[class]).sum());
        self.update_charges();
        self.bytes != before
    }

    /// The one message by which a class may exceed its share is not charged, since that would leave
    /// no memory for the packets that must carry it.
    fn update_charges(&mut self) {
        for (charge, bytes) in self.charges.iter_mut().zip(self.bytes) {
            charge.set(bytes.min(charge.budget().limit()));
        }
    }
}
