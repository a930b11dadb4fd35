//! The transactions that bring a domain's keys from what the mirror shows to what they should be.

use fanwire_proto::NodeId;

use crate::desired::DesiredState;
use crate::gateway::GatewayError;
use crate::layout::{Key, KeyLayout, Registration};
use crate::mirror::{Floor, Mirror};
use crate::pages::drafts;
use crate::record::NodeAddresses;
use crate::record::{Head, NodeRecord, OPEN, Page};
use crate::txn::{Condition, Lease, Txn, TxnWrite};

/// Beyond any of these limits the floor is raised, so that the past can be forgotten.
const MAX_DEPARTED: usize = 256;
const MAX_DEPARTED_BYTES: usize = 4 << 20;
const MAX_ENDED_ENTRIES: usize = 1024;

/// etcd takes 128 conditions in one transaction by default, and as many writes.
const RECORDS_AT_ONCE: usize = 48;

/// Makes the floor of a domain that has none.
pub(crate) fn create_domain(layout: &KeyLayout, lease: Lease) -> Txn {
    let mut txn = Txn::default();
    txn.put(layout.name(Key::Floor), 0, Vec::new(), lease);
    txn
}

/// Removes all of a domain, if no node is registered in it.
pub(crate) fn clear(layout: &KeyLayout) -> Txn {
    Txn {
        conditions: vec![Condition::NoneSince(layout.heads(), 0)],
        writes: vec![TxnWrite::DeleteUnder(layout.prefix.clone())],
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TxnPlanner<'a> {
    layout: &'a KeyLayout,
    mirror: &'a Mirror,
    pub floor: Floor,
}

impl<'a> TxnPlanner<'a> {
    /// `None` while the domain has no floor.
    pub fn new(layout: &'a KeyLayout, mirror: &'a Mirror) -> Option<Self> {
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
    pub fn register(
        self,
        own: Registration,
        node: NodeAddresses,
    ) -> Result<Option<Txn>, GatewayError> {
        let head = self.mirror.records.get(&own).and_then(|record| record.head.as_ref());
        if head.is_some_and(|head| head.node == Some(node)) {
            return Ok(None);
        }
        let mut txn = Txn { conditions: vec![self.absent(Key::Left(own))], writes: Vec::new() };
        let value = self.layout.encode(Key::Head(own), &Head::write(node))?;
        txn.put(self.layout.name(Key::Head(own)), head.map_or(0, |head| head.revision), value, own);
        Ok(Some(txn))
    }

    /// The next transaction that brings the node's record towards the desired state, or `None` if
    /// the two match.
    pub fn update_record(
        self,
        own: Registration,
        node: NodeId,
        desired: &DesiredState,
    ) -> Result<Option<Txn>, GatewayError> {
        let Some(record) = self.mirror.records.get(&own) else { return Ok(None) };
        let ended = record.entries().filter(|e| e.until > self.floor.revision && e.until != OPEN);
        if ended.count() > MAX_ENDED_ENTRIES + desired.names.len() {
            return Ok(Some(self.raise_floor()));
        }
        let mut txn = self.on_this_floor();
        let head = record.head.as_ref().map_or(0, |head| head.revision);
        let registered = Condition::At(self.layout.name(Key::Head(own)), head);
        txn.conditions.extend([registered, self.absent(Key::Left(own))]);
        for draft in drafts(record, desired, self.floor.revision) {
            let key = Key::Page(own, draft.index);
            let value = self.layout.encode(key, &Page::write(node, &draft.entries))?;
            txn.put(self.layout.name(key), draft.replaces, value, self.floor.lease);
        }
        Ok(txn.puts().then_some(txn))
    }

    /// Takes this node out of every view.
    pub fn leave(self, own: Registration) -> Txn {
        let mut txn = Txn::default();
        txn.put(self.layout.name(Key::Left(own)), 0, Vec::new(), self.floor.lease);
        txn.writes.push(TxnWrite::Delete(self.layout.name(Key::Head(own))));
        txn
    }

    /// Takes nodes whose leases have gone out of every view. An expiry cannot do that by itself, as
    /// it leaves no key from which a later reader could tell its revision.
    pub fn mark_orphans(self, is_chosen: impl Fn(&NodeRecord) -> bool) -> Option<Txn> {
        let mut txn = self.on_this_floor();
        let orphans = self.mirror.records.iter().filter(|(_, r)| r.is_orphan() && is_chosen(r));
        for (&orphan, _) in orphans.take(RECORDS_AT_ONCE) {
            txn.conditions.push(self.absent(Key::Head(orphan)));
            txn.put(self.layout.name(Key::Left(orphan)), 0, Vec::new(), self.floor.lease);
        }
        txn.puts().then_some(txn)
    }

    /// The next piece of housekeeping, which any node may do for the whole domain.
    pub fn maintenance(self) -> Option<Txn> {
        self.mark_orphans(|_| true).or_else(|| self.sweep()).or_else(|| {
            let pages = self.mirror.departed().flat_map(|record| record.pages.values());
            let is_due = self.mirror.may_diverge()
                || self.mirror.departed().count() > MAX_DEPARTED
                || pages.map(|page| page.bytes).sum::<usize>() > MAX_DEPARTED_BYTES;
            is_due.then(|| self.raise_floor())
        })
    }

    fn sweep(self) -> Option<Txn> {
        let is_past =
            |record: &NodeRecord| record.left.is_some_and(|left| left <= self.floor.revision);
        let past = self.mirror.records.iter().filter(|(_, record)| is_past(record));
        let writes = past
            .take(RECORDS_AT_ONCE)
            .map(|(&id, _)| TxnWrite::DeleteUnder(self.layout.record(id)));
        Some(Txn { writes: writes.collect(), ..self.on_this_floor() })
            .filter(|txn| !txn.writes.is_empty())
    }
}
