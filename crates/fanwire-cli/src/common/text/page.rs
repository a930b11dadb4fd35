//! Lines with a label in front, and wrapped prose.

use std::fmt::{Display, Write as _};

use super::escape;

/// A report of labelled lines. All text that goes in is escaped.
#[derive(Debug)]
pub struct Page {
    text: String,
    indent: usize,
    label_width: usize,
}

impl Default for Page {
    fn default() -> Self {
        Self::new(0, 11)
    }
}

impl Page {
    /// Prose is wrapped to this many columns.
    pub const WIDTH: usize = 100;

    pub fn new(indent: usize, label_width: usize) -> Self {
        Self { text: String::new(), indent, label_width }
    }

    /// Begins a section, after a blank line unless it is the first.
    pub fn heading(&mut self, text: impl Display) {
        let gap = if self.text.is_empty() { "" } else { "\n" };
        let _ = writeln!(self.text, "{gap}{}", escape(&text.to_string()));
    }

    /// Adds one line, however long.
    pub fn line(&mut self, label: &str, text: impl Display) {
        self.push(label, &escape(&text.to_string()));
    }

    /// Adds prose, on as many lines as it needs.
    pub fn wrapped(&mut self, label: &str, text: impl Display) {
        let width = Self::WIDTH - (self.indent + self.label_width + 1);
        for (index, line) in wrap(&escape(&text.to_string()), width).iter().enumerate() {
            self.push(if index == 0 { label } else { "" }, line);
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    fn push(&mut self, label: &str, text: &str) {
        let Self { indent, label_width, .. } = *self;
        let _ = writeln!(self.text, "{:indent$}{label:<label_width$} {text}", "");
    }
}

/// Breaks text at spaces into lines of at most `width` characters. A longer word is left whole.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= width => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_filled_to_its_width_and_a_long_word_is_not_broken() {
        assert_eq!(wrap("é b c unbreakable d", 3), ["é b", "c", "unbreakable", "d"]);
    }
}
