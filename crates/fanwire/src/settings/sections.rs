//! The `[[topic]]` sections of a settings file, and which of them wins where several match.
//!
//! A section wins over one whose pattern matches all of its topics and more. Any other two that
//! can match one topic must agree, unless a third section decides for exactly the topics that they
//! share. So the order of the sections in the file never matters.

use fanwire_proto::matches;

use super::error::SettingError;
use super::policy::Policy;

#[derive(Clone, Debug)]
pub(super) struct Section {
    pub pattern: String,
    pub policy: Policy,
}

impl Section {
    /// Whether this section's pattern matches every topic that `pattern` does.
    fn covers(&self, pattern: &str) -> bool {
        intersection(&self.pattern, pattern).is_some_and(|shared| shared == pattern)
    }

    /// Whether `other` matches all of this section's topics, and more.
    pub fn is_narrower_than(&self, other: &Section) -> bool {
        self.pattern != other.pattern && other.covers(&self.pattern)
    }

    /// Is greater for a section than for any that it is narrower than.
    fn specificity(&self) -> (bool, usize, usize) {
        let parts = self.pattern.split('.');
        let literals = parts.clone().filter(|part| !part.starts_with('*')).count();
        (!self.pattern.ends_with("**"), parts.count(), literals)
    }
}

/// Each section comes before those that are narrower than it.
#[derive(Clone, Debug, Default)]
pub(super) struct Sections(Vec<Section>);

impl Sections {
    /// Each pair of sections is compared, which takes a fraction of a second for this many.
    pub const MAX: usize = 1024;

    /// Refuses two sections that contradict each other.
    pub fn new(mut sections: Vec<Section>) -> Result<Self, SettingError> {
        for (index, later) in sections.iter().enumerate() {
            for earlier in &sections[..index] {
                check_pair(earlier, later, &sections)?;
            }
        }
        sections.sort_by_key(Section::specificity);
        Ok(Self(sections))
    }

    pub fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|section| section.pattern.as_str())
    }

    /// The sections that match a topic, the widest first.
    pub fn matching(&self, topic: &str) -> Vec<&Section> {
        self.0.iter().filter(|section| matches(&section.pattern, topic)).collect()
    }

    /// The sections that match every topic that a pattern does, the widest first.
    pub fn covering(&self, pattern: &str) -> Vec<&Section> {
        self.0.iter().filter(|section| section.covers(pattern)).collect()
    }
}

fn check_pair(earlier: &Section, later: &Section, all: &[Section]) -> Result<(), SettingError> {
    let Some(shared) = intersection(&earlier.pattern, &later.pattern) else { return Ok(()) };
    let is_repeated = earlier.pattern == later.pattern;
    for &name in Policy::NAMES {
        let (Some(first), Some(second)) = (earlier.policy.given(name), later.policy.given(name))
        else {
            continue;
        };
        // Of two nested sections, the narrower is itself the one that decides.
        let decides = |it: &Section| it.pattern == shared && it.policy.given(name).is_some();
        if first.value == second.value || (!is_repeated && all.iter().any(decides)) {
            continue;
        }
        let (cited, other) = (earlier.policy.cite(name), &earlier.pattern);
        let reason = if is_repeated {
            format!("{cited} in another section for {other:?}; remove one of the two")
        } else {
            format!(
                "{cited} for {other:?}, and the topics {shared:?} match both sections; give both \
                 one value, or add a section for {shared:?} that gives {name}"
            )
        };
        return Err(later.policy.refuse(name, reason));
    }
    Ok(())
}

/// The pattern of the topics that match both patterns, if there are any.
fn intersection(first: &str, second: &str) -> Option<String> {
    let (mut first, mut second) = (first.split('.'), second.split('.'));
    let mut shared = Vec::new();
    loop {
        match (first.next(), second.next()) {
            (None, None) => break,
            (Some("**"), Some(part)) => {
                shared.extend([part].into_iter().chain(second));
                break;
            }
            (Some(part), Some("**")) => {
                shared.extend([part].into_iter().chain(first));
                break;
            }
            (Some("*"), Some(part)) | (Some(part), Some("*")) => shared.push(part),
            (Some(part), Some(other)) if part == other => shared.push(part),
            _ => return None,
        }
    }
    Some(shared.join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every dotted name of up to `most` of these parts.
    fn names(parts: &[&str], most: usize) -> Vec<String> {
        let shorter = if most > 1 { names(parts, most - 1) } else { Vec::new() };
        let longer =
            shorter.iter().flat_map(|name| parts.iter().map(move |p| format!("{name}.{p}")));
        parts.iter().map(ToString::to_string).chain(longer).collect()
    }

    #[test]
    fn intersection_and_specificity_agree_with_matching() {
        let topics = names(&["a", "b", "c"], 4);
        let mut patterns = names(&["a", "b", "*", "**"], 3);
        patterns.retain(|pattern| fanwire_proto::check_pattern(pattern).is_ok());
        let section =
            |pattern: &String| Section { pattern: pattern.clone(), policy: Policy::new() };
        let sections: Vec<_> = patterns.iter().map(section).collect();
        for (one, other) in sections.iter().flat_map(|one| sections.iter().map(move |o| (one, o))) {
            let (first, second) = (&one.pattern, &other.pattern);
            let shared = intersection(first, second);
            let mut is_subset = true;
            for topic in &topics {
                let is_shared = shared.as_ref().is_some_and(|shared| matches(shared, topic));
                let (in_first, in_second) = (matches(first, topic), matches(second, topic));
                assert_eq!(is_shared, in_first && in_second, "{first}, {second} and {topic}");
                is_subset &= !in_first || in_second;
            }
            let is_narrower = is_subset && first != second;
            assert_eq!(one.is_narrower_than(other), is_narrower, "{first} and {second}");
            assert!(!is_narrower || one.specificity() > other.specificity(), "{first}, {second}");
        }
    }
}
