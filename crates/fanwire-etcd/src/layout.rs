//! The keys of one domain in etcd, and the encryption of their values.

use fanwire_proto::Keys;
use fanwire_sys::random_u64;
use serde_json::Value;

use crate::gateway::GatewayError;
use crate::txn::Lease;

/// Identifies one period of a node's membership. It is the id of the node's lease, and so reveals
/// nothing about the node.
pub(crate) type Registration = Lease;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    /// No view has a number below this key's revision, so whatever ended earlier can be forgotten.
    Floor,
    /// The node's address, under its own lease.
    Head(Registration),
    /// Some of the node's topics and patterns.
    Page(Registration, u32),
    /// This key's revision is the revision at which the node left every view.
    Left(Registration),
}

#[derive(Debug)]
pub(crate) struct KeyLayout {
    pub prefix: String,
    keys: Option<Keys>,
}

impl KeyLayout {
    pub fn new(domain: u32, keys: Option<Keys>) -> Self {
        Self { prefix: format!("/fanwire/{domain}/"), keys }
    }

    pub fn heads(&self) -> String {
        format!("{}nodes/", self.prefix)
    }

    pub fn record(&self, registration: Registration) -> String {
        format!("{}records/{registration:016x}/", self.prefix)
    }

    pub fn name(&self, key: Key) -> String {
        match key {
            Key::Floor => format!("{}floor", self.prefix),
            Key::Head(registration) => format!("{}{registration:016x}", self.heads()),
            Key::Page(registration, page) => format!("{}{page}", self.record(registration)),
            Key::Left(registration) => format!("{}left", self.record(registration)),
        }
    }

    /// `None` for a key that this release does not know.
    pub fn parse(&self, name: &[u8]) -> Option<Key> {
        let name = str::from_utf8(name).ok()?;
        let id = |hex| u64::from_str_radix(hex, 16).ok().map(u64::cast_signed);
        let key = match Vec::from_iter(name.strip_prefix(&self.prefix)?.split('/'))[..] {
            ["floor"] => Key::Floor,
            ["nodes", registration] => Key::Head(id(registration)?),
            ["records", registration, "left"] => Key::Left(id(registration)?),
            ["records", registration, page] => Key::Page(id(registration)?, page.parse().ok()?),
            _ => return None,
        };
        // Another spelling of a number would be another key with the same meaning.
        (self.name(key) == name).then_some(key)
    }

    /// Serialises a value, and encrypts it if the node has a key. An encrypted value can be
    /// decrypted only under the etcd key that it was written for.
    pub fn encode(&self, key: Key, value: &Value) -> Result<Vec<u8>, GatewayError> {
        let plain = value.to_string().into_bytes();
        let Some(keys) = &self.keys else { return Ok(plain) };
        let draw = || {
            let failure = |error| GatewayError::Unavailable(format!("no random numbers: {error}"));
            random_u64().map(u128::from).map_err(failure)
        };
        let random = draw()? << 64 | draw()?;
        Ok(keys.encrypt_record(self.name(key).as_bytes(), &plain, random.to_le_bytes()))
    }

    pub fn decode(&self, name: &[u8], value: &[u8]) -> Option<Value> {
        match &self.keys {
            Some(keys) => serde_json::from_slice(&keys.decrypt_record(name, value)?).ok(),
            None => serde_json::from_slice(value).ok(),
        }
    }
}
