//! The JSON form of a map, which carries any key and value.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use fanwire::{Map, Status};
use serde::Serialize;
use serde_json::Value;

use crate::common::io::{BlockingFile, Stdout};
use crate::common::json::BytesField;
use crate::common::{Failure, interrupt};

/// A map has at most 512 MiB, and JSON takes at most six bytes for each byte.
const MAX_DUMP: u64 = 3 << 30;

#[derive(Serialize)]
pub struct EntryRecord<'a> {
    #[serde(flatten)]
    key: BytesField<'a>,
    #[serde(flatten)]
    value: BytesField<'a>,
}

impl<'a> EntryRecord<'a> {
    pub fn new(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { key: BytesField::new("key", key), value: BytesField::new("value", value) }
    }
}

/// What `get` writes.
#[derive(Serialize)]
pub struct ValueRecord<'a> {
    #[serde(flatten)]
    entry: EntryRecord<'a>,
    status: String,
}

impl<'a> ValueRecord<'a> {
    pub fn new(key: &'a [u8], value: &'a [u8], status: Status) -> Self {
        Self { entry: EntryRecord::new(key, value), status: status.to_string() }
    }
}

#[derive(Serialize)]
struct DumpRecord<'a> {
    /// This key comes first, because a plain `load` recognises a JSON dump by its start.
    entries: Vec<EntryRecord<'a>>,
    name: &'a str,
    status: String,
}

pub fn dump(map: &Map, status: Status, out: &mut Stdout) -> Result<(), Failure> {
    let entries = map.entries()?;
    let entries = entries.iter().map(|(key, value)| EntryRecord::new(key, value)).collect();
    out.json(&DumpRecord { entries, name: map.name(), status: status.to_string() })
}

fn field(entry: &Value, name: &str) -> Result<Vec<u8>, String> {
    match (&entry[name], &entry[format!("{name}_base64")]) {
        (Value::String(text), Value::Null) => Ok(text.clone().into_bytes()),
        (Value::Null, Value::String(text)) => {
            BASE64.decode(text).map_err(|error| format!("its `{name}_base64` is wrong: {error}"))
        }
        _ => Err(format!("it needs one string in quotes, as `{name}` or as `{name}_base64`")),
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<[Vec<u8>; 2]>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err("it is cut short or not in UTF-8".into());
    }
    let dump: Value = serde_json::from_str(&text).map_err(|error| match error.is_eof() {
        true => format!("it is cut short ({error})"),
        false => format!("it is not JSON ({error})"),
    })?;
    let entries = dump["entries"].as_array().ok_or("it has no list of `entries`")?;
    let read = |entry| Ok([field(entry, "key")?, field(entry, "value")?]);
    let numbered = |(number, entry)| {
        read(entry).map_err(|cause: String| format!("entry {number} is refused, as {cause}"))
    };
    (1..).zip(entries).map(numbered).collect()
}

/// Sets nothing unless all of the input is a dump. Stops early if the command is interrupted.
pub fn load(name: &str, stream: BlockingFile, map: &Map) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    let read = stream.take(MAX_DUMP + 1).read_to_end(&mut bytes);
    let entries = match read {
        _ if interrupt::requested() => return Ok(()),
        Ok(size) if size as u64 > MAX_DUMP => Err("it is larger than any map's dump".into()),
        Ok(_) => parse(&bytes),
        Err(error) => Err(format!("reading it failed ({error})")),
    };
    drop(bytes);
    let entries = entries.map_err(|cause| {
        Failure::error(format_args!(
            "{name}: {cause}; nothing was set; give all that `dump --json` wrote, or leave out \
             --json for lines of keys and values"
        ))
    })?;
    for (number, [key, value]) in (1..).zip(entries).take_while(|_| !interrupt::requested()) {
        map.set(key, value).map_err(|error| {
            Failure::error(format_args!(
                "{name}, entry {number}: {error}; the entries before it are set"
            ))
        })?;
    }
    Ok(())
}
