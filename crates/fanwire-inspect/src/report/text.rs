//! From a pasted file to lines, and from a line to its words.

use std::borrow::Cow;

pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The lines that hold anything, each with its number, and with single spaces between its words.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (usize, String)> {
    let numbered = text.lines().zip(1..);
    let lines =
        numbered.flat_map(|(line, number)| line.split('\r').map(move |l| (number, clean(l))));
    lines.filter(|(_, line)| !line.is_empty())
}

fn clean(line: &str) -> String {
    // A recorded terminal has escape sequences for colours, cursor moves and window titles.
    let line = anstream::adapter::strip_str(line).to_string();
    // The last two characters are Markdown's emphasis, which may stand in the middle of an item.
    let is_invisible = |c: char| {
        (c.is_control() && !c.is_whitespace()) || matches!(c, '\u{feff}' | '\u{200b}' | '*' | '`')
    };
    // A no-break space that was saved as Latin-1 is not UTF-8. JSON spells out a tab or a newline.
    let line = line.replace(is_invisible, "").replace(char::REPLACEMENT_CHARACTER, " ");
    let line = line.replace("\\t", " ").replace("\\n", " ");
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A word or a number, without the punctuation round it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    /// The line up to the token.
    pub before: &'a str,
    /// What stands between the token and the next one, or the end of the line.
    pub gap: &'a str,
}

impl Token<'_> {
    pub fn is_followed_by(&self, sign: char) -> bool {
        self.gap.trim_start().starts_with(sign)
    }

    pub fn is_numeric(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

/// The runs of letters and digits in a line. One of `joiners` between two runs makes them one, as
/// does the punctuation within a number, so that `1.5` is never read as 5.
pub(super) fn tokens<'a>(line: &'a str, joiners: &str) -> Vec<Token<'a>> {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let mut spans: Vec<(usize, usize)> = Vec::new();
    for (at, letter) in line.char_indices().filter(|(_, c)| is_letter(*c)) {
        let continues = |end: usize| match &line[end..at] {
            "" => true,
            gap if gap.len() == 1 && joiners.contains(gap) => true,
            "," | "." | "'" => {
                letter.is_ascii_digit() && line[..end].ends_with(|c: char| c.is_ascii_digit())
            }
            _ => false,
        };
        match spans.last_mut() {
            Some((_, end)) if continues(*end) => *end = at + letter.len_utf8(),
            _ => spans.push((at, at + letter.len_utf8())),
        }
    }
    let next_starts = spans.iter().skip(1).map(|span| span.0).chain([line.len()]);
    let token = |(&(start, end), next): (&(usize, usize), usize)| Token {
        text: &line[start..end],
        before: &line[..start],
        gap: &line[end..next],
    };
    spans.iter().zip(next_starts).map(token).collect()
}

/// The first tokens, for as long as only spaces separate them: a row, without any annotation that
/// follows it.
pub(super) fn row<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t Token<'a>> {
    let is_in_row = |&(at, _): &(usize, _)| at == 0 || matches!(tokens[at - 1].gap, " " | " -");
    tokens.iter().enumerate().take_while(is_in_row).map(|(_, token)| token)
}

/// A count, perhaps with commas between its thousands.
pub(super) fn number(word: &str) -> Option<u64> {
    let is_grouped = word.find(',').is_none_or(|first| first <= 3)
        && word.split(',').skip(1).all(|group| group.len() == 3);
    is_grouped.then(|| word.replace(',', "").parse().ok())?
}

/// The words after `program` in a line that shows it being run, without quotation marks.
pub(super) fn command<'a>(line: &'a str, program: &str) -> Option<Vec<&'a str>> {
    let mut words = line.split(' ').map(|word| word.trim_matches(['"', '\'', '“', '”', ',']));
    words.find(|word| word.rsplit(['/', '$', '#', '>', '%', ':']).next() == Some(program))?;
    Some(words.collect())
}
