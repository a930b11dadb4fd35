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
        |offset| SettingSource::File { path: path.into(), line: line_at(&text, offset).0 };

    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        Problem::Syntax(explain(line_at(&text, offset).1, error.message())).at(source_at(offset))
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

/// The number and the text of the line that holds `offset`.
fn line_at(text: &str, offset: usize) -> (usize, &str) {
    let index = text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    (index + 1, text.split('\n').nth(index).unwrap_or_default())
}

const NOT_UTF8: &str = "this line is not UTF-8; save the file as UTF-8";

/// Says what to change in a line that is not TOML.
fn explain(line: &str, parser_message: &str) -> String {
    // UTF-16 with no byte-order mark.
    if line.contains('\0') {
        return NOT_UTF8.into();
    }
    let line = line.split('#').next().unwrap_or_default();
    let is_invisible = |c: &char| {
        !matches!(c, ' ' | '\t')
            && (c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}' | '\u{feff}'))
    };
    if line.contains(char::REPLACEMENT_CHARACTER) {
        return NOT_UTF8.into();
    }
    if let Some(invisible) = line.chars().find(is_invisible) {
        let code = u32::from(invisible);
        return format!("this line has the invisible character U+{code:04X}; type the line again");
    }
    if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
        return "this line has curly quotes; use straight ones (\")".into();
    }
    if parser_message.contains("duplicate key") {
        return "this setting is already set above; remove one of the two".into();
    }
    match line.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, value)) if is_bare_word(key) && needs_quotes(value) => {
            format!("a value that is not a plain number needs quotes; write {key} = \"{value}\"")
        }
        _ => format!("this is not TOML ({parser_message}); write each setting as name = \"value\""),
    }
}

fn is_bare_word(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

fn needs_quotes(value: &str) -> bool {
    !value.is_empty() && !value.contains(['"', '\'', '[', '{', '\\'])
}
