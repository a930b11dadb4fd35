//! A map's updates, and the entries of its snapshots.

use std::num::NonZeroU64;
use std::time::Duration;

use fanwire_proto::NodeId;
use fanwire_proto::wire::field::{
    COUNT_LIMIT, Field, Flags, Malformed, Varint, put, read, read_varint,
};

use super::{read_bytes, write_bytes};

/// The highest value of a map's clock.
pub const LAST_TICK: u64 = COUNT_LIMIT - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapUpdate<'a> {
    pub clock: u64,
    pub key: &'a [u8],
    /// `None` removes the key.
    pub value: Option<&'a [u8]>,
}

impl<'a> MapUpdate<'a> {
    /// The most bytes that an update adds to its key and value: the clock, flags and two lengths.
    pub const OVERHEAD: usize = 9 + 1 + 5 + 5;

    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        Self::read_flagged(input).map(|(update, _)| update)
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.write_flagged(false, out);
    }

    /// Also returns the flag `has_version`, which has a meaning only in a snapshot.
    fn read_flagged(input: &mut &'a [u8]) -> Result<(Self, bool), Malformed> {
        let (clock, Flags([removes, has_version])) = (read_varint(input)?, read(input)?);
        let key = read_bytes(input)?;
        let value = (!removes).then(|| read_bytes(input)).transpose()?;
        Ok((Self { clock, key, value }, has_version))
    }

    fn write_flagged(&self, has_version: bool, out: &mut Vec<u8>) {
        put!(out; Varint(self.clock), Flags([self.value.is_none(), has_version]));
        write_bytes(self.key, out);
        self.value.into_iter().for_each(|value| write_bytes(value, out));
    }
}

/// Which of its node's updates wrote an entry. A version vector tells whether a member has seen it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryVersion {
    pub epoch: u64,
    pub seq: NonZeroU64,
}

impl Field<'_> for EntryVersion {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (epoch, seq) = (read_varint(input)?, read_varint(input)?);
        Ok(Self { epoch, seq: NonZeroU64::new(seq).ok_or(Malformed)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; Varint(self.epoch), Varint(self.seq.get()));
    }
}

/// One key of a snapshot, with the update that last wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotEntry<'a> {
    pub writer: NodeId,
    pub update: MapUpdate<'a>,
    /// How much longer a tombstone is kept. An entry with a value has no such field on the wire.
    pub time_to_live: Duration,
    /// Sent only for a value, and only if the sync request
    /// [asks](super::SyncRequest::wants_versions).
    pub version: Option<EntryVersion>,
}

impl<'a> SnapshotEntry<'a> {
    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (writer, (update, has_version)) = (read(input)?, MapUpdate::read_flagged(input)?);
        let time_to_live = if update.value.is_none() { read(input)? } else { Duration::ZERO };
        let version = has_version.then(|| read(input)).transpose()?;
        Ok(Self { writer, update, time_to_live, version })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.writer.write(out);
        self.update.write_flagged(self.version.is_some(), out);
        if self.update.value.is_none() {
            self.time_to_live.write(out);
        }
        self.version.iter().for_each(|version| version.write(out));
    }
}
