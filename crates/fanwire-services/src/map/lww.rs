//! A map in which the last writer wins, by a hybrid clock and then by node id.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use fanwire_proto::{NodeId, Time};

use super::clock::HybridClock;
use super::watch::{Change, WatchId, Watches};
use crate::base::error::{ReplicaError, ServiceError, try_box};
use crate::base::hash::{hash, mix};
use crate::wire::{MapUpdate, SnapshotEntry};

/// The bytes beyond which a member adds nothing to a map, whatever its `memory`.
const MAX_BYTES: usize = 512 << 20;

/// The bytes that an entry counts for, beyond its key and value.
const OVERHEAD: usize = 96;

#[derive(Debug)]
struct MapEntry {
    clock: u64,
    writer: NodeId,
    /// `None` for a tombstone.
    value: Option<Box<[u8]>>,
    /// Until when a tombstone is sure to be kept.
    expires: Time,
}

impl MapEntry {
    /// The higher rank wins. A node that binds again may repeat a timestamp, so the value breaks
    /// the last ties.
    fn rank(&self) -> (u64, NodeId, Option<&[u8]>) {
        (self.clock, self.writer, self.value.as_deref())
    }

    fn footprint(&self, key: &[u8]) -> usize {
        OVERHEAD + key.len() + self.value.as_ref().map_or(0, |value| value.len())
    }

    /// A tombstone adds nothing to the checksum, since each member drops it in its own time.
    fn checksum(&self, key: &[u8]) -> u64 {
        let stamp = mix(self.clock) ^ u64::from(self.writer);
        self.value.as_ref().map_or(0, |value| hash(hash(stamp, key), value))
    }
}

#[derive(Debug)]
pub struct LwwMap {
    pub(crate) clock: HybridClock,
    pub(crate) watches: Watches,
    entries: BTreeMap<Box<[u8]>, MapEntry>,
    /// The expiry, timestamp and key of each tombstone in `entries`.
    tombstones: BTreeSet<(Time, u64, Box<[u8]>)>,
    tombstone_bytes: usize,
    tombstone_lifetime: Duration,
    bytes: usize,
    /// The node's setting `memory`, once the map is bound.
    pub(crate) memory: usize,
    /// The wrapping sum of the entries' checksums.
    checksum: u64,
}

impl LwwMap {
    pub fn new(tombstone_lifetime: Duration) -> Self {
        Self {
            clock: HybridClock::default(),
            watches: Watches::default(),
            entries: BTreeMap::new(),
            tombstones: BTreeSet::new(),
            tombstone_bytes: 0,
            tombstone_lifetime,
            bytes: 0,
            memory: MAX_BYTES,
            checksum: 0,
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

    /// The keys and their values, in order of key.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.entries.iter().filter_map(|(key, entry)| Some((&**key, entry.value.as_deref()?)))
    }

    pub(crate) fn checksum(&self) -> u64 {
        self.checksum
    }

    /// Encodes, in at most `max_len` bytes, an update that beats every one that this member has seen.
    pub(crate) fn encode_write(
        &self,
        now: Time,
        key: &[u8],
        value: Option<&[u8]>,
        max_len: usize,
    ) -> Result<Vec<u8>, ServiceError> {
        let (size, limit) =
            (key.len() + value.map_or(0, <[u8]>::len), max_len - MapUpdate::OVERHEAD);
        if size > limit {
            return Err(ServiceError::TooLarge { size, limit });
        }
        let freed = self.entries.get(key).map_or(0, |entry| entry.footprint(key));
        let limit = self.memory.min(MAX_BYTES);
        if size + OVERHEAD > freed && self.bytes - freed + size + OVERHEAD > limit {
            return Err(ServiceError::MapFull { limit });
        }
        let mut update = Vec::new();
        let reserved = update.try_reserve_exact(size + MapUpdate::OVERHEAD);
        reserved.or(Err(ServiceError::NoMemory { size }))?;
        MapUpdate { clock: self.clock.next(now), key, value }.write(&mut update);
        Ok(update)
    }

    /// A malformed update is skipped, as it is by every other member.
    pub(crate) fn apply(
        &mut self,
        now: Time,
        writer: NodeId,
        mut update: &[u8],
    ) -> Result<(), ReplicaError> {
        let Ok(update) = MapUpdate::read(&mut update) else { return Ok(()) };
        self.insert(now, SnapshotEntry { writer, update, time_to_live: self.tombstone_lifetime })?;
        self.check_size(self.bytes)
    }

    /// The margin of an eighth is for members that fill the map at the same time, which must not
    /// all fail.
    fn check_size(&self, bytes: usize) -> Result<(), ReplicaError> {
        let memory = self.memory;
        if bytes > memory.saturating_add(memory / 8) {
            return Err(ReplicaError::Broken(format!(
                "the map has outgrown the setting `memory` of {memory} bytes; raise it"
            )));
        }
        Ok(())
    }

    /// Stores an entry, unless the key's present entry outranks it.
    fn insert(&mut self, now: Time, entry: SnapshotEntry<'_>) -> Result<(), ReplicaError> {
        let SnapshotEntry { writer, update: MapUpdate { clock, key, value }, time_to_live } = entry;
        self.clock.observe(now, clock);
        if self.entries.get(key).is_some_and(|old| old.rank() >= (clock, writer, value)) {
            return Ok(());
        }
        let (own_key, own_value) = (try_box(key)?, value.map(try_box).transpose()?);
        let tombstone_key = value.is_none().then(|| try_box(key)).transpose()?;
        let old = self.remove(key);
        if value.is_some() || old.is_some_and(|old| old.value.is_some()) {
            self.watches.on_write(key, value, writer);
        }
        let expires = now + time_to_live.min(self.tombstone_lifetime);
        let entry = MapEntry { clock, writer, value: own_value, expires };
        if let Some(tombstone_key) = tombstone_key {
            self.tombstones.insert((expires, clock, tombstone_key));
            self.tombstone_bytes += entry.footprint(key);
        }
        self.bytes += entry.footprint(key);
        self.checksum = self.checksum.wrapping_add(entry.checksum(key));
        self.entries.insert(own_key, entry);
        Ok(())
    }

    /// Takes out a key's entry, and leaves no tombstone.
    fn remove(&mut self, key: &[u8]) -> Option<MapEntry> {
        let (key, entry) = self.entries.remove_entry(key)?;
        self.bytes -= entry.footprint(&key);
        self.checksum = self.checksum.wrapping_sub(entry.checksum(&key));
        if entry.value.is_none() {
            self.tombstone_bytes -= entry.footprint(&key);
            self.tombstones.remove(&(entry.expires, entry.clock, key));
        }
        Some(entry)
    }

    /// The bytes of tombstones that are kept even after they have expired.
    fn tombstone_room(&self) -> usize {
        self.memory.min(MAX_BYTES) / 64
    }

    /// Drops expired tombstones, but only until the rest fit in their room: a member that holds a
    /// removed key may come back after any length of time.
    pub(crate) fn purge_tombstones(&mut self, now: Time) {
        while self.tombstone_bytes > self.tombstone_room()
            && self.tombstones.first().is_some_and(|(expires, ..)| *expires <= now)
            && let Some((.., key)) = self.tombstones.pop_first()
        {
            self.remove(&key);
        }
    }

    /// Returns `None` if the allocator refuses.
    pub(crate) fn snapshot(&self, now: Time) -> Option<Vec<u8>> {
        // The clock is included, since the entry with the highest timestamp may have been purged.
        let mut out = self.clock.read(now).to_le_bytes().to_vec();
        // Each entry counts for more in `bytes` than its encoding takes.
        out.try_reserve_exact(self.bytes).ok()?;
        for (key, MapEntry { clock, writer, value, expires }) in &self.entries {
            let update = MapUpdate { clock: *clock, key, value: value.as_deref() };
            SnapshotEntry { writer: *writer, update, time_to_live: *expires - now }.write(&mut out);
        }
        Some(out)
    }

    pub(crate) fn merge(&mut self, now: Time, snapshot: &[u8]) -> Result<(), ReplicaError> {
        let malformed = || ReplicaError::Broken("a snapshot was malformed".into());
        let (clock, mut rest) = snapshot.split_first_chunk().ok_or_else(malformed)?;
        self.clock.observe(now, u64::from_le_bytes(*clock));
        while !rest.is_empty() {
            self.insert(now, SnapshotEntry::read(&mut rest).map_err(|_| malformed())?)?;
            // Up to half of the bytes may be old entries that the rest of the snapshot removes.
            self.check_size(self.bytes / 2)?;
        }
        self.check_size(self.bytes)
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
        map.encode_write(Time::ZERO, &[key], value.as_deref(), MEMORY).unwrap()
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

    #[test]
    fn expired_tombstones_never_fill_a_map_however_much_memory_the_node_has() {
        assert_eq!(LwwMap { memory: usize::MAX, ..small() }.tombstone_room(), 8 << 20);
    }
}
