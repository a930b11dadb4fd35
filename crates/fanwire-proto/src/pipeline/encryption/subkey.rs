//! Encrypts and decrypts one packet, under a subkey that is derived for its sender and series.

use ring::aead::{Aad, LessSafeKey};

use crate::base::keys::{Key, Keys, nonce};
use crate::wire::{COMMON_HEADER, DATA, DATA_HEADER, Envelope, KIND_AT, Series};

/// A subkey encrypts at most 2^23 packets, which is AES-GCM's limit (RFC 9001, section 6.6).
const EPOCH_SHIFT: u32 = 23;

const _: () = assert!(Keys::DATA_OVERHEAD == Envelope::LEN - DATA_HEADER + Envelope::TAG);
const _: () = assert!(Keys::OVERHEAD == Envelope::LEN - COMMON_HEADER + 1 + Envelope::TAG);

impl Keys {
    /// Encrypts one packet as the envelope says. A number must never be used for two packets.
    pub fn encrypt_packet(&self, envelope: &Envelope, packet: &[u8]) -> Option<Vec<u8>> {
        let mut datagram = Vec::new();
        Subkey::derive(self.find(envelope.key_id)?, envelope).encrypt(
            envelope,
            packet,
            &mut datagram,
        );
        Some(datagram)
    }

    /// Decrypts one datagram without checking for a replay, for tools that only observe.
    pub fn decrypt_packet(&self, datagram: &[u8]) -> Option<Vec<u8>> {
        let (envelope, mut plain) = (Envelope::decode(datagram)?, Vec::new());
        let subkey = Subkey::derive(self.find(envelope.key_id)?, &envelope);
        subkey.decrypt(&envelope, datagram, &mut plain).then_some(plain)
    }
}

/// The key for one epoch of packet numbers, in one series of one incarnation.
#[derive(Debug)]
pub(crate) struct Subkey {
    epoch: u64,
    cipher: LessSafeKey,
}

impl Subkey {
    pub fn derive(key: &Key, envelope: &Envelope) -> Self {
        let (kind, word) = envelope.series.kind_and_word();
        let epoch = envelope.number >> EPOCH_SHIFT;
        let cipher = key.derive(&[
            b"packet",
            &u64::from(envelope.header.source).to_le_bytes(),
            &envelope.salt.to_le_bytes(),
            &[kind],
            &word.to_le_bytes(),
            &epoch.to_le_bytes(),
        ]);
        Self { epoch, cipher }
    }

    #[inline]
    pub fn covers(&self, number: u64) -> bool {
        self.epoch == number >> EPOCH_SHIFT
    }

    /// Appends the encrypted form of a plain packet to `out`.
    #[inline]
    pub fn encrypt(&self, envelope: &Envelope, packet: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        envelope.encode(out);
        match envelope.series {
            Series::Lane(_) => out.extend_from_slice(&packet[DATA_HEADER..]),
            Series::Control(_) => {
                out.extend_from_slice(&packet[COMMON_HEADER..]);
                out.push(packet[KIND_AT]);
            }
        }
        let (clear, body) = out[start..].split_at_mut(Envelope::LEN);
        let (nonce, clear) = (nonce(envelope.number), Aad::from(&*clear));
        let tag = self.cipher.seal_in_place_separate_tag(nonce, clear, body);
        out.extend_from_slice(tag.expect("a packet is far below AES-GCM's 64 GiB").as_ref());
    }

    /// Returns whether the tag verifies. Only then does `plain` hold the packet.
    #[inline]
    pub fn decrypt(&self, envelope: &Envelope, datagram: &[u8], plain: &mut Vec<u8>) -> bool {
        let Some((clear, body)) = datagram.split_at_checked(Envelope::LEN) else { return false };
        let is_data = matches!(envelope.series, Series::Lane(_));
        let kept = if is_data { DATA_HEADER } else { COMMON_HEADER };
        plain.clear();
        plain.extend_from_slice(&clear[..kept]);
        plain.extend_from_slice(body);
        let (nonce, clear) = (nonce(envelope.number), Aad::from(clear));
        let Ok(decrypted) = self.cipher.open_in_place(nonce, clear, &mut plain[kept..]) else {
            return false;
        };
        let (kind, len) = match decrypted {
            _ if is_data => (DATA, decrypted.len()),
            [fields @ .., kind] => (*kind, fields.len()),
            [] => return false,
        };
        plain.truncate(kept + len);
        plain[KIND_AT] = kind;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ids::LaneId;
    use crate::wire::{Channel, Header};

    const OLD: [u8; 32] = [1; 32];
    const NEW: [u8; 32] = [2; 32];

    fn envelope(keys: &Keys, series: Series, number: u64) -> Envelope {
        let header = Header { domain: 0, source: 7.into() };
        Envelope { header, series, number, key_id: keys.id(), salt: 9 }
    }

    fn plain(envelope: &Envelope) -> Vec<u8> {
        let mut packet = Vec::new();
        envelope.encode(&mut packet);
        packet[KIND_AT] = if matches!(envelope.series, Series::Lane(_)) { DATA } else { 2 };
        packet.truncate(DATA_HEADER);
        [&packet[..], b"some secret bytes"].concat()
    }

    #[test]
    fn a_record_opens_only_unaltered_in_its_context_under_an_accepted_key() {
        let (old, new) = (Keys::new(&OLD, None), Keys::new(&NEW, None));
        let encrypted = old.encrypt_record(b"here", b"secret", [3; 16]);
        assert_eq!(
            Keys::new(&NEW, Some(&OLD)).decrypt_record(b"here", &encrypted).unwrap(),
            b"secret"
        );
        assert_eq!(old.decrypt_record(b"there", &encrypted), None);
        assert_eq!(new.decrypt_record(b"here", &encrypted), None);
        assert_ne!(encrypted[20..], old.encrypt_record(b"here", b"secret", [4; 16])[20..]);
        for at in 0..encrypted.len() {
            let mut altered = encrypted.clone();
            altered[at] ^= 1;
            assert_eq!(old.decrypt_record(b"here", &altered), None);
            assert_eq!(old.decrypt_record(b"here", &encrypted[..at]), None);
        }
    }

    #[test]
    fn no_bit_of_a_packet_can_change_and_no_byte_go() {
        let keys = Keys::new(&OLD, Some(&NEW));
        for (series, overhead) in [
            (Series::Lane(LaneId(3)), Keys::DATA_OVERHEAD),
            (Series::Control(Channel::Unicast), Keys::OVERHEAD),
        ] {
            let envelope = envelope(&keys, series, 5);
            let packet = plain(&envelope);
            let encrypted = keys.encrypt_packet(&envelope, &packet).unwrap();
            assert_eq!(encrypted.len(), packet.len() + overhead);
            assert_eq!(keys.decrypt_packet(&encrypted), Some(packet));
            for bit in 0..encrypted.len() * 8 {
                let mut altered = encrypted.clone();
                altered[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(keys.decrypt_packet(&altered), None);
                assert_eq!(keys.decrypt_packet(&encrypted[..bit / 8]), None);
            }
        }
    }

    /// The same bytes under the same nonce give the same ciphertext only under the same subkey.
    #[test]
    fn each_incarnation_series_and_epoch_has_a_subkey_of_its_own() {
        let keys = Keys::new(&OLD, None);
        let first = envelope(&keys, Series::Lane(LaneId(3)), 0);
        let stream = |of: Envelope| {
            let mut encrypted = Vec::new();
            Subkey::derive(keys.find(keys.id()).unwrap(), &of).encrypt(
                &first,
                &plain(&first),
                &mut encrypted,
            );
            encrypted
        };
        assert_eq!(stream(first), stream(Envelope { number: (1 << 23) - 1, ..first }));
        for other in [
            Envelope { number: 1 << 23, ..first },
            Envelope { salt: 10, ..first },
            Envelope { header: Header { source: 8.into(), ..first.header }, ..first },
            Envelope { series: Series::Lane(LaneId(4)), ..first },
            Envelope { series: Series::Control(Channel::Unicast), ..first },
        ] {
            assert_ne!(stream(first), stream(other), "{other:?}");
        }
    }

    #[test]
    fn keys_print_only_their_ids() {
        let keys = Keys::new(&OLD, None);
        assert_eq!(format!("{keys:?}"), format!("Keys({:08x})", keys.id()));
    }
}
