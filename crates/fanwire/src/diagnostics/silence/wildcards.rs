//! The wildcards of NATS (`>`), MQTT (`+` and `#`) and AMQP (`#`). A topic's name may have those
//! characters, so a pattern with one is valid, and gets a hint.

use fanwire_proto::{Notice, matches, notice};

use super::{Clue, MAX_CLUES};
use crate::diagnostics::node_info::NodeInfo;

/// The pattern with Fanwire's separator and wildcards, if a whole part is another system's
/// wildcard.
fn translate(pattern: &str) -> Option<String> {
    let is_foreign = |part: &str| matches!(part, ">" | "#" | "+");
    let by_dots: Vec<_> = pattern.split('.').collect();
    let by_slashes = || pattern.split(['.', '/']).filter(|part| !part.is_empty()).collect();
    let parts = if by_dots.iter().any(|part| is_foreign(part)) { by_dots } else { by_slashes() };
    let translated = parts.iter().enumerate().map(|(at, &part)| match part {
        ">" | "#" if at + 1 == parts.len() => "**",
        _ if is_foreign(part) => "*",
        _ => part,
    });
    parts.iter().any(|part| is_foreign(part)).then(|| translated.collect::<Vec<_>>().join("."))
}

/// The notice that a subscription to this pattern causes, for the bindings to log.
#[doc(hidden)]
pub fn wildcard_hint(pattern: &str) -> Option<Notice> {
    Some(notice::foreign_wildcard(pattern.into(), translate(pattern)?))
}

/// A clue for each pattern that has another system's wildcard, and matches no topic as it stands.
pub(crate) fn clues(patterns: &[String], heard: &[NodeInfo]) -> Vec<Clue> {
    let clue = |pattern: &String| {
        let suggestion = translate(pattern)?;
        let mut topics = heard.iter().flat_map(|node| &node.topics);
        let is_literal = topics.any(|topic| matches(pattern, &topic.name));
        (!is_literal).then(|| Clue::ForeignWildcard { pattern: pattern.clone(), suggestion })
    };
    patterns.iter().filter_map(clue).take(MAX_CLUES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_of_other_systems_are_translated() {
        for (pattern, suggestion) in [
            (">", "**"),
            ("#", "**"),
            ("robot.>", "robot.**"),
            ("robot.*.#", "robot.*.**"),
            ("robot.#.x", "robot.*.x"),
            ("robot.+.x", "robot.*.x"),
            ("/robot/+/x/#", "robot.*.x.**"),
            ("EUR/USD.>", "EUR/USD.**"),
        ] {
            assert_eq!(translate(pattern).as_deref(), Some(suggestion));
        }
    }

    #[test]
    fn those_characters_within_a_part_get_no_hint() {
        for pattern in ["jobs.C#", "jobs.C++", "irc.#rust", "a->b.*", "EUR/USD.**"] {
            assert_eq!(translate(pattern), None);
        }
    }
}
