//! A domain's keys as they were at one revision.
//!
//! A view is a function of those keys alone, and not of their history. That is why a node that has
//! just loaded the keys agrees with a node that has watched every change.

use std::collections::BTreeMap;
use std::sync::Arc;

use fanwire_proto::wire::{ListedNode, Roles};
use fanwire_proto::{Members, TopicView};

use crate::layout::{Key, KeyLayout, Registration};
use crate::record::NodeAddresses;
use crate::record::{Head, NodeRecord, Page};
use crate::txn::{KeyValue, Lease, Revision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Floor {
    pub revision: Revision,
    /// The domain's lease, which every node renews, so that an abandoned domain leaves no keys.
    pub lease: Lease,
}

#[derive(Debug, Default)]
pub(crate) struct Mirror {
    /// 0 until the mirror has been loaded.
    pub revision: Revision,
    pub floor: Option<Floor>,
    pub records: BTreeMap<Registration, NodeRecord>,
    /// Roughly the memory that the mirror takes.
    pub bytes: usize,
    /// The last key whose value was refused, until the refusal has been reported.
    pub refused: Option<String>,
    /// A key that views depend on was deleted or overwritten from outside, which leaves no revision
    /// to number the next view by.
    is_tampered: bool,
}

/// What a record costs beside its pages.
const RECORD_BYTES: usize = 256;

impl Mirror {
    pub fn floor_revision(&self) -> Revision {
        self.floor.map_or(0, |floor| floor.revision)
    }

    /// Applies one change, and returns its key unless this release does not know the key.
    pub fn apply(&mut self, change: &KeyValue, layout: &KeyLayout) -> Option<Key> {
        let key = layout.parse(&change.key)?;
        let (value, revision) = (change.value.as_deref(), change.revision);
        let (Key::Head(registration) | Key::Page(registration, _) | Key::Left(registration)) = key
        else {
            self.floor = value.map(|_| Floor { revision, lease: change.lease });
            self.is_tampered = false;
            return Some(key);
        };
        let (floor, records) = (self.floor_revision(), self.records.len());
        let record = self.records.entry(registration).or_default();
        // A sweep deletes a record's pages before its `left` key, as they sort before that key.
        let matters = record.left.is_none_or(|left| left > floor);
        let decode = |value| layout.decode(&change.key, value);
        let is_refused = match key {
            Key::Head(_) => {
                record.head = value.map(|value| Head::read(decode(value), revision));
                record.head.as_ref().is_some_and(|head| head.node.is_none())
            }
            Key::Page(_, index) => {
                let page = value.map(|value| Page::read(decode(value), revision, value.len()));
                let is_readable = page.as_ref().is_some_and(|page| page.node.is_some());
                if let Some(old) = record.pages.remove(&index) {
                    self.bytes -= old.bytes + RECORD_BYTES;
                    self.is_tampered |= matters && old.node.is_some() && !is_readable;
                }
                self.bytes += page.as_ref().map_or(0, |page| page.bytes + RECORD_BYTES);
                record.pages.extend(page.map(|page| (index, page)));
                value.is_some() && !is_readable && record.left.is_none()
            }
            Key::Left(_) | Key::Floor => {
                self.is_tampered |= record.left.is_some() && !record.pages.is_empty();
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
    pub fn departed(&self) -> impl Iterator<Item = &NodeRecord> {
        self.records.values().filter(|record| record.left > Some(self.floor_revision()))
    }

    /// Whether other nodes may number some view differently until the floor is raised. A record
    /// that is unreadable here may be encrypted with a key that they have and this node has
    /// dropped.
    pub fn may_diverge(&self) -> bool {
        let mut pages = self.departed().flat_map(|record| record.pages.values());
        self.is_tampered || pages.any(|page| page.node.is_none())
    }

    /// Whether a watch can be given its first view, which should not list a node that is known to
    /// be gone.
    pub fn is_consistent(&self) -> bool {
        self.floor.is_some()
            && !self.may_diverge()
            && !self.records.values().any(NodeRecord::is_orphan)
    }

    pub fn nodes(&self) -> Vec<ListedNode> {
        let nodes = self.records.values().filter_map(|record| record.head.as_ref()?.node);
        let each_address = |NodeAddresses { id, address, redundant }| {
            [address].into_iter().chain(redundant).map(move |address| ListedNode { id, address })
        };
        nodes.flat_map(each_address).collect()
    }

    pub fn view(&self, topic: &Arc<str>) -> Option<TopicView> {
        let (mut number, mut members) = (self.floor?.revision, Members::default());
        for record in self.records.values() {
            let (roles, changed) = record.roles_in(topic);
            number = number.max(changed);
            if let Some(node) = record.node().filter(|_| roles != Roles::default()) {
                members.set(node, roles);
            }
        }
        Some(TopicView { topic: topic.clone(), number, members })
    }
}
