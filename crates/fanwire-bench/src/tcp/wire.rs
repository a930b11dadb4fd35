//! What clients and the server say. Each request begins with a word and two numbers.
//!
//! | Word | Numbers | Then | Reply |
//! |---|---|---|---|
//! | `FWTC` | The request's size; the call's number | A fixed pattern | The number's low 2 bytes, inverted if the pattern was wrong |
//! | `FWTS` | The receive buffer for later connections, or 0; unused | | `FWTS`, and the buffer granted |

use std::ops::RangeInclusive;

pub const REPLY_SIZE: usize = 2;
pub const SIZES: RangeInclusive<usize> = HEADER..=16 << 20;

pub(super) const SET_UP: [u8; 4] = *b"FWTS";
const CALL: [u8; 4] = *b"FWTC";
const HEADER: usize = 12;

/// A prime, so that a piece that is missing or repeated shifts the pattern.
const PERIOD: usize = 251;
const CHUNK: usize = 16 * PERIOD;
static PATTERN: [u8; PERIOD + CHUNK] = {
    let (mut bytes, mut at) = ([0; PERIOD + CHUNK], 0);
    while at < bytes.len() {
        bytes[at] = (at % PERIOD) as u8;
        at += 1;
    }
    bytes
};

fn header(word: [u8; 4], first: u32, second: u32) -> Vec<u8> {
    [word, first.to_le_bytes(), second.to_le_bytes()].concat()
}

pub(super) fn set_up(receive_buffer: Option<u32>) -> Vec<u8> {
    header(SET_UP, receive_buffer.unwrap_or(0), 0)
}

/// One client's calls.
#[derive(Debug)]
pub(super) struct CallRequest {
    bytes: Vec<u8>,
    number: u32,
}

impl CallRequest {
    pub fn new(size: usize) -> CallRequest {
        let mut bytes = header(CALL, size as u32, 0);
        bytes.extend((HEADER..size).map(|at| PATTERN[at % PERIOD]));
        CallRequest { bytes, number: 0 }
    }

    /// The next call, and the reply that confirms it.
    pub fn advance(&mut self) -> (&[u8], [u8; REPLY_SIZE]) {
        self.number = self.number.wrapping_add(1);
        self.bytes[HEADER - 4..HEADER].copy_from_slice(&self.number.to_le_bytes());
        (&self.bytes, (self.number as u16).to_le_bytes())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum ParsedRequest {
    Incomplete,
    Call { reply: [u8; REPLY_SIZE] },
    SetUp { receive_buffer: Option<u32> },
    Invalid,
}

/// Checks one connection's requests as they come, keeping only their headers.
#[derive(Debug, Default)]
pub(super) struct RequestParser {
    header: [[u8; 4]; 3],
    taken: usize,
    is_damaged: bool,
}

impl RequestParser {
    /// Clients wait for each reply, so bytes beyond the end of a request are malformed too.
    pub fn take(&mut self, bytes: &[u8]) -> ParsedRequest {
        let missing = &mut self.header.as_flattened_mut()[self.taken.min(HEADER)..];
        let (head, body) = bytes.split_at(missing.len().min(bytes.len()));
        missing[..head.len()].copy_from_slice(head);
        self.taken += head.len();
        if self.taken < HEADER {
            return ParsedRequest::Incomplete;
        }
        for piece in body.chunks(CHUNK) {
            self.is_damaged |= *piece != PATTERN[self.taken % PERIOD..][..piece.len()];
            self.taken += piece.len();
        }
        let [word, first, second] = self.header;
        let [first, second] = [first, second].map(u32::from_le_bytes);
        let size = if word == SET_UP { HEADER } else { first as usize };
        if ![SET_UP, CALL].contains(&word) || !SIZES.contains(&size) || self.taken > size {
            return ParsedRequest::Invalid;
        }
        if self.taken < size {
            return ParsedRequest::Incomplete;
        }
        let number = if std::mem::take(self).is_damaged { !second } else { second };
        match word {
            SET_UP => ParsedRequest::SetUp { receive_buffer: (first > 0).then_some(first) },
            _ => ParsedRequest::Call { reply: (number as u16).to_le_bytes() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_confirmed_at_its_last_byte_however_it_is_cut() {
        let (mut request, mut reader) = (CallRequest::new(10_010), RequestParser::default());
        for piece in [1, 7, 12, 1448, 10_010] {
            let (bytes, reply) = request.advance();
            let mut parsed: Vec<_> = bytes.chunks(piece).map(|piece| reader.take(piece)).collect();
            assert_eq!(parsed.pop(), Some(ParsedRequest::Call { reply }));
            assert!(parsed.iter().all(|parsed| *parsed == ParsedRequest::Incomplete));
        }
    }

    #[test]
    fn one_wrong_byte_spoils_the_reply() {
        for at in [HEADER, 5000, 10_009] {
            let mut request = CallRequest::new(10_010);
            let (bytes, right) = request.advance();
            let mut bytes = bytes.to_vec();
            bytes[at] ^= 1;
            let parsed = RequestParser::default().take(&bytes);
            assert!(
                matches!(parsed, ParsedRequest::Call { reply } if reply != right),
                "{parsed:?}"
            );
        }
    }

    #[test]
    fn anything_else_is_invalid() {
        let overlong = [header(CALL, 12, 1), vec![0]].concat();
        for bytes in [&b"GET / HTTP/1.1\r\n"[..], &header(CALL, u32::MAX, 1), &overlong] {
            assert_eq!(RequestParser::default().take(bytes), ParsedRequest::Invalid);
        }
    }
}
