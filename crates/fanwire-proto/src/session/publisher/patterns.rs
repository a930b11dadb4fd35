//! A remote subscriber's patterns, which arrive in pages, whole or as changes (wire format,
//! "Sessions").

use std::collections::{BTreeMap, BTreeSet};

use crate::base::budget::{Budget, Charge, heap_size};
use crate::base::ids::{SubscriptionId, Version};
use crate::base::interests::{Interest, Interests, PatternChange};
use crate::base::limits::MAX_PATTERNS;
use crate::wire::Subscribe;

/// What a pattern takes in the index, beside its text.
const PATTERN_BYTES: usize = 160;

fn bytes_of(pattern: &str) -> usize {
    PATTERN_BYTES + heap_size(pattern.len())
}

/// What one Subscribe did to the patterns.
#[derive(Debug)]
pub(super) enum PageOutcome {
    /// It completed a newer version, which differs by these patterns.
    Changed(Vec<PatternChange>),
    /// It is the first page of the present version, which is answered as a request.
    Repeated,
    /// It is stale, or more pages are to come.
    Unanswered,
    /// It lists the changes since a version that this node does not have.
    NoBase,
    /// The budget has no room. The subscriber repeats its pages until it is welcomed.
    NoRoom,
}

/// The pages of a newer version that have arrived so far.
#[derive(Debug, Default)]
struct PartialPatterns {
    /// The version, and the base of its list.
    versions: (Version, Version),
    entries: Vec<PatternChange>,
    charge: Option<Charge>,
    pages: BTreeSet<u16>,
}

#[derive(Debug, Default)]
pub(super) struct RemotePatterns {
    pub version: Version,
    pub interests: Interests,
    /// How many patterns each subscription has.
    subscriptions: BTreeMap<SubscriptionId, usize>,
    charge: Option<Charge>,
    partial: PartialPatterns,
}

impl RemotePatterns {
    pub fn on_page(&mut self, page: &Subscribe<'_>, budget: &Budget) -> PageOutcome {
        if page.base > self.version {
            return PageOutcome::NoBase;
        }
        if page.version <= self.version {
            let is_request = page.version == self.version && page.page == 0;
            return if is_request { PageOutcome::Repeated } else { PageOutcome::Unanswered };
        }
        let (partial, versions) = (&mut self.partial, (page.version, page.base));
        let empty = || PartialPatterns { versions, ..PartialPatterns::default() };
        if page.version < partial.versions.0 {
            return PageOutcome::Unanswered;
        }
        if versions != partial.versions {
            *partial = empty();
        }
        if !partial.pages.insert(page.page) {
            return PageOutcome::Unanswered;
        }
        let bytes = page.patterns.iter().map(|pattern| bytes_of(pattern.text));
        let charge = partial.charge.get_or_insert_with(|| budget.empty_charge());
        if !charge.try_set(charge.bytes() + bytes.sum::<usize>()) {
            *partial = empty();
            return PageOutcome::NoRoom;
        }
        let room = MAX_PATTERNS - partial.entries.len();
        partial.entries.extend(page.patterns.iter().take(room).map(PatternChange::from));
        if partial.pages.len() < page.pages.into() {
            return PageOutcome::Unanswered;
        }
        let entries = std::mem::take(partial).entries;
        let changes = match page.base == Version::default() {
            true => self.changes_to(entries),
            false => self.new_changes(entries),
        };
        changes.iter().for_each(|change| self.apply(change, budget));
        self.version = page.version;
        PageOutcome::Changed(changes)
    }

    /// What turns the present patterns into a whole new list.
    fn changes_to(&self, mut list: Vec<PatternChange>) -> Vec<PatternChange> {
        let mut new = Interests::default();
        list.retain(|entry| !entry.removed);
        list.iter().for_each(|entry| new.insert(&entry.text, entry.interest));
        list.retain(|entry| !self.interests.contains(&entry.text, entry.interest));
        let gone = self.interests.iter().filter(|(text, interest)| !new.contains(text, *interest));
        let removal = |(text, interest): (&str, Interest)| PatternChange {
            text: text.into(),
            interest,
            removed: true,
        };
        gone.map(removal).chain(list).collect()
    }

    /// Those of the changes that have not been applied, in the order in which they were made.
    fn new_changes(&self, mut changes: Vec<PatternChange>) -> Vec<PatternChange> {
        changes.retain(|change| change.interest.added > self.version);
        changes.sort_unstable_by_key(|change| change.interest.added);
        changes
    }

    fn apply(&mut self, change: &PatternChange, budget: &Budget) {
        let PatternChange { text, interest, removed } = change;
        let before = self.interests.len();
        if *removed {
            self.interests.remove(text, interest.subscription);
        } else if before < MAX_PATTERNS {
            self.interests.insert(text, *interest);
        }
        let (after, bytes) = (self.interests.len(), bytes_of(text));
        let charge = self.charge.get_or_insert_with(|| budget.empty_charge());
        charge.set(charge.bytes() + after * bytes - before * bytes);
        let count = self.subscriptions.remove(&interest.subscription).unwrap_or(0) + after - before;
        self.subscriptions.extend((count > 0).then_some((interest.subscription, count)));
    }

    pub fn matches(&self, topic: &str) -> bool {
        self.interests.matching(topic).next().is_some()
    }

    pub fn subscription_count(&self) -> usize {
        self.subscriptions.len()
    }

    pub fn has_subscription(&self, subscription: SubscriptionId) -> bool {
        self.subscriptions.contains_key(&subscription)
    }

    /// Whether some pattern belongs to a subscription that is not passive.
    pub fn any_binding(&self) -> bool {
        self.interests.iter().any(|(_, interest)| !interest.passive)
    }

    /// Empties the patterns of a node that has closed. No late Subscribe can bring them back.
    pub fn clear_for_good(&mut self) {
        *self = Self { version: Version(u64::MAX), ..Self::default() };
    }
}
