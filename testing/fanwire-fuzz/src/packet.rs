//! The decoders of packets, frames and the services' messages. What decodes must encode to bytes
//! that decode to the same.

use std::collections::BTreeSet;

use fanwire_proto::Keys;
use fanwire_proto::wire::{Frame, Frames, KeyHandshake, KeyHint, Packet};
use fanwire_services::wire::{
    DirectMessage, LoggedUpdate, ReplicaMessage, RequestMessage, SnapshotEntry,
};

use crate::node;

/// What live nodes send, one of each kind and length.
pub fn seeds() -> Vec<Vec<u8>> {
    let (mut shapes, mut seeds) = (BTreeSet::new(), Vec::new());
    for script in node::seeds().iter().take(24) {
        let is_new = |bytes: &Vec<u8>| shapes.insert((bytes.get(3).copied(), bytes.len().min(200)));
        seeds.extend(node::play(script).samples().into_iter().filter(is_new));
    }
    seeds
}

fn encoded(encode: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes);
    bytes
}

/// Encoding drops an integer's leading zeros, so this compares decoded values and not bytes.
fn check_packet(input: &[u8]) -> bool {
    let Ok((header, packet)) = Packet::decode(input) else { return false };
    let again = encoded(|out| packet.encode(header, out));
    assert!(again.len() <= input.len());
    assert_eq!(Packet::decode(&again), Ok((header, packet)));
    if let Packet::Data(data) = packet {
        for frame in data.frames {
            assert_eq!(Frames(&encoded(|out| frame.encode(out))).next(), Some(frame));
            if let Frame::Run(run) = frame {
                assert_eq!(run.messages().count(), usize::from(run.count));
            }
        }
    }
    true
}

fn check_messages(input: &[u8]) {
    if let Ok(message) = DirectMessage::decode(input) {
        assert_eq!(DirectMessage::decode(&message.encode()), Ok(message));
    }
    if let Ok(message) = ReplicaMessage::decode(input) {
        assert_eq!(ReplicaMessage::decode(&encoded(|out| message.encode(out))), Ok(message));
    }
    if let Ok(message) = RequestMessage::decode(input) {
        assert_eq!(RequestMessage::decode(&encoded(|out| message.encode(out))), Ok(message));
    }
    if let Ok(logged) = LoggedUpdate::read(&mut { input }) {
        assert_eq!(LoggedUpdate::read(&mut &encoded(|out| logged.write(out))[..]), Ok(logged));
    }
    if let Ok(stored) = SnapshotEntry::read(&mut { input }) {
        assert_eq!(SnapshotEntry::read(&mut &encoded(|out| stored.write(out))[..]), Ok(stored));
    }
}

pub fn run(input: &[u8]) -> bool {
    check_messages(input);
    assert!(KeyHandshake::decode(input).is_none() || KeyHint::decode(input).is_none());
    let decrypted = Keys::new(&node::KEY, None).decrypt_packet(input);
    input.len() <= usize::from(u16::MAX) && check_packet(decrypted.as_deref().unwrap_or(input))
}
