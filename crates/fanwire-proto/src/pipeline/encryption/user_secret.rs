//! The secret with which a node keeps its loopback traffic from other users (wire format, "Private
//! nodes"). It is drawn at each start, and has nothing to do with the domain's key.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, UnboundKey};

use crate::base::keys::nonce;
use crate::wire::{Channel, UserEnvelope};

/// One node's secret. Only that node encrypts with it, so the node's packet count is the nonce.
#[derive(Debug)]
pub struct UserSecret(LessSafeKey);

/// The envelope and the channel, so that a packet cannot be replayed on another channel.
fn associated_data(envelope: &[u8], channel: Channel) -> Aad<[u8; UserEnvelope::LEN + 1]> {
    let mut data = [channel as u8; UserEnvelope::LEN + 1];
    data[..UserEnvelope::LEN].copy_from_slice(envelope);
    Aad::from(data)
}

impl UserSecret {
    pub const LEN: usize = 32;

    pub fn new(bytes: &[u8; Self::LEN]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, bytes).expect("a key has 32 bytes")))
    }

    /// Appends the encrypted form of a packet.
    pub fn encrypt(
        &self,
        envelope: &UserEnvelope,
        channel: Channel,
        packet: &[u8],
        out: &mut Vec<u8>,
    ) {
        let start = out.len();
        envelope.encode(out);
        out.extend_from_slice(packet);
        let (clear, body) = out[start..].split_at_mut(UserEnvelope::LEN);
        let (nonce, clear) = (nonce(envelope.number), associated_data(clear, channel));
        let tag = self.0.seal_in_place_separate_tag(nonce, clear, body);
        out.extend_from_slice(tag.expect("a packet is far below AES-GCM's 64 GiB").as_ref());
    }

    /// The packet within a datagram, if its tag verifies.
    pub fn decrypt<'a>(
        &self,
        channel: Channel,
        datagram: &[u8],
        buffer: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        let number = UserEnvelope::decode(datagram)?.number;
        let (clear, body) = datagram.split_at(UserEnvelope::LEN);
        buffer.clear();
        buffer.extend_from_slice(body);
        let decrypted =
            self.0.open_in_place(nonce(number), associated_data(clear, channel), buffer);
        decrypted.ok().map(|packet| &*packet)
    }
}
