//! A member of the map, which rebuilds the map from its watcher's events and checks each of them:
//!
//! - A key has only values that were written to it, and loses one only to a write that may be later.
//! - No value comes back once it has been beaten.
//! - The member's own write takes effect at once.
//!
//! The members' hybrid clocks are hidden, so each write has a range in which its timestamp must
//! lie. With true wall clocks that range is a single instant. A false clock widens it only for the
//! writes that the clock can have affected.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fanwire_proto::{NodeId, Time};
use fanwire_services::{
    BindOptions, Change, LwwMap, ObjectId, ObjectState, ServiceError, Services, Status, WatchId,
};

use super::context::AppContext;
use super::membership::{MembershipKey, ObjectKind};
use super::payload::{number_of, numbered};
use super::tamper::Tamperer;
use crate::micros;

/// Each of the writes of one instant moves the hybrid clock on by a tick.
const CLOCK_SLACK: Duration = micros(500);

/// For each key, the number of the write that gave its value.
pub(crate) type Entries = BTreeMap<u64, u64>;

/// A [`Change`], with its key and value decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapEvent {
    /// `write` numbers all the writes of a run from 0.
    Set {
        key: u64,
        write: u64,
        writer: NodeId,
    },
    Removed {
        key: u64,
        writer: NodeId,
    },
    Status(Status),
}

impl From<Change> for MapEvent {
    fn from(change: Change) -> Self {
        match change {
            Change::Set { key, value, writer, .. } => {
                Self::Set { key: decode_key(&key), write: number_of(&value), writer }
            }
            Change::Removed { key, writer, .. } => Self::Removed { key: decode_key(&key), writer },
            Change::Status(status) => Self::Status(status),
            _ => panic!("a watcher that keeps up was given {change:?}"),
        }
    }
}

fn decode_key(key: &[u8]) -> u64 {
    u64::from_be_bytes(key.try_into().expect("a key was altered"))
}

#[derive(Debug)]
struct WriteRecord {
    key: u64,
    writer: NodeId,
    membership: MembershipKey,
    /// The write's place among those of its membership, from 1.
    seq: u64,
    made: Time,
    /// The bounds of the write's timestamp, as times since 1970.
    earliest: Duration,
    latest: Duration,
    /// The write whose value the key had at the writer, which this write must beat everywhere.
    replaced: Option<u64>,
}

impl WriteRecord {
    fn may_beat(&self, other: &Self) -> bool {
        self.latest + CLOCK_SLACK >= other.earliest
    }
}

#[derive(Debug, Default)]
pub(crate) struct MapHistory {
    writes: Vec<WriteRecord>,
    /// For each key, the writes that removed it.
    removals: BTreeMap<u64, Vec<u64>>,
    /// The highest origin of a wall clock that any member has read. No hybrid clock is further
    /// ahead.
    highest_origin: Duration,
}

impl MapHistory {
    fn write(&self, number: u64) -> &WriteRecord {
        self.writes.get(number as usize).expect("a value was never written")
    }

    fn removals(&self, key: u64) -> impl Iterator<Item = &WriteRecord> {
        self.removals.get(&key).into_iter().flatten().map(|&number| self.write(number))
    }
}

#[derive(Debug)]
pub(crate) struct MapMember {
    pub id: ObjectId,
    pub key: MembershipKey,
    watch: WatchId,
    pub copy: Entries,
    pub status: Status,
    /// The writes that the services have not taken yet: each key, with the length of its value.
    pub waiting: VecDeque<(u64, Option<usize>)>,
    /// The values that this member has held and lost.
    lost: BTreeSet<u64>,
    /// The values that were replaced at their writers by writes which this member has seen.
    superseded: BTreeSet<u64>,
    /// For each membership, how many of its writes this member is known to have. A write that
    /// loses causes no event, so the member may have more.
    known_writes: BTreeMap<MembershipKey, u64>,
    /// The member's hybrid clock is at least this far ahead of the run's own time.
    lowest_origin: Duration,
}

impl MapMember {
    pub fn join(cx: &mut AppContext<'_>, history: &mut MapHistory, retention: Duration) -> Self {
        let state = &mut Some(ObjectState::Map(LwwMap::new(retention)));
        let options = BindOptions { create: true, retention };
        let id = cx.services.bind(cx.clocks(), cx.node, "m", options, state);
        let id = id.expect("a map was refused");
        history.highest_origin = history.highest_origin.max(cx.wall_origin);
        Self {
            id,
            key: cx.add_membership(ObjectKind::Map, retention),
            watch: cx.services.watch(id).expect("a watcher was refused"),
            copy: Entries::new(),
            status: Status::Importing,
            waiting: VecDeque::new(),
            lost: BTreeSet::new(),
            superseded: BTreeSet::new(),
            known_writes: BTreeMap::new(),
            lowest_origin: cx.wall_origin,
        }
    }

    pub fn has_updates(&self, writer: MembershipKey, count: u64) -> bool {
        self.known_writes.get(&writer).copied().unwrap_or(0) >= count
    }

    pub fn run(
        &mut self,
        cx: &mut AppContext<'_>,
        history: &mut MapHistory,
        tamperer: &mut Tamperer<MapEvent>,
    ) {
        self.take_events(cx, history, tamperer);
        while let Some(&(key, len)) = self.waiting.front() {
            let number = history.writes.len() as u64;
            let value = len.map(|len| numbered(number, len));
            let write = (&key.to_be_bytes()[..], value.as_deref());
            // Even a write that must wait has the wall clock read.
            history.highest_origin = history.highest_origin.max(cx.wall_origin);
            self.lowest_origin = self.lowest_origin.max(cx.wall_origin);
            match cx.services.write_map(cx.clocks(), cx.node, self.id, write) {
                Err(ServiceError::Busy) => return,
                written => written.expect("a write was refused"),
            }
            self.waiting.pop_front();
            self.record_write(cx, history, key, len.is_none());
            self.take_events(cx, history, tamperer);
            assert_eq!(self.copy.get(&key), len.map(|_| &number), "a write did not take effect");
        }
    }

    fn record_write(
        &mut self,
        cx: &mut AppContext<'_>,
        history: &mut MapHistory,
        key: u64,
        removes: bool,
    ) {
        cx.totals.count("maps: writes");
        cx.memberships[self.key].updates += 1;
        let seq = cx.memberships[self.key].updates;
        self.known_writes.insert(self.key, seq);
        if removes {
            history.removals.entry(key).or_default().push(history.writes.len() as u64);
        }
        history.writes.push(WriteRecord {
            key,
            writer: cx.node.id(),
            membership: self.key,
            seq,
            made: cx.now,
            earliest: self.lowest_origin + cx.elapsed(),
            latest: history.highest_origin + cx.elapsed(),
            replaced: self.copy.get(&key).copied(),
        });
    }

    fn take_events(
        &mut self,
        cx: &mut AppContext<'_>,
        history: &MapHistory,
        tamperer: &mut Tamperer<MapEvent>,
    ) {
        while let Some(change) = cx.services.next_change(self.id, self.watch).expect("a map failed")
        {
            for event in tamperer.apply(change.into()) {
                match event {
                    MapEvent::Set { key, write, writer } => {
                        let record = history.write(write);
                        assert_eq!(
                            (key, writer),
                            (record.key, record.writer),
                            "write {write} changed"
                        );
                        self.on_set(cx, history, write);
                    }
                    MapEvent::Removed { key, writer } => self.on_removed(cx, history, key, writer),
                    MapEvent::Status(status) => self.on_status(cx, status),
                }
            }
        }
    }

    fn on_set(&mut self, cx: &AppContext<'_>, history: &MapHistory, number: u64) {
        let write = history.write(number);
        assert!(!self.lost.contains(&number), "write {number} came back after it was beaten");
        // A write that arrives after the key's tombstone has expired finds nothing to lose to.
        let retention = cx.memberships[self.key].retention;
        let has_expired = |removal: &WriteRecord| cx.now - removal.made >= retention;
        assert!(
            !self.superseded.contains(&number) || history.removals(write.key).any(has_expired),
            "write {number} won after a write that had seen it"
        );
        if let Some(old) = self.copy.insert(write.key, number) {
            assert!(write.may_beat(history.write(old)), "write {number} beat a later one");
            self.lost.insert(old);
        }
        self.superseded.extend(write.replaced);
        self.learn_from(cx, write);
    }

    fn on_removed(&mut self, cx: &AppContext<'_>, history: &MapHistory, key: u64, writer: NodeId) {
        let old = self.copy.remove(&key).expect("an absent key was removed");
        self.lost.insert(old);
        let causes = || history.removals(key).filter(|it| it.may_beat(history.write(old)));
        assert!(
            causes().next().is_some(),
            "write {old} was lost, and no removal can have beaten it"
        );
        // The event does not say which removal it is. If the writer has made several in one
        // membership, the member has at least the first.
        let mut by_writer = causes().filter(|removal| removal.writer == writer);
        if let Some(first) = by_writer.next()
            && by_writer.all(|removal| removal.membership == first.membership)
        {
            self.learn_from(cx, first);
        }
    }

    /// A member that has a write has its writer's earlier writes too, and has seen its timestamp.
    fn learn_from(&mut self, cx: &AppContext<'_>, write: &WriteRecord) {
        let known = self.known_writes.entry(write.membership).or_default();
        *known = write.seq.max(*known);
        self.lowest_origin = self.lowest_origin.max(write.earliest.saturating_sub(cx.elapsed()));
    }

    fn on_status(&mut self, cx: &mut AppContext<'_>, status: Status) {
        cx.memberships[self.key].check_status(status);
        let was = std::mem::replace(&mut self.status, status);
        cx.totals.add("maps: imports", (was == Status::Importing && !self.copy.is_empty()).into());
        cx.totals.add("maps: times stale", (status == Status::Stale).into());
    }

    /// Checks the watcher's copy against the map itself.
    pub fn check_copy(&self, services: &Services) {
        let map = services.replica(self.id).ok().and_then(|replica| replica.map());
        let entries = map.expect("a map failed").iter();
        let entries = entries.map(|(key, value)| (decode_key(key), number_of(value)));
        assert!(entries.eq(self.copy.clone()), "a watcher's copy differs from its map");
    }
}
