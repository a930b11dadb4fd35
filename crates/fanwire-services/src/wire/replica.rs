//! What the members of a live object tell each other.

use std::collections::BTreeMap;

use fanwire_proto::NodeId;
use fanwire_proto::wire::field::{
    COUNT_LIMIT, Field, Flags, Malformed, Varint, put, read, read_varint,
};
use fanwire_proto::wire::read_topic;

use super::{read_bytes, write_bytes};

/// No member remembers more writers than this.
const MAX_VERSION_ENTRIES: u64 = 8192;

/// One node's unbroken series of updates to an object, which are numbered from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriterId {
    pub node: NodeId,
    /// How many messages the node had published on the object's topic before the series began.
    pub epoch: u64,
}

impl Field<'_> for WriterId {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { node: read(input)?, epoch: read_varint(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.node, Varint(self.epoch));
    }
}

/// An entry of a version vector: how many of one writer's updates a member has applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VersionEntry {
    pub writer: WriterId,
    pub count: u64,
    /// The writer has been quiet for so long that other members may have forgotten it.
    pub dormant: bool,
}

impl VersionEntry {
    /// Each writer's count, for look-up.
    pub(crate) fn counts(versions: &[Self]) -> BTreeMap<WriterId, u64> {
        versions.iter().map(|entry| (entry.writer, entry.count)).collect()
    }
}

impl Field<'_> for VersionEntry {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (writer, count, Flags([dormant])) = (read(input)?, read_varint(input)?, read(input)?);
        Ok(Self { writer, count, dormant })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.writer, Varint(self.count), Flags([self.dormant]));
    }
}

/// Equal for members whose states are equal. Its order decides between states that cannot merge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint {
    /// How many updates have gone into the state; 0 for a map.
    pub updates: u64,
    pub checksum: u64,
}

/// What other members need to know of a member in order to judge their own status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Grows whenever another field changes, since a report and a sync response can overtake each
    /// other.
    pub revision: u64,
    /// How many members this member has lost touch with, or [`Health::HAS_LOST_UPDATES`].
    pub missing: u64,
    /// The member's state began on a node that could not look for members.
    pub provisional: bool,
    /// The state is provisional, and the member's own node has yet to look for members.
    pub searching: bool,
}

impl Health {
    /// The member knows of updates that no member can supply. As a count of missing members, this
    /// outnumbers those in touch, and so makes them stale too.
    pub const HAS_LOST_UPDATES: u64 = u32::MAX as u64;
}

/// A description of a replica, from which another member can tell what each of the two lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReplicaDigest {
    pub fingerprint: Fingerprint,
    /// A map's hybrid clock; 0 for any other object.
    pub clock: u64,
    pub health: Health,
    /// The version vector, in order of last change.
    pub versions: Vec<VersionEntry>,
}

impl Field<'_> for ReplicaDigest {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let fingerprint = Fingerprint { updates: read_varint(input)?, checksum: read(input)? };
        let (clock, revision, missing) = (read_varint(input)?, read(input)?, read_varint(input)?);
        let Flags([provisional, searching]) = read(input)?;
        let health = Health { revision, missing, provisional, searching };
        let len = read_varint(input)?;
        if len > MAX_VERSION_ENTRIES {
            return Err(Malformed);
        }
        let versions = (0..len).map(|_| read(input)).collect::<Result<_, _>>()?;
        Ok(Self { fingerprint, clock, health, versions })
    }

    fn write(&self, out: &mut Vec<u8>) {
        let Fingerprint { updates, checksum } = self.fingerprint;
        put!(out; Varint(updates.min(COUNT_LIMIT - 1)), checksum, Varint(self.clock));
        let Health { revision, missing, provisional, searching } = self.health;
        put!(out; revision, Varint(missing), Flags([provisional, searching]));
        Varint(self.versions.len() as u64).write(out);
        self.versions.iter().for_each(|entry| entry.write(out));
    }
}

/// What a member publishes on one of its object's two topics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaMessage<'a> {
    Update {
        epoch: u64,
        seq: u64,
        data: &'a [u8],
    },
    /// The digest lists only the version entries that have changed since the sender's last report.
    Report(ReplicaDigest),
}

impl<'a> ReplicaMessage<'a> {
    /// The most bytes that an `Update` adds to its data: the kind and two varints.
    pub const MAX_UPDATE_HEADER: usize = 1 + 10 + 10;

    pub fn decode(mut data: &'a [u8]) -> Result<Self, Malformed> {
        let input = &mut data;
        match read(input)? {
            1u8 => Ok(Self::Update { epoch: read_varint(input)?, seq: read_varint(input)?, data }),
            2 => read(input).map(Self::Report),
            _ => Err(Malformed),
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Update { epoch, seq, data } => {
                put!(out; 1u8, Varint(*epoch), Varint(*seq));
                out.extend_from_slice(data);
            }
            Self::Report(digest) => put!(out; 2u8, digest),
        }
    }
}

/// What a sync request asks for. A later variant asks for more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SyncScope {
    /// The updates that the requester lacks, if the log still has them all.
    Log = 1,
    /// Those updates, or else a snapshot.
    LogOrSnapshot = 2,
    /// A snapshot, since the requester has no state.
    Snapshot = 3,
}

impl Field<'_> for SyncScope {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (code, scopes) = (read::<u8>(input)?, [Self::Log, Self::LogOrSnapshot, Self::Snapshot]);
        scopes.into_iter().find(|scope| *scope as u8 == code).ok_or(Malformed)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }
}

/// What the body of a sync response holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncMode {
    /// Any number of [`LoggedUpdate`]s.
    Updates = 1,
    Snapshot = 2,
    /// Nothing, since the sender has no state either.
    NoState = 3,
    /// The same, but the sender will create the object if no member has it.
    WillCreate = 4,
    /// Nothing, since the snapshot is too large to send.
    TooLarge = 5,
}

impl SyncMode {
    /// Whether the sender of the response has a state.
    pub fn has_state(self) -> bool {
        !matches!(self, Self::NoState | Self::WillCreate)
    }
}

impl Field<'_> for SyncMode {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let code: u8 = read(input)?;
        let modes =
            [Self::Updates, Self::Snapshot, Self::NoState, Self::WillCreate, Self::TooLarge];
        modes.into_iter().find(|mode| *mode as u8 == code).ok_or(Malformed)
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }
}

/// Asks one member for what the sender's digest lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncRequest<'a> {
    /// The object's topic of updates.
    pub topic: &'a str,
    pub serial: u64,
    pub scope: SyncScope,
    pub digest: ReplicaDigest,
    /// The sender can read the versions of a map's entries. The flag is a trailing field, which is
    /// left out when it is false.
    pub wants_versions: bool,
}

impl<'a> Field<'a> for SyncRequest<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (topic, serial) = (read_topic(input)?, read(input)?);
        let (scope, digest) = (read(input)?, read(input)?);
        let wants_versions = matches!(read(input), Ok(Flags([true])));
        Ok(Self { topic, serial, scope, digest, wants_versions })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.topic, self.serial, self.scope, self.digest);
        if self.wants_versions {
            Flags([true]).write(out);
        }
    }
}

/// Echoes the topic, serial and scope of a [`SyncRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyncResponse<'a> {
    pub topic: &'a str,
    pub serial: u64,
    pub scope: SyncScope,
    /// The digest of the member that responds, at the moment when it made the body.
    pub digest: ReplicaDigest,
    pub mode: SyncMode,
    pub body: &'a [u8],
}

impl<'a> SyncResponse<'a> {
    pub fn to(
        request: &SyncRequest<'a>,
        digest: ReplicaDigest,
        mode: SyncMode,
        body: &'a [u8],
    ) -> Self {
        let SyncRequest { topic, serial, scope, .. } = *request;
        Self { topic, serial, scope, digest, mode, body }
    }
}

/// An update with its writer, as any member can pass it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoggedUpdate<'a> {
    pub writer: WriterId,
    pub seq: u64,
    pub data: &'a [u8],
}

impl<'a> LoggedUpdate<'a> {
    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        Ok(Self { writer: read(input)?, seq: read_varint(input)?, data: read_bytes(input)? })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.writer, Varint(self.seq));
        write_bytes(self.data, out);
    }
}
