//! How a member leaves: it sends each other member a Leave with its digest, and goes on responding
//! to sync requests until they have acknowledged that they have all of it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{NodeId, Time};

use super::binding::ObjectBinding;
use super::members::{MemberTable, PROPAGATION_TIMEOUT};
use crate::context::RunContext;
use crate::direct::{DirectSendQueue, TrafficClass};
use crate::wire::{DirectMessage, ReplicaDigest};

/// How often an unacknowledged Leave is repeated, since its session may have ended.
const LEAVE_INTERVAL: Duration = Duration::from_millis(500);

/// The side of the member that leaves.
#[derive(Debug)]
pub(super) struct Handover {
    /// What the member had when it began to leave. Later updates have other holders.
    final_digest: ReplicaDigest,
    linger: Duration,
    lingering_since: Option<Time>,
    /// When each member was last sent the Leave.
    sent: BTreeMap<NodeId, Time>,
    acked: BTreeSet<NodeId>,
    /// No member is waited for any longer.
    pub is_done: bool,
    /// The linger has passed, so no new sync response may hold the node open.
    pub has_timed_out: bool,
}

impl Handover {
    pub fn new(final_digest: ReplicaDigest, linger: Duration, has_state: bool) -> Self {
        Self {
            final_digest,
            linger,
            lingering_since: None,
            sent: BTreeMap::new(),
            acked: BTreeSet::new(),
            is_done: !has_state,
            has_timed_out: false,
        }
    }

    pub fn run(
        &mut self,
        cx: &mut RunContext<'_>,
        binding: &ObjectBinding,
        members: &MemberTable,
        is_closing: bool,
    ) {
        if self.lingering_since.is_none() {
            // Like a closing node's own linger, this one starts when the last message has left.
            cx.node.publish_path().flush();
            self.lingering_since =
                (!is_closing || cx.node.publications().is_drained()).then_some(cx.now);
        }
        let waited = self.lingering_since.map(|since| cx.now - since);
        self.has_timed_out = waited.is_some_and(|waited| waited >= self.linger);
        if self.is_done {
            return;
        }
        self.is_done = true;
        for (node, is_in_touch) in members.successors() {
            if self.acked.contains(&node) {
                continue;
            }
            self.send_leave(cx, binding, node);
            if !self.has_timed_out {
                // A member that this node cannot hear would never acknowledge, so it gets less
                // time.
                self.is_done &= !is_in_touch && waited.is_some_and(|it| it >= PROPAGATION_TIMEOUT);
            } else if is_in_touch && is_closing {
                cx.node.give_up_on(node);
            }
        }
    }

    fn send_leave(&mut self, cx: &mut RunContext<'_>, binding: &ObjectBinding, to: NodeId) {
        let is_due = self.sent.get(&to).is_none_or(|sent| {
            cx.now - *sent >= LEAVE_INTERVAL && cx.direct.backlog(to, TrafficClass::Control) == 0
        });
        if is_due && cx.node.peers().is_subscriber(to) {
            let (topic, serial) = (&binding.topic_name, binding.serial());
            let leave = DirectMessage::Leave { topic, serial, digest: self.final_digest.clone() };
            if cx.direct.try_send_control(to, &leave) {
                self.sent.insert(to, cx.now);
            }
        }
    }

    /// Returns whether the acknowledgement was expected.
    pub fn on_ack(&mut self, source: NodeId) -> bool {
        let is_expected = self.sent.contains_key(&source);
        if is_expected {
            self.acked.insert(source);
        }
        is_expected
    }
}

/// The side of a member that stays: the serial and digest of each Leave that it has yet to
/// acknowledge.
#[derive(Debug, Default)]
pub(super) struct PendingLeaves(BTreeMap<NodeId, (u64, ReplicaDigest)>);

impl PendingLeaves {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, source: NodeId, serial: u64, digest: ReplicaDigest) {
        if self.0.len() < MAX_PEERS {
            self.0.insert(source, (serial, digest));
        }
    }

    /// Acknowledges each Leave whose digest `needs_nothing_of` accepts.
    pub fn send_acks(
        &mut self,
        direct: &mut DirectSendQueue,
        members: &MemberTable,
        needs_nothing_of: impl Fn(&ReplicaDigest) -> bool,
    ) {
        self.0.retain(|&node, (serial, digest)| {
            let ack = DirectMessage::LeaveAck { serial: *serial };
            let is_acked = needs_nothing_of(digest) && direct.try_send_control(node, &ack);
            !is_acked && members.contains(node)
        });
    }
}
