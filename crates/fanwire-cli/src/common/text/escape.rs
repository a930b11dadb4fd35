//! Making untrusted text safe to show.

use std::borrow::Cow;
use std::fmt::Write as _;

/// The text, with each character that could act on a terminal or break an SVG file written as
/// `\u001b`. JSON reads the same escape, so a line of JSON keeps its meaning.
pub fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// Controls, line separators, marks that reorder text, and the two code points that XML forbids.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// As [`escape`], for a message on a terminal: its tabs and line ends still lay it out.
pub fn escape_keeping_layout(message: &[u8]) -> String {
    let escape_line = |line: &str| {
        line.trim_end_matches('\r').split('\t').map(escape).collect::<Vec<_>>().join("\t")
    };
    String::from_utf8_lossy(message).split('\n').map(escape_line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_become_visible_and_letters_stay() {
        assert_eq!(escape("a\x1b[2J\u{9b}\n\u{202e}é"), r"a\u001b[2J\u009b\u000a\u202eé");
    }

    #[test]
    fn a_message_keeps_its_tabs_and_lines_but_cannot_overwrite_a_line() {
        assert_eq!(escape_keeping_layout(b"a\tb\r\nc\rd"), "a\tb\nc\\u000dd");
    }
}
