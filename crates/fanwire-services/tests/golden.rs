//! Pins the messages of requests and live objects. The bytes were written from
//! `docs/internals/wire-format.md`, field by field.

use std::num::NonZeroU64;
use std::time::Duration;

use fanwire_proto::NodeId;
use fanwire_services::wire::*;
use proptest::prelude::*;

const DIGEST: &str = "07 d100000000000000 05 0400000000000000 02 01 01 ab00000000000000 03 ac02 01";

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

fn writer() -> WriterId {
    WriterId { node: NodeId::from(0xAB), epoch: 3 }
}

fn digest() -> ReplicaDigest {
    let versions = vec![VersionEntry { writer: writer(), count: 300, dormant: true }];
    let health = Health { revision: 4, missing: 2, provisional: true, searching: false };
    ReplicaDigest {
        fingerprint: Fingerprint { updates: 7, checksum: 0xD1 },
        clock: 5,
        health,
        versions,
    }
}

fn direct_messages() -> [(DirectMessage<'static>, Vec<u8>); 11] {
    let request = SyncRequest {
        topic: "a.b",
        serial: 9,
        scope: SyncScope::LogOrSnapshot,
        digest: digest(),
        wants_versions: false,
    };
    let fields = format!("03 612e62 0900000000000000 02 {DIGEST}");
    let response = SyncResponse::to(&request, digest(), SyncMode::Snapshot, b"hi");
    [
        (DirectMessage::Reply { id: 300, data: b"hi" }, hex("01 ac02 6869")),
        (DirectMessage::Decline { id: 300 }, hex("02 ac02")),
        (
            DirectMessage::SyncRequest(SyncRequest { wants_versions: true, ..request.clone() }),
            hex(&format!("03 {fields} 01")),
        ),
        (DirectMessage::SyncRequest(request), hex(&format!("03 {fields}"))),
        (DirectMessage::SyncResponse(response), hex(&format!("04 {fields} 02 6869"))),
        (DirectMessage::RequestQuery { id: 300 }, hex("05 ac02")),
        (DirectMessage::RequestStatus { id: 300, outstanding: 2 }, hex("06 ac02 02")),
        (
            DirectMessage::Leave { topic: "a.b", serial: 9, digest: digest() },
            hex(&format!("07 03 612e62 0900000000000000 {DIGEST}")),
        ),
        (DirectMessage::LeaveAck { serial: 9 }, hex("08 0900000000000000")),
        (DirectMessage::ClockQuery { echo: 9 }, hex("09 0900000000000000")),
        (
            DirectMessage::ClockReply { echo: 9, reading: Duration::from_micros(300) },
            hex("0a 0900000000000000 ac02"),
        ),
    ]
}

#[test]
fn every_direct_message_has_its_bytes() {
    for (message, bytes) in direct_messages() {
        assert_eq!(message.encode(), bytes, "{message:?}");
        assert_eq!(DirectMessage::decode(&bytes), Ok(message));
    }
}

#[test]
fn every_published_message_has_its_bytes() {
    let [sent, timeout] = [7, 300].map(Duration::from_micros);
    let request = RequestMessage { id: 5, sent, timeout, data: b"hi" };
    let bytes = hex("05 07 ac02 6869");
    assert_eq!(written(|out| request.encode(out)), bytes);
    assert_eq!(RequestMessage::decode(&bytes), Ok(request));

    let update =
        (ReplicaMessage::Update { epoch: 3, seq: 300, data: b"hi" }, hex("01 03 ac02 6869"));
    for (message, bytes) in
        [update, (ReplicaMessage::Report(digest()), hex(&format!("02 {DIGEST}")))]
    {
        assert_eq!(written(|out| message.encode(out)), bytes);
        assert_eq!(ReplicaMessage::decode(&bytes), Ok(message));
    }
}

#[test]
fn logs_and_maps_have_their_bytes() {
    let logged = LoggedUpdate { writer: writer(), seq: 300, data: b"hi" };
    let bytes = hex("ab00000000000000 03 ac02 02 6869");
    assert_eq!(written(|out| logged.write(out)), bytes);
    assert_eq!(LoggedUpdate::read(&mut &bytes[..]), Ok(logged));

    let version = NonZeroU64::new(300).map(|seq| EntryVersion { epoch: 3, seq });
    for (value, time_to_live, version, bytes) in [
        (Some(&b"hi"[..]), Duration::ZERO, None, hex("ab00000000000000 04 00 01 6b 02 6869")),
        (Some(b"hi"), Duration::ZERO, version, hex("ab00000000000000 04 02 01 6b 02 6869 03 ac02")),
        (None, Duration::from_micros(300), None, hex("ab00000000000000 04 01 01 6b ac02")),
    ] {
        let update = MapUpdate { clock: 4, key: b"k", value };
        let entry = SnapshotEntry { writer: writer().node, update, time_to_live, version };
        assert_eq!(written(|out| entry.write(out)), bytes);
        assert_eq!(SnapshotEntry::read(&mut &bytes[..]), Ok(entry));
    }
}

proptest! {
    #[test]
    fn a_damaged_message_is_refused_or_reads_as_what_it_writes(
        which in 0..11usize, at: usize, byte: u8, truncated in 0..8usize,
    ) {
        let mut bytes = direct_messages()[which].1.clone();
        let at = at % bytes.len();
        bytes[at] = byte;
        bytes.truncate(bytes.len().saturating_sub(truncated));
        if let Ok(message) = DirectMessage::decode(&bytes) {
            let again = message.encode();
            prop_assert_eq!(DirectMessage::decode(&again), Ok(message));
        }
    }
}
