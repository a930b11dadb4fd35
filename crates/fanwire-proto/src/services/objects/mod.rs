//! Live objects (wire format, "Live objects").
//!
//! Each writer numbers its updates, and a member applies them in that order. It keeps a tally for
//! each writer and a log of recent updates, so any member can supply what another lacks.

mod content;
mod exchange;
mod journal;
mod map;
mod members;
mod replica;
mod watch;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::content::{Content, Object};
pub use self::map::Map;
pub use self::replica::Replica;
pub use self::watch::{Change, WatchId};
use super::post::Post;
use super::{Denial, Turn};
use crate::config::Config;
use crate::ids::{NodeId, SubscriptionId};
use crate::io::{Delivery, StreamName};
use crate::node::Node;
use crate::receive;
use crate::time::Time;
use crate::wire::service::{Answer, Letter, Pull, Standing, Supply};

/// One binding of one object on one node. No later one has the same.
pub type ObjectId = SubscriptionId;

/// How far a member's copy of a live object can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The member has no state yet, and takes no updates from its application.
    Importing,
    /// As far as it knows, it lacks only the updates that are on their way.
    Current,
    /// It knows that it lacks updates and is fetching them, or it has lost touch with at least
    /// half of the members.
    Stale,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Importing => "importing",
            Self::Current => "current",
            Self::Stale => "stale",
        })
    }
}

/// How a node binds an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// If nobody has the object, it begins here.
    pub create: bool,
    /// How long removed keys and missing members are remembered.
    pub memory: Duration,
}

/// Why a member has left its object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    NoMembers,
    TooLarge,
    /// With what the application's object said, or did.
    Broken(String),
}

/// The bytes that a replica may use for each purpose.
#[derive(Clone, Copy, Debug)]
struct Allowance {
    log: usize,
    early: usize,
}

#[derive(Debug)]
pub(super) struct Objects {
    replicas: BTreeMap<ObjectId, Replica>,
    allowance: Allowance,
    node_timeout: Duration,
    closing: bool,
}

impl Objects {
    pub fn new(config: &Config) -> Self {
        Self {
            replicas: BTreeMap::new(),
            allowance: Allowance { log: config.memory / 64, early: config.memory / 8 },
            node_timeout: config.node_timeout,
            closing: false,
        }
    }

    pub fn get(&self, id: ObjectId) -> Result<&Replica, Denial> {
        self.replicas.get(&id).ok_or(Denial::Closed)
    }

    pub fn get_mut(&mut self, id: ObjectId) -> Result<&mut Replica, Denial> {
        self.replicas.get_mut(&id).ok_or(Denial::Closed)
    }

    fn find(&mut self, topic: &str) -> Option<&mut Replica> {
        self.replicas.values_mut().find(|replica| replica.is_member_of(topic))
    }

    pub fn bind(
        &mut self,
        (real, now): (Time, Time),
        node: &mut Node,
        name: String,
        terms: Terms,
        content: &mut Option<Content>,
    ) -> Result<ObjectId, Denial> {
        if let Some(replica) = self.find(&name) {
            return replica.share(terms);
        }
        let topic = node.topic(real, &name)?;
        let id = node.subscribe(&[&name], receive::Terms::default());
        let (id, content) =
            id.and_then(|id| Some((id, content.take()?))).ok_or(Denial::TooManyPatterns)?;
        let seat = replica::Seat { id, own: node.id(), topic, name, terms };
        self.replicas.insert(id, Replica::new(now, seat, content, self.allowance));
        Ok(id)
    }

    pub fn unbind(&mut self, node: &mut Node, id: ObjectId) -> Option<Content> {
        let is_last = self.replicas.get_mut(&id)?.release();
        is_last.then(|| self.replicas.remove(&id)).flatten().map(|replica| replica.leave(node))
    }

    pub fn on_delivery(&mut self, now: Time, stream: StreamName<'_>, delivery: Delivery<'_>) {
        if let Some(replica) = self.replicas.get_mut(&stream.subscription) {
            replica.on_delivery(now, stream.source, delivery);
        }
    }

    /// A pull that finds no room is not answered, and is made again.
    pub fn on_pull(&mut self, now: Time, source: NodeId, pull: Pull<'_>, post: &mut Post) {
        if self.closing || !post.has_room(source) {
            return;
        }
        match self.find(pull.topic) {
            Some(replica) => replica.on_pull(now, source, pull, post),
            None => {
                let to = Pull { standing: Standing::default(), ..pull };
                post.send(
                    source,
                    &Letter::Answer(Answer { to, supply: Supply::Nothing, body: &[] }),
                );
            }
        }
    }

    pub fn on_answer(&mut self, now: Time, source: NodeId, answer: Answer<'_>) {
        if let Some(replica) = self.find(answer.to.topic) {
            replica.on_answer(now, source, &answer);
        }
    }

    pub fn run(&mut self, turn: &mut Turn<'_>) {
        if !self.closing {
            self.replicas.values_mut().for_each(|replica| replica.run(turn, self.node_timeout));
        }
    }

    /// The members stop asking and answering, so that the node can drain.
    pub fn close(&mut self) {
        self.closing = true;
    }

    pub fn has_changes(&self) -> bool {
        let working = self.replicas.values().filter_map(|replica| replica.checked().ok());
        working.filter_map(Replica::map).any(Map::has_changes)
    }
}

/// Spreads bits, for digests (SplitMix64's finaliser).
fn mix(bits: u64) -> u64 {
    crate::rng::Rng::new(bits).next_u64()
}

fn hash(seed: u64, bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(mix(seed ^ bytes.len() as u64), |digest, chunk| {
        mix(digest ^ chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    })
}
