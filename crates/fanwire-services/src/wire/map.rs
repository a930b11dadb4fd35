//! A map's updates, and the entries of its snapshots.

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
        let (clock, Flags([removes])) = (read_varint(input)?, read(input)?);
        let key = read_bytes(input)?;
        Ok(Self { clock, key, value: (!removes).then(|| read_bytes(input)).transpose()? })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put!(out; Varint(self.clock), Flags([self.value.is_none()]));
        write_bytes(self.key, out);
        self.value.into_iter().for_each(|value| write_bytes(value, out));
    }
}

/// One key of a snapshot, with the update that last wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotEntry<'a> {
    pub writer: NodeId,
    pub update: MapUpdate<'a>,
    /// How much longer a tombstone is kept. An entry with a value has no such field on the wire.
    pub time_to_live: Duration,
}

impl<'a> SnapshotEntry<'a> {
    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (writer, update) = (read(input)?, MapUpdate::read(input)?);
        let time_to_live = if update.value.is_none() { read(input)? } else { Duration::ZERO };
        Ok(Self { writer, update, time_to_live })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.writer.write(out);
        self.update.write(out);
        if self.update.value.is_none() {
            self.time_to_live.write(out);
        }
    }
}
