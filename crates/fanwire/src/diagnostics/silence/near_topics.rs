//! Topics that a pattern was probably meant to match.

use fanwire_proto::matches;
use strsim::osa_distance;

/// The near topics, each once and the nearest first.
pub(crate) fn nearest<'a>(
    patterns: &[String],
    topics: impl Iterator<Item = &'a str>,
) -> Vec<&'a str> {
    let patterns: Vec<_> = patterns.iter().map(|pattern| pattern.to_lowercase()).collect();
    let rank = |topic: &'a str| {
        let lower = topic.to_lowercase();
        Some((patterns.iter().filter_map(|pattern| distance(pattern, &lower)).min()?, topic))
    };
    let mut ranked: Vec<_> = topics.filter_map(rank).collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked.into_iter().map(|(_, topic)| topic).collect()
}

/// The edit distance from a pattern to a topic; `None` if it is too great for a typing mistake.
fn distance(pattern: &str, topic: &str) -> Option<usize> {
    let letters = pattern.chars().filter(|c| !matches!(c, '*' | '.')).count();
    let allowed = ((letters + 2) / 5).min(3);
    let slip = pattern.len().abs_diff(topic.len()) <= 4 * allowed || pattern.contains('*');
    let keystrokes = slip.then(|| osa_distance(&fill_wildcards(pattern, topic), topic));
    let misplaced = || (letters > 0 && has_other_depth(pattern, topic)).then_some(allowed + 1);
    keystrokes.filter(|keystrokes| *keystrokes <= allowed).or_else(misplaced)
}

/// The pattern, with the topic's own parts in place of its wildcards.
fn fill_wildcards(pattern: &str, topic: &str) -> String {
    let parts: Vec<_> = topic.split('.').collect();
    let fill = |(at, part): (usize, &str)| match (part, parts.get(at)) {
        ("*", Some(own)) => own.to_string(),
        ("**", Some(_)) => parts[at..].join("."),
        _ => part.into(),
    };
    pattern.split('.').enumerate().map(fill).collect::<Vec<_>>().join(".")
}

/// Whether the parts agree, except that the topic has further parts before or after them, or lacks
/// the last.
fn has_other_depth(pattern: &str, topic: &str) -> bool {
    let stem = pattern.trim_end_matches(['*', '.']);
    let mut tails = topic.match_indices('.').map(|(at, _)| &topic[at + 1..]);
    matches(stem, topic)
        || matches(&format!("{stem}.**"), topic)
        || tails.any(|tail| matches(pattern, tail))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_near(pattern: &str, topic: &str) -> bool {
        !nearest(&[pattern.into()], [topic].into_iter()).is_empty()
    }

    #[test]
    fn slips_case_separators_and_depth_are_near() {
        for pattern in [
            "prcies.XNAS.AAPL",
            "price.*.AAPL",
            "pirces.**",
            "PRICES.xnas.aapl",
            "prices/XNAS/AAPL",
            "prices",
            "prices.*",
            "AAPL",
            "prices.XNAS.AAPL.*",
        ] {
            assert!(is_near(pattern, "prices.XNAS.AAPL"), "{pattern}");
        }
    }

    #[test]
    fn other_names_are_not() {
        for (pattern, topic) in
            [("t", "u"), ("orders.**", "prices.AAPL"), ("*", "a.b"), ("a.*", "b.c"), ("é", "e.e")]
        {
            assert!(!is_near(pattern, topic), "{pattern} {topic}");
        }
    }

    #[test]
    fn the_nearest_comes_first_and_once() {
        let topics = ["prices.AAPL.bid", "prices.APL", "Prices.AAPL", "prices.APL"];
        let near = nearest(&["prices.AAPL".into()], topics.into_iter());
        assert_eq!(near, ["Prices.AAPL", "prices.APL", "prices.AAPL.bid"]);
    }
}
