//! The transactions that bring a domain's keys from what the mirror shows to what they should be.

use fanwire_proto::NodeId;

use crate::Contact;
use crate::gateway::Failure;
use crate::layout::{Key, Layout, Registration};
use crate::mirror::{Floor, Mirror};
use crate::pages::drafts;
use crate::record::{Head, OPEN, Page, Record};
use crate::txn::{Condition, Lease, Txn, Write};
use crate::wishes::Wanted;

/// Beyond any of these, the floor is raised, so that the past can be forgotten.
const MAX_DEPARTED: usize = 256;
const MAX_DEPARTED_BYTES: usize = 4 << 20;
const MAX_ENDED_ENTRIES: usize = 1024;

/// etcd takes 128 conditions in one transaction by default, and as many writes.
const RECORDS_AT_ONCE: usize = 48;

/// Makes the floor of a domain that has none.
pub(crate) fn found(layout: &Layout, lease: Lease) -> Txn {
    let mut txn = Txn::default();
    txn.put(layout.name(Key::Floor), 0, Vec::new(), lease);
    txn
}

/// Removes all of a domain, if no node is registered in it.
pub(crate) fn clear(layout: &Layout) -> Txn {
    Txn {
        conditions: vec![Condition::NoneSince(layout.heads(), 0)],
        writes: vec![Write::DeleteUnder(layout.prefix.clone())],
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Planner<'a> {
    layout: &'a Layout,
    mirror: &'a Mirror,
    pub floor: Floor,
}

impl<'a> Planner<'a> {
    /// `None` while the domain has no floor.
    pub fn new(layout: &'a Layout, mirror: &'a Mirror) -> Option<Self> {
        Some(Self { layout, mirror, floor: mirror.floor? })
    }

    fn on_this_floor(self) -> Txn {
        let floor = Condition::At(self.layout.name(Key::Floor), self.floor.revision);
        Txn { conditions: vec![floor], writes: Vec::new() }
    }

    fn absent(self, key: Key) -> Condition {
        Condition::At(self.layout.name(key), 0)
    }

    fn raise_floor(self) -> Txn {
        let mut txn = Txn::default();
        txn.put(self.layout.name(Key::Floor), self.floor.revision, Vec::new(), self.floor.lease);
        txn
    }

    /// `None` if the node's address is there already.
    pub fn register(self, own: Registration, node: Contact) -> Result<Option<Txn>, Failure> {
        let head = self.mirror.records.get(&own).and_then(|record| record.head.as_ref());
        if head.is_some_and(|head| head.node == Some(node)) {
            return Ok(None);
        }
        let mut txn = Txn { conditions: vec![self.absent(Key::Left(own))], writes: Vec::new() };
        let value = self.layout.seal(Key::Head(own), &Head::write(node))?;
        txn.put(self.layout.name(Key::Head(own)), head.map_or(0, |head| head.revision), value, own);
        Ok(Some(txn))
    }

    /// The next step towards a record that says what is wanted; `None` if it does.
    pub fn describe(
        self,
        own: Registration,
        node: NodeId,
        wanted: &Wanted,
    ) -> Result<Option<Txn>, Failure> {
        let Some(record) = self.mirror.records.get(&own) else { return Ok(None) };
        let ended = record.entries().filter(|e| e.until > self.floor.revision && e.until != OPEN);
        if ended.count() > MAX_ENDED_ENTRIES + wanted.names.len() {
            return Ok(Some(self.raise_floor()));
        }
        let mut txn = self.on_this_floor();
        let head = record.head.as_ref().map_or(0, |head| head.revision);
        let registered = Condition::At(self.layout.name(Key::Head(own)), head);
        txn.conditions.extend([registered, self.absent(Key::Left(own))]);
        for draft in drafts(record, wanted, self.floor.revision) {
            let key = Key::Page(own, draft.index);
            let value = self.layout.seal(key, &Page::write(node, &draft.entries))?;
            txn.put(self.layout.name(key), draft.replaces, value, self.floor.lease);
        }
        Ok(txn.puts().then_some(txn))
    }

    /// Takes this node out of every view.
    pub fn leave(self, own: Registration) -> Txn {
        let mut txn = Txn::default();
        txn.put(self.layout.name(Key::Left(own)), 0, Vec::new(), self.floor.lease);
        txn.writes.push(Write::Delete(self.layout.name(Key::Head(own))));
        txn
    }

    /// Takes nodes whose leases have gone out of every view. An expiry cannot do that by itself,
    /// as it leaves no trace from which a later reader could tell its revision.
    pub fn mark_orphans(self, is_chosen: impl Fn(&Record) -> bool) -> Option<Txn> {
        let mut txn = self.on_this_floor();
        let orphans = self.mirror.records.iter().filter(|(_, r)| r.is_orphan() && is_chosen(r));
        for (&orphan, _) in orphans.take(RECORDS_AT_ONCE) {
            txn.conditions.push(self.absent(Key::Head(orphan)));
            txn.put(self.layout.name(Key::Left(orphan)), 0, Vec::new(), self.floor.lease);
        }
        txn.puts().then_some(txn)
    }

    /// What any node of the domain may do for all.
    pub fn chore(self) -> Option<Txn> {
        self.mark_orphans(|_| true).or_else(|| self.sweep()).or_else(|| {
            let pages = self.mirror.departed().flat_map(|record| record.pages.values());
            let is_due = self.mirror.is_in_doubt()
                || self.mirror.departed().count() > MAX_DEPARTED
                || pages.map(|page| page.bytes).sum::<usize>() > MAX_DEPARTED_BYTES;
            is_due.then(|| self.raise_floor())
        })
    }

    fn sweep(self) -> Option<Txn> {
        let is_past = |record: &Record| record.left.is_some_and(|left| left <= self.floor.revision);
        let past = self.mirror.records.iter().filter(|(_, record)| is_past(record));
        let writes =
            past.take(RECORDS_AT_ONCE).map(|(&id, _)| Write::DeleteUnder(self.layout.record(id)));
        Some(Txn { writes: writes.collect(), ..self.on_this_floor() })
            .filter(|txn| !txn.writes.is_empty())
    }
}
