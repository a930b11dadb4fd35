//! A binary search for the oldest message in a server's store.

use std::ops::Range;

/// A server ignores a request whose first message it has dropped, though it may have the rest.
/// So the search requests single messages, and halves the range each time.
#[derive(Debug, Default)]
pub(super) struct StoreSearch {
    /// The highest sequence number that was requested in vain.
    refused: u64,
    /// The last probe.
    latest: u64,
}

impl StoreSearch {
    /// The next message to request, among those that are still `missing`.
    pub fn next_probe(&mut self, missing: Range<u64>) -> Option<u64> {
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
