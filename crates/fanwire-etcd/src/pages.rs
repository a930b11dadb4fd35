//! Works out which pages of a node's record to write, so that the record matches the desired state.

use std::collections::BTreeSet;

use crate::desired::DesiredState;
use crate::record::{NodeRecord, OPEN, PageEntry, THIS_WRITE};
use crate::txn::Revision;

/// A change sends its page to every node, so pages are small.
const PAGE_BYTES: usize = 32 << 10;

/// With base64, a third of the 1.5 MiB that etcd takes in one request by default.
const PAGES_AT_ONCE: usize = 12;

/// A page as it is to be written.
#[derive(Debug)]
pub(crate) struct PageDraft {
    pub index: u32,
    /// The revision at which the page was last written.
    pub replaces: Revision,
    pub entries: Vec<PageEntry>,
}

/// The next few pages to write. Entries that ended at or below `floor` are dropped from them.
pub(crate) fn drafts(
    record: &NodeRecord,
    desired: &DesiredState,
    floor: Revision,
) -> Vec<PageDraft> {
    let open = record.entries().filter(|entry| entry.until == OPEN);
    let written: BTreeSet<_> = open.map(|entry| (entry.role, &*entry.name)).collect();
    let missing = desired.names.iter().filter(|(role, name)| !written.contains(&(*role, name)));
    let mut missing = missing
        .map(|(role, name)| PageEntry {
            role: *role,
            name: name.clone(),
            from: THIS_WRITE,
            until: OPEN,
        })
        .peekable();
    let unused = (0..).filter(|index| !record.pages.contains_key(index));
    let mut drafts = Vec::new();
    for index in record.pages.keys().copied().chain(unused) {
        let page = record.pages.get(&index);
        if drafts.len() == PAGES_AT_ONCE || (page.is_none() && missing.peek().is_none()) {
            break;
        }
        let kept = page.iter().flat_map(|page| &page.entries).filter(|entry| entry.until > floor);
        let mut entries: Vec<_> = kept.cloned().collect();
        let mut is_changed = false;
        for entry in entries.iter_mut().filter(|entry| entry.until == OPEN) {
            if !desired.names.contains(&(entry.role, entry.name.clone())) {
                (entry.until, is_changed) = (THIS_WRITE, true);
            }
        }
        let mut size: usize = entries.iter().map(PageEntry::size).sum();
        while let Some(entry) = missing.next_if(|entry| size + entry.size() <= PAGE_BYTES) {
            (size, is_changed) = (size + entry.size(), true);
            entries.push(entry);
        }
        if is_changed {
            drafts.push(PageDraft {
                index,
                replaces: page.map_or(0, |page| page.revision),
                entries,
            });
        }
    }
    drafts
}
