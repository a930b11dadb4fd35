//! The shared keys, and all that is derived from them.

use std::fmt;
use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};

use crate::wire::{COMMON_HEADER, DATA, DATA_HEADER, Envelope, KIND_AT, Series};

/// A subkey seals at most 2^23 packets, which is AES-GCM's limit (RFC 9001, section 6.6).
const EPOCH_SHIFT: u32 = 23;

const EXTRACTION_SALT: &[u8] = b"fanwire 1";

/// A record begins with a key's id and its own random bytes.
const RECORD_HEADER: usize = 4 + 16;

struct Length(usize);

impl KeyType for Length {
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
        let filled = secret.expand(&[b"id"], Length(id.len())).and_then(|okm| okm.fill(&mut id));
        filled.expect("HKDF gives four bytes");
        Self { id: u32::from_le_bytes(id).max(1), secret }
    }

    fn derive(&self, info: &[&[u8]]) -> LessSafeKey {
        let okm = self.secret.expand(info, &AES_256_GCM).expect("HKDF gives one key's bytes");
        LessSafeKey::new(UnboundKey::from(okm))
    }

    /// The subkey for this packet, and for its neighbours in the series.
    pub fn subkey(&self, envelope: &Envelope) -> Subkey {
        let (kind, word) = envelope.series.kind_and_word();
        let epoch = envelope.number >> EPOCH_SHIFT;
        let cipher = self.derive(&[
            b"packet",
            &u64::from(envelope.header.source).to_le_bytes(),
            &envelope.salt.to_le_bytes(),
            &[kind],
            &word.to_le_bytes(),
            &epoch.to_le_bytes(),
        ]);
        Subkey { epoch, cipher }
    }
}

/// The keys that a node accepts. It seals with the first.
#[derive(Clone)]
pub struct Keys(Arc<[Key]>);

impl Keys {
    /// The bytes of one key.
    pub const LEN: usize = 32;
    /// What sealing adds to a data packet.
    pub const DATA_OVERHEAD: usize = Envelope::LEN - DATA_HEADER + Envelope::TAG;
    /// What it adds to any other, whose kind is hidden too.
    pub const OVERHEAD: usize = Envelope::LEN - COMMON_HEADER + 1 + Envelope::TAG;

    pub fn new(current: &[u8; Self::LEN], also_accepted: Option<&[u8; Self::LEN]>) -> Self {
        Self([current].into_iter().chain(also_accepted).map(Key::new).collect())
    }

    /// That of the key that seals. It is never 0, and tells nothing of the key.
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

    /// Seals bytes that are stored outside the protocol. They open only under the same `context`,
    /// such as the name that they are stored by. `random` must be drawn afresh for each call.
    pub fn seal_record(&self, context: &[u8], plain: &[u8], random: [u8; 16]) -> Vec<u8> {
        let (cipher, mut body) = (self.0[0].derive(&[b"record", &random]), plain.to_vec());
        let sealed = cipher.seal_in_place_append_tag(nonce(0), Aad::from(context), &mut body);
        sealed.expect("a record is far below AES-GCM's 64 GiB");
        [&self.id().to_le_bytes()[..], &random, &body].concat()
    }

    /// `None` unless one of these keys sealed exactly these bytes for this context. An old record
    /// opens like a new one.
    pub fn open_record(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (header, body) = sealed.split_at_checked(RECORD_HEADER)?;
        let (id, random) = header.split_first_chunk()?;
        let cipher = self.find(u32::from_le_bytes(*id))?.derive(&[b"record", random]);
        let mut plain = body.to_vec();
        let len = cipher.open_in_place(nonce(0), Aad::from(context), &mut plain).ok()?.len();
        plain.truncate(len);
        Some(plain)
    }

    /// Seals one plain packet as the envelope says. A number must never be used for two packets.
    pub fn seal_packet(&self, envelope: &Envelope, packet: &[u8]) -> Option<Vec<u8>> {
        let mut sealed = Vec::new();
        self.find(envelope.key_id)?.subkey(envelope).seal(envelope, packet, &mut sealed);
        Some(sealed)
    }

    /// The plain packet within a sealed one, for those who only watch: it may be a replay.
    pub fn open_packet(&self, datagram: &[u8]) -> Option<Vec<u8>> {
        let (envelope, mut plain) = (Envelope::decode(datagram)?, Vec::new());
        let subkey = self.find(envelope.key_id)?.subkey(&envelope);
        subkey.open(&envelope, datagram, &mut plain).then_some(plain)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.ids().map(|id| format!("{id:08x}")).collect();
        write!(f, "Keys({})", ids.join(", "))
    }
}

pub(crate) fn nonce(number: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

/// The key of one stretch of one series of one incarnation.
#[derive(Debug)]
pub(crate) struct Subkey {
    epoch: u64,
    cipher: LessSafeKey,
}

impl Subkey {
    #[inline]
    pub fn covers(&self, number: u64) -> bool {
        self.epoch == number >> EPOCH_SHIFT
    }

    /// Appends the sealed form of a plain packet.
    #[inline]
    pub fn seal(&self, envelope: &Envelope, packet: &[u8], out: &mut Vec<u8>) {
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
    pub fn open(&self, envelope: &Envelope, datagram: &[u8], plain: &mut Vec<u8>) -> bool {
        let Some((clear, body)) = datagram.split_at_checked(Envelope::LEN) else { return false };
        let is_data = matches!(envelope.series, Series::Lane(_));
        let kept = if is_data { DATA_HEADER } else { COMMON_HEADER };
        plain.clear();
        plain.extend_from_slice(&clear[..kept]);
        plain.extend_from_slice(body);
        let (nonce, clear) = (nonce(envelope.number), Aad::from(clear));
        let Ok(opened) = self.cipher.open_in_place(nonce, clear, &mut plain[kept..]) else {
            return false;
        };
        let (kind, len) = match opened {
            _ if is_data => (DATA, opened.len()),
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
        let sealed = old.seal_record(b"here", b"secret", [3; 16]);
        assert_eq!(Keys::new(&NEW, Some(&OLD)).open_record(b"here", &sealed).unwrap(), b"secret");
        assert_eq!(old.open_record(b"there", &sealed), None);
        assert_eq!(new.open_record(b"here", &sealed), None);
        assert_ne!(sealed[20..], old.seal_record(b"here", b"secret", [4; 16])[20..]);
        for at in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[at] ^= 1;
            assert_eq!(old.open_record(b"here", &altered), None);
            assert_eq!(old.open_record(b"here", &sealed[..at]), None);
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
            let sealed = keys.seal_packet(&envelope, &packet).unwrap();
            assert_eq!(sealed.len(), packet.len() + overhead);
            assert_eq!(keys.open_packet(&sealed), Some(packet));
            for bit in 0..sealed.len() * 8 {
                let mut altered = sealed.clone();
                altered[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(keys.open_packet(&altered), None);
                assert_eq!(keys.open_packet(&sealed[..bit / 8]), None);
            }
        }
    }

    /// The same bytes under the same nonce give the same ciphertext only under the same subkey.
    #[test]
    fn each_incarnation_series_and_epoch_has_a_subkey_of_its_own() {
        let keys = Keys::new(&OLD, None);
        let first = envelope(&keys, Series::Lane(LaneId(3)), 0);
        let stream = |of: Envelope| {
            let mut sealed = Vec::new();
            keys.0[0].subkey(&of).seal(&first, &plain(&first), &mut sealed);
            sealed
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
