//! One node's patterns, indexed for matching. Both ends of a session keep a copy.

use std::collections::BTreeMap;
use std::iter::once;
use std::ops::Bound::{Included, Unbounded};

use super::ids::{SubscriptionId, Version};
use super::topic_name::{RESERVED, has_wildcard, matches};

/// The subscription behind a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Interest {
    pub subscription: SubscriptionId,
    /// The version of the node's patterns that added this one.
    pub added: Version,
    /// A passive subscription takes loss where another would hold the publisher back.
    pub passive: bool,
    /// The subscription begins with retained messages.
    pub history: bool,
}

/// A pattern that one version has added or removed. That version is `interest.added`.
#[derive(Clone, Debug)]
pub(crate) struct PatternChange {
    pub text: Box<str>,
    pub interest: Interest,
    pub removed: bool,
}

type Index = BTreeMap<Box<str>, Vec<Interest>>;

#[derive(Debug, Default)]
pub(crate) struct Interests {
    exact: Index,
    wildcard: Index,
    len: usize,
}

impl Interests {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn index_of(&mut self, pattern: &str) -> &mut Index {
        if has_wildcard(pattern) { &mut self.wildcard } else { &mut self.exact }
    }

    pub fn insert(&mut self, pattern: &str, interest: Interest) {
        self.len += 1;
        self.index_of(pattern).entry(pattern.into()).or_default().push(interest);
    }

    /// Returns how many times the subscription had the pattern.
    pub fn remove(&mut self, pattern: &str, subscription: SubscriptionId) -> usize {
        let index = self.index_of(pattern);
        let Some(interests) = index.get_mut(pattern) else { return 0 };
        let removed =
            interests.extract_if(.., |interest| interest.subscription == subscription).count();
        if interests.is_empty() {
            index.remove(pattern);
        }
        self.len -= removed;
        removed
    }

    pub fn contains(&self, pattern: &str, interest: Interest) -> bool {
        let index = if has_wildcard(pattern) { &self.wildcard } else { &self.exact };
        index.get(pattern).is_some_and(|interests| interests.contains(&interest))
    }

    /// The subscriptions of responders and of live objects.
    pub fn reserved(&self) -> impl Iterator<Item = SubscriptionId> {
        let patterns = [&self.exact, &self.wildcard].into_iter().flat_map(|index| {
            let from = index.range::<str, _>((Included(RESERVED), Unbounded));
            from.take_while(|(pattern, _)| pattern.starts_with(RESERVED))
        });
        patterns.flat_map(|(_, interests)| interests).map(|interest| interest.subscription)
    }

    /// The patterns that have their first wildcard right after `stem`.
    fn wildcards_after<'a>(
        &'a self,
        stem: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Vec<Interest>)> {
        let next = move |pattern: &str| pattern.strip_prefix(stem)?.bytes().next();
        self.wildcard
            .range::<str, _>((Included(stem), Unbounded))
            .map(|(pattern, interests)| (&**pattern, interests))
            .take_while(move |(pattern, _)| next(pattern).is_some_and(|byte| byte <= b'*'))
            .filter(move |(pattern, _)| next(pattern) == Some(b'*'))
    }

    /// A subscription appears once for each of its patterns that matches.
    pub fn matching<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = Interest> + 'a {
        let stems = once("").chain(topic.match_indices('.').map(|(dot, _)| &topic[..=dot]));
        let wildcard = stems
            .take_while(|_| !self.wildcard.is_empty())
            .flat_map(|stem| self.wildcards_after(stem))
            .filter(move |(pattern, _)| matches(pattern, topic))
            .map(|(_, interests)| interests);
        self.exact.get(topic).into_iter().chain(wildcard).flatten().copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Interest)> {
        let patterns = self.exact.iter().chain(&self.wildcard);
        patterns.flat_map(|(pattern, interests)| {
            interests.iter().map(|interest| (&**pattern, *interest))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::ids::SubscriptionId;
    use crate::base::topic_name::{check_pattern, check_topic};

    /// Every name of up to three of these parts, which sort on both sides of `*` and of `.`.
    fn names() -> Vec<String> {
        let parts = ["a", "ab", "a!", "!", "$fw", "é", "*", "**"];
        let mut names = parts.map(String::from).to_vec();
        for shorter in 0..parts.len() * (1 + parts.len()) {
            names.extend(parts.map(|part| format!("{}.{part}", names[shorter])));
        }
        names
    }

    #[test]
    fn the_index_finds_what_trying_every_pattern_finds_also_after_removals() {
        let names = names();
        let valid = names.iter().filter(|name| check_pattern(name).is_ok());
        let mut held: Vec<_> = (0..).map(SubscriptionId).zip(valid.clone().chain(valid)).collect();
        let mut interests = Interests::default();
        for &(subscription, pattern) in &held {
            interests.insert(
                pattern,
                Interest { subscription, passive: false, history: false, added: Version(1) },
            );
        }
        while !held.is_empty() {
            for topic in names.iter().filter(|name| check_topic(name).is_ok()) {
                let mut found: Vec<_> = interests.matching(topic).map(|w| w.subscription).collect();
                found.sort_unstable();
                let due = held.iter().filter(|(_, pattern)| matches(pattern, topic));
                assert_eq!(found, due.map(|(id, _)| *id).collect::<Vec<_>>(), "{topic}");
            }
            for (subscription, pattern) in held.split_off(held.len() * 2 / 5) {
                interests.remove(pattern, subscription);
            }
            assert_eq!((interests.len(), interests.iter().count()), (held.len(), held.len()));
        }
        assert!(interests.exact.is_empty() && interests.wildcard.is_empty());
    }
}
