//! Where a store begins, when that may be inside a request that goes unanswered.

use std::ops::Range;

/// A server ignores a request whose first message it has dropped, though it may have the rest.
/// So single messages are asked for, to find by halving the first that it has.
#[derive(Debug, Default)]
pub(super) struct Search {
    /// The highest number that was asked for in vain.
    refused: u64,
    latest: u64,
}

impl Search {
    /// The message to ask for next, of those that are still `missing`.
    pub fn next_guess(&mut self, missing: Range<u64>) -> Option<u64> {
        if missing.contains(&self.latest) {
            self.refused = self.latest;
        }
        // A search that is over begins again, since a reply may only have been lost.
        if !(missing.start..missing.end - 1).contains(&self.refused) {
            self.refused = missing.start;
        }
        self.latest = self.refused.midpoint(missing.end);
        (self.latest > missing.start).then_some(self.latest)
    }
}
