//! Requests, replies, values and updates that carry their own number, and show any damage.

/// At least `len` bytes, which begin with `number` and depend on it throughout.
pub(super) fn numbered(number: u64, len: usize) -> Vec<u8> {
    let filler = (8..len).map(|at| (number as usize * 31 + at + at / 251) as u8);
    number.to_le_bytes().into_iter().chain(filler).collect()
}

pub(super) fn number_of(bytes: &[u8]) -> u64 {
    let number = u64::from_le_bytes(*bytes.first_chunk().expect("a message was cut short"));
    assert!(bytes == numbered(number, bytes.len()), "message {number} was altered");
    number
}
