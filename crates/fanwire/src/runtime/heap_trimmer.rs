//! Returns the memory that a node has freed to the system, which the C allocator seldom does.

use fanwire_proto::Node;

/// Trimming walks the whole process's heap, so less than this is not worth it.
const WORTH_TRIMMING: usize = 4 << 20;

#[derive(Debug, Default)]
pub(crate) struct HeapTrimmer {
    /// The most that the node has held since the heap was last trimmed.
    peak: usize,
}

impl HeapTrimmer {
    /// Trims the heap once memory use has stayed low for a whole interval between two calls. A busy
    /// node swings between its peak and its usual use, and would only fault the pages in again.
    pub fn trim_after_release(&mut self, node: &mut Node) {
        let recent = node.take_memory_peak().max(node.stats().memory_used());
        self.peak = self.peak.max(recent);
        if self.peak - recent >= WORTH_TRIMMING.max(self.peak / 4) {
            fanwire_sys::trim_heap();
            self.peak = recent;
        }
    }
}
