//! A node's name, and patterns of such names.

use super::Kind;

/// A beacon carries no more of a name.
const MAX_NAME: usize = 64;

/// A publisher matches each subscriber's name against all of them.
const MAX_PATTERNS: usize = 64;

fn is_name(text: &str) -> bool {
    (1..=MAX_NAME).contains(&text.len()) && !text.contains(char::is_control)
}

pub(crate) struct NodeName;

impl Kind for NodeName {
    type Value = String;

    fn accepts(&self) -> String {
        format!("1 to {MAX_NAME} bytes of text with no control characters")
    }

    fn parse(&self, text: &str) -> Result<String, String> {
        Ok(text.to_owned())
    }

    fn show(&self, name: &String) -> Option<String> {
        Some(name.clone())
    }

    fn check(&self, name: &String) -> Result<(), String> {
        self.require(is_name(name))
    }
}

/// Only a comma separates two patterns, as a name may have spaces.
pub(crate) struct NamePatterns;

impl NamePatterns {
    /// Puts the patterns in one order, so that equal sets make equal policies.
    pub fn normalise(patterns: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
        let mut patterns: Vec<String> = patterns.into_iter().map(Into::into).collect();
        patterns.sort_unstable();
        patterns.dedup();
        patterns
    }
}

impl Kind for NamePatterns {
    type Value = Vec<String>;

    fn accepts(&self) -> String {
        format!(
            "up to {MAX_PATTERNS} names of nodes with commas between, where * is any characters"
        )
    }

    fn parse(&self, text: &str) -> Result<Vec<String>, String> {
        Ok(Self::normalise(text.split(',').map(str::trim).filter(|pattern| !pattern.is_empty())))
    }

    fn show(&self, patterns: &Vec<String>) -> Option<String> {
        Some(patterns.join(","))
    }

    fn check(&self, patterns: &Vec<String>) -> Result<(), String> {
        // Elsewhere `none` turns a setting off, and here it would read as the opposite.
        if patterns.iter().all(|pattern| pattern.eq_ignore_ascii_case("none")) {
            return Err(
                "it names no node; write * to wait for all of them, or set pace to source \
                        to wait for none"
                    .into(),
            );
        }
        let is_pattern = |pattern: &String| is_name(pattern) && !pattern.contains(',');
        self.require(patterns.len() <= MAX_PATTERNS && patterns.iter().all(is_pattern))
    }
}
