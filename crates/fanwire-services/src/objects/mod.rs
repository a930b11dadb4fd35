//! Live objects (wire format, "Live objects").
//!
//! Each writer numbers its updates, and a member applies them in that order. It keeps a tally for
//! each writer and a log of recent updates, so any member can supply what another lacks.

mod absence;
mod content;
mod exchange;
mod handover;
mod journal;
mod members;
mod orphans;
mod provisional;
mod replica;

use std::collections::BTreeMap;
use std::time::Duration;

pub use self::absence::CrashProbe;
pub use self::content::{ObjectState, StateMachine};
pub use self::replica::LocalReplica;
use super::{ServiceError, Turn};
use crate::direct::send_queue::{Kind, Post};
pub use crate::map::LwwMap;
pub use crate::map::watch::{Change, WatchId};
use crate::wire::{Answer, DirectMessage, Pull, Standing, Supply};
use fanwire_proto::Budget;
use fanwire_proto::Config;
use fanwire_proto::DiscoveryError;
use fanwire_proto::Node;
use fanwire_proto::Time;
use fanwire_proto::{Delivery, StreamName};
use fanwire_proto::{NodeId, SubscriptionId};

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
    /// It knows that it lacks updates and is fetching them or has nobody to fetch them from. Or it
    /// has lost touch with at least half of the members. Or its state began on a node whose seeds
    /// or etcd have never answered.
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
pub struct BindOptions {
    /// If nobody has the object, it begins here.
    pub create: bool,
    /// How long missing members are remembered, and removed keys at least.
    pub retention: Duration,
}

/// Why a member has left its object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaError {
    NoMembers,
    /// It found no member, but its node could not look.
    Discovery(DiscoveryError),
    TooLarge,
    /// With what the application's object said, or did.
    Broken(String),
}

/// The bytes that a replica may use for each purpose.
#[derive(Clone, Debug)]
pub(crate) struct Allowance {
    /// The node's setting, which bounds a map's entries and an answer that arrives.
    memory: usize,
    log: usize,
    /// For the logs of all the node's objects together, as is the next for their early updates.
    logs: Budget,
    early: Budget,
    /// For those whose time is up.
    tombstones: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    node_timeout: Duration,
    linger: Duration,
}

#[derive(Debug)]
pub(crate) struct Objects {
    replicas: BTreeMap<ObjectId, LocalReplica>,
    allowance: Allowance,
    timing: Timing,
    closing: bool,
}

impl Objects {
    pub fn new(config: &Config, budget: &Budget) -> Self {
        Self {
            replicas: BTreeMap::new(),
            allowance: Allowance {
                memory: config.memory,
                log: config.memory / 64,
                logs: budget.share(config.memory / 8),
                early: budget.share(config.memory / 8),
                tombstones: config.memory.min(crate::map::CAPACITY) / 64,
            },
            timing: Timing { node_timeout: config.node_timeout, linger: config.linger },
            closing: false,
        }
    }

    pub fn get(&self, id: ObjectId) -> Result<&LocalReplica, ServiceError> {
        self.replicas.get(&id).filter(|replica| replica.is_bound()).ok_or(ServiceError::Closed)
    }

    pub fn get_mut(&mut self, id: ObjectId) -> Result<&mut LocalReplica, ServiceError> {
        self.replicas.get_mut(&id).filter(|replica| replica.is_bound()).ok_or(ServiceError::Closed)
    }

    /// The latest, as an earlier binding may still be handing over.
    fn find(&mut self, topic: &str) -> Option<&mut LocalReplica> {
        self.replicas.values_mut().rfind(|replica| replica.is_member_of(topic))
    }

    /// An earlier binding answers only those that lack what it is handing over.
    fn supplier(&mut self, pull: &Pull<'_>) -> Option<&mut LocalReplica> {
        let is_late = |replica: &LocalReplica| replica.handover.as_ref().is_some_and(|h| h.is_late);
        let all = self.replicas.values_mut().filter(|r| r.is_member_of(pull.topic) && !is_late(r));
        all.reduce(|earlier, later| if earlier.is_ahead(&pull.standing) { earlier } else { later })
    }

    pub fn bind(
        &mut self,
        (real, now): (Time, Time),
        node: &mut Node,
        [name, reports]: [String; 2],
        options: BindOptions,
        content: &mut Option<ObjectState>,
    ) -> Result<ObjectId, ServiceError> {
        if let Some(replica) = self.find(&name).filter(|replica| replica.is_bound()) {
            return replica.share(options);
        }
        let (topic, report_topic) = (node.topic(real, &name)?, node.topic(real, &reports)?);
        let id = node.subscribe(&[&name, &reports], fanwire_proto::SubscriptionOptions::default());
        let (id, content) =
            id.and_then(|id| Some((id, content.take()?))).ok_or(ServiceError::TooManyPatterns)?;
        let (own, published) = (node.id(), node.published_on(topic));
        let seat = replica::Seat { id, own, topic, report_topic, published, name, options };
        self.replicas.insert(id, LocalReplica::new(now, seat, content, self.allowance.clone()));
        Ok(id)
    }

    pub fn unbind(&mut self, node: &mut Node, id: ObjectId) -> Option<ObjectState> {
        let replica = self.get_mut(id).ok()?;
        if !replica.release() {
            return None;
        }
        let must_stay = match &replica.handover {
            Some(_) => !replica.has_handed_over(),
            None => replica.has_writes_to_hand_over(),
        };
        if must_stay && let Ok(object) = replica.content.freeze() {
            replica.begin_handover();
            return object;
        }
        self.replicas.remove(&id).map(|replica| replica.leave(node))
    }

    pub fn on_delivery(&mut self, now: Time, stream: StreamName<'_>, delivery: Delivery<'_>) {
        if let Some(replica) = self.replicas.get_mut(&stream.subscription) {
            replica.on_delivery(now, stream, delivery);
        }
    }

    pub fn on_pull(&mut self, now: Time, source: NodeId, pull: Pull<'_>, post: &mut Post) {
        match self.supplier(&pull) {
            Some(replica) => replica.on_pull(now, source, pull, post),
            None if !post.has_room(source, Kind::Answer) => {}
            None => {
                let to = Pull { standing: Standing::default(), ..pull };
                post.send(
                    source,
                    &DirectMessage::Answer(Answer { to, supply: Supply::Nothing, body: &[] }),
                );
            }
        }
    }

    pub fn on_answer(&mut self, now: Time, source: NodeId, answer: Answer<'_>) {
        if let Some(replica) = self.find(answer.to.topic) {
            replica.on_answer(now, source, &answer);
        }
    }

    pub fn on_dropped_answer(&mut self, answer: &Answer<'_>, size: usize) {
        if let Some(replica) = self.find(answer.to.topic) {
            replica.on_dropped_answer(answer, size);
        }
    }

    pub fn on_parting(
        &mut self,
        now: Time,
        source: NodeId,
        topic: &str,
        parting: (u64, Standing),
        post: &mut Post,
    ) {
        match self.find(topic) {
            Some(replica) => replica.on_parting(now, source, parting),
            None => drop(post.note(source, &DirectMessage::Receipt { serial: parting.0 })),
        }
    }

    pub fn on_receipt(&mut self, now: Time, source: NodeId, serial: u64) {
        if let Some(replica) = self.replicas.values_mut().find(|r| r.seat.id.0 == serial) {
            replica.on_receipt(now, source);
        }
    }

    pub fn on_crash(&mut self, now: Time, node: NodeId) {
        for replica in self.replicas.values_mut() {
            replica.members.on_crash(node);
            replica.tick_due = now;
        }
    }

    /// The node has stood still for this long, which the time that the replicas are given leaves out.
    pub fn on_pause(&mut self, length: Duration) {
        let maps = self.replicas.values_mut().filter_map(LocalReplica::map_mut);
        maps.for_each(|map| map.clock.on_pause(length));
    }

    pub fn run(&mut self, turn: &mut Turn<'_>) {
        self.replicas.values_mut().for_each(|replica| replica.run(turn, self.timing, self.closing));
        for (_, replica) in
            self.replicas.extract_if(.., |_, r| !r.is_bound() && r.has_handed_over())
        {
            replica.leave(turn.node);
        }
    }

    pub fn close(&mut self) {
        self.closing = true;
        self.replicas.values_mut().for_each(LocalReplica::begin_handover);
    }

    /// No member holds the node open.
    pub fn is_drained(&self) -> bool {
        !self.closing || self.replicas.values().all(LocalReplica::has_handed_over)
    }

    pub fn has_changes(&self) -> bool {
        let working =
            self.replicas.values().filter(|r| r.is_bound()).filter_map(|r| r.checked().ok());
        working.filter_map(LocalReplica::map).any(LwwMap::has_changes)
    }
}

/// The cause of a member's failure when the allocator refuses.
pub(crate) fn no_memory(size: usize) -> String {
    format!("it could not allocate {size} bytes; give the process more memory")
}

/// Spreads bits, for digests (SplitMix64's finaliser).
pub(crate) fn mix(bits: u64) -> u64 {
    fanwire_proto::Rng::new(bits).next_u64()
}

pub(crate) fn hash(seed: u64, bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(mix(seed ^ bytes.len() as u64), |digest, chunk| {
        mix(digest ^ chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expired_tombstones_never_fill_a_map_however_much_memory_the_node_has() {
        let config = Config { memory: usize::MAX, ..Config::default() };
        let objects = Objects::new(&config, &Budget::new(config.memory));
        assert_eq!(objects.allowance.tombstones, 8 << 20);
    }
}
