//! Numbers that only the holder of a secret can work out: cookies, challenges and trials.

use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) fn keyed_hash(secret: u64, subject: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    (secret, subject).hash(&mut hasher);
    hasher.finish()
}
