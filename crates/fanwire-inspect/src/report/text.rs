//! From a pasted file to bare lines.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::Regex;

/// The escape sequences of a recorded terminal: colours, cursor moves and window titles.
static ESCAPES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\x1b]*\x07?"));

/// What a logger puts before a line: a time, then perhaps a level, or a host and a program.
/// The kernel's log has the seconds since boot.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ \[? (?: \d{4}[-/]\d\d[-/]\d\d [T\x20] | [A-Z][a-z]{2} \x20 \d\d? \x20 )?
          \d\d:\d\d:\d\d \S* (?: \x20 | $ )
          (?: \[? (?: INFO | DEBUG ) \]? :? \x20 | \S+ \x20 \S+ \[\d+\] : \x20? )?
          | ^ \[ \x20? \d+ \. \d+ \] \x20?",
    )
});

/// The lines that are looked at to find a margin.
const SAMPLE: usize = 200;

pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are fixed, and tests use each")
}

#[derive(Debug)]
pub(super) struct Line {
    pub number: usize,
    /// Words with single spaces between them.
    pub text: String,
    /// Whether a logger's stamp was taken off.
    pub stamped: bool,
}

pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The lines that hold anything, without indentation, quotation marks of mail, stamps, or the
/// words of the `margin`.
pub(super) fn lines(text: &str, margin: &[String]) -> impl Iterator<Item = Line> {
    let numbered = text.lines().zip(1..);
    let lines = numbered.flat_map(|(line, number)| line.split('\r').map(move |l| (l, number)));
    lines.map(|(line, number)| clean(line, number, margin)).filter(|line| !line.text.is_empty())
}

/// The word after `margin` that most lines begin with, as when a tool puts a host's name or a
/// level before each.
pub(super) fn next_of_margin(text: &str, margin: &[String]) -> Option<String> {
    let sample: Vec<_> = lines(text, margin).take(SAMPLE).collect();
    let firsts = sample.iter().filter_map(|line| line.text.split(' ').next());
    let count = |word: &str| firsts.clone().filter(|first| *first == word).count();
    firsts.clone().find(|word| count(word) > (sample.len() / 2).max(1)).map(String::from)
}

fn clean(line: &str, number: usize, margin: &[String]) -> Line {
    let line = if line.contains('\x1b') { ESCAPES.replace_all(line, "") } else { line.into() };
    let is_invisible =
        |c: char| (c.is_control() && !c.is_whitespace()) || matches!(c, '\u{feff}' | '\u{200b}');
    // A no-break space that was saved as Latin-1 is not UTF-8.
    let line = line.replace(is_invisible, "").replace(char::REPLACEMENT_CHARACTER, " ");
    let line = line.trim_start_matches(|c: char| c == '>' || c.is_whitespace());
    let mut text = line.split_whitespace().collect::<Vec<_>>().join(" ");
    // A stamp ends early, and the pattern would otherwise be tried along the whole line.
    let stamp = STAMP.find(&text[..text.floor_char_boundary(120)]).map_or(0, |stamp| stamp.end());
    let words = text[stamp..].split(' ').zip(margin).take_while(|(word, wanted)| word == wanted);
    let end = stamp + words.map(|(word, _)| word.len() + 1).sum::<usize>();
    text.drain(..end.min(text.len()));
    Line { number, text, stamped: end > 0 }
}

/// A count, perhaps with commas between its thousands.
pub(super) fn number(word: &str) -> Option<u64> {
    let is_grouped = word.split(',').skip(1).all(|group| group.len() == 3);
    is_grouped.then(|| word.replace(',', "").parse().ok())?
}

/// The words after `program` in a line that shows it being run.
pub(super) fn command<'a>(line: &'a str, program: &str) -> Option<Vec<&'a str>> {
    let mut words = line.split(' ');
    words.find(|word| word.rsplit(['/', '$', '#', '>', '%']).next() == Some(program))?;
    Some(words.collect())
}
