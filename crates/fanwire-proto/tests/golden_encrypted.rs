//! Pins encrypted packets and records. The bytes here follow from `docs/internals/wire-format.md`,
//! and were computed with another implementation of HKDF and AES-GCM (Python's `cryptography`).

use fanwire_proto::wire::{
    Channel, Envelope, Header, Incarnation, KeyHandshake, KeyHint, Series, UserEnvelope,
};
use fanwire_proto::{Keys, LaneId, UserSecret};

const KEY_ID: &str = "12d79710";
const SALT: &str = "5a00000000000000";

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

fn keys() -> Keys {
    Keys::new(&std::array::from_fn(|at| at as u8), None)
}

fn header() -> Header {
    Header { domain: 7, source: 0x1122_3344_5566_7788.into() }
}

fn datagram(kind: &str, body: &str) -> Vec<u8> {
    hex(&format!("4657 02 {kind} 07000000 8877665544332211 {body}"))
}

fn assert_seals(series: Series, number: u64, plain: Vec<u8>, encrypted: &[u8]) {
    let envelope = Envelope { header: header(), series, number, key_id: keys().id(), salt: 0x5A };
    assert_eq!(keys().encrypt_packet(&envelope, &plain).as_deref(), Some(encrypted));
    assert_eq!(Envelope::decode(encrypted), Some(envelope));
    assert_eq!(keys().decrypt_packet(encrypted), Some(plain));
}

#[test]
fn encrypted_data_keeps_its_bytes() {
    let plain = datagram("01", "03000000 0000000001000000 01 0800 0100 00 01 03 616263");
    let body = "99d9d7592ac3cd5438bf0772524f649ce644cd272efecbeafe8edb";
    let encrypted = datagram("20", &format!("03000000 0000000001000000 {KEY_ID} {SALT} {body}"));
    assert_seals(Series::Lane(LaneId(3)), 1 << 32, plain, &encrypted);
}

#[test]
fn encrypted_control_keeps_its_bytes() {
    let heartbeat = datagram("02", "03000000 ac02 0900 01");
    let body = "477a28647cb5e1e9d27027b161b6553174ee63f7b028b4f47dd8";
    let encrypted = datagram("21", &format!("03000000 e803000000000000 {KEY_ID} {SALT} {body}"));
    assert_seals(Series::Control(Channel::Unicast), 1000, heartbeat, &encrypted);
}

#[test]
fn a_encrypted_record_keeps_its_bytes() {
    let body = "a724cb7be2ab10b9cf677ed4f42135c36228c9";
    let encrypted = hex(&format!("{KEY_ID} {} {body}", "77".repeat(16)));
    assert_eq!(keys().encrypt_record(b"name", b"abc", [0x77; 16]), encrypted);
}

#[test]
fn key_handshakes_and_hints_keep_their_bytes() {
    let (to, mut bytes) = (Incarnation { node: 0xAB.into(), salt: 0x5A }, Vec::new());
    let key_handshake = KeyHandshake { to, echo: 1000, asks: true };
    key_handshake.encode(header(), &mut bytes);
    assert_eq!(bytes, datagram("23", &format!("ab00000000000000 {SALT} e803000000000000 01")));
    assert_eq!(KeyHandshake::decode(&bytes), Some(key_handshake));

    let (hint, mut bytes) = (KeyHint { key_id: keys().id() }, Vec::new());
    hint.encode(header(), &mut bytes);
    assert_eq!(bytes, datagram("22", KEY_ID));
    assert_eq!(KeyHint::decode(&bytes), Some((header(), hint)));
}

#[test]
fn a_packet_encrypted_for_a_user_keeps_its_bytes_and_opens_only_on_its_channel() {
    let envelope = UserEnvelope { header: header(), private: true, number: 5 };
    let (secret, mut encrypted, buffer) = (UserSecret::new(&[9; 32]), Vec::new(), &mut Vec::new());
    secret.encrypt(&envelope, Channel::Unicast, b"abc", &mut encrypted);
    let body = "2680ceca40068d0f6893729b97a983cddf9e49";
    assert_eq!(encrypted, datagram("30", &format!("01 0500000000000000 {body}")));
    assert_eq!(UserEnvelope::decode(&encrypted), Some(envelope));
    assert_eq!(secret.decrypt(Channel::Unicast, &encrypted, buffer), Some(&b"abc"[..]));
    assert_eq!(secret.decrypt(Channel::Group, &encrypted, buffer), None);
    assert_eq!(UserSecret::new(&[8; 32]).decrypt(Channel::Unicast, &encrypted, buffer), None);
}
