//! Input to publish.

use std::ops::RangeInclusive;

/// Lines of `width` digits, each holding its own number.
pub fn numbered_lines(numbers: RangeInclusive<u64>, width: usize) -> String {
    numbers.map(|number| format!("{number:0width$}\n")).collect()
}

/// Messages of the given sizes after big-endian lengths of `prefix` bytes. Their contents do
/// not repeat, so that a piece out of place shows.
pub fn prefixed(prefix: usize, sizes: impl IntoIterator<Item = usize>) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = Vec::new();
    for size in sizes {
        bytes.extend(&(size as u64).to_be_bytes()[8 - prefix..]);
        let start = bytes.len();
        bytes.resize(start + size, 0);
        random.fill(&mut bytes[start..]);
    }
    bytes
}

/// A len16 feed with the sizes of ITCH 5.0's order and trade messages.
pub fn itch_like(messages: usize) -> Vec<u8> {
    const SIZES: [usize; 10] = [36, 36, 36, 19, 19, 19, 35, 31, 23, 44];
    let mut random = fastrand::Rng::with_seed(2);
    prefixed(2, (0..messages).map(|_| SIZES[random.usize(..SIZES.len())]))
}
