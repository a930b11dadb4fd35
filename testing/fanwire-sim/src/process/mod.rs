//! One running program: a real node, its sockets and its application.

pub(crate) mod feeds;
pub(crate) mod outbox;
pub(crate) mod queues;
pub(crate) mod transport;

use std::collections::BTreeMap;

use fanwire_proto::{Identity, Node, Notice, SubscriptionId, Time};

use self::feeds::Feeds;
use self::outbox::Outbox;
use self::queues::Queue;
use crate::network::node_spec::NodeSpec;
use crate::network::sockets::Sockets;
use crate::services::Program;

#[derive(Debug)]
pub(crate) struct Process {
    pub node: Node,
    pub spec: NodeSpec,
    pub sockets: Sockets,
    pub queues: BTreeMap<SubscriptionId, Queue>,
    pub outbox: Outbox,
    pub feeds: Feeds,
    /// Once its application uses requests or live objects.
    pub program: Option<Box<Program>>,
    pub notices: Vec<Notice>,
    /// It has neither crashed nor stopped.
    pub running: bool,
    /// It is closing, and the node stays open for its services.
    pub is_draining: bool,
    /// Its streams are to end as aborted.
    pub aborts: bool,
    /// The application has changed the node, which must then be run.
    pub called: bool,
    /// Its interface has changed, which it notices in its next turn.
    pub has_new_address: bool,
    pub paused_until: Time,
    /// When one of its queues was last found full.
    pub last_refusal: Option<Time>,
    /// Turns on the agenda for any other time are stale.
    pub next_turn: Time,
    /// Turns in a row that did nothing and asked for another at once.
    pub idle_spins: u32,
}

impl Process {
    pub fn start(spec: NodeSpec, identity: Identity, now: Time) -> Self {
        let mut node = Node::new(&spec.config, identity, now);
        node.set_seeds(&spec.seeds);
        Self {
            node,
            sockets: Sockets::new(&spec.config),
            spec,
            queues: BTreeMap::new(),
            outbox: Outbox::default(),
            feeds: Feeds::default(),
            program: None,
            notices: Vec::new(),
            running: true,
            called: true,
            has_new_address: false,
            is_draining: false,
            aborts: false,
            paused_until: Time::ZERO,
            last_refusal: None,
            next_turn: Time::NEVER,
            idle_spins: 0,
        }
    }

    /// Returns whether the node has now begun to close.
    pub fn close_if_drained(&mut self, now: Time) -> bool {
        let closes =
            self.is_draining && self.program.iter().all(|program| program.services.is_drained());
        if closes {
            self.is_draining = false;
            self.node.end(now, self.aborts);
        }
        closes
    }

    pub fn has_full_queue(&self) -> bool {
        self.queues.values().any(|queue| queue.room_at() != Time::NEVER)
    }

    /// The first moment at which the node's contract says that it must be run.
    pub fn due(&self, now: Time) -> Time {
        if self.sockets.is_readable() {
            return now;
        }
        let writable = self.sockets.full_until.into_iter().filter(|until| *until > now);
        let room = self.queues.values().map(Queue::room_at);
        let services = self.program.iter().map(|program| program.services.deadline());
        room.chain(services).chain(writable).fold(self.node.deadline(), Time::min)
    }
}
