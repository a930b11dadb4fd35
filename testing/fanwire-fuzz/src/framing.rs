//! The command's input, in each framing and in pieces of any size. The messages, framed again,
//! must be exactly the bytes that were read.

use std::io::{self, Read};

use fanwire_framing::{Framing, Reader};

const FRAMINGS: [Framing; 3] = [Framing::Lines, Framing::Len16, Framing::Len32];

struct ShortReads<'a>(&'a [u8], u64);

impl Read for ShortReads<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Read::take(&mut self.0, self.1).read(buffer)
    }
}

/// The first byte is the framing, and the second the size of the pieces.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |index: u8| {
        let mut seed = vec![index, 3];
        for message in [&b"one\r"[..], b"", &[b'x'; 300]] {
            FRAMINGS[usize::from(index)].write(&mut seed, message).unwrap();
        }
        seed
    };
    (0..3).map(seed).collect()
}

pub fn run(input: &[u8]) -> bool {
    let &[framing, piece, ref stream @ ..] = input else { return false };
    let framing = FRAMINGS[usize::from(framing) % FRAMINGS.len()];
    let mut reader = Reader::new(ShortReads(stream, u64::from(piece) + 1), framing);
    let mut copy = Vec::new();
    let is_whole = loop {
        let is_promised = reader.has_message();
        match reader.next_message() {
            Ok(Some(message)) => framing.write(&mut copy, message).unwrap(),
            end => {
                assert!(!is_promised);
                break end.is_ok();
            }
        }
    };
    // A last line needs no newline.
    if framing == Framing::Lines && !stream.ends_with(b"\n") {
        copy.pop();
    }
    assert_eq!(copy, stream[..reader.offset() as usize]);
    assert_eq!(is_whole, copy.len() == stream.len());
    !copy.is_empty()
}
