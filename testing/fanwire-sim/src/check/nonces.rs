//! A node with a key encrypts all that it sends, and no nonce is used for two different packets,
//! whichever nodes send them.

use std::collections::BTreeMap;
use std::rc::Rc;

use fanwire_proto::Config;
use fanwire_proto::wire::{Envelope, Incarnation, KeyHint, Series};

use crate::network::datagram::Datagram;

/// All that a subkey and a nonce follow from.
type Nonce = (u32, Incarnation, Series, u64);

#[derive(Debug, Default)]
pub(super) struct Nonces {
    packets: BTreeMap<Nonce, Rc<[u8]>>,
    /// How often a nonce came again with the same bytes, as a repair does.
    pub repeats: u64,
}

impl Nonces {
    pub fn count(&self) -> u64 {
        self.packets.len() as u64
    }

    pub fn on_send(&mut self, datagram: &Datagram, config: &Config) {
        let Datagram { from, bytes, .. } = datagram;
        let Some(envelope) = Envelope::decode(bytes) else {
            let may_be_plain = config.keys.is_none() || KeyHint::decode(bytes).is_some();
            return assert!(may_be_plain, "{from:?} has a key, and sent a packet in the clear");
        };
        let nonce = (envelope.key_id, envelope.incarnation(), envelope.series, envelope.number);
        if let Some(earlier) = self.packets.insert(nonce, bytes.clone()) {
            assert!(earlier == *bytes, "{from:?} used a nonce for a second packet: {envelope:?}");
            self.repeats += 1;
        }
    }
}
