//! One running program: a real node, its sockets and its application.
//!
//! [`Process`] is the state, and [`driver::Driver`] connects the node to the network as the
//! runtime's reactor does. This folder uses `base`, `network`, `services` and `check`.

pub(crate) mod defects;
pub(crate) mod driver;
mod feeds;
mod in_place;
pub(crate) mod outbox;
pub(crate) mod queues;
mod transport;
pub(crate) mod unchecked;

use std::collections::BTreeMap;

use fanwire_proto::{Node, Notice, SubscriptionId, Time};

use self::defects::Defects;
use self::feeds::Feeds;
use self::outbox::Outbox;
use self::queues::Queue;
use self::transport::IoState;
use crate::network::node_spec::NodeSpec;
use crate::services::Program;

#[derive(Debug)]
pub(crate) struct Process {
    pub node: Node,
    pub spec: NodeSpec,
    pub io: IoState,
    pub queues: BTreeMap<SubscriptionId, Queue>,
    pub outbox: Outbox,
    pub feeds: Feeds,
    /// Present once the application uses requests or live objects.
    pub program: Option<Box<Program>>,
    pub notices: Vec<Notice>,
    pub defects: Defects,
    /// The process has neither crashed nor stopped.
    pub running: bool,
    /// The application is closing, and keeps the node open until its services have drained.
    pub is_draining: bool,
    /// The node's streams are to end as aborted.
    pub aborts: bool,
    /// The application has called the node, which must therefore be run.
    pub called: bool,
    /// The node's interface has changed, which the next duty cycle tells it.
    pub has_new_address: bool,
    pub paused_until: Time,
    /// Duty cycles in the event queue for any other time are stale.
    pub next_cycle: Time,
    /// Duty cycles in a row that did nothing and asked for another at once.
    pub idle_spins: u32,
}

impl Process {
    pub fn start(mut node: Node, spec: NodeSpec) -> Self {
        node.discovery_mut().set_seeds(&spec.seeds);
        Self {
            node,
            io: IoState::new(&spec.config),
            spec,
            queues: BTreeMap::new(),
            outbox: Outbox::default(),
            feeds: Feeds::default(),
            program: None,
            notices: Vec::new(),
            defects: Defects::default(),
            running: true,
            called: true,
            has_new_address: false,
            is_draining: false,
            aborts: false,
            paused_until: Time::ZERO,
            next_cycle: Time::NEVER,
            idle_spins: 0,
        }
    }

    /// Returns whether this call began to close the node.
    pub fn close_if_drained(&mut self, now: Time) -> bool {
        let closes =
            self.is_draining && self.program.iter().all(|program| program.services.is_drained());
        if closes {
            self.is_draining = false;
            self.node.end(now, self.aborts);
        }
        closes
    }

    /// The first moment at which the node's contract says that it must be run, links apart.
    fn due(&self, now: Time) -> Time {
        if self.io.sockets.is_readable() {
            return now;
        }
        let writable = self.io.sockets.full_until.into_iter().filter(|until| *until > now);
        let room = self.queues.values().map(Queue::room_at);
        let services = self.program.iter().map(|program| program.services.deadline());
        room.chain(services).chain(writable).fold(self.node.deadline(), Time::min)
    }
}
