//! The thread that renews the node's lease, and makes all its writes.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use crate::Report;
use crate::gateway::Failure;
use crate::layout::Registration;
use crate::mirror::Mirror;
use crate::plan::{self, Planner};
use crate::record::Record;
use crate::shared::{Shared, Worker, lock};
use crate::txn::{Condition, Lease, Revision, Txn};
use crate::wishes::Wanted;

/// etcd grants no shorter lease by default.
const SHORTEST_LEASE: u64 = 2;

/// How long a domain's keys outlive its last node, and how often each node renews that.
const DOMAIN_LEASE: Duration = Duration::from_secs(120);
const UPKEEP_INTERVAL: Duration = Duration::from_secs(20);

/// A change waits this long for others, and writes of the record are this far apart.
const GATHER: Duration = Duration::from_millis(2);
const WRITES_APART: Duration = Duration::from_millis(50);

/// Nodes take up a chore one after another, so that mostly one does it.
const CHORE_STEP: Duration = Duration::from_millis(100);
const CHORE_STEPS: usize = 10;

/// Nothing is planned until the mirror shows what the last write led to.
#[derive(Clone, Copy, Debug)]
struct Awaited {
    revision: Revision,
    loads: u64,
    until: Instant,
}

enum Step {
    Wait(Instant),
    Found,
    Grant,
    Abandon(Registration),
    Register(Txn),
    Write(Txn),
    /// Renews the domain's lease, and checks that the watch has missed nothing.
    Upkeep(Lease),
}

/// What a record was found to be right for: the version of what is wanted, and its pages' revisions.
type Fingerprint = (u64, Vec<Revision>);

#[derive(Debug)]
pub(crate) struct Keeper {
    shared: Arc<Shared>,
    life: Duration,
    own: Option<Registration>,
    /// Pages may have been written under this registration.
    has_described: bool,
    /// A full etcd still renews leases, which must not be taken for the end of its trouble.
    has_failed_to_write: bool,
    wanted: Wanted,
    described: Option<Fingerprint>,
    awaited: Option<Awaited>,
    renewal_due: Instant,
    upkeep_due: Instant,
    /// When the changes that are being gathered are to be written, and when the last were.
    write_due: Option<Instant>,
    written: Instant,
    chore_since: Option<Instant>,
}

impl Keeper {
    pub fn new(shared: Arc<Shared>, lease: Duration) -> Self {
        let seconds = lease.as_secs() + u64::from(lease.subsec_nanos() > 0);
        let now = Instant::now();
        Self {
            shared,
            life: Duration::from_secs(seconds.max(SHORTEST_LEASE)),
            own: None,
            has_described: false,
            has_failed_to_write: false,
            wanted: Wanted::default(),
            described: None,
            awaited: None,
            renewal_due: now,
            upkeep_due: now,
            write_due: None,
            written: now.checked_sub(WRITES_APART).unwrap_or(now),
            chore_since: None,
        }
    }

    pub fn run(mut self, bell: &Receiver<()>) {
        let shared = self.shared.clone();
        while !shared.is_leaving() {
            let moves = shared.gateway.moves();
            let outcome = self.turn();
            // An endpoint that was given up may be holding the watch in silence.
            if shared.gateway.moves() != moves {
                shared.hang_up();
            }
            if let Err(Failure::Unavailable(error)) = outcome {
                shared.note_failure(Worker::Keeper, error);
                continue;
            }
            if !self.has_failed_to_write {
                shared.note_success(Worker::Keeper);
            }
            if let Ok(Some(until)) = outcome {
                let _ = bell.recv_timeout(until - Instant::now());
            }
        }
        // If this fails, the leases do the same later.
        drop(self.leave());
        shared.update(|status| status.has_left = true);
    }

    /// Makes one call, or else returns until when there is nothing to do.
    fn turn(&mut self) -> Result<Option<Instant>, Failure> {
        let (shared, now) = (self.shared.clone(), Instant::now());
        let Shared { gateway, layout, state, wishes, .. } = &*shared;
        let wishes = std::mem::take(&mut *lock(wishes));
        self.wanted.take(wishes);
        if let Some(own) = self.own.filter(|_| now >= self.renewal_due) {
            match gateway.renew(own)? {
                // From the answer, or a slow etcd would be asked nothing else.
                true => self.renewal_due = Instant::now() + self.life / 4,
                false => self.abandon(own)?,
            }
            return Ok(None);
        }
        let state = lock(state);
        let (seen, loads) = (state.mirror.revision, state.loads);
        let step = match self
            .awaited
            .filter(|awaited| awaited.loads == loads && seen < awaited.revision)
        {
            _ if loads == 0 => Step::Wait(now + UPKEEP_INTERVAL),
            Some(awaited) if now < awaited.until => Step::Wait(awaited.until),
            overdue => {
                self.awaited = None;
                overdue.inspect(|_| shared.hang_up());
                self.plan(now, &state.mirror)?
            }
        };
        drop(state);
        let txn = match &step {
            Step::Wait(until) => {
                return Ok(Some(self.own.map_or(*until, |_| self.renewal_due.min(*until))));
            }
            Step::Grant => {
                self.own = Some(gateway.grant(self.life)?);
                self.renewal_due = now + self.life / 4;
                return Ok(None);
            }
            Step::Abandon(own) => return self.abandon(*own).map(|()| None),
            Step::Found => &plan::found(layout, gateway.grant(DOMAIN_LEASE)?),
            Step::Upkeep(lease) => {
                gateway.renew(*lease)?;
                self.upkeep_due = now + UPKEEP_INTERVAL;
                let is_current = Condition::NoneSince(layout.prefix.clone(), seen);
                &Txn { conditions: vec![is_current], writes: Vec::new() }
            }
            Step::Register(txn) | Step::Write(txn) => txn,
        };
        let outcome = gateway.commit(txn);
        if !txn.writes.is_empty() {
            self.has_failed_to_write = matches!(outcome, Err(Failure::Unavailable(_)));
        }
        // A transaction that fails, or finds nothing to delete, was planned on an old mirror.
        let revision = match (outcome, &step, self.own) {
            (Ok(Some(_)), Step::Upkeep(_), _) => return Ok(None),
            (Ok(Some(revision)), ..) if txn.puts() => revision,
            (Err(Failure::LeaseGone), Step::Register(_), Some(own)) => {
                return self.abandon(own).map(|()| None);
            }
            (Err(failure @ Failure::Unavailable(_)), ..) => return Err(failure),
            _ => seen + 1,
        };
        self.awaited =
            Some(Awaited { revision, loads, until: Instant::now() + gateway.patience * 2 });
        Ok(None)
    }

    fn plan(&mut self, now: Instant, mirror: &Mirror) -> Result<Step, Failure> {
        let shared = self.shared.clone();
        let Some(planner) = Planner::new(&shared.layout, mirror) else { return Ok(Step::Found) };
        let Some(own) = self.own else { return Ok(Step::Grant) };
        let record = mirror.records.get(&own);
        if record.is_some_and(|record| record.left.is_some()) {
            return Ok(Step::Abandon(own));
        }
        let node = *lock(&shared.contact);
        if let Some(txn) = planner.register(own, node)? {
            return Ok(Step::Register(txn));
        }
        shared.update(|status| status.has_registered = true);
        // A node leaves the views under its old registration before it enters under the new.
        if let Some(txn) = planner.mark_orphans(|orphan| orphan.node() == Some(node.id)) {
            return Ok(Step::Write(txn));
        }
        if now >= self.upkeep_due {
            return Ok(Step::Upkeep(planner.floor.lease));
        }
        let mut next = self.upkeep_due;
        match planner.chore() {
            None => self.chore_since = None,
            Some(txn) => {
                let ahead = mirror.records.range(..own).filter(|(_, r)| r.head.is_some());
                let delay = CHORE_STEP * ahead.take(CHORE_STEPS).count() as u32;
                let due = *self.chore_since.get_or_insert(now) + delay;
                if now >= due {
                    return Ok(Step::Write(txn));
                }
                next = next.min(due);
            }
        }
        let fingerprint = record.map(|record| self.fingerprint(record));
        if self.described != fingerprint {
            let due =
                *self.write_due.get_or_insert((now + GATHER).max(self.written + WRITES_APART));
            if now < due {
                return Ok(Step::Wait(next.min(due)));
            }
            self.write_due = None;
            let id = lock(&self.shared.contact).id;
            if let Some(txn) = planner.describe(own, id, &self.wanted)? {
                (self.has_described, self.written) = (true, now);
                return Ok(Step::Write(txn));
            }
            self.described = fingerprint;
        }
        self.has_failed_to_write &= self.chore_since.is_some();
        Ok(Step::Wait(next))
    }

    fn fingerprint(&self, record: &Record) -> Fingerprint {
        (self.wanted.version, record.pages.values().map(|page| page.revision).collect())
    }

    /// Makes sure that the registration has ended, so that the next one begins after it.
    fn abandon(&mut self, own: Registration) -> Result<(), Failure> {
        self.shared.gateway.revoke(own)?;
        (self.own, self.described, self.has_described) = (None, None, false);
        self.shared.listener.report(Report::LeaseExpired);
        Ok(())
    }

    fn leave(&self) -> Result<(), Failure> {
        let Shared { gateway, layout, state, .. } = &*self.shared;
        let state = lock(state);
        let (has_loaded, planner) = (state.loads > 0, Planner::new(layout, &state.mirror));
        let farewell = planner.zip(self.own).map(|(planner, own)| planner.leave(own));
        let domain = planner.map(|planner| planner.floor.lease);
        drop(state);
        if let Some(txn) = farewell.filter(|_| self.has_described) {
            // Failing that, the other nodes mark it when its lease has gone.
            drop(gateway.commit(&txn));
        }
        self.own.map(|own| gateway.revoke(own)).transpose()?;
        if has_loaded && gateway.commit(&plan::clear(layout))?.is_some() {
            domain.map(|lease| gateway.revoke(lease)).transpose()?;
        }
        Ok(())
    }
}
