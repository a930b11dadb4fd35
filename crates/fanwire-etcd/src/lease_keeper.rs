//! The thread that renews the node's lease, and makes all of the node's writes.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use fanwire_proto::Notice;
use fanwire_sys::lock;

use crate::desired::DesiredState;
use crate::gateway::GatewayError;
use crate::layout::Registration;
use crate::mirror::Mirror;
use crate::plan;
use crate::plan::TxnPlanner;
use crate::record::NodeRecord;
use crate::shared::{MirrorPosition, MirrorState, SharedState, Worker};
use crate::txn::{Condition, Lease, Revision, Txn};

/// etcd grants no shorter lease by default.
const SHORTEST_LEASE: u64 = 2;

/// How long a domain's keys outlive its last node, and how often each node renews the domain's
/// lease.
const DOMAIN_LEASE: Duration = Duration::from_secs(120);
const DOMAIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(20);

/// A change waits this long for further changes, and writes of the record are at least this far
/// apart.
const COALESCE_DELAY: Duration = Duration::from_millis(2);
const MIN_WRITE_INTERVAL: Duration = Duration::from_millis(50);

/// Each node delays maintenance by its rank among the nodes, so that usually only one node does it.
const MAINTENANCE_STAGGER: Duration = Duration::from_millis(100);
const MAX_STAGGER_STEPS: usize = 10;

/// The last write. Nothing more is planned until the mirror shows its result.
#[derive(Clone, Copy, Debug)]
struct AwaitedWrite {
    revision: Revision,
    loads: u64,
    until: Instant,
}

enum Step {
    Wait(Instant),
    CreateDomain,
    Grant,
    Abandon(Registration),
    Register(Txn),
    Commit(Txn),
    RenewDomain(Lease),
}

/// The version of the desired state, and the revisions of the record's pages.
type Fingerprint = (u64, Vec<Revision>);

#[derive(Debug)]
pub(crate) struct LeaseKeeper {
    shared: Arc<SharedState>,
    ttl: Duration,
    own: Option<Registration>,
    /// Pages may have been written under this registration.
    has_written_pages: bool,
    /// An etcd that is out of space still renews leases, so a renewal does not show that the outage
    /// is over.
    has_failed_to_write: bool,
    desired: DesiredState,
    up_to_date: Option<Fingerprint>,
    awaited: Option<AwaitedWrite>,
    renewal_due: Instant,
    domain_renewal_due: Instant,
    /// When the pending changes are to be written, and when the last write was made.
    write_due: Option<Instant>,
    written: Instant,
    maintenance_since: Option<Instant>,
}

impl LeaseKeeper {
    pub fn new(shared: Arc<SharedState>, lease: Duration) -> Self {
        let seconds = lease.as_secs() + u64::from(lease.subsec_nanos() > 0);
        let now = Instant::now();
        Self {
            shared,
            ttl: Duration::from_secs(seconds.max(SHORTEST_LEASE)),
            own: None,
            has_written_pages: false,
            has_failed_to_write: false,
            desired: DesiredState::default(),
            up_to_date: None,
            awaited: None,
            renewal_due: now,
            domain_renewal_due: now,
            write_due: None,
            written: now.checked_sub(MIN_WRITE_INTERVAL).unwrap_or(now),
            maintenance_since: None,
        }
    }

    pub fn run(mut self, doorbell: &Receiver<()>) {
        let shared = self.shared.clone();
        while !shared.is_leaving() {
            let failovers = shared.gateway.failovers();
            let outcome = self.do_work();
            // The watch may still be open on the endpoint that was given up, and would stay silent.
            if shared.gateway.failovers() != failovers {
                shared.cancel_watch();
            }
            if let Err(GatewayError::Unavailable(error)) = outcome {
                shared.on_failure(Worker::LeaseKeeper, error);
                continue;
            }
            if !self.has_failed_to_write {
                shared.on_success(Worker::LeaseKeeper);
            }
            if let Ok(Some(until)) = outcome {
                let _ = doorbell.recv_timeout(until - Instant::now());
            }
        }
        // If this fails, the keys go when their leases expire.
        drop(self.leave());
        shared.update(|status| status.has_left = true);
    }

    /// Makes one call to etcd, or else returns the time until which there is nothing to do.
    fn do_work(&mut self) -> Result<Option<Instant>, GatewayError> {
        let (shared, now) = (self.shared.clone(), Instant::now());
        let SharedState { gateway, layout, .. } = &*shared;
        let changes = lock(&shared.changes).take();
        self.desired.apply(changes);
        if let Some(own) = self.own.filter(|_| now >= self.renewal_due) {
            return self.renew(own).map(|()| None);
        }
        let state = lock(&shared.state);
        let planned_on = state.position();
        let step = self.next_step(now, &state)?;
        drop(state);
        match step {
            Step::Wait(until) => {
                return Ok(Some(self.own.map_or(until, |_| self.renewal_due.min(until))));
            }
            Step::Grant => {
                self.own = Some(gateway.grant(self.ttl)?);
                self.renewal_due = now + self.ttl / 4;
            }
            Step::Abandon(own) => self.abandon(own)?,
            Step::CreateDomain => {
                let txn = plan::create_domain(layout, gateway.grant(DOMAIN_LEASE)?);
                self.commit(&txn, planned_on, None)?;
            }
            Step::RenewDomain(lease) => self.renew_domain(now, lease, planned_on)?,
            Step::Register(txn) => self.commit(&txn, planned_on, self.own)?,
            Step::Commit(txn) => self.commit(&txn, planned_on, None)?,
        }
        Ok(None)
    }

    fn renew(&mut self, own: Registration) -> Result<(), GatewayError> {
        if !self.shared.gateway.renew(own)? {
            return self.abandon(own);
        }
        // Timed from the response, or renewals would be all that a slow etcd is asked for.
        self.renewal_due = Instant::now() + self.ttl / 4;
        Ok(())
    }

    /// Renews the domain's lease, and checks that the watch has missed no write.
    fn renew_domain(
        &mut self,
        now: Instant,
        lease: Lease,
        seen: MirrorPosition,
    ) -> Result<(), GatewayError> {
        let SharedState { gateway, layout, .. } = &*self.shared;
        gateway.renew(lease)?;
        self.domain_renewal_due = now + DOMAIN_RENEWAL_INTERVAL;
        let is_current = Condition::NoneSince(layout.prefix.clone(), seen.revision);
        match gateway.commit(&Txn { conditions: vec![is_current], writes: Vec::new() }) {
            Ok(Some(_)) => {}
            Err(error @ GatewayError::Unavailable(_)) => return Err(error),
            _ => self.await_revision(seen.revision + 1, seen),
        }
        Ok(())
    }

    /// Commits a transaction that writes. If it is `registering` the node under a lease that has
    /// gone, that registration is abandoned.
    fn commit(
        &mut self,
        txn: &Txn,
        planned_on: MirrorPosition,
        registering: Option<Registration>,
    ) -> Result<(), GatewayError> {
        let outcome = self.shared.gateway.commit(txn);
        self.has_failed_to_write = matches!(outcome, Err(GatewayError::Unavailable(_)));
        let revision = match (outcome, registering) {
            (Ok(Some(revision)), _) if txn.puts() => revision,
            (Err(GatewayError::LeaseGone), Some(own)) => return self.abandon(own),
            (Err(error @ GatewayError::Unavailable(_)), _) => return Err(error),
            // A transaction that fails, or finds nothing to delete, was planned on an old mirror.
            _ => planned_on.revision + 1,
        };
        self.await_revision(revision, planned_on);
        Ok(())
    }

    fn await_revision(&mut self, revision: Revision, planned_on: MirrorPosition) {
        let until = Instant::now() + self.shared.gateway.timeout * 2;
        self.awaited = Some(AwaitedWrite { revision, loads: planned_on.loads, until });
    }

    fn next_step(&mut self, now: Instant, state: &MirrorState) -> Result<Step, GatewayError> {
        let MirrorPosition { revision, loads } = state.position();
        if loads == 0 {
            return Ok(Step::Wait(now + DOMAIN_RENEWAL_INTERVAL));
        }
        match self.awaited.filter(|awaited| awaited.loads == loads && revision < awaited.revision) {
            Some(awaited) if now < awaited.until => return Ok(Step::Wait(awaited.until)),
            // The watch should have brought the write by now, so it is taken to be broken.
            Some(_) => self.shared.cancel_watch(),
            None => {}
        }
        self.awaited = None;
        self.plan(now, &state.mirror)
    }

    fn plan(&mut self, now: Instant, mirror: &Mirror) -> Result<Step, GatewayError> {
        let shared = self.shared.clone();
        let Some(planner) = TxnPlanner::new(&shared.layout, mirror) else {
            return Ok(Step::CreateDomain);
        };
        let Some(own) = self.own else { return Ok(Step::Grant) };
        let record = mirror.records.get(&own);
        if record.is_some_and(|record| record.left.is_some()) {
            return Ok(Step::Abandon(own));
        }
        let node = *lock(&shared.addresses);
        if let Some(txn) = planner.register(own, node)? {
            return Ok(Step::Register(txn));
        }
        shared.update(|status| status.has_registered = true);
        // A node leaves the views under its old registration before it enters under the new.
        if let Some(txn) = planner.mark_orphans(|orphan| orphan.node() == Some(node.id)) {
            return Ok(Step::Commit(txn));
        }
        if now >= self.domain_renewal_due {
            return Ok(Step::RenewDomain(planner.floor.lease));
        }
        let mut next = self.domain_renewal_due;
        match planner.maintenance() {
            None => self.maintenance_since = None,
            Some(txn) => {
                let ahead = mirror.records.range(..own).filter(|(_, r)| r.head.is_some());
                let delay = MAINTENANCE_STAGGER * ahead.take(MAX_STAGGER_STEPS).count() as u32;
                let due = *self.maintenance_since.get_or_insert(now) + delay;
                if now >= due {
                    return Ok(Step::Commit(txn));
                }
                next = next.min(due);
            }
        }
        let fingerprint = record.map(|record| self.fingerprint(record));
        if self.up_to_date != fingerprint {
            let due = *self
                .write_due
                .get_or_insert((now + COALESCE_DELAY).max(self.written + MIN_WRITE_INTERVAL));
            if now < due {
                return Ok(Step::Wait(next.min(due)));
            }
            self.write_due = None;
            let id = lock(&self.shared.addresses).id;
            if let Some(txn) = planner.update_record(own, id, &self.desired)? {
                (self.has_written_pages, self.written) = (true, now);
                return Ok(Step::Commit(txn));
            }
            self.up_to_date = fingerprint;
        }
        self.has_failed_to_write &= self.maintenance_since.is_some();
        Ok(Step::Wait(next))
    }

    fn fingerprint(&self, record: &NodeRecord) -> Fingerprint {
        (self.desired.version, record.pages.values().map(|page| page.revision).collect())
    }

    /// Makes sure that the registration has ended, so that the next registration begins after it.
    fn abandon(&mut self, own: Registration) -> Result<(), GatewayError> {
        self.shared.gateway.revoke(own)?;
        (self.own, self.up_to_date, self.has_written_pages) = (None, None, false);
        self.shared.observer.report(Notice::EtcdLeaseExpired);
        Ok(())
    }

    fn leave(&self) -> Result<(), GatewayError> {
        let SharedState { gateway, layout, state, .. } = &*self.shared;
        let state = lock(state);
        let (has_loaded, planner) = (state.loads > 0, TxnPlanner::new(layout, &state.mirror));
        let leave_txn = planner.zip(self.own).map(|(planner, own)| planner.leave(own));
        let domain = planner.map(|planner| planner.floor.lease);
        drop(state);
        if let Some(txn) = leave_txn.filter(|_| self.has_written_pages) {
            // If this fails, the other nodes mark this node as left once its lease has gone.
            drop(gateway.commit(&txn));
        }
        self.own.map(|own| gateway.revoke(own)).transpose()?;
        if has_loaded && gateway.commit(&plan::clear(layout))?.is_some() {
            domain.map(|lease| gateway.revoke(lease)).transpose()?;
        }
        Ok(())
    }
}
