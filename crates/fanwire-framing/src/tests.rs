use std::io::{self, Read};

use fanwire_proto::limits::MAX_MESSAGE;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

/// Gives its bytes a few at a time, as a pipe may.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::take(&mut self.0, self.1 as u64).read(buffer)
    }
}

struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("bad sector"))
    }
}

/// The messages, and the error that ended them.
fn read_all(source: impl Read, framing: Framing) -> (Vec<Vec<u8>>, Option<String>) {
    let mut reader = Reader::new(source, framing);
    let mut messages = Vec::new();
    loop {
        match reader.next_message() {
            Ok(Some(message)) => messages.push(message.to_vec()),
            end => return (messages, end.err().map(|error| error.to_string())),
        }
    }
}

#[track_caller]
fn assert_fails_after_one_message(source: impl Read, framing: Framing, expected: &str) {
    let (messages, error) = read_all(source, framing);
    assert_eq!(messages, [b"a"]);
    let error = error.unwrap();
    assert!(error.starts_with(expected), "{error}");
}

#[test]
fn lines_keep_carriage_returns_empty_lines_and_an_unended_last_line() {
    let (messages, error) = read_all(&b"a\r\n\nb"[..], Framing::Lines);
    assert_eq!((messages, error), (vec![b"a\r".to_vec(), vec![], b"b".to_vec()], None));
}

#[test]
fn half_a_message_is_not_a_message_in_memory() {
    let mut reader = Reader::new(&b"a\nb\nc"[..], Framing::Lines);
    reader.next_message().unwrap();
    assert!(reader.has_message());
    assert_eq!(reader.next_message().unwrap().unwrap(), b"b");
    assert!(!reader.has_message());
}

#[test]
fn truncation_is_placed_by_message_and_byte() {
    let expected = "message 2, at byte 3: the input is truncated after 2 of the message's 5 bytes";
    assert_fails_after_one_message(&b"\0\x01a\0\x05bc"[..], Framing::Len16, expected);
    let expected = "message 2, at byte 3: the input is truncated inside the length prefix";
    assert_fails_after_one_message(&b"\0\x01a\0"[..], Framing::Len16, expected);
}

#[test]
fn an_oversized_message_is_refused_without_being_read() {
    let source = b"\0\0\0\x01a\x04\0\0\x01".chain(Broken);
    let expected = "message 2, at byte 5: its prefix says 67108865 bytes";
    assert_fails_after_one_message(source, Framing::Len32, expected);
}

#[test]
fn an_endless_line_is_refused() {
    let expected = "message 2, at byte 2: the line is longer";
    assert_fails_after_one_message(b"a\n".chain(io::repeat(b'x')), Framing::Lines, expected);
}

#[test]
fn a_read_error_is_not_taken_for_the_end_of_a_line() {
    let expected = "message 2, at byte 2: reading failed: bad sector";
    assert_fails_after_one_message(b"a\nb".chain(Broken), Framing::Lines, expected);
}

#[test]
fn the_largest_message_fits() {
    for framing in [Framing::Lines, Framing::Len32] {
        let mut bytes = Vec::new();
        framing.write(&mut bytes, &vec![b'x'; MAX_MESSAGE]).unwrap();
        let mut reader = Reader::new(bytes.as_slice(), framing);
        assert_eq!(reader.next_message().unwrap().map(<[u8]>::len), Some(MAX_MESSAGE));
        assert!(reader.next_message().unwrap().is_none());
    }
}

#[test]
fn a_message_too_long_for_its_prefix_writes_nothing() {
    let mut bytes = Vec::new();
    let error = Framing::Len16.write(&mut bytes, &[0; 65_536]).unwrap_err();
    assert!(error.to_string().contains("--framing len32"));
    assert!(bytes.is_empty());
}

proptest! {
    #[test]
    fn what_is_written_reads_back_however_it_is_cut(
        messages in vec(vec(11u8.., 0..300), 0..20), step in 1usize..700,
    ) {
        for framing in [Framing::Lines, Framing::Len16, Framing::Len32] {
            let mut bytes = Vec::new();
            for message in &messages {
                framing.write(&mut bytes, message).unwrap();
            }
            prop_assert_eq!(read_all(Trickle(&bytes, step), framing), (messages.clone(), None));
        }
    }
}
