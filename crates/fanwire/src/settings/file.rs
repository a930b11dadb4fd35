//! Settings from a TOML file, as editors on any system save it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use toml::de::{DeTable, DeValue};

use super::error::{Problem, SettingError, SettingSource};
use super::{Settings, names, paths};

/// Far more than any settings file, so that naming a device or a capture by mistake fails fast.
const MAX_BYTES: u64 = 1 << 20;

/// `named_in` is where the file's own name was found.
pub(super) fn apply(
    settings: &mut Settings,
    path: &Path,
    named_in: SettingSource,
) -> Result<(), SettingError> {
    let bytes = read(path).map_err(|error| {
        Problem::Unreadable { path: path.into(), cause: error.to_string() }.at(named_in)
    })?;
    let text = decode_text(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    let source_at =
        |offset| SettingSource::File { path: path.into(), line: line_number(&text, offset) };

    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        Problem::Syntax(describe_syntax_error(&text, offset, error.message())).at(source_at(offset))
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let directory = paths::directory_of(path);
    for (key, value) in entries {
        assign(settings, key.get_ref(), value.get_ref(), &directory, source_at(key.span().start))?;
    }
    Ok(())
}

fn assign(
    settings: &mut Settings,
    key: &str,
    value: &DeValue<'_>,
    directory: &Path,
    source: SettingSource,
) -> Result<(), SettingError> {
    if value.is_table() {
        let advice = format!("{key:?} is a section, and settings have none; put each at the top");
        return Err(Problem::Syntax(advice).at(source));
    }
    let name = names::find(key, &source)?.name;
    if let Some(&SettingSource::File { line, .. }) = settings.given.get(name) {
        return Err(Problem::Repeated { name, first_line: line }.at(source));
    }
    let text = match value {
        DeValue::String(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
            return Err(Problem::Syntax(NOT_UTF8.into()).at(source));
        }
        // A comma separates two key files, unless a file exists that has the comma in its name.
        DeValue::String(text)
            if name == "key-file" && text.contains(',') && directory.join(&**text).exists() =>
        {
            directory.join(&**text).to_string_lossy().into_owned()
        }
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => u64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(switch) if name == "tcp-nodelay" => switch.to_string(),
        DeValue::Array(peers) if name == "peer" || name == "etcd" => {
            let peers = peers.iter().map(|peer| peer.get_ref().as_str());
            let Some(peers) = peers.collect::<Option<Vec<_>>>() else {
                return Err(
                    Problem::Syntax(format!("each {name} is a string, \"HOST:PORT\"")).at(source)
                );
            };
            if peers.is_empty() { "none".into() } else { peers.join(",") }
        }
        DeValue::Array(files) if name == "key-file" && !files.is_empty() => {
            let files = files.iter().map(|file| file.get_ref().as_str());
            let Some(files) = files.collect::<Option<Vec<_>>>() else {
                return Err(Problem::Syntax("each key file is a string".into()).at(source));
            };
            files.join(",")
        }
        other => {
            let found = other.type_str();
            let advice = format!("{name} takes no {found}; give it one string or number");
            return Err(Problem::Syntax(advice).at(source));
        }
    };
    settings.assign(name, &text, source)?;
    settings.resolve_paths(name, directory);
    Ok(())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB"));
    }
    Ok(bytes)
}

/// UTF-8, or UTF-16 after its byte-order mark. Bytes that do not decode become U+FFFD: harmless
/// in a comment, and refused anywhere else.
pub(super) fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The number of the line that holds `offset`, from 1.
fn line_number(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

const NOT_UTF8: &str = "this line is not UTF-8; save the file as UTF-8";

/// The parser's message, with the character at which the parser stopped. That character is
/// escaped, as it may be invisible.
fn describe_syntax_error(text: &str, offset: usize, message: &str) -> String {
    // UTF-16 with no byte-order mark has a NUL in every other byte.
    if text.contains('\0') {
        return NOT_UTF8.into();
    }
    let found = text.get(offset..).and_then(|rest| rest.chars().next());
    let place = found.map_or(String::new(), |found| format!(" at {found:?}"));
    format!("this is not TOML{place} ({message}); write each setting once, as name = \"value\"")
}
