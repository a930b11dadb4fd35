//! One node's patterns, indexed for matching. Both ends of a session keep a copy.

use std::collections::BTreeMap;

use crate::ids::SubscriptionId;
use crate::name::{has_wildcard, matches};

/// The subscription behind a pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Want {
    pub subscription: SubscriptionId,
    /// A passive subscription takes loss where another would hold the publisher back.
    pub passive: bool,
    /// It begins with retained messages.
    pub history: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Interests {
    exact: BTreeMap<Box<str>, Vec<Want>>,
    wild: Vec<(Box<str>, Want)>,
    len: usize,
}

impl Interests {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn insert(&mut self, pattern: &str, want: Want) {
        self.len += 1;
        if has_wildcard(pattern) {
            self.wild.push((pattern.into(), want));
        } else {
            self.exact.entry(pattern.into()).or_default().push(want);
        }
    }

    pub fn remove(&mut self, subscription: SubscriptionId) {
        self.wild.retain(|(_, want)| want.subscription != subscription);
        self.exact.retain(|_, wants| {
            wants.retain(|want| want.subscription != subscription);
            !wants.is_empty()
        });
        self.len = self.iter().count();
    }

    /// A subscription appears once for each of its patterns that matches.
    pub fn matching<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = Want> + 'a {
        let wild = self.wild.iter().filter(move |(pattern, _)| matches(pattern, topic));
        self.exact.get(topic).into_iter().flatten().chain(wild.map(|(_, want)| want)).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Want)> {
        let exact = self.exact.iter().flat_map(|(name, wants)| wants.iter().map(|w| (&**name, *w)));
        exact.chain(self.wild.iter().map(|(pattern, want)| (&**pattern, *want)))
    }
}
