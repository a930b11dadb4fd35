//! Numbers that only the holder of a secret can work out: cookies, challenges and tokens.

use std::hash::{Hash, Hasher};

use ring::hmac::{Context, HMAC_SHA256, Key};

struct Hmac(Context);

impl Hasher for Hmac {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        let tag = self.0.clone().sign();
        u64::from_le_bytes(*tag.as_ref().first_chunk().expect("a tag has 32 bytes"))
    }
}

/// HMAC-SHA-256, cut to 64 bits. Only the node that made a value checks it, so it does not matter
/// that `Hash` may feed other bytes on another platform.
pub(crate) fn keyed_hash(secret: u64, subject: impl Hash) -> u64 {
    let mut hmac = Hmac(Context::with_key(&Key::new(HMAC_SHA256, &secret.to_le_bytes())));
    subject.hash(&mut hmac);
    hmac.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_is_the_start_of_an_hmac_and_depends_on_the_secret() {
        let tag = ring::hmac::sign(&Key::new(HMAC_SHA256, &7u64.to_le_bytes()), &[42]);
        assert_eq!(keyed_hash(7, 42u8).to_le_bytes(), tag.as_ref()[..8]);
        assert_ne!(keyed_hash(8, 42u8), keyed_hash(7, 42u8));
    }
}
