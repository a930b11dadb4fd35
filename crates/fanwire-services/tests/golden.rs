//! Pins the messages of requests and live objects. The bytes were written from
//! `docs/internals/wire-format.md`, field by field.

use std::time::Duration;

use fanwire_proto::NodeId;
use fanwire_services::wire::*;
use proptest::prelude::*;

const STANDING: &str =
    "07 d100000000000000 05 0400000000000000 02 01 01 ab00000000000000 03 ac02 01";

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out);
    out
}

fn writer() -> Writer {
    Writer { node: NodeId::from(0xAB), epoch: 3 }
}

fn standing() -> Standing {
    let tallies = vec![Tally { writer: writer(), count: 300, faded: true }];
    let health = Health { revision: 4, missing: 2, provisional: true, searching: false };
    Standing { fingerprint: Fingerprint { weight: 7, digest: 0xD1 }, clock: 5, health, tallies }
}

fn letters() -> [(DirectMessage<'static>, Vec<u8>); 10] {
    let pull = Pull { topic: "a.b", serial: 9, scope: Scope::Missing, standing: standing() };
    let pulled = format!("03 612e62 0900000000000000 02 {STANDING}");
    let answer = Answer { to: pull.clone(), supply: Supply::Snapshot, body: b"hi" };
    [
        (DirectMessage::Reply { id: 300, data: b"hi" }, hex("01 ac02 6869")),
        (DirectMessage::Decline { id: 300 }, hex("02 ac02")),
        (DirectMessage::Pull(pull), hex(&format!("03 {pulled}"))),
        (DirectMessage::Answer(answer), hex(&format!("04 {pulled} 02 6869"))),
        (DirectMessage::Reminder { id: 300 }, hex("05 ac02")),
        (DirectMessage::Owing { id: 300, count: 2 }, hex("06 ac02 02")),
        (
            DirectMessage::Parting { topic: "a.b", serial: 9, standing: standing() },
            hex(&format!("07 03 612e62 0900000000000000 {STANDING}")),
        ),
        (DirectMessage::Receipt { serial: 9 }, hex("08 0900000000000000")),
        (DirectMessage::ClockQuery { echo: 9 }, hex("09 0900000000000000")),
        (
            DirectMessage::ClockReply { echo: 9, reading: Duration::from_micros(300) },
            hex("0a 0900000000000000 ac02"),
        ),
    ]
}

#[test]
fn every_direct_message_has_its_bytes() {
    for (letter, bytes) in letters() {
        assert_eq!(letter.encode(), bytes, "{letter:?}");
        assert_eq!(DirectMessage::decode(&bytes), Ok(letter));
    }
}

#[test]
fn every_published_message_has_its_bytes() {
    let [sent, timeout] = [7, 300].map(Duration::from_micros);
    let question = RequestMessage { id: 5, sent, timeout, data: b"hi" };
    let bytes = hex("05 07 ac02 6869");
    assert_eq!(written(|out| question.encode(out)), bytes);
    assert_eq!(RequestMessage::decode(&bytes), Ok(question));

    let update =
        (ReplicaMessage::Update { epoch: 3, seq: 300, data: b"hi" }, hex("01 03 ac02 6869"));
    for (bulletin, bytes) in
        [update, (ReplicaMessage::Report(standing()), hex(&format!("02 {STANDING}")))]
    {
        assert_eq!(written(|out| bulletin.encode(out)), bytes);
        assert_eq!(ReplicaMessage::decode(&bytes), Ok(bulletin));
    }
}

#[test]
fn logs_and_maps_have_their_bytes() {
    let logged = LoggedUpdate { writer: writer(), seq: 300, data: b"hi" };
    let bytes = hex("ab00000000000000 03 ac02 02 6869");
    assert_eq!(written(|out| logged.write(out)), bytes);
    assert_eq!(LoggedUpdate::read(&mut &bytes[..]), Ok(logged));

    for (value, life, bytes) in [
        (Some(&b"hi"[..]), Duration::ZERO, hex("ab00000000000000 04 00 01 6b 02 6869")),
        (None, Duration::from_micros(300), hex("ab00000000000000 04 01 01 6b ac02")),
    ] {
        let assignment = Assignment { clock: 4, key: b"k", value };
        let stored = SnapshotEntry { writer: writer().node, assignment, life };
        assert_eq!(written(|out| stored.write(out)), bytes);
        assert_eq!(SnapshotEntry::read(&mut &bytes[..]), Ok(stored));
    }
}

proptest! {
    #[test]
    fn a_damaged_message_is_refused_or_reads_as_what_it_writes(
        which in 0..10usize, at: usize, byte: u8, cut in 0..8usize,
    ) {
        let mut bytes = letters()[which].1.clone();
        let at = at % bytes.len();
        bytes[at] = byte;
        bytes.truncate(bytes.len().saturating_sub(cut));
        if let Ok(letter) = DirectMessage::decode(&bytes) {
            let again = letter.encode();
            prop_assert_eq!(DirectMessage::decode(&again), Ok(letter));
        }
    }
}
