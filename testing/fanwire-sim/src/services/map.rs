//! A member of the map. Its watcher's copy is the map; a key has only values that were written to
//! it; and no value outlasts, or comes back after, a write that had seen it. While the wall clocks
//! are true, no write beats a later one. No map is current before some member could look for others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fanwire_proto::{NodeId, Time};
use fanwire_services::{
    BindOptions, Change, LwwMap, ObjectId, ObjectState, ServiceError, Services, Status, WatchId,
};

use super::{Act, LASTING, number_of, numbered};
use crate::micros;

/// For each key, the number of the write that gave its value.
pub(crate) type Entries = BTreeMap<u64, u64>;

#[derive(Debug)]
struct Write {
    key: u64,
    writer: NodeId,
    made: Time,
    /// The value that the key had at its member, which it is to beat everywhere.
    replaced: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Writes {
    all: Vec<Write>,
    has_been_searched_for: bool,
}

#[derive(Debug)]
pub(crate) struct MapMember {
    pub id: ObjectId,
    watch: WatchId,
    pub copy: Entries,
    pub status: Status,
    /// Keys with the lengths of their values, that the node has not taken yet.
    pub waiting: VecDeque<(u64, Option<usize>)>,
    /// The values that this member has seen beaten.
    beaten: BTreeSet<u64>,
    /// It forgets removed keys during the run, so their values may come back.
    forgetful: bool,
}

impl MapMember {
    pub fn join(act: &mut Act<'_>, terms: BindOptions) -> Self {
        let content = &mut Some(ObjectState::Map(LwwMap::new(terms.retention)));
        let id = act
            .services
            .bind((act.now, act.wall), act.node, "m", terms, content)
            .expect("a map was refused");
        let watch = act.services.watch(id).expect("a watcher was refused");
        let (copy, waiting, beaten) = Default::default();
        let forgetful = terms.retention < LASTING.retention;
        Self { id, watch, copy, status: Status::Importing, waiting, beaten, forgetful }
    }

    /// It has not seen this write beaten, and holds neither it nor a later one.
    pub fn lacks(&self, (key, value): (u64, u64)) -> bool {
        !self.beaten.contains(&value) && self.copy.get(&key).is_none_or(|held| *held < value)
    }

    pub fn play(&mut self, act: &mut Act<'_>) {
        act.service_oracle.map.has_been_searched_for |= act.node.discovery().error().is_none();
        self.follow(act);
        while let Some(&(key, len)) = self.waiting.front() {
            let number = act.service_oracle.map.all.len() as u64;
            let value = len.map(|len| numbered(number, len));
            let write = (&key.to_be_bytes()[..], value.as_deref());
            match act.services.write_map((act.now, act.wall), act.node, self.id, write) {
                Err(ServiceError::Busy) => return,
                written => written.expect("a write was refused"),
            }
            let replaced = self.copy.get(&key).copied();
            act.service_oracle.map.all.push(Write {
                key,
                writer: act.node.id(),
                made: act.now,
                replaced,
            });
            *act.service_oracle.updates[0].entry(act.node.id()).or_default() += 1;
            act.totals.count("maps: writes");
            self.waiting.pop_front();
            self.follow(act);
            assert_eq!(self.copy.get(&key), len.map(|_| &number), "a write did not take effect");
        }
    }

    fn follow(&mut self, act: &mut Act<'_>) {
        let key_of = |key: Vec<u8>| u64::from_be_bytes(key.try_into().expect("a key was altered"));
        while let Some(change) =
            act.services.next_change(self.id, self.watch).expect("a map failed")
        {
            match change {
                Change::Set { key, value, writer, .. } => {
                    let (key, number) = (key_of(key), number_of(&value));
                    let write = &act.service_oracle.map.all[number as usize];
                    assert_eq!((key, writer), (write.key, write.writer), "write {number} changed");
                    let is_new = !self.beaten.contains(&number);
                    assert!(is_new || self.forgetful, "write {number} won after it was beaten");
                    let old =
                        self.copy.get(&key).map(|&old| &act.service_oracle.map.all[old as usize]);
                    // Writes of one instant each move the clock on by a tick.
                    let is_later = old.is_none_or(|old| old.made <= write.made + micros(500));
                    assert!(
                        is_later || act.service_oracle.has_false_clocks,
                        "write {number} beat a later one"
                    );
                    self.beaten
                        .extend(self.copy.insert(key, number).into_iter().chain(write.replaced));
                }
                Change::Removed { key, .. } => {
                    self.beaten
                        .insert(self.copy.remove(&key_of(key)).expect("an absent key was removed"));
                }
                Change::Status(status) => {
                    let may_be_current = act.service_oracle.map.has_been_searched_for;
                    assert!(
                        may_be_current || status != Status::Current,
                        "current without a search"
                    );
                    let was = std::mem::replace(&mut self.status, status);
                    let imported = was == Status::Importing && !self.copy.is_empty();
                    act.totals.add("maps: imports", imported.into());
                    act.totals.add("maps: times stale", (status == Status::Stale).into());
                }
                _ => panic!("a watcher that keeps up was given {change:?}"),
            }
        }
    }

    /// Checks the watcher's copy against the map itself.
    pub fn check_copy(&self, services: &Services) {
        let map = services.replica(self.id).ok().and_then(|replica| replica.map());
        let entries =
            map.expect("a map failed").iter().map(|(key, value)| (key.to_vec(), number_of(value)));
        let copy = self.copy.iter().map(|(key, number)| (key.to_be_bytes().to_vec(), *number));
        assert!(entries.eq(copy), "a watcher's copy differs from its map");
    }
}
