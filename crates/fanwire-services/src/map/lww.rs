//! A map in which the last writer wins, by a hybrid clock and then by node id.
//!
//! A removal leaves a tombstone, which beats older writes that arrive later. Tombstones cannot be
//! kept for ever, so a merge also uses the version vectors, as an observed-remove set does: if a
//! member has seen the update that wrote a value and does not hold that value, something has beaten
//! it. The merge then drops the value, whichever side holds it, and a removed key stays removed.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU64;
use std::ops::Bound;
use std::time::Duration;

use fanwire_proto::{NodeId, Time};

use super::clock::HybridClock;
use super::watch::{Change, WatchId, Watches};
use crate::base::error::{ReplicaError, ServiceError, try_box};
use crate::base::hash::{hash, mix};
use crate::wire::{EntryVersion, MapUpdate, SnapshotEntry, WriterId};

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
    /// `None` for a tombstone, and for a value from a snapshot that gave no version.
    version: Option<EntryVersion>,
}

/// How many of each writer's updates the two sides of a merge have seen.
pub(crate) struct CausalContext<'a> {
    /// The member that made the snapshot.
    pub sender: NodeId,
    pub local_count: &'a dyn Fn(WriterId) -> u64,
    pub sender_count: &'a dyn Fn(WriterId) -> u64,
}

/// Whether a member with these counts is known to have seen the update that wrote an entry.
fn has_seen(count: &dyn Fn(WriterId) -> u64, node: NodeId, version: Option<EntryVersion>) -> bool {
    version.is_some_and(|EntryVersion { epoch, seq }| count(WriterId { node, epoch }) >= seq.get())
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

    /// Encodes, in at most `max_len` bytes, an update that beats every one that this member has
    /// seen.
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

    /// Applies a writer's update `seq`. A malformed update is skipped, as it is by every member.
    pub(crate) fn apply(
        &mut self,
        now: Time,
        WriterId { node, epoch }: WriterId,
        seq: u64,
        mut update: &[u8],
    ) -> Result<(), ReplicaError> {
        let Ok(update) = MapUpdate::read(&mut update) else { return Ok(()) };
        let version = NonZeroU64::new(seq).map(|seq| EntryVersion { epoch, seq });
        let time_to_live = self.tombstone_lifetime;
        self.insert(now, SnapshotEntry { writer: node, update, time_to_live, version })?;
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
        let SnapshotEntry {
            writer,
            update: MapUpdate { clock, key, value },
            time_to_live,
            version,
        } = entry;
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
        let entry =
            MapEntry { clock, writer, value: own_value, expires, version: value.and(version) };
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

    /// Drops expired tombstones, but only until the rest fit in their room: a write that the
    /// removal should beat may arrive after any length of time.
    pub(crate) fn purge_tombstones(&mut self, now: Time) {
        while self.tombstone_bytes > self.tombstone_room()
            && self.tombstones.first().is_some_and(|(expires, ..)| *expires <= now)
            && let Some((.., key)) = self.tombstones.pop_first()
        {
            self.remove(&key);
        }
    }

    /// Returns `None` if the allocator refuses.
    pub(crate) fn snapshot(&self, now: Time, with_versions: bool) -> Option<Vec<u8>> {
        // The clock is included, since the entry with the highest timestamp may have been purged.
        let mut out = self.clock.read(now).to_le_bytes().to_vec();
        // Each entry counts for more in `bytes` than its encoding takes.
        out.try_reserve_exact(self.bytes).ok()?;
        for (key, MapEntry { clock, writer, value, expires, version }) in &self.entries {
            let update = MapUpdate { clock: *clock, key, value: value.as_deref() };
            let (time_to_live, version) = (*expires - now, version.filter(|_| with_versions));
            SnapshotEntry { writer: *writer, update, time_to_live, version }.write(&mut out);
        }
        Some(out)
    }

    pub(crate) fn merge(
        &mut self,
        now: Time,
        snapshot: &[u8],
        context: &CausalContext<'_>,
    ) -> Result<(), ReplicaError> {
        let malformed = || ReplicaError::Broken("a snapshot was malformed".into());
        let (clock, mut rest) = snapshot.split_first_chunk().ok_or_else(malformed)?;
        self.clock.observe(now, u64::from_le_bytes(*clock));
        let mut previous = None;
        while !rest.is_empty() {
            let entry = SnapshotEntry::read(&mut rest).ok();
            let entry = entry.filter(|it| previous < Some(it.update.key)).ok_or_else(malformed)?;
            self.drop_removed_between(previous, Some(entry.update.key), context)?;
            self.merge_entry(now, entry, context)?;
            previous = Some(entry.update.key);
            // Up to half of the bytes may be old entries that the rest of the snapshot removes.
            self.check_size(self.bytes / 2)?;
        }
        self.drop_removed_between(previous, None, context)?;
        self.check_size(self.bytes)
    }

    fn merge_entry(
        &mut self,
        now: Time,
        theirs: SnapshotEntry<'_>,
        context: &CausalContext<'_>,
    ) -> Result<(), ReplicaError> {
        let (key, stamp) = (theirs.update.key, (theirs.update.clock, theirs.writer));
        let ours = self.entries.get(key);
        if ours.is_some_and(|ours| (ours.clock, ours.writer) == stamp) {
            return self.insert(now, theirs);
        }
        let is_theirs_beaten = has_seen(context.local_count, theirs.writer, theirs.version);
        // If their entry replaces ours anyway, the watchers need to hear only of that.
        if ours.is_some_and(|ours| {
            has_seen(context.sender_count, ours.writer, ours.version)
                && (is_theirs_beaten || (ours.clock, ours.writer) > stamp)
        }) {
            self.drop_value(key, context.sender);
        }
        if is_theirs_beaten { Ok(()) } else { self.insert(now, theirs) }
    }

    /// The snapshot has no key strictly between `after` and `before`. Drops the values there that
    /// its sender has seen, since the sender must have removed them.
    fn drop_removed_between(
        &mut self,
        after: Option<&[u8]>,
        before: Option<&[u8]>,
        context: &CausalContext<'_>,
    ) -> Result<(), ReplicaError> {
        let mut dropped: Option<Box<[u8]>> = None;
        loop {
            let range = (exclusive(dropped.as_deref().or(after)), exclusive(before));
            let mut gap = self.entries.range::<[u8], _>(range);
            let found = gap.find(|(_, it)| has_seen(context.sender_count, it.writer, it.version));
            let Some((key, _)) = found else { return Ok(()) };
            let key = dropped.insert(try_box(key)?);
            self.drop_value(key, context.sender);
        }
    }

    fn drop_value(&mut self, key: &[u8], sender: NodeId) {
        self.remove(key);
        self.watches.on_write(key, None, sender);
    }

    pub(crate) fn next_change(&mut self, watch: WatchId) -> Result<Option<Change>, ServiceError> {
        self.watches.next(watch, |after| {
            let mut rest = self.entries.range::<[u8], _>((exclusive(after), Bound::Unbounded));
            rest.find_map(|(key, entry)| Some((&**key, entry.value.as_deref()?, entry.writer)))
        })
    }
}

fn exclusive(key: Option<&[u8]>) -> Bound<&[u8]> {
    key.map_or(Bound::Unbounded, Bound::Excluded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MEMORY: usize = 16_000;

    /// A map with a version vector, whose tombstones expire at once.
    struct Member {
        writer: WriterId,
        map: LwwMap,
        counts: BTreeMap<WriterId, u64>,
    }

    impl Member {
        fn new(node: u64) -> Self {
            Self {
                writer: WriterId { node: node.into(), epoch: 0 },
                map: LwwMap { memory: MEMORY, ..LwwMap::new(Duration::ZERO) },
                counts: BTreeMap::new(),
            }
        }

        fn count(&self, writer: WriterId) -> u64 {
            self.counts.get(&writer).copied().unwrap_or(0)
        }

        fn encode(&self, key: u8, value: Option<&[u8]>) -> Vec<u8> {
            self.map.encode_write(Time::ZERO, &[key], value, MEMORY).unwrap()
        }

        fn apply(&mut self, update: &[u8]) -> Result<(), ReplicaError> {
            let count = self.counts.entry(self.writer).or_default();
            *count += 1;
            self.map.apply(Time::ZERO, self.writer, *count, update)
        }

        fn write(&mut self, key: u8, value: Option<&[u8]>) {
            self.apply(&self.encode(key, value)).unwrap();
        }

        fn purge_all(&mut self) {
            self.map.memory = 0;
            self.map.purge_tombstones(Time::ZERO);
            self.map.memory = MEMORY;
        }

        fn merge(&mut self, other: &Self) {
            let counts = self.counts.clone();
            let context = CausalContext {
                sender: other.writer.node,
                local_count: &|writer| counts.get(&writer).copied().unwrap_or(0),
                sender_count: &|writer| other.count(writer),
            };
            let snapshot = other.map.snapshot(Time::ZERO, true).unwrap();
            self.map.merge(Time::ZERO, &snapshot, &context).unwrap();
            for (&writer, &count) in &other.counts {
                self.counts.insert(writer, count.max(self.count(writer)));
            }
        }
    }

    #[test]
    fn members_that_fill_a_map_at_the_same_time_keep_it_within_a_margin() {
        let mut member = Member::new(1);
        member.write(0, Some(&[0; MEMORY - 2000]));
        let updates = [1, 2, 3].map(|key| member.encode(key, Some(&[0; 1500])));
        assert_eq!(updates.map(|update| member.apply(&update).is_ok()), [true, true, false]);
    }

    #[test]
    fn a_snapshot_fits_if_its_later_removals_make_room_for_its_earlier_entries() {
        let [mut behind, mut ahead] = [1, 2].map(Member::new);
        ahead.write(9, Some(&[0; 15_000]));
        behind.merge(&ahead);
        ahead.write(9, None);
        ahead.write(0, Some(&[0; 15_000]));
        behind.merge(&ahead);
        assert!(behind.map.iter().eq(ahead.map.iter()));
    }

    #[test]
    fn expired_tombstones_never_fill_a_map_however_much_memory_the_node_has() {
        let map = LwwMap { memory: usize::MAX, ..LwwMap::new(Duration::ZERO) };
        assert_eq!(map.tombstone_room(), 8 << 20);
    }

    #[test]
    fn a_snapshot_whose_keys_are_out_of_order_is_refused() {
        let mut member = Member::new(1);
        member.write(1, Some(b"v"));
        let mut snapshot = member.map.snapshot(Time::ZERO, true).unwrap();
        snapshot.extend_from_within(8..);
        let context = CausalContext { sender: 1.into(), local_count: &|_| 0, sender_count: &|_| 0 };
        assert!(member.map.merge(Time::ZERO, &snapshot, &context).is_err());
    }

    proptest! {
        /// Each step is a member's write, removal, purge, or merge of another member's snapshot.
        #[test]
        fn whatever_is_purged_members_converge_lose_no_winning_write_and_revive_no_value(
            steps in prop::collection::vec((0..3usize, 0..5u8, 0..3u8), 0..60),
        ) {
            let mut members = [1, 2, 3].map(Member::new);
            // For each key, the rank and value of its winning write. For each member, the values
            // that it has held and lost.
            let mut winners = BTreeMap::new();
            let mut lost: [BTreeSet<Vec<u8>>; 3] = Default::default();
            let values = |it: &Member| -> BTreeSet<_> { it.map.iter().map(|(_, v)| v.to_vec()).collect() };
            let all_pairs = (0..18).map(|pair| (pair / 3 % 3, 4, pair as u8 % 3));
            for (number, (index, action, arg)) in steps.into_iter().chain(all_pairs).enumerate() {
                let before = values(&members[index]);
                match action {
                    0 | 1 => {
                        let value = (action == 0).then(|| vec![number as u8]);
                        members[index].write(arg, value.as_deref());
                        let entry = &members[index].map.entries[&[arg][..]];
                        let write = Some((entry.clock, entry.writer, value));
                        let winner: &mut Option<_> = winners.entry(arg).or_default();
                        *winner = winner.take().max(write);
                    }
                    2 => members[index].purge_all(),
                    _ => {
                        if let Ok([member, other]) = members.get_disjoint_mut([index, arg.into()]) {
                            member.merge(other);
                        }
                    }
                }
                let after = values(&members[index]);
                prop_assert!(after.is_disjoint(&lost[index]), "a value came back at step {}", number);
                lost[index].extend(before.difference(&after).cloned());
            }
            for member in &members {
                prop_assert!(member.map.iter().eq(members[0].map.iter()));
            }
            for (key, winner) in winners {
                if let Some((.., Some(value))) = winner {
                    prop_assert_eq!(members[0].map.get(&[key]), Some(&value[..]));
                }
            }
        }
    }
}
