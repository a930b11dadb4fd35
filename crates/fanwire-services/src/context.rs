//! What a state machine may use during one run of the services, and what it reports back.

use std::time::Duration;

use fanwire_proto::{Node, Time};

use crate::direct::{DirectReassembler, DirectSendQueue};

/// The longest time between two attempts at work that is blocked.
const RETRY_INTERVAL: Duration = Duration::from_millis(2);

pub(crate) struct RunContext<'a> {
    /// The caller's clock.
    pub real: Time,
    /// The clock that leaves out this node's pauses.
    pub now: Time,
    pub node: &'a mut Node,
    pub direct: &'a mut DirectSendQueue,
    pub reassembler: &'a DirectReassembler,
    /// When the services must run again, on the clock of `now`.
    pub deadline: Time,
    /// Some work waits for what any packet may bring, so the services must run whenever the node
    /// does.
    pub is_blocked: bool,
    /// Something has happened that the application may be waiting for.
    pub wakeup: bool,
}

impl RunContext<'_> {
    pub fn run_again_at(&mut self, deadline: Time) {
        self.deadline = self.deadline.min(deadline);
    }

    /// Some work waits for credit or for a subscriber.
    pub fn retry_soon(&mut self) {
        self.is_blocked = true;
        self.run_again_at(self.now + RETRY_INTERVAL);
    }
}
