//! A domain's shared keys, and the derivation of other keys from them.

use std::fmt;
use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};

const EXTRACTION_SALT: &[u8] = b"fanwire 1";

/// An encrypted record begins with its key's id and its own random bytes.
const RECORD_HEADER: usize = 4 + 16;

struct OutputLength(usize);

impl KeyType for OutputLength {
    fn len(&self) -> usize {
        self.0
    }
}

pub(crate) struct Key {
    pub id: u32,
    secret: Prk,
}

impl Key {
    fn new(bytes: &[u8; Keys::LEN]) -> Self {
        let (secret, mut id) = (Salt::new(HKDF_SHA256, EXTRACTION_SALT).extract(bytes), [0; 4]);
        let okm = secret.expand(&[b"id"], OutputLength(id.len()));
        okm.and_then(|okm| okm.fill(&mut id)).expect("HKDF gives four bytes");
        Self { id: u32::from_le_bytes(id).max(1), secret }
    }

    pub fn derive(&self, info: &[&[u8]]) -> LessSafeKey {
        let okm = self.secret.expand(info, &AES_256_GCM).expect("HKDF gives one key's bytes");
        LessSafeKey::new(UnboundKey::from(okm))
    }
}

/// The keys that a node accepts. The node encrypts with the first.
#[derive(Clone)]
pub struct Keys(Arc<[Key]>);

impl Keys {
    /// The bytes of one key.
    pub const LEN: usize = 32;
    /// The bytes that encryption adds to a data packet.
    pub const DATA_OVERHEAD: usize = 28;
    /// The bytes that encryption adds to a control packet, whose kind is hidden too.
    pub const OVERHEAD: usize = 41;

    pub fn new(current: &[u8; Self::LEN], also_accepted: Option<&[u8; Self::LEN]>) -> Self {
        Self([current].into_iter().chain(also_accepted).map(Key::new).collect())
    }

    /// The id of the key that encrypts. An id is never 0, and tells nothing of its key.
    pub fn id(&self) -> u32 {
        self.0[0].id
    }

    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|key| key.id)
    }

    #[inline]
    pub(crate) fn find(&self, id: u32) -> Option<&Key> {
        self.0.iter().find(|key| key.id == id)
    }

    /// Encrypts bytes that are stored outside the protocol. They decrypt only under the same
    /// `context`, such as the name that they are stored by. `random` must be new for each call.
    pub fn encrypt_record(&self, context: &[u8], plain: &[u8], random: [u8; 16]) -> Vec<u8> {
        let (cipher, mut body) = (self.0[0].derive(&[b"record", &random]), plain.to_vec());
        let encrypted = cipher.seal_in_place_append_tag(nonce(0), Aad::from(context), &mut body);
        encrypted.expect("a record is far below AES-GCM's 64 GiB");
        [&self.id().to_le_bytes()[..], &random, &body].concat()
    }

    /// `None` unless one of these keys encrypted exactly these bytes for this context. A replayed
    /// record decrypts like a new one.
    pub fn decrypt_record(&self, context: &[u8], record: &[u8]) -> Option<Vec<u8>> {
        let (header, body) = record.split_at_checked(RECORD_HEADER)?;
        let (id, random) = header.split_first_chunk()?;
        let cipher = self.find(u32::from_le_bytes(*id))?.derive(&[b"record", random]);
        let mut plain = body.to_vec();
        let len = cipher.open_in_place(nonce(0), Aad::from(context), &mut plain).ok()?.len();
        plain.truncate(len);
        Some(plain)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.ids().map(|id| format!("{id:08x}")).collect();
        write!(f, "Keys({})", ids.join(", "))
    }
}

/// The caller must never use one number for two messages under one key.
pub(crate) fn nonce(number: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}
