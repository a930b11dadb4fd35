//! JSON for scripts. Each command declares its records as types that derive [`Serialize`], and
//! `testing/api-snapshots/json.txt` pins their keys.

use std::time::Duration;

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::text::escape;

pub fn to_string(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("a record's keys are strings or numbers")
}

/// The record as one line that is safe to show on a terminal, with its newline.
pub fn line(record: &impl Serialize) -> String {
    format!("{}\n", escape(&to_string(record)))
}

/// The value of a key that ends in `_ns`.
pub fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// A user's bytes, to be flattened into a record: as text under the key `name`, or under
/// `NAME_base64` if they are not UTF-8.
pub struct BytesField<'a> {
    name: &'static str,
    bytes: &'a [u8],
}

impl<'a> BytesField<'a> {
    pub fn new(name: &'static str, bytes: &'a [u8]) -> Self {
        Self { name, bytes }
    }
}

impl Serialize for BytesField<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(1))?;
        match str::from_utf8(self.bytes) {
            Ok(text) => map.serialize_entry(self.name, text)?,
            Err(_) => {
                let encoded = Base64Display::new(self.bytes, &BASE64).to_string();
                map.serialize_entry(format!("{}_base64", self.name).as_str(), encoded.as_str())?;
            }
        }
        map.end()
    }
}

/// What `fanwire request` writes for a reply, and `fanwire reply` for a request.
#[derive(Serialize)]
pub struct MessageRecord<'a> {
    pub event: &'static str,
    pub topic: &'a str,
    pub source: String,
    #[serde(flatten)]
    pub data: BytesField<'a>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_text_are_given_in_base64() {
        assert_eq!(to_string(&BytesField::new("key", b"a")), r#"{"key":"a"}"#);
        assert_eq!(to_string(&BytesField::new("value", b"\xff")), r#"{"value_base64":"/w=="}"#);
    }

    #[test]
    fn a_line_keeps_its_meaning_and_has_no_control_character() {
        let text = "\x1b\x7f\u{9b}\\";
        assert_eq!(serde_json::from_str::<String>(&line(&text)).unwrap(), text);
        assert!(!line(&text).trim_end().contains(char::is_control));
    }
}
