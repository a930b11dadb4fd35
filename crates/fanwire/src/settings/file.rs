//! Settings from a TOML file, as editors on any system save it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use fanwire_proto::{NameError, check_pattern, is_reserved, translate_wildcards};
use toml::de::{DeArray, DeTable, DeValue};

use super::error::{Problem, SettingError, SettingSource};
use super::policy::{Given, Policy};
use super::sections::{Section, Sections};
use super::spelling::{canonical, misspelling_of};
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
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let source_at = |offset: usize| {
        let line = 1 + line_ends.partition_point(|&end| end < offset);
        SettingSource::File { path: path.into(), line }
    };

    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        Problem::Syntax(describe_syntax_error(&text, offset, error.message())).at(source_at(offset))
    })?;
    let directory = paths::directory_of(path);
    let mut sections = Vec::new();
    for (key, value, source) in entries(table.get_ref(), &source_at) {
        if canonical(key) == "topic" {
            sections.extend(read_sections(value, source, &source_at)?);
        } else {
            assign(settings, key, value, &directory, source)?;
        }
    }
    settings.sections = Sections::new(sections)?;
    settings.check_sections()
}

/// Gives the file and the line of an offset in the text.
type SourceAt<'a> = &'a dyn Fn(usize) -> SettingSource;

/// A table's keys and values in the order of the file, each with its line.
fn entries<'a, 'text>(
    table: &'a DeTable<'text>,
    source_at: SourceAt<'_>,
) -> Vec<(&'a str, &'a DeValue<'text>, SettingSource)> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    (entries.into_iter())
        .map(|(key, value)| (&**key.get_ref(), value.get_ref(), source_at(key.span().start)))
        .collect()
}

fn assign(
    settings: &mut Settings,
    key: &str,
    value: &DeValue<'_>,
    directory: &Path,
    source: SettingSource,
) -> Result<(), SettingError> {
    let first_item = value.as_array().and_then(|items| items.first());
    if first_item.map_or(value, |item| item.get_ref()).is_table() {
        let advice = format!(
            "{key:?} is a section, and the only sections are [[topic]]; put the node's settings at \
             the top"
        );
        return Err(Problem::Syntax(advice).at(source));
    }
    let name = names::find(key, &source)?.name;
    check_first(name, settings.given.get(name), &source)?;
    let text = match value {
        // A comma separates two key files, unless a file exists that has the comma in its name.
        DeValue::String(text)
            if name == "key-file" && text.contains(',') && directory.join(&**text).exists() =>
        {
            directory.join(&**text).to_string_lossy().into_owned()
        }
        _ => as_text(name, value).map_err(|advice| Problem::Syntax(advice).at(source.clone()))?,
    };
    settings.assign(name, &text, source)?;
    settings.resolve_paths(name, directory);
    Ok(())
}

/// Refuses a setting that the file has given already, under another spelling.
fn check_first(
    name: &'static str,
    earlier: Option<&SettingSource>,
    source: &SettingSource,
) -> Result<(), SettingError> {
    match earlier {
        Some(&SettingSource::File { line, .. }) => {
            Err(Problem::Repeated { name, first_line: line }.at(source.clone()))
        }
        _ => Ok(()),
    }
}

fn read_sections(
    value: &DeValue<'_>,
    source: SettingSource,
    source_at: SourceAt<'_>,
) -> Result<Vec<Section>, SettingError> {
    let malformed = || {
        let advice = "begin each topic's section with [[topic]], in two pairs of brackets, and \
                      give it a pattern = \"prices.**\"";
        Problem::Syntax(advice.into()).at(source.clone())
    };
    let sections = value.as_array().ok_or_else(malformed)?;
    if sections.len() > Sections::MAX {
        let advice = format!(
            "there are {} [[topic]] sections, and at most {} are taken; cover many topics with one \
             wildcard",
            sections.len(),
            Sections::MAX
        );
        return Err(Problem::Syntax(advice).at(source));
    }
    (sections.iter())
        .map(|section| {
            let table = section.get_ref().as_table().ok_or_else(malformed)?;
            read_section(table, source_at(section.span().start), source_at)
        })
        .collect()
}

fn read_section(
    table: &DeTable<'_>,
    header: SettingSource,
    source_at: SourceAt<'_>,
) -> Result<Section, SettingError> {
    let (mut pattern, mut policy) = (None::<Given<String>>, Policy::new());
    for (key, value, source) in entries(table, source_at) {
        let name = find_in_section(key, &source)?;
        let text = as_text(name, value).map_err(|it| Problem::Syntax(it).at(source.clone()))?;
        if name == "pattern" {
            check_first(name, pattern.as_ref().map(|given| &given.source), &source)?;
            pattern = Some(Given { value: read_pattern(&text, &source)?, source });
        } else {
            check_first(name, policy.given(name).map(|given| given.source).as_ref(), &source)?;
            policy.assign(name, &text, source)?;
        }
    }
    let advice = "this [[topic]] has no pattern; add one, such as pattern = \"prices.**\"";
    let pattern = pattern.ok_or_else(|| Problem::Syntax(advice.into()).at(header))?;
    Ok(Section { pattern: pattern.value, policy })
}

/// The name of a section's key: `pattern`, or one of a policy's settings.
fn find_in_section(key: &str, source: &SettingSource) -> Result<&'static str, SettingError> {
    let wanted = canonical(key);
    let problem = if wanted == "pattern" {
        return Ok("pattern");
    } else if misspelling_of(&wanted, ["pattern"].into_iter(), |_| 2).is_some() {
        Problem::Misspelt { name: key.into(), suggestion: "pattern".into() }
    } else if names::find(key, source).is_ok() && !Policy::NAMES.contains(&wanted.as_str()) {
        let advice = format!("{wanted} belongs to the node; move it above the first [[topic]]");
        Problem::Syntax(advice)
    } else {
        return Policy::find(key, source);
    };
    Err(problem.at(source.clone()))
}

fn read_pattern(text: &str, source: &SettingSource) -> Result<String, SettingError> {
    let pattern = text.trim();
    let checked =
        if is_reserved(pattern) { Err(NameError::Reserved) } else { check_pattern(pattern) };
    let reason = match (checked, translate_wildcards(pattern)) {
        (Ok(()), None) => return Ok(pattern.to_owned()),
        (Err(cause), _) => cause.to_string(),
        // Messages would still flow, and only the policy would be missing.
        (_, Some(suggestion)) => format!("it has another system's wildcard; write {suggestion:?}"),
    };
    Err(Problem::Value { name: "pattern", value: text.into(), reason }.at(source.clone()))
}

/// A value in the form that a flag takes, or else advice.
fn as_text(name: &str, value: &DeValue<'_>) -> Result<String, String> {
    let joined = |items: &DeArray<'_>, advice: &str| {
        let items = items.iter().map(|item| item.get_ref().as_str());
        items.collect::<Option<Vec<_>>>().map(|items| items.join(",")).ok_or(advice.to_owned())
    };
    let text = match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => u64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(switch) if name == "tcp-nodelay" => switch.to_string(),
        DeValue::Array(peers) if name == "peer" || name == "etcd" => {
            let list = joined(peers, &format!("each {name} is a string, \"HOST:PORT\""))?;
            if peers.is_empty() { "none".into() } else { list }
        }
        DeValue::Array(files) if name == "key-file" && !files.is_empty() => {
            joined(files, "each key file is a string")?
        }
        DeValue::Array(names) if name == "paced-by" => {
            joined(names, "each name in paced-by is a string")?
        }
        other => {
            let found = other.type_str();
            return Err(format!("{name} takes no {found}; give it one string or number"));
        }
    };
    if text.contains(char::REPLACEMENT_CHARACTER) { Err(NOT_UTF8.into()) } else { Ok(text) }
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
