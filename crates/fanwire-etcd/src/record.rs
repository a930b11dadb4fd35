//! What etcd holds of one registration, and the node's roles in a topic's views.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use fanwire_proto::wire::Roles;
use fanwire_proto::{NodeId, check_pattern, check_topic, matches};
use serde_json::{Value, json};

use crate::txn::Revision;

/// In a page that is being written, this stands for the revision that the write will get.
pub(crate) const THIS_WRITE: Revision = 0;

/// The end of an entry that has not ended.
pub(crate) const OPEN: Revision = Revision::MAX;

/// A node, and where others are to reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeAddresses {
    pub id: NodeId,
    pub address: SocketAddr,
    /// The node's address on a second network.
    pub redundant: Option<SocketAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Publishes,
    Subscribes,
}

/// A topic or a pattern, and the revisions between which the node had it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PageEntry {
    pub role: Role,
    pub name: Arc<str>,
    pub from: Revision,
    pub until: Revision,
}

impl PageEntry {
    fn read(value: &Value, written: Revision) -> Option<Self> {
        let name = value[1].as_str()?;
        let role = match value[0].as_str()? {
            "pub" => check_topic(name).ok().map(|()| Role::Publishes)?,
            "sub" => check_pattern(name).ok().map(|()| Role::Subscribes)?,
            _ => return None,
        };
        let revision = |value: &Value| match value.as_u64()? {
            THIS_WRITE => Some(written),
            earlier => Some(earlier.min(written)),
        };
        let until = if value[3].is_null() { OPEN } else { revision(&value[3])? };
        Some(Self { role, name: name.into(), from: revision(&value[2])?, until })
    }

    fn write(&self) -> Value {
        let role = if self.role == Role::Publishes { "pub" } else { "sub" };
        match self.until {
            OPEN => json!([role, *self.name, self.from]),
            until => json!([role, *self.name, self.from, until]),
        }
    }

    /// The most bytes that the entry can ever take in a page.
    pub fn size(&self) -> usize {
        self.name.len() + self.name.matches(['"', '\\']).count() + 52
    }

    fn is_wild(&self) -> bool {
        self.name.contains('*')
    }
}

fn read_id(value: &Value) -> Option<NodeId> {
    u64::from_str_radix(value["node"].as_str()?, 16).ok().map(NodeId::from)
}

#[derive(Debug)]
pub(crate) struct Head {
    pub revision: Revision,
    /// `None` if the value was refused.
    pub node: Option<NodeAddresses>,
}

impl Head {
    pub fn read(value: Option<Value>, revision: Revision) -> Self {
        let node = value.and_then(|value| {
            let at = |field| value[field].as_str()?.parse().ok();
            Some(NodeAddresses {
                id: read_id(&value)?,
                address: at("address")?,
                redundant: at("redundant"),
            })
        });
        Self { revision, node }
    }

    pub fn write(node: NodeAddresses) -> Value {
        let mut value = json!({"node": node.id.to_string(), "address": node.address.to_string()});
        if let Some(redundant) = node.redundant {
            value["redundant"] = redundant.to_string().into();
        }
        value
    }
}

#[derive(Debug)]
pub(crate) struct Page {
    pub revision: Revision,
    pub bytes: usize,
    /// `None` if the value was refused.
    pub node: Option<NodeId>,
    /// Sorted by name, with the entries that have no wildcard first.
    pub entries: Vec<PageEntry>,
}

impl Page {
    pub fn read(value: Option<Value>, revision: Revision, bytes: usize) -> Self {
        let content = value.and_then(|value| {
            let entries = value["entries"].as_array()?.iter();
            let entries: Option<Vec<_>> =
                entries.map(|entry| PageEntry::read(entry, revision)).collect();
            Some((read_id(&value)?, entries?))
        });
        let (node, entries) = content.unzip();
        let mut entries = entries.unwrap_or_default();
        entries.sort_by_cached_key(|entry| (entry.is_wild(), entry.name.clone()));
        Self { revision, bytes, node, entries }
    }

    pub fn write(node: NodeId, entries: &[PageEntry]) -> Value {
        let entries: Value = entries.iter().map(PageEntry::write).collect();
        json!({"node": node.to_string(), "entries": entries})
    }

    fn matching<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a PageEntry> {
        let (exact, wild) = self.entries.split_at(self.entries.partition_point(|e| !e.is_wild()));
        let exact = exact[exact.partition_point(|entry| *entry.name < *topic)..].iter();
        let wild = wild.iter().filter(|entry| matches(&entry.name, topic));
        exact.take_while(move |entry| *entry.name == *topic).chain(wild)
    }
}

#[derive(Debug, Default)]
pub(crate) struct NodeRecord {
    pub head: Option<Head>,
    pub pages: BTreeMap<u32, Page>,
    pub left: Option<Revision>,
}

impl NodeRecord {
    pub fn is_empty(&self) -> bool {
        self.head.is_none() && self.pages.is_empty() && self.left.is_none()
    }

    /// Whether the node's lease has gone, and no node has yet written its `left` key.
    pub fn is_orphan(&self) -> bool {
        self.head.is_none() && self.left.is_none()
    }

    pub fn node(&self) -> Option<NodeId> {
        self.pages.values().find_map(|page| page.node)
    }

    pub fn entries(&self) -> impl Iterator<Item = &PageEntry> {
        self.pages.values().flat_map(|page| &page.entries)
    }

    /// The node's roles in a topic, and the revision at which they last changed.
    pub fn roles_in(&self, topic: &str) -> (Roles, Revision) {
        let entries = self.pages.values().flat_map(|page| page.matching(topic));
        let left = self.left.unwrap_or(OPEN);
        let mut spans: Vec<_> = entries.map(|e| (e.role, e.from, e.until.min(left))).collect();
        spans.retain(|(_, from, until)| from < until);
        spans.sort_unstable();
        // Patterns that overlap in time are one unbroken period in the view.
        let last_span = |role| {
            let spans = spans.iter().filter(|span| span.0 == role);
            let (start, end) = spans.fold((0, 0), |(start, end), &(_, from, until)| {
                if from <= end { (start, end.max(until)) } else { (from, until) }
            });
            if end == OPEN { (true, start) } else { (false, end) }
        };
        let [(publishes, one), (subscribes, other)] =
            [Role::Publishes, Role::Subscribes].map(last_span);
        (Roles { publishes, subscribes }, one.max(other))
    }
}
