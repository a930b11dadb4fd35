//! A remote subscriber's patterns, which arrive in pages (wire format, "Sessions").

use std::collections::BTreeSet;

use crate::base::budget::{Budget, Charge, heap_size};
use crate::base::ids::Version;
use crate::base::interests::Interests;
use crate::base::limits::MAX_PATTERNS;
use crate::wire::Subscribe;

/// What a pattern takes in the index, beside its text.
const PATTERN_BYTES: usize = 160;

/// What one Subscribe did to the patterns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PageOutcome {
    /// It completed a newer version.
    Changed,
    /// It is the first page of the present version, which is answered as a request.
    Repeated,
    /// It is stale, or more pages are to come.
    Unanswered,
    /// The budget has no room. The subscriber repeats its pages until it is welcomed.
    NoRoom,
}

/// The pages of a newer version that have arrived so far.
#[derive(Debug, Default)]
struct PartialPatterns {
    version: Version,
    interests: Interests,
    charge: Option<Charge>,
    pages: BTreeSet<u16>,
}

#[derive(Debug, Default)]
pub(super) struct RemotePatterns {
    pub version: Version,
    pub interests: Interests,
    /// Some pattern belongs to a subscription that is not passive.
    pub any_binding: bool,
    charge: Option<Charge>,
    partial: PartialPatterns,
}

impl RemotePatterns {
    pub fn on_page(&mut self, page: &Subscribe<'_>, budget: &Budget) -> PageOutcome {
        if page.version <= self.version {
            let is_request = page.version == self.version && page.page == 0;
            return if is_request { PageOutcome::Repeated } else { PageOutcome::Unanswered };
        }
        let partial = &mut self.partial;
        let empty = || PartialPatterns { version: page.version, ..PartialPatterns::default() };
        if page.version > partial.version {
            *partial = empty();
        }
        if page.version < partial.version || !partial.pages.insert(page.page) {
            return PageOutcome::Unanswered;
        }
        let bytes =
            page.patterns.iter().map(|pattern| PATTERN_BYTES + heap_size(pattern.text.len()));
        let charge = partial.charge.get_or_insert_with(|| budget.empty_charge());
        if !charge.try_set(charge.bytes() + bytes.sum::<usize>()) {
            *partial = empty();
            return PageOutcome::NoRoom;
        }
        for pattern in page.patterns.iter().take(MAX_PATTERNS - partial.interests.len()) {
            partial.interests.insert(pattern.text, pattern.interest);
        }
        if partial.pages.len() < page.pages.into() {
            return PageOutcome::Unanswered;
        }
        PartialPatterns {
            version: self.version,
            interests: self.interests,
            charge: self.charge,
            ..
        } = std::mem::take(partial);
        self.any_binding = self.interests.iter().any(|(_, interest)| !interest.passive);
        PageOutcome::Changed
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.interests.matching(topic).next().is_some()
    }

    /// Empties the patterns of a node that has closed. No late Subscribe can bring them back.
    pub fn clear_for_good(&mut self) {
        (self.version, self.interests) = (Version(u64::MAX), Interests::default());
    }
}
