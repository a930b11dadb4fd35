//! Text for a person.

use std::borrow::Cow;
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

use super::progress;

/// Prints a line on standard error, as plain text and clear of any progress bar. Unlike
/// `eprintln!`, it does not panic when nobody reads.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::common::io::stderr::print_line(format_args!("fanwire: {}", format_args!($($format)*)))
    };
}
pub(crate) use say;

/// Tells scripts that the command is listening.
pub fn say_ready() {
    print_line(format_args!("ready"));
}

pub fn print_line(text: fmt::Arguments<'_>) {
    // One write, so that lines of processes that share the terminal do not interleave.
    let line = format!("{}\n", plain(&text.to_string()));
    progress::suspended(|| {
        let _ = io::stderr().write_all(line.as_bytes());
    });
}

/// Text from the network, with whatever a terminal would act on written as `\u001b`. JSON reads
/// the same escape, so a line of JSON keeps its meaning.
pub fn plain(text: &str) -> Cow<'_, str> {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

/// "1 message", "2 messages".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_become_visible_and_letters_stay() {
        assert_eq!(plain("a\x1b[2J\u{9b}\n\u{202e}é"), r"a\u001b[2J\u009b\u000a\u202eé");
    }

    #[test]
    fn json_keeps_its_meaning() {
        let text = "\x1b\x7f\u{9b}\\";
        let json = serde_json::to_string(text).unwrap();
        assert_eq!(serde_json::from_str::<String>(&plain(&json)).unwrap(), text);
    }
}
