//! The wildcards of NATS (`>`), MQTT (`+` and `#`) and AMQP (`#`). A topic's name may have those
//! characters, so a pattern with one is valid, and gets a hint.

use fanwire_proto::{Notice, matches, notice, translate_wildcards};

use super::{Clue, MAX_CLUES};
use crate::diagnostics::node_info::NodeInfo;

/// The notice that a subscription to this pattern causes, for the bindings to log.
#[doc(hidden)]
pub fn wildcard_hint(pattern: &str) -> Option<Notice> {
    Some(notice::foreign_wildcard(pattern.into(), translate_wildcards(pattern)?))
}

/// A clue for each pattern that has another system's wildcard, and matches no topic as it stands.
pub(crate) fn clues(patterns: &[String], heard: &[NodeInfo]) -> Vec<Clue> {
    let clue = |pattern: &String| {
        let suggestion = translate_wildcards(pattern)?;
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
            assert_eq!(translate_wildcards(pattern).as_deref(), Some(suggestion));
        }
    }

    #[test]
    fn those_characters_within_a_part_get_no_hint() {
        for pattern in ["jobs.C#", "jobs.C++", "irc.#rust", "a->b.*", "EUR/USD.**"] {
            assert_eq!(translate_wildcards(pattern), None);
        }
    }
}
