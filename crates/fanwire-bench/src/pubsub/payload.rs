//! The content of a benchmark message.
//!
//! | Bytes | Content |
//! |---|---|
//! | first 8 | its sequence number, cut short in a smaller message |
//! | next 8 | when it was due, in a paced stream |
//! | last 8 | the number's complement, if there is room |
//! | the rest | filler, which changes with each cache line |

use crate::limits::TIMED_SIZE;

const WORD: usize = 8;
const CACHE_LINE: usize = 64;
const TRAILED_SIZE: usize = 3 * WORD;

fn filler(offset: usize) -> u8 {
    (offset / CACHE_LINE) as u8 ^ 0xa5
}

fn word(data: &[u8], offset: usize) -> Option<u64> {
    data.get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
}

/// One buffer, stamped anew for each message.
#[derive(Debug)]
pub(crate) struct Payload(Vec<u8>);

impl Payload {
    pub fn new(size: usize) -> Payload {
        Payload((0..size).map(filler).collect())
    }

    /// Does nothing to a message with no room for the time.
    #[inline]
    pub fn set_due(&mut self, due: u64) {
        if let Some(field) = self.0.get_mut(WORD..TIMED_SIZE) {
            field.copy_from_slice(&due.to_le_bytes());
        }
    }

    #[inline]
    pub fn numbered(&mut self, seq: u64) -> &[u8] {
        let size = self.0.len();
        if size >= TRAILED_SIZE {
            self.0[..WORD].copy_from_slice(&seq.to_le_bytes());
            self.0[size - WORD..].copy_from_slice(&(!seq).to_le_bytes());
        } else {
            let kept = size.min(WORD);
            self.0[..kept].copy_from_slice(&seq.to_le_bytes()[..kept]);
        }
        &self.0
    }
}

/// Whether `data` is message number `seq`. Reads every cache line, as an application would.
#[inline]
pub(crate) fn is_intact(data: &[u8], seq: u64) -> bool {
    if data.len() < TRAILED_SIZE {
        let kept = data.len().min(WORD);
        return data[..kept] == seq.to_le_bytes()[..kept];
    }
    let trailer = data.len() - WORD;
    let wrong_bits = (CACHE_LINE..trailer)
        .step_by(CACHE_LINE)
        .fold(0, |bits, offset| bits | (data[offset] ^ filler(offset)));
    wrong_bits == 0 && word(data, 0) == Some(seq) && word(data, trailer) == Some(!seq)
}

#[inline]
pub(crate) fn number(data: &[u8]) -> Option<u64> {
    word(data, 0)
}

#[inline]
pub(crate) fn due(data: &[u8]) -> Option<u64> {
    word(data, WORD)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_any_size_is_known_by_its_number() {
        for size in 0..300 {
            let mut payload = Payload::new(size);
            payload.set_due(77);
            let data = payload.numbered(1000);
            assert_eq!(data.len(), size);
            assert!(is_intact(data, 1000), "{size} B");
            assert_eq!(is_intact(data, 1001), size == 0, "{size} B");
            assert_eq!(due(data), (size >= TIMED_SIZE).then_some(77), "{size} B");
        }
    }

    #[test]
    fn damage_to_any_cache_line_or_to_the_end_is_seen() {
        let whole = Payload::new(1000).numbered(5).to_vec();
        for offset in (0..1000).step_by(CACHE_LINE).chain([999]) {
            let mut data = whole.clone();
            data[offset] ^= 1;
            assert!(!is_intact(&data, 5), "offset {offset}");
        }
    }
}
