//! Kernel settings, as from `sysctl -a`, `grep . /proc/sys/...` or a `cat` of one file.

use std::collections::BTreeSet;

use super::ParsedLine;
use super::text::{Token, command, row, tokens};
use crate::evidence::Evidence;
use crate::rules;

#[derive(Debug, Default)]
pub(super) struct TunableParser {
    /// The file that the previous line's `cat` printed.
    printed: Option<String>,
    /// The settings that began a line. A later mention, such as advice, does not replace their
    /// values.
    listed: BTreeSet<String>,
}

impl TunableParser {
    pub fn read(&mut self, line: &str, evidence: &mut Evidence) -> ParsedLine {
        let printed = self.printed.take();
        let tokens = tokens(line, "./-");
        if let Some((at, path)) = (0..tokens.len()).find_map(|at| Some((at, path_of(&tokens[at])?)))
        {
            let (name, after) = (&tokens[at], &tokens[at + 1..]);
            // `sysctl -w` may have failed, or be advice. Where it worked, it prints the setting.
            if name.before.ends_with("-w ") {
                return ParsedLine::No;
            }
            let is_bare = matches!(name.before, "" | "/");
            if !is_bare && self.listed.contains(&path) {
                return ParsedLine::No;
            }
            self.listed.extend(is_bare.then(|| path.clone()));
            let has_value = matches!(name.gap.trim(), "=" | ":");
            let value = value(&path, if has_value { after } else { &[] });
            evidence.tunables.insert(path, value);
            return ParsedLine::Yes;
        }
        if let Some([path, ..]) = command(line, "cat").as_deref() {
            self.printed = Some((*path).into()).filter(|path: &String| rules::is_tunable(path));
            return ParsedLine::No;
        }
        let Some(path) = printed else { return ParsedLine::No };
        let output = output_in(line);
        let value = value(&path, &self::tokens(output, "-"));
        // A prompt means that the file was empty.
        let is_output = !value.is_empty() && !output.contains(['$', '#']);
        is_output.then(|| drop(evidence.tunables.insert(path, value))).into()
    }
}

/// The line without any annotation, and without a margin up to its last colon or time.
fn output_in(line: &str) -> &str {
    let remark = [" <", " #", " ("].into_iter().filter_map(|mark| line.find(mark)).min();
    let line = &line[..remark.unwrap_or(line.len())];
    let Some((_, tail)) = line.rsplit_once(':') else { return line };
    let seconds = tail.split_once(' ').filter(|_| tail.starts_with(|c: char| c.is_ascii_digit()));
    seconds.map_or(tail, |(_, output)| output)
}

/// The file of a setting that a check reads, if this is its name before a value.
fn path_of(name: &Token<'_>) -> Option<String> {
    let path = if name.is_followed_by('=') {
        // `sysctl` swaps dots and slashes.
        let parts: Vec<_> = name.text.split('.').map(|part| part.replace('/', ".")).collect();
        format!("/proc/sys/{}", parts.join("/"))
    } else if name.is_followed_by(':') {
        format!("/{}", name.text)
    } else {
        return None;
    };
    rules::is_tunable(&path).then_some(path)
}

/// The value at the start of `words`, without any annotation after it.
fn value(path: &str, words: &[Token<'_>]) -> String {
    let is_list = path.ends_with("available_clocksource");
    let is_numeric = path.starts_with("/proc/") || path.ends_with("isolated");
    let words = row(words).take(if is_list { usize::MAX } else { 1 });
    let words = words.filter(|word| word.is_numeric() == is_numeric);
    words.map(|word| word.text).collect::<Vec<_>>().join(" ")
}
