//! A domain's keys as they were at one revision.
//!
//! A view is a function of those keys alone, and not of how they came about. That is why a node
//! that has just loaded them agrees with one that has watched every change.

use std::collections::BTreeMap;
use std::sync::Arc;

use fanwire_proto::wire::{ListedNode, Roles};
use fanwire_proto::{Members, TopicView};

use crate::Contact;
use crate::layout::{Key, Layout, Registration};
use crate::record::{Head, Page, Record};
use crate::txn::{Change, Lease, Revision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Floor {
    pub revision: Revision,
    /// The domain's lease, which every node renews, so that an abandoned domain leaves no keys.
    pub lease: Lease,
}

#[derive(Debug, Default)]
pub(crate) struct Mirror {
    /// 0 until it has been loaded.
    pub revision: Revision,
    pub floor: Option<Floor>,
    pub records: BTreeMap<Registration, Record>,
    /// Roughly the memory that it takes.
    pub bytes: usize,
    /// The last key whose value was refused, until that has been reported.
    pub refused: Option<String>,
    /// Something that views depend on was taken away from outside, which leaves no number behind.
    is_disturbed: bool,
}

/// What a record costs beside its pages.
const RECORD_BYTES: usize = 256;

impl Mirror {
    pub fn floor_revision(&self) -> Revision {
        self.floor.map_or(0, |floor| floor.revision)
    }

    /// Returns the key, unless it is of no concern.
    pub fn apply(&mut self, change: &Change, layout: &Layout) -> Option<Key> {
        let key = layout.parse(&change.key)?;
        let (value, revision) = (change.value.as_deref(), change.revision);
        let (Key::Head(registration) | Key::Page(registration, _) | Key::Left(registration)) = key
        else {
            self.floor = value.map(|_| Floor { revision, lease: change.lease });
            self.is_disturbed = false;
            return Some(key);
        };
        let (floor, records) = (self.floor_revision(), self.records.len());
        let record = self.records.entry(registration).or_default();
        // In a sweep the pages go first, as their keys sort before the mark.
        let matters = record.left.is_none_or(|left| left > floor);
        let open = |value| layout.open(&change.key, value);
        let is_refused = match key {
            Key::Head(_) => {
                record.head = value.map(|value| Head::read(open(value), revision));
                record.head.as_ref().is_some_and(|head| head.node.is_none())
            }
            Key::Page(_, index) => {
                let page = value.map(|value| Page::read(open(value), revision, value.len()));
                let is_readable = page.as_ref().is_some_and(|page| page.node.is_some());
                if let Some(old) = record.pages.remove(&index) {
                    self.bytes -= old.bytes + RECORD_BYTES;
                    self.is_disturbed |= matters && old.node.is_some() && !is_readable;
                }
                self.bytes += page.as_ref().map_or(0, |page| page.bytes + RECORD_BYTES);
                record.pages.extend(page.map(|page| (index, page)));
                value.is_some() && !is_readable && record.left.is_none()
            }
            Key::Left(_) | Key::Floor => {
                self.is_disturbed |= record.left.is_some() && !record.pages.is_empty();
                record.left = value.map(|_| revision);
                false
            }
        };
        if record.is_empty() {
            self.records.remove(&registration);
        }
        self.bytes = self.bytes + self.records.len() * RECORD_BYTES - records * RECORD_BYTES;
        if is_refused {
            self.refused = Some(layout.name(key));
        }
        Some(key)
    }

    /// The records of nodes that have left, which the numbers of views still depend on.
    pub fn departed(&self) -> impl Iterator<Item = &Record> {
        self.records.values().filter(|record| record.left > Some(self.floor_revision()))
    }

    /// Whether other nodes may number some view differently until the floor is raised. A record
    /// that is unreadable here may be under a key that they have and this node has dropped.
    pub fn is_in_doubt(&self) -> bool {
        let mut pages = self.departed().flat_map(|record| record.pages.values());
        self.is_disturbed || pages.any(|page| page.node.is_none())
    }

    /// Whether a first view can be given, which should not hold a node that is known to be gone.
    pub fn is_settled(&self) -> bool {
        self.floor.is_some() && !self.is_in_doubt() && !self.records.values().any(Record::is_orphan)
    }

    pub fn nodes(&self) -> Vec<ListedNode> {
        let nodes = self.records.values().filter_map(|record| record.head.as_ref()?.node);
        let each_address = |Contact { id, address, redundant }| {
            [address].into_iter().chain(redundant).map(move |address| ListedNode { id, address })
        };
        nodes.flat_map(each_address).collect()
    }

    pub fn view(&self, topic: &Arc<str>) -> Option<TopicView> {
        let (mut number, mut members) = (self.floor?.revision, Members::default());
        for record in self.records.values() {
            let (roles, changed) = record.standing(topic);
            number = number.max(changed);
            if let Some(node) = record.node().filter(|_| roles != Roles::default()) {
                members.set(node, roles);
            }
        }
        Some(TopicView { topic: topic.clone(), number, members })
    }
}
