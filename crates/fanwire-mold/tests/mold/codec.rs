//! Packets and session names.

use fanwire_mold::machine::Packer;
use fanwire_mold::wire::{Body, Malformed, Packet, Request};
use fanwire_mold::{Error, Session};
use proptest::prelude::*;

use crate::sim::SESSION;

const TWO_MESSAGES: &[u8] = b"TEST      \0\0\0\0\0\0\0\x01\0\x02\0\x02hi\0\0";

#[test]
fn the_bytes_are_those_of_the_specification() {
    let mut packer = Packer::new("TEST".parse().unwrap(), 1, 1472);
    assert_eq!([packer.push(b"hi").unwrap(), packer.push(b"").unwrap()], [1, 2]);
    assert!(packer.packets().eq([TWO_MESSAGES]));

    let request = Request { session: SESSION, seq: 0x0102, count: 3 };
    assert_eq!(&request.to_bytes(), b"TEST      \0\0\0\0\0\0\x01\x02\0\x03");
    assert_eq!(Request::parse(&request.to_bytes()), Ok(request));
}

#[test]
fn heartbeats_and_ends_use_no_number() {
    for (count, body) in [([0, 0], Body::Heartbeat), ([0xFF, 0xFF], Body::EndOfSession)] {
        let bytes = [&TWO_MESSAGES[..18], &count].concat();
        let packet = Packet::parse(&bytes).unwrap();
        assert_eq!((packet.next_seq(), packet.body), (1, body));
    }
}

#[test]
fn a_packet_must_hold_exactly_what_it_counts() {
    for len in 0..TWO_MESSAGES.len() {
        let fault = if len < 20 { Malformed::ShortHeader } else { Malformed::MissingMessages };
        assert_eq!(Packet::parse(&TWO_MESSAGES[..len]), Err(fault));
    }
    assert_eq!(Packet::parse(&[TWO_MESSAGES, b"!"].concat()), Err(Malformed::TrailingBytes));
    assert_eq!(Request::parse(TWO_MESSAGES), Err(Malformed::TrailingBytes));
    let last = [&TWO_MESSAGES[..10], &[0xFF; 8], &TWO_MESSAGES[18..]].concat();
    assert_eq!(Packet::parse(&last), Err(Malformed::SequenceOverflow));
}

#[test]
fn a_name_is_compared_raw_and_shown_trimmed() {
    let with_nuls = Session::from_bytes(*b"TEST\0\0\0\0\0\0");
    assert_ne!(with_nuls, SESSION);
    assert_eq!(with_nuls.to_string(), "TEST");
    assert_eq!(Session::from_bytes(*b"  a\x1b\xff     ").to_string(), r"  a\x1b\xff");
    for bad in ["", "ELEVEN_LONG", "é", "a\n"] {
        assert!(bad.parse::<Session>().is_err(), "{bad:?}");
    }
}

#[test]
fn a_message_that_is_too_large_uses_no_number() {
    let mut packer = Packer::new(SESSION, 1, 1472);
    let refusal = packer.push(&[0; 1451]);
    assert!(matches!(refusal, Err(Error::MessageTooLarge { size: 1451, limit: 1450, .. })));
    assert_eq!(packer.push(&[0; 1450]).unwrap(), 1);
    assert!(packer.packets().map(<[u8]>::len).eq([1472]));
}

proptest! {
    #[test]
    fn packets_are_full_and_read_back_as_their_messages(
        size in 122..600_usize,
        messages in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..=100), 0..100),
    ) {
        let mut packer = Packer::new(SESSION, 5, size);
        messages.iter().for_each(|message| drop(packer.push(message)));
        let mut read = Vec::new();
        for bytes in packer.packets() {
            let packet = Packet::parse(bytes).unwrap();
            prop_assert_eq!(packet.seq, 5 + read.len() as u64);
            let Body::Messages(inside) = packet.body else { panic!("it holds no message") };
            read.extend(inside);
            let next_fits = messages.get(read.len()).is_some_and(|m| bytes.len() + 2 + m.len() <= size);
            prop_assert!(bytes.len() <= size && !next_fits);
        }
        prop_assert_eq!(read, messages);
    }
}
