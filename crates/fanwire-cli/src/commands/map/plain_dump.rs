//! The plain form of a map: a key, a tab and a value on each line.

use fanwire::Map;

use crate::common::io::{Input, Stdout, say};
use crate::common::{Failure, interrupt};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A key and its value.
type Entry<'a> = (&'a [u8], &'a [u8]);

/// Why a line of this key and value would be read back as something else.
pub fn why_not_plain(key: &[u8], value: &[u8]) -> Option<&'static str> {
    if key.contains(&b'\n') {
        Some("has a newline")
    } else if key.contains(&b'\t') {
        Some("has a tab")
    } else {
        value.contains(&b'\n').then_some("has a newline in its value")
    }
}

/// The start of a key, as text that is safe to show.
pub fn quoted(key: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&key[..key.len().min(80)]))
}

/// Writes nothing unless `load` would read all of it back as it is.
pub fn dump(map: &Map, out: &mut Stdout) -> Result<(), Failure> {
    let entries = map.entries()?;
    let first = entries.first().filter(|(k, v)| is_utf16(&[&k[..], v].join(&b'\t')));
    let first = first.map(|(key, _)| (key, "begins the dump as text in UTF-16 would"));
    let any = || entries.iter().find_map(|(k, v)| Some((k, why_not_plain(k, v)?)));
    if let Some((key, cause)) = first.or_else(any) {
        return Err(Failure::error(format_args!(
            "the key {} {cause}, which the plain form cannot carry, so nothing was written; use \
             `fanwire map {} dump --json`, which `load --json` reads",
            quoted(key),
            map.name()
        )));
    }
    entries.iter().try_for_each(|(key, value)| out.cells(&[key, value]))
}

/// Whether a file's first line is in UTF-16. A byte order mark is no proof, as a key may begin with
/// those bytes.
fn is_utf16(line: &[u8]) -> bool {
    let separators: [&[u8]; 2] = match line {
        [0xFF, 0xFE, _, 0, ..] => [b"\t\0", b" \0"],
        [0xFE, 0xFF, 0, ..] => [b"\0\t", b"\0 "],
        _ => return false,
    };
    !line.contains(&b'\t') || line.chunks(2).any(|unit| separators.contains(&unit))
}

/// Splits a line into a key and a value. A line with a tab is as `dump` wrote it, and is taken byte
/// for byte. Any other line was typed: it is split at its first space, and what an editor may have
/// added is left out.
fn split(line: &[u8]) -> Result<Option<Entry<'_>>, &'static str> {
    if let Some(at) = memchr::memchr(b'\t', line) {
        return Ok(Some((&line[..at], &line[at + 1..])));
    }
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    match memchr::memchr(b' ', line) {
        _ if line.starts_with(br#"{"entries":["#) => Err("it is a dump in JSON; add --json"),
        _ if line.contains(&b'\r') => Err("it has a carriage return; end lines with a newline"),
        _ if line.trim_ascii().is_empty() => Ok(None),
        Some(at) => Ok(Some((&line[..at], &line[at + 1..]))),
        None => Err("it has no value; put a tab or a space after the key"),
    }
}

/// Stops early if the command is interrupted.
pub fn load(mut input: Input, map: &Map) -> Result<(), Failure> {
    let (name, mut has_remarked) = (input.name().to_owned(), false);
    for number in 1u64.. {
        // The signal may have stopped the writer of the input too, in the middle of a line.
        let Some(line) = input.next_message()?.filter(|_| !interrupt::requested()) else { break };
        let failure = |cause: &dyn std::fmt::Display| {
            Failure::error(format_args!(
                "{name}, line {number}: {cause}; the lines before it are set"
            ))
        };
        if number == 1 && is_utf16(line) {
            return Err(Failure::error(format_args!("{name} is in UTF-16; save it as UTF-8")));
        }
        let Some((key, value)) = split(line).map_err(|cause| failure(&cause))? else { continue };
        let is_edited = key.starts_with(BYTE_ORDER_MARK) || value.ends_with(b"\r");
        if is_edited && !std::mem::replace(&mut has_remarked, true) {
            say!(
                "{name}, line {number}: a carriage return or a byte-order mark is loaded as part \
                 of the entry, as a dump may hold one; if an editor added it, run dos2unix on the \
                 file and load it again"
            );
        }
        map.set(key, value).map_err(|error| failure(&error))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entry(key: &'static str, value: &'static str) -> Option<Entry<'static>> {
        Some((key.as_bytes(), value.as_bytes()))
    }

    #[test]
    fn a_key_may_have_spaces_if_a_tab_follows_it() {
        assert_eq!(split(b"a b\tc\td"), Ok(entry("a b", "c\td")));
        assert_eq!(split(b"a b c"), Ok(entry("a", "b c")));
        assert_eq!(split(b"a\t"), Ok(entry("a", "")));
        assert!(split(b"a").is_err() && split(b"a 1\rb 2\r").is_err());
    }

    #[test]
    fn a_typed_line_loses_what_an_editor_added_and_a_dumped_line_nothing() {
        assert_eq!(split("\u{feff}a b\r".as_bytes()), Ok(entry("a", "b")));
        assert_eq!(split(b" \r"), Ok(None));
        assert_eq!(split("\u{feff}a\tb\r".as_bytes()), Ok(entry("\u{feff}a", "b\r")));
    }

    proptest! {
        #[test]
        fn an_entry_is_refused_or_read_back_as_it_was(
            key in "[a \t\r\n\u{feff}]{0,3}", value in "[a \t\r\n]{0,3}",
        ) {
            let text = format!("{key}\t{value}");
            let read: Vec<_> = text.split('\n').map(|line| split(line.as_bytes())).collect();
            let is_same = read == [Ok(Some((key.as_bytes(), value.as_bytes())))];
            prop_assert_eq!(why_not_plain(key.as_bytes(), value.as_bytes()).is_none(), is_same);
        }
    }
}
