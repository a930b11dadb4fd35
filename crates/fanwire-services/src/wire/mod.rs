//! The messages of requests and live objects (wire format, "Direct messages", "Requests" and "Live
//! objects"). They are built from the protocol's field encodings, and use nothing else of this
//! crate.

mod direct;
mod map;
mod replica;
mod request;

use fanwire_proto::wire::field::{Field, Malformed, Varint, read_varint, take};

pub use self::direct::DirectMessage;
pub use self::map::{EntryVersion, LAST_TICK, MapUpdate, SnapshotEntry};
pub use self::replica::{
    Fingerprint, Health, LoggedUpdate, ReplicaDigest, ReplicaMessage, SyncMode, SyncRequest,
    SyncResponse, SyncScope, VersionEntry, WriterId,
};
pub use self::request::RequestMessage;

/// The most bytes that a published request or update adds to the application's data.
pub const MAX_HEADER: usize = 20;

fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let len = usize::try_from(read_varint(input)?).map_err(|_| Malformed)?;
    take(input, len)
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    Varint(bytes.len() as u64).write(out);
    out.extend_from_slice(bytes);
}
