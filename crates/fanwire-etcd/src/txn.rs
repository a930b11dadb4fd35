//! Keys, values and transactions as etcd's JSON gateway writes them. There, bytes are in base64,
//! 64-bit numbers are strings, and whatever is zero, false or empty is left out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

/// Counts the writes to an etcd cluster. A key that does not exist is at 0.
pub(crate) type Revision = u64;

pub(crate) type Lease = i64;

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

pub(crate) fn number<T: std::str::FromStr + Default>(value: &Value) -> T {
    value.as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// Every key that begins with `prefix`, which ends in a slash.
pub(crate) fn under(prefix: &str) -> Value {
    json!({"key": encode(prefix), "range_end": encode(format!("{}0", prefix.trim_end_matches('/')))})
}

/// One key as it was put, or deleted, at a revision.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyValue {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
    pub revision: Revision,
    pub lease: Lease,
}

impl KeyValue {
    pub fn read(pair: &Value, is_deleted: bool) -> Self {
        let bytes = |field| STANDARD.decode(pair[field].as_str().unwrap_or("")).unwrap_or_default();
        Self {
            key: bytes("key"),
            value: (!is_deleted).then(|| bytes("value")),
            revision: number(&pair["mod_revision"]),
            lease: number(&pair["lease"]),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    /// The key was last written at this revision.
    At(String, Revision),
    /// No key under the prefix has been written since this revision; at 0, there is none.
    NoneSince(String, Revision),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TxnWrite {
    Put { key: String, value: Vec<u8>, lease: Lease },
    Delete(String),
    DeleteUnder(String),
}

/// A transaction: all the writes happen at one revision if every condition holds, and otherwise
/// none does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Txn {
    pub conditions: Vec<Condition>,
    pub writes: Vec<TxnWrite>,
}

impl Txn {
    /// Puts a key that was last written at `at`.
    pub fn put(&mut self, key: String, at: Revision, value: Vec<u8>, lease: Lease) {
        self.conditions.push(Condition::At(key.clone(), at));
        self.writes.push(TxnWrite::Put { key, value, lease });
    }

    pub fn puts(&self) -> bool {
        self.writes.iter().any(|write| matches!(write, TxnWrite::Put { .. }))
    }

    pub fn to_json(&self) -> Value {
        let compare = self.conditions.iter().map(|condition| {
            let (mut compare, result, revision) = match condition {
                Condition::At(key, at) => (json!({"key": encode(key)}), "EQUAL", *at),
                Condition::NoneSince(prefix, since) => (under(prefix), "LESS", since + 1),
            };
            (compare["target"], compare["result"]) = ("MOD".into(), result.into());
            compare["mod_revision"] = revision.to_string().into();
            compare
        });
        let success = self.writes.iter().map(|write| match write {
            TxnWrite::Put { key, value, lease } => json!({"request_put":
                {"key": encode(key), "value": encode(value), "lease": lease.to_string()}}),
            TxnWrite::Delete(key) => json!({"request_delete_range": {"key": encode(key)}}),
            TxnWrite::DeleteUnder(prefix) => json!({"request_delete_range": under(prefix)}),
        });
        json!({"compare": compare.collect::<Value>(), "success": success.collect::<Value>()})
    }
}
