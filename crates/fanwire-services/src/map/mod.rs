//! A map in which the last writer wins, by a hybrid clock and then by node id.

mod clock;
pub(crate) mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use self::clock::HybridClock;
use self::watch::{Change, WatchId, Watches};
use crate::ServiceError;
use crate::objects::{Status, hash, mix, no_memory};
use crate::wire::{Assignment, SnapshotEntry};
use fanwire_proto::NodeId;
use fanwire_proto::Time;
use fanwire_proto::try_copy;

/// The bytes beyond which a member adds nothing to a map, whatever its `memory`.
pub(crate) const CAPACITY: usize = 512 << 20;

/// What an entry is counted as, beside its key and value.
const OVERHEAD: usize = 96;

#[derive(Debug)]
struct Entry {
    clock: u64,
    writer: NodeId,
    /// `None` for a tombstone.
    value: Option<Box<[u8]>>,
    /// Until when a tombstone is sure to be kept.
    expires: Time,
}

impl Entry {
    /// A node that binds again may use a time twice, so the value settles what is left.
    fn rank(&self) -> (u64, NodeId, Option<&[u8]>) {
        (self.clock, self.writer, self.value.as_deref())
    }

    fn footprint(&self, key: &[u8]) -> usize {
        OVERHEAD + key.len() + self.value.as_ref().map_or(0, |value| value.len())
    }

    /// Tombstones add nothing, as each member forgets them in its own time.
    fn digest(&self, key: &[u8]) -> u64 {
        let stamp = mix(self.clock) ^ u64::from(self.writer);
        self.value.as_ref().map_or(0, |value| hash(hash(stamp, key), value))
    }
}

#[derive(Debug)]
pub struct LwwMap {
    entries: BTreeMap<Box<[u8]>, Entry>,
    /// Each key after its expiry and the time of its removal.
    tombstones: BTreeSet<(Time, u64, Box<[u8]>)>,
    tombstone_bytes: usize,
    tombstone_life: Duration,
    pub(crate) clock: HybridClock,
    bytes: usize,
    /// The node's setting `memory`, once the map is bound.
    pub(crate) memory: usize,
    digest: u64,
    watches: Watches,
}

impl LwwMap {
    pub fn new(tombstone_life: Duration) -> Self {
        let (entries, tombstones, tombstone_bytes, clock, watches) = Default::default();
        let (bytes, memory, digest) = (0, CAPACITY, 0);
        Self {
            entries,
            tombstones,
            tombstone_bytes,
            tombstone_life,
            clock,
            bytes,
            memory,
            digest,
            watches,
        }
    }

    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.entries.get(key)?.value.as_deref()
    }

    pub fn len(&self) -> usize {
        self.entries.len() - self.tombstones.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn tombstones(&self) -> usize {
        self.tombstones.len()
    }

    /// In order of key.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries.iter().filter_map(|(key, entry)| Some((&**key, entry.value.as_deref()?)))
    }

    pub(crate) fn digest(&self) -> u64 {
        self.digest
    }

    /// `wall` is the time since 1970.
    pub(crate) fn observe_wall(&mut self, now: Time, wall: Duration) {
        self.clock.observe_wall(now, wall);
    }

    /// An update that beats every one that this member has seen, in at most `room` bytes.
    pub(crate) fn prepare(
        &self,
        now: Time,
        (key, value): (&[u8], Option<&[u8]>),
        room: usize,
    ) -> Result<Vec<u8>, ServiceError> {
        let (size, limit) = (key.len() + value.map_or(0, <[u8]>::len), room - Assignment::OVERHEAD);
        if size > limit {
            return Err(ServiceError::TooLarge { size, limit });
        }
        let freed = self.entries.get(key).map_or(0, |entry| entry.footprint(key));
        let limit = self.memory.min(CAPACITY);
        if size + OVERHEAD > freed && self.bytes - freed + size + OVERHEAD > limit {
            return Err(ServiceError::MapFull { limit });
        }
        let mut update = Vec::new();
        update
            .try_reserve_exact(size + Assignment::OVERHEAD)
            .or(Err(ServiceError::NoMemory { size }))?;
        Assignment { clock: self.clock.next(now), key, value }.write(&mut update);
        Ok(update)
    }

    /// One that is malformed is skipped, as it is by every member.
    pub(crate) fn apply(
        &mut self,
        now: Time,
        writer: NodeId,
        mut update: &[u8],
    ) -> Result<(), String> {
        let Ok(assignment) = Assignment::read(&mut update) else { return Ok(()) };
        self.put(now, SnapshotEntry { writer, assignment, life: self.tombstone_life })?;
        self.check_size(self.bytes)
    }

    /// The margin is for members that fill the map at the same time, which must not all fail.
    fn check_size(&self, bytes: usize) -> Result<(), String> {
        let memory = self.memory;
        if bytes > memory.saturating_add(memory / 8) {
            return Err(format!(
                "the map has outgrown the setting `memory` of {memory} bytes; raise it"
            ));
        }
        Ok(())
    }

    fn put(&mut self, now: Time, stored: SnapshotEntry<'_>) -> Result<(), String> {
        let SnapshotEntry { writer, assignment: Assignment { clock, key, value }, life } = stored;
        self.clock.observe(now, clock);
        if self.entries.get(key).is_some_and(|old| old.rank() >= (clock, writer, value)) {
            return Ok(());
        }
        let copy =
            |bytes: &[u8]| try_copy(bytes).map(Box::from).ok_or_else(|| no_memory(bytes.len()));
        let (own_key, own_value) = (copy(key)?, value.map(copy).transpose()?);
        let removed_key = value.is_none().then(|| copy(key)).transpose()?;
        let old = self.take(key);
        if value.is_some() || old.is_some_and(|old| old.value.is_some()) {
            self.watches.on_write(key, value, writer);
        }
        let expires = now + life.min(self.tombstone_life);
        let entry = Entry { clock, writer, value: own_value, expires };
        if let Some(removed_key) = removed_key {
            self.tombstones.insert((expires, clock, removed_key));
            self.tombstone_bytes += entry.footprint(key);
        }
        self.bytes += entry.footprint(key);
        self.digest = self.digest.wrapping_add(entry.digest(key));
        self.entries.insert(own_key, entry);
        Ok(())
    }

    fn take(&mut self, key: &[u8]) -> Option<Entry> {
        let (key, entry) = self.entries.remove_entry(key)?;
        self.bytes -= entry.footprint(&key);
        self.digest = self.digest.wrapping_sub(entry.digest(&key));
        if entry.value.is_none() {
            self.tombstone_bytes -= entry.footprint(&key);
            self.tombstones.remove(&(entry.expires, entry.clock, key));
        }
        Some(entry)
    }

    /// Forgets the tombstones whose time is up, but only until the rest fit in `room` bytes. A
    /// member that holds a removed key may come back after any length of time.
    pub(crate) fn bury(&mut self, now: Time, room: usize) {
        while self.tombstone_bytes > room
            && self.tombstones.first().is_some_and(|(at, ..)| *at <= now)
            && let Some((.., key)) = self.tombstones.pop_first()
        {
            self.take(&key);
        }
    }

    /// The clock goes first, as the entry that had the highest time may have been forgotten.
    /// `None` if the allocator refuses.
    pub(crate) fn snapshot(&self, now: Time) -> Option<Vec<u8>> {
        let mut out = self.clock.read(now).to_le_bytes().to_vec();
        // An entry is counted as more than it takes here.
        out.try_reserve_exact(self.bytes).ok()?;
        for (key, Entry { clock, writer, value, expires }) in &self.entries {
            let assignment = Assignment { clock: *clock, key, value: value.as_deref() };
            SnapshotEntry { writer: *writer, assignment, life: *expires - now }.write(&mut out);
        }
        Some(out)
    }

    pub(crate) fn merge(&mut self, now: Time, snapshot: &[u8]) -> Result<(), String> {
        const MALFORMED: &str = "a snapshot was malformed";
        let (clock, mut rest) = snapshot.split_first_chunk().ok_or(MALFORMED)?;
        self.clock.observe(now, u64::from_le_bytes(*clock));
        while !rest.is_empty() {
            self.put(now, SnapshotEntry::read(&mut rest).or(Err(MALFORMED))?)?;
            // Up to half may be old entries that the rest of the snapshot removes.
            self.check_size(self.bytes / 2)?;
        }
        self.check_size(self.bytes)
    }

    pub(crate) fn set_status(&mut self, status: Status) {
        self.watches.on_status(status);
    }

    pub(crate) fn watch(&mut self) -> WatchId {
        self.watches.open()
    }

    pub(crate) fn unwatch(&mut self, watch: WatchId) {
        self.watches.close(watch);
    }

    pub(crate) fn has_change(&self, watch: WatchId) -> bool {
        self.watches.has_change(watch)
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.watches.has_changes()
    }

    pub(crate) fn next_change(&mut self, watch: WatchId) -> Result<Option<Change>, ServiceError> {
        self.watches.next(watch, |after| {
            let from = after.map_or(Bound::Unbounded, Bound::Excluded);
            let mut rest = self.entries.range::<[u8], _>((from, Bound::Unbounded));
            rest.find_map(|(key, entry)| Some((&**key, entry.value.as_deref()?, entry.writer)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY: usize = 16_000;

    fn small() -> LwwMap {
        LwwMap { memory: MEMORY, ..LwwMap::new(Duration::from_secs(1)) }
    }

    fn update(map: &LwwMap, key: u8, len: Option<usize>) -> Vec<u8> {
        let value = len.map(|len| vec![0; len]);
        map.prepare(Time::ZERO, (&[key], value.as_deref()), MEMORY).unwrap()
    }

    fn write(map: &mut LwwMap, key: u8, len: Option<usize>) {
        map.apply(Time::ZERO, NodeId::from(1), &update(map, key, len)).unwrap();
    }

    #[test]
    fn members_that_fill_a_map_at_the_same_time_keep_it_within_a_margin() {
        let mut map = small();
        write(&mut map, 0, Some(MEMORY - 2000));
        let updates = [1, 2, 3].map(|key| update(&map, key, Some(1500)));
        let results = updates.map(|update| map.apply(Time::ZERO, NodeId::from(2), &update));
        assert_eq!(results.map(|result| result.is_ok()), [true, true, false]);
    }

    #[test]
    fn a_snapshot_fits_if_its_later_removals_make_room_for_its_earlier_entries() {
        let [mut behind, mut ahead] = [small(), small()];
        [&mut behind, &mut ahead].into_iter().for_each(|map| write(map, 9, Some(15_000)));
        write(&mut ahead, 9, None);
        write(&mut ahead, 0, Some(15_000));
        behind.merge(Time::ZERO, &ahead.snapshot(Time::ZERO).unwrap()).unwrap();
        assert!(behind.iter().eq(ahead.iter()));
    }
}
