//! The latest changes to this node's patterns, from which a publisher is sent only what it lacks
//! (wire format, "Sessions").

use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::ids::Version;
use crate::base::interests::{Interests, PatternChange};
use crate::base::limits::BASE_PACKET;
use crate::wire::{ListWriter, Pattern};

/// The most bytes that a Subscribe packet needs beside its patterns.
const SUBSCRIBE_HEADER: usize = 176;

/// A publisher that is more changes behind than this is sent the whole list.
const MAX_CHANGES: usize = 1024;

/// Encoded patterns, in pages that each fit a packet on any path. There is always a page.
#[derive(Clone, Debug)]
pub(crate) struct PatternPages {
    pub version: Version,
    /// If not 0, the pages list only what has changed since this version.
    pub base: Version,
    pub pages: Arc<[Vec<u8>]>,
}

impl PatternPages {
    pub fn empty(version: Version) -> Self {
        Self::encode(version, Version::default(), std::iter::empty())
    }

    fn encode<'a>(
        version: Version,
        base: Version,
        patterns: impl Iterator<Item = Pattern<'a>>,
    ) -> Self {
        let (mut patterns, mut pages) = (patterns.peekable(), Vec::new());
        while pages.is_empty() || patterns.peek().is_some() {
            let mut page = Vec::new();
            let mut list = ListWriter::new(&mut page, BASE_PACKET - SUBSCRIBE_HEADER);
            while patterns.next_if(|pattern| list.push(pattern)).is_some() {}
            pages.push(page);
        }
        Self { version, base, pages: pages.into() }
    }
}

#[derive(Debug, Default)]
pub(super) struct PatternLog {
    /// Oldest first.
    changes: VecDeque<PatternChange>,
    /// The log has every change after this version.
    complete_since: Version,
    /// The whole list, as it was last encoded.
    whole: Option<PatternPages>,
}

impl PatternLog {
    pub fn push(&mut self, change: PatternChange) {
        self.changes.push_back(change);
        if self.changes.len() > MAX_CHANGES {
            self.changes.pop_front().inspect(|oldest| self.complete_since = oldest.interest.added);
        }
    }

    /// What brings a publisher that has version `base` up to `version`, which is `interests`.
    pub fn pages(
        &mut self,
        base: Version,
        version: Version,
        interests: &Interests,
    ) -> PatternPages {
        if base > Version::default() && (self.complete_since..=version).contains(&base) {
            let first = self.changes.partition_point(|change| change.interest.added <= base);
            let changes = self.changes.range(first..).map(|change| Pattern {
                interest: change.interest,
                text: &change.text,
                removed: change.removed,
            });
            return PatternPages::encode(version, base, changes);
        }
        let all =
            interests.iter().map(|(text, interest)| Pattern { interest, text, removed: false });
        self.whole.take_if(|whole| whole.version != version);
        self.whole
            .get_or_insert_with(|| PatternPages::encode(version, Version::default(), all))
            .clone()
    }
}
