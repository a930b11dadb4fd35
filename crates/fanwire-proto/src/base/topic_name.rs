//! Topics and patterns.

use super::limits::MAX_TOPIC;

/// Begins the names of the topics that carry requests and live objects.
pub(super) const RESERVED: &str = "$fw.";

/// Why a text is not a topic or a pattern.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// The name has no characters.
    #[error("it is empty; use a dotted name such as prices.XNAS.AAPL")]
    Empty,
    /// The name has too many bytes.
    #[error("it is {size} bytes long; shorten it to at most {limit}")]
    #[non_exhaustive]
    TooLong {
        /// Its length.
        size: usize,
        /// The most for a topic, or the lower limit for a request's topic or an object's name.
        limit: usize,
    },
    /// The name has a leading, trailing or doubled dot.
    #[error("it has an empty part; remove the leading, trailing or doubled dot")]
    EmptyPart,
    /// The name has this space or control character.
    #[error("it contains {0:?}; remove spaces and control characters")]
    Character(char),
    /// The name has a wildcard, and must be one exact name.
    #[error("`*` is a wildcard, which only a subscription may use; publish to one exact name")]
    Wildcard,
    /// A wildcard shares its part with other characters.
    #[error("a wildcard must be a whole part; write `prices.*` or `prices.**`")]
    PartialWildcard,
    /// A part follows `**`.
    #[error("`**` matches the rest of a name, so it must come last; use `*` for one part")]
    RestNotLast,
    /// The name begins with `$fw.`.
    #[error("names that begin with `{RESERVED}` are Fanwire's own; choose another first part")]
    Reserved,
}

pub fn check_length(text: &str, limit: usize) -> Result<(), NameError> {
    if text.len() > limit { Err(NameError::TooLong { size: text.len(), limit }) } else { Ok(()) }
}

fn check_parts(text: &str) -> Result<(), NameError> {
    if text.is_empty() {
        return Err(NameError::Empty);
    }
    check_length(text, MAX_TOPIC)?;
    if let Some(bad) = text.chars().find(|c| c.is_whitespace() || c.is_control()) {
        return Err(NameError::Character(bad));
    }
    if text.split('.').any(str::is_empty) {
        return Err(NameError::EmptyPart);
    }
    Ok(())
}

pub fn check_topic(text: &str) -> Result<(), NameError> {
    check_parts(text)?;
    if has_wildcard(text) { Err(NameError::Wildcard) } else { Ok(()) }
}

pub fn check_pattern(text: &str) -> Result<(), NameError> {
    check_parts(text)?;
    let mut parts = text.split('.').peekable();
    while let Some(part) = parts.next() {
        match part {
            "**" if parts.peek().is_some() => return Err(NameError::RestNotLast),
            "*" | "**" => {}
            _ if has_wildcard(part) => return Err(NameError::PartialWildcard),
            _ => {}
        }
    }
    Ok(())
}

pub(crate) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains('*')
}

/// What every topic that a pattern matches begins with.
pub(crate) fn stem(pattern: &str) -> &str {
    pattern.split_once('*').map_or(pattern, |(stem, _)| stem)
}

pub fn is_reserved(name: &str) -> bool {
    name.starts_with(RESERVED)
}

/// `*` matches one part, and a final `**` one or more. Only a reserved pattern matches a reserved
/// topic.
pub fn matches(pattern: &str, topic: &str) -> bool {
    if is_reserved(topic) && !is_reserved(pattern) {
        return false;
    }
    let mut parts = topic.split('.');
    for wanted in pattern.split('.') {
        match parts.next() {
            Some(_) if wanted == "**" => return true,
            Some(part) if wanted == "*" || wanted == part => {}
            _ => return false,
        }
    }
    parts.next().is_none()
}

/// The pattern with Fanwire's separator and wildcards, if a whole part is another system's
/// wildcard.
pub fn translate_wildcards(pattern: &str) -> Option<String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_parts() {
        for (pattern, topic) in [("a", "a"), ("a.*", "a.b"), ("*.b", "a.b"), ("a.**", "a.b.c")] {
            assert!(matches(pattern, topic), "{pattern} {topic}");
        }
        for (pattern, topic) in [("a", "a.b"), ("a.*", "a.b.c"), ("a.**", "a"), ("a.b", "a.bc")] {
            assert!(!matches(pattern, topic), "{pattern} {topic}");
        }
    }

    #[test]
    fn wildcards_do_not_reach_into_reserved_names() {
        assert!(!matches("**", "$fw.map.a") && !matches("*.map.a", "$fw.map.a"));
        assert!(matches("$fw.request.*", "$fw.request.a") && matches("**", "$fwd.a"));
    }

    #[test]
    fn each_bad_name_gets_its_own_cause() {
        assert_eq!(check_topic(""), Err(NameError::Empty));
        assert_eq!(
            check_topic(&"x".repeat(256)),
            Err(NameError::TooLong { size: 256, limit: 255 })
        );
        assert_eq!(check_topic("a..b"), Err(NameError::EmptyPart));
        assert_eq!(check_topic("a b"), Err(NameError::Character(' ')));
        assert_eq!(check_topic("a.*"), Err(NameError::Wildcard));
        assert_eq!(check_pattern("a.b*"), Err(NameError::PartialWildcard));
        assert_eq!(check_pattern("**.b"), Err(NameError::RestNotLast));
        assert_eq!(check_topic("börse.BRK/B"), Ok(()));
    }
}
