//! The receivers of one lane, with their flow control state cached.

use super::flow_control::FlowControlState;
use super::receiver::{ReceiverFlags, ReceiverState};
use crate::base::ids::{BarrierId, NodeId};
use crate::base::policy::Pace;
use crate::base::time::Time;
use crate::wire::Status;

#[derive(Debug)]
pub(crate) struct Receivers {
    list: Vec<ReceiverState>,
    /// `None` after a change to `list` that flow control may depend on.
    flow: Option<FlowControlState>,
    pace: Pace,
    /// Under `fastest`, the most packets that are sent beyond what the best receiver has. A
    /// receiver that skips ahead becomes the best, and the previous best must still be repairable.
    max_lead: u64,
    /// Under `fastest`, packets below this wait for none of these receivers.
    skipped_end: u64,
}

impl Receivers {
    pub(super) fn new(pace: Pace, max_lead: u64) -> Self {
        Self { list: Vec::new(), flow: None, pace, max_lead, skipped_end: 0 }
    }

    #[inline]
    pub(super) fn flow(&mut self) -> FlowControlState {
        match self.flow {
            Some(flow) => flow,
            None => *self.flow.insert(self.compute_flow()),
        }
    }

    fn compute_flow(&self) -> FlowControlState {
        let mut flow = FlowControlState::of(&self.list, self.pace);
        if self.pace == Pace::Fastest {
            flow.credit = flow.credit.min(flow.promised.saturating_add(self.max_lead));
        }
        // One more packet is allowed than was skipped, so that a feed can add the next.
        flow.credit = flow.credit.max(self.skipped_end + 1);
        flow.promised = flow.promised.max(self.skipped_end);
        flow.paced = flow.paced.max(self.skipped_end);
        flow
    }

    /// Every receiver has every packet below this.
    pub fn stable(&self) -> u64 {
        self.flow.unwrap_or_else(|| self.compute_flow()).stable
    }

    /// Whether every receiver that stays is set aside.
    pub fn is_parked(&self) -> bool {
        self.flow.unwrap_or_else(|| self.compute_flow()).is_parked
    }

    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// Sets aside the binding receivers that have stopped, and returns whether there were any.
    pub(super) fn set_silent_aside(&mut self, now: Time, sent: u64) -> bool {
        let mut any = false;
        for receiver in self.list.iter_mut().filter(|r| r.is_binding() && !r.is_set_aside) {
            receiver.is_set_aside = receiver.has_stopped(now, sent);
            any |= receiver.is_set_aside;
        }
        self.flow.take_if(|_| any);
        any
    }

    /// Lets the receivers that are back, and whose first missing packet `is_near`, set the pace
    /// again. Returns the first packet that any receiver which is still set aside lacks.
    pub(super) fn restore(&mut self, is_near: impl Fn(u64) -> bool) -> Option<u64> {
        for receiver in self.list.iter_mut().filter(|receiver| receiver.is_set_aside) {
            let is_back = receiver.silent_since.is_none() && is_near(receiver.received());
            if is_back || !receiver.is_binding() || !receiver.lacks(u64::MAX) {
                (receiver.is_set_aside, self.flow) = (false, None);
            }
        }
        self.iter().filter(|receiver| receiver.is_set_aside).map(ReceiverState::received).min()
    }

    pub(super) fn len(&self) -> usize {
        self.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &ReceiverState> {
        self.list.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ReceiverState> {
        self.list_mut().iter_mut()
    }

    /// The receivers that no barrier has told to leave.
    pub fn staying(&self) -> impl Iterator<Item = &ReceiverState> {
        self.iter().filter(|receiver| receiver.departure.is_none())
    }

    fn list_mut(&mut self) -> &mut Vec<ReceiverState> {
        self.flow = None;
        &mut self.list
    }

    /// Keeps the cached flow control state, so it is only for what that does not depend on: a
    /// receiver's cursor, NAKs, probes and timers.
    pub(super) fn as_mut_keeping_flow(&mut self) -> &mut [ReceiverState] {
        &mut self.list
    }

    pub(super) fn add(&mut self, receiver: ReceiverState) -> &mut ReceiverState {
        let index = self.len();
        self.list_mut().push(receiver);
        &mut self.list[index]
    }

    pub fn remove(&mut self, node: NodeId) {
        self.list_mut().retain(|receiver| receiver.node != node);
    }

    /// Takes out the receivers of `node` that left at barriers up to `confirmed`.
    pub fn remove_departed(
        &mut self,
        node: NodeId,
        confirmed: BarrierId,
    ) -> impl Iterator<Item = ReceiverState> {
        self.list_mut().extract_if(.., move |receiver| {
            receiver.node == node && receiver.departure.is_some_and(|d| d.barrier <= confirmed)
        })
    }

    /// The index of the receiver that a node speaks for when `barrier` is the last it completed.
    pub(super) fn find(&self, node: NodeId, barrier: BarrierId) -> Option<usize> {
        self.list.iter().position(|receiver| {
            receiver.node == node
                && receiver.joined_at <= barrier
                && receiver.departure.is_none_or(|departure| barrier < departure.barrier)
        })
    }

    /// `None` if the Status is about no present receiver, or acknowledges an unsent packet.
    pub(super) fn on_status(
        &mut self,
        node: NodeId,
        status: &Status,
        sent: u64,
    ) -> Option<ReceiverFlags> {
        let index = self.find(node, status.barrier).filter(|_| status.received <= sent)?;
        Some(self.list_mut()[index].on_status(status, sent))
    }

    /// Whether a receiver is sent its own copies. A node that has joined again before confirming
    /// that it left needs only one copy, and gets that through its newer receiver.
    pub(super) fn gets_copies(&self, index: usize) -> bool {
        let receiver = &self.list[index];
        let is_newer =
            |r: &ReceiverState| r.node == receiver.node && r.joined_at > receiver.joined_at;
        receiver.is_unicast && !(receiver.departure.is_some() && self.iter().any(is_newer))
    }

    pub(super) fn with_copies(&self) -> impl Iterator<Item = &ReceiverState> {
        (0..self.len()).filter(|&index| self.gets_copies(index)).map(|index| &self.list[index])
    }

    /// The receivers that the lane's group serves.
    pub(super) fn on_multicast(&self) -> impl Iterator<Item = &ReceiverState> {
        self.iter().filter(|receiver| !receiver.is_unicast)
    }

    /// Whether some binding receiver has really received all that `skip_slow` let go.
    pub(super) fn any_caught_up(&self) -> bool {
        self.iter().any(|receiver| receiver.is_binding() && receiver.received() >= self.skipped_end)
    }

    /// Lets the packets below `end` go without credit. Returns whether that is more than before.
    pub(super) fn skip_slow(&mut self, end: u64) -> bool {
        let is_further = self.skipped_end < end;
        if is_further {
            (self.skipped_end, self.flow) = (end, None);
        }
        is_further
    }
}
