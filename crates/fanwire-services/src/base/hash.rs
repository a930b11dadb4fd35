//! The hash behind a replica's checksum. Every member must compute the same, so it cannot change.

use fanwire_proto::Rng;

/// SplitMix64's finaliser.
pub(crate) fn mix(bits: u64) -> u64 {
    Rng::new(bits).next_u64()
}

pub(crate) fn hash(seed: u64, bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(mix(seed ^ bytes.len() as u64), |hash, chunk| {
        mix(hash ^ chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    })
}
