//! How a publisher treats each of its topics.

use std::time::Duration;

/// Who may hold a publisher back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Slowest,
    Fastest,
    Source,
}

/// Which of a node's topics go first when they compete for a socket or a rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TrafficClass {
    Urgent,
    Normal,
    Bulk,
}

/// The topics of a node that have equal flow policies form an *order group*. A subscription gets
/// the messages of one group in the order in which they were published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowPolicy {
    pub pace: Pace,
    /// In bits a second, for all the group's topics together. The node's own limit applies too.
    pub data_limit: Option<u64>,
    pub class: TrafficClass,
    /// Patterns of the names of the nodes that may hold the topics back. Empty allows every node.
    pub paced_by: Vec<String>,
}

impl FlowPolicy {
    /// Whether a node of this name may hold the topics back.
    pub fn is_paced_by(&self, name: &str) -> bool {
        self.paced_by.is_empty() || self.paced_by.iter().any(|pattern| name_matches(pattern, name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicPolicy {
    pub flow: FlowPolicy,
    /// `None` waits for ever.
    pub max_stall: Option<Duration>,
    /// How many messages are kept for late subscriptions.
    pub retain: u64,
}

/// In a pattern of node names, `*` stands for any characters.
fn name_matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
    let skip_past = |name, part| str::split_once(name, part).map(|(_, rest)| rest);
    between.and_then(|name| middle.split('*').try_fold(name, skip_past)).is_some()
}

#[cfg(test)]
mod tests {
    use super::name_matches;

    #[test]
    fn a_star_in_a_name_stands_for_any_characters() {
        for (pattern, name, matches) in [
            ("risk", "risk", true),
            ("risk", "risk-1", false),
            ("risk*", "risk", true),
            ("risk-*", "risk-1.london", true),
            ("*@db*", "audit@db2", true),
            ("*@db*", "audit@web", false),
            ("a*b*c", "acbc", true),
            ("ab*ba", "aba", false),
            ("*", "", true),
        ] {
            assert_eq!(name_matches(pattern, name), matches, "{pattern} and {name}");
        }
    }
}
