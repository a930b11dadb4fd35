//! The asker's side: its clock, and the responders that have yet to ask for it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::admission::REFRESH;
use super::bound::DRIFT;
use crate::Turn;
use crate::direct::send_queue::Post;
use crate::wire::{DirectMessage, RequestMessage};
use fanwire_proto::NodeId;
use fanwire_proto::Time;
use fanwire_proto::limits::MAX_PEERS;

/// The bytes of requests that may go to a responder before it has the clock. It must hold them
/// until then, and more would only keep the clock waiting behind them.
const WINDOW: usize = 64 << 10;

/// What a request is counted as, beside its bytes.
const OVERHEAD: usize = 128;

/// How long such a responder may hold back further requests, or the closing of the node.
const PATIENCE: Duration = Duration::from_secs(2);

/// How often the nodes that have gone are looked for.
const SWEEP: Duration = Duration::from_millis(50);

#[derive(Debug)]
struct Pending {
    bytes: usize,
    /// On the clock that leaves out pauses.
    until: Time,
}

#[derive(Debug)]
pub(crate) struct ClockSource {
    /// The clock counts from here, which keeps its readings short.
    origin: Time,
    /// When each responder was last sent the clock, or ceased to be waited for.
    served: BTreeMap<NodeId, Time>,
    /// Those that have been sent requests, and cannot admit them yet.
    pending: BTreeMap<NodeId, Pending>,
    sweep_due: Time,
}

impl ClockSource {
    pub fn new(origin: Time) -> Self {
        Self { origin, served: BTreeMap::new(), pending: BTreeMap::new(), sweep_due: origin }
    }

    pub fn read(&self, real: Time) -> Duration {
        real - self.origin
    }

    /// `real` must have been read after the query arrived.
    pub fn on_query(&mut self, real: Time, source: NodeId, echo: u64, post: &mut Post) {
        // The wire rounds down, and the responder needs an upper bound.
        let reading = self.read(real) + Duration::from_micros(1);
        if post.note(source, &DirectMessage::ClockReply { echo, reading }) {
            self.mark_served(real, source);
        }
    }

    fn mark_served(&mut self, real: Time, node: NodeId) {
        self.pending.remove(&node);
        if self.served.len() < 2 * MAX_PEERS {
            self.served.insert(node, real);
        }
    }

    /// The node has dealt with a request without the clock, as one that is closing does.
    pub fn on_answer(&mut self, source: NodeId) {
        self.pending.remove(&source);
    }

    pub fn on_request(&mut self, turn: &Turn<'_>, to: NodeId, question: &RequestMessage<'_>) {
        // A responder needs the clock again once drift would take much of the time-out.
        let lasts = (question.timeout * (DRIFT / 4)).max(REFRESH * 2);
        if self.served.get(&to).is_none_or(|&served| turn.real - served > lasts) {
            let new = Pending { bytes: 0, until: turn.now + PATIENCE };
            self.pending.entry(to).or_insert(new).bytes += question.data.len() + OVERHEAD;
        }
    }

    pub fn has_room(&self, to: NodeId) -> bool {
        self.pending.get(&to).is_none_or(|pending| pending.bytes < WINDOW)
    }

    /// No responder needs this node in order to admit a request that has been sent.
    pub fn is_drained(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn run(&mut self, turn: &mut Turn<'_>) {
        if turn.now >= self.sweep_due {
            self.sweep_due = turn.now + SWEEP;
            let is_over = |node: &NodeId, pending: &mut Pending| {
                turn.now >= pending.until || !turn.node.is_present(*node)
            };
            let over: Vec<_> = self.pending.extract_if(.., is_over).map(|(node, _)| node).collect();
            over.into_iter().for_each(|node| self.mark_served(turn.real, node));
            self.served.retain(|&node, _| turn.node.is_present(node));
        }
        if !self.pending.is_empty() {
            turn.again_at(self.sweep_due);
        }
    }
}
