//! The asker's side: its clock, and the responders that have yet to query it.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{NodeId, Time};

use super::bound::{DRIFT, REFRESH_INTERVAL};
use crate::context::RunContext;
use crate::direct::DirectSendQueue;
use crate::wire::{DirectMessage, RequestMessage};

/// The bytes of requests that may go to a responder before it has the clock. The responder must
/// hold them until then, and more of them would only delay the clock reply.
const INITIAL_WINDOW: usize = 64 << 10;

/// The bytes that a request counts for in that window, beyond its data.
const OVERHEAD: usize = 128;

/// How long a responder that has not queried may hold back further requests, or a close.
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);

/// How often the responders that have gone or timed out are forgotten.
const SWEEP_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug)]
struct ExpectedQuery {
    /// The bytes of requests that the responder holds until it has the clock.
    bytes: usize,
    /// On the clock that leaves out pauses.
    deadline: Time,
}

#[derive(Debug)]
pub(crate) struct AskerClock {
    /// The clock counts from here, which keeps its readings short on the wire.
    origin: Time,
    /// When each responder was last sent the clock, or ceased to be waited for.
    served: BTreeMap<NodeId, Time>,
    /// The responders that have been sent requests, and cannot admit them yet.
    expected: BTreeMap<NodeId, ExpectedQuery>,
    sweep_due: Time,
}

impl AskerClock {
    pub fn new(origin: Time) -> Self {
        Self { origin, served: BTreeMap::new(), expected: BTreeMap::new(), sweep_due: origin }
    }

    pub fn read(&self, real: Time) -> Duration {
        real - self.origin
    }

    /// `real` must have been read after the query arrived.
    pub fn on_query(
        &mut self,
        real: Time,
        source: NodeId,
        echo: u64,
        direct: &mut DirectSendQueue,
    ) {
        // The wire rounds down, and the responder needs an upper bound.
        let reading = self.read(real) + Duration::from_micros(1);
        if direct.try_send_control(source, &DirectMessage::ClockReply { echo, reading }) {
            self.mark_served(real, source);
        }
    }

    fn mark_served(&mut self, real: Time, node: NodeId) {
        self.expected.remove(&node);
        if self.served.len() < 2 * MAX_PEERS {
            self.served.insert(node, real);
        }
    }

    /// A responder has answered, perhaps without the clock: a closing node declines at once.
    pub fn on_answer(&mut self, source: NodeId) {
        self.expected.remove(&source);
    }

    pub fn on_request(&mut self, cx: &RunContext<'_>, to: NodeId, request: &RequestMessage<'_>) {
        // A responder needs the clock again once the margin for drift would take much of the
        // time-out.
        let valid_for = (request.timeout * (DRIFT / 4)).max(REFRESH_INTERVAL * 2);
        if self.served.get(&to).is_none_or(|&served| cx.real - served > valid_for) {
            let new = ExpectedQuery { bytes: 0, deadline: cx.now + QUERY_TIMEOUT };
            self.expected.entry(to).or_insert(new).bytes += request.data.len() + OVERHEAD;
        }
    }

    /// Whether another request may go to this responder.
    pub fn has_room(&self, to: NodeId) -> bool {
        self.expected.get(&to).is_none_or(|query| query.bytes < INITIAL_WINDOW)
    }

    /// Whether every responder can admit the requests that it was sent without this node's help.
    pub fn is_drained(&self) -> bool {
        self.expected.is_empty()
    }

    pub fn run(&mut self, cx: &mut RunContext<'_>) {
        if cx.now >= self.sweep_due {
            self.sweep_due = cx.now + SWEEP_INTERVAL;
            let is_over = |node: &NodeId, query: &mut ExpectedQuery| {
                cx.now >= query.deadline || !cx.node.peers().is_present(*node)
            };
            let over: Vec<_> =
                self.expected.extract_if(.., is_over).map(|(node, _)| node).collect();
            over.into_iter().for_each(|node| self.mark_served(cx.real, node));
            self.served.retain(|&node, _| cx.node.peers().is_present(node));
        }
        if !self.expected.is_empty() {
            cx.run_again_at(self.sweep_due);
        }
    }
}
