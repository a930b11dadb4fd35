//! A live object that lists its updates. It gets each once, and each writer's in order. That a
//! writer's own updates stay is checked too. Only a state that was given up excuses a gap.

use std::any::Any;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fanwire_proto::NodeId;
use fanwire_services::{ObjectId, ObjectState, ServiceError, Services, StateMachine};

use super::{Act, LASTING, number_of, numbered};

/// What happens inside the objects of a run.
#[derive(Debug, Default)]
pub(crate) struct Tallies {
    authors: AtomicU64,
    restores: AtomicU64,
    gaps: AtomicU64,
    discarded: AtomicU64,
}

pub(crate) type Shared = Arc<Tallies>;

/// An update's number has its author above this bit, and below it counts from 1.
const AUTHOR: u32 = 32;

struct AppendLog {
    updates: BTreeSet<u64>,
    tallies: Shared,
}

impl StateMachine for AppendLog {
    fn snapshot(&self) -> Result<Vec<u8>, String> {
        Ok(self.updates.iter().flat_map(|number| number.to_le_bytes()).collect())
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String> {
        self.updates = snapshot.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        self.tallies.restores.fetch_add(1, Relaxed);
        Ok(())
    }

    fn apply(&mut self, _writer: NodeId, update: &[u8]) -> Result<(), String> {
        let number = number_of(update);
        assert!(self.updates.insert(number), "update {number:x} was applied twice");
        let follows = number as u32 == 1 || self.updates.contains(&(number - 1));
        self.tallies.gaps.fetch_add(u64::from(!follows), Relaxed);
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct AppendLogMember {
    pub id: ObjectId,
    /// The number of its last update.
    last: u64,
    discarded: u64,
    /// The lengths of the updates that the node has not taken yet.
    pub waiting: VecDeque<usize>,
}

impl AppendLogMember {
    pub fn join(act: &mut Act<'_>) -> Self {
        let tallies = act.service_oracle.append_log.clone();
        let last = tallies.authors.fetch_add(1, Relaxed) << AUTHOR;
        let content = &mut Some(ObjectState::Custom(Box::new(AppendLog {
            updates: BTreeSet::new(),
            tallies,
        })));
        let id = act.services.bind((act.now, act.wall), act.node, "d", LASTING, content);
        Self {
            id: id.expect("an object was refused"),
            last,
            discarded: 0,
            waiting: VecDeque::new(),
        }
    }

    pub fn updates<'a>(&self, services: &'a Services) -> &'a BTreeSet<u64> {
        let object = services.replica(self.id).expect("an object failed").object();
        let append_log = object.and_then(|object| (object as &dyn Any).downcast_ref::<AppendLog>());
        &append_log.expect("an object changed its type").updates
    }

    pub fn play(&mut self, act: &mut Act<'_>) {
        let tallies = &act.service_oracle.append_log;
        let discarded = act.services.replica(self.id).expect("an object failed").discarded();
        let undone = discarded - std::mem::replace(&mut self.discarded, discarded);
        act.totals.add("objects: updates discarded", undone);
        act.totals.add("objects: snapshots restored", tallies.restores.swap(0, Relaxed));
        if tallies.discarded.fetch_add(undone, Relaxed) + undone == 0 {
            assert_eq!(
                tallies.gaps.load(Relaxed),
                0,
                "a writer's updates were applied out of order"
            );
            let has_own = self.last as u32 == 0 || self.updates(act.services).contains(&self.last);
            assert!(has_own, "update {:x} was undone, and its member did not say so", self.last);
        }
        while let Some(&len) = self.waiting.front() {
            match act.services.update(act.now, act.node, self.id, &numbered(self.last + 1, len)) {
                Err(ServiceError::Busy) => return,
                written => written.expect("an update was refused"),
            }
            *act.service_oracle.updates[1].entry(act.node.id()).or_default() += 1;
            act.totals.count("objects: updates");
            self.last += 1;
            self.waiting.pop_front();
        }
    }
}
