//! `fanwire map NAME load`: many writes by one member.

use fanwire::Map;

use crate::input::Input;
use crate::interrupt;
use crate::outcome::Failure;

/// At the first tab, or if there is none at the first space.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(b'\t', line).or_else(|| memchr::memchr(b' ', line))?;
    Some((&line[..at], &line[at + 1..]))
}

pub fn from(mut input: Input, map: &Map) -> Result<(), Failure> {
    let name = input.name().to_owned();
    for number in (1u64..).take_while(|_| !interrupt::requested()) {
        let Some(line) = input.next_message()? else { break };
        let failure = |cause: &dyn std::fmt::Display| {
            Failure::error(format_args!(
                "{name}, line {number}: {cause}; the lines before it are set"
            ))
        };
        match split(line) {
            Some((key, value)) => map.set(key, value).map_err(|error| failure(&error))?,
            None if line.is_empty() => {}
            None => return Err(failure(&"it has no value; put a tab or a space after the key")),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_have_spaces_if_a_tab_follows_it() {
        assert_eq!(split(b"a b\tc\td"), Some((&b"a b"[..], &b"c\td"[..])));
        assert_eq!(split(b"a b c"), Some((&b"a"[..], &b"b c"[..])));
        assert_eq!(split(b"a\t"), Some((&b"a"[..], &b""[..])));
        assert_eq!(split(b"a"), None);
    }
}
