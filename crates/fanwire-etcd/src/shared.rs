//! The state that the syncer, the lease keeper and the node's handle share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use fanwire_proto::{Keys, Notice, notice};
use fanwire_sys::lock;
use ureq::Agent;

use crate::desired::ChangeTracker;
use crate::gateway::Gateway;
use crate::layout::{Key, KeyLayout};
use crate::mirror::Mirror;
use crate::observer::Observer;
use crate::record::NodeAddresses;
use crate::tls::Tls;
use crate::txn::{KeyValue, Revision};
use crate::watches::TopicWatches;

/// The bounds on how long an endpoint may be silent. Within them the timeout is a third of the
/// lease, so that one silent endpoint does not cost the lease.
const MIN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_TIMEOUT: Duration = Duration::from_secs(10);

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

/// What a node needs to join the service.
#[derive(Debug)]
pub struct MembershipOptions {
    /// The URLs of the cluster's members. There is at least one.
    pub endpoints: Vec<String>,
    pub tls: Tls,
    pub domain: u32,
    pub keys: Option<Keys>,
    pub node: NodeAddresses,
    /// How long the registration lasts after the node's last contact with etcd.
    pub lease: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Worker {
    Syncer,
    LeaseKeeper,
}

#[derive(Debug, Default)]
pub(crate) struct WorkerStatus {
    pub has_registered: bool,
    pub has_left: bool,
    /// Each worker's failures in a row.
    failures: [u32; 2],
}

impl WorkerStatus {
    pub fn is_unavailable(&self) -> bool {
        self.failures != [0; 2]
    }
}

#[derive(Debug, Default)]
pub(crate) struct MirrorState {
    pub mirror: Mirror,
    /// How often the mirror has been loaded afresh.
    pub loads: u64,
    pub watches: TopicWatches,
}

/// How far the mirror has got.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MirrorPosition {
    pub revision: Revision,
    pub loads: u64,
}

impl MirrorState {
    pub fn position(&self) -> MirrorPosition {
        MirrorPosition { revision: self.mirror.revision, loads: self.loads }
    }

    /// Applies the changes of one revision, emits the views that follow, and returns the changed
    /// keys.
    pub fn advance(
        &mut self,
        changes: &[KeyValue],
        layout: &KeyLayout,
        to: &dyn Observer,
    ) -> Vec<Key> {
        let keys: Vec<_> = changes.iter().filter_map(|c| self.mirror.apply(c, layout)).collect();
        self.mirror.revision = changes.first().map_or(self.mirror.revision, |c| c.revision);
        self.watches.on_revision(&keys, &self.mirror, to);
        keys
    }
}

#[derive(Debug)]
pub(crate) struct SharedState {
    pub gateway: Gateway,
    pub layout: KeyLayout,
    pub observer: Arc<dyn Observer>,
    pub state: Mutex<MirrorState>,
    pub changes: Mutex<ChangeTracker>,
    /// This node's id and present addresses.
    pub addresses: Mutex<NodeAddresses>,
    pub leaving: AtomicBool,
    /// The client of the watch that is open.
    pub watching: Mutex<Option<Agent>>,
    status: Mutex<WorkerStatus>,
    status_changed: Condvar,
    doorbell: SyncSender<()>,
}

impl SharedState {
    pub fn new(
        options: &MembershipOptions,
        observer: Arc<dyn Observer>,
        doorbell: SyncSender<()>,
    ) -> Self {
        let timeout = (options.lease / 3).clamp(MIN_TIMEOUT, MAX_TIMEOUT);
        Self {
            gateway: Gateway::new(options.endpoints.clone(), options.tls.clone(), timeout),
            layout: KeyLayout::new(options.domain, options.keys.clone()),
            observer,
            state: Mutex::default(),
            changes: Mutex::default(),
            addresses: Mutex::new(options.node),
            leaving: AtomicBool::new(false),
            watching: Mutex::default(),
            status: Mutex::default(),
            status_changed: Condvar::new(),
            doorbell,
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::SeqCst)
    }

    /// Makes the lease keeper plan again. A full channel means that it has been woken already.
    pub fn wake_keeper(&self) {
        let _ = self.doorbell.try_send(());
    }

    /// Ends the watch. The syncer opens another, unless the node is leaving.
    pub fn cancel_watch(&self) {
        lock(&self.watching).take().into_iter().for_each(Agent::shutdown);
    }

    pub fn update(&self, change: impl FnOnce(&mut WorkerStatus)) {
        change(&mut lock(&self.status));
        self.status_changed.notify_all();
    }

    pub fn wait(&self, timeout: Duration, is_over: impl Fn(&WorkerStatus) -> bool) {
        drop(self.status_changed.wait_timeout_while(lock(&self.status), timeout, |s| !is_over(s)));
    }

    pub fn on_success(&self, worker: Worker) {
        self.update(|status| {
            if std::mem::take(&mut status.failures[worker as usize]) > 0 && !status.is_unavailable()
            {
                self.observer.report(Notice::EtcdBack);
            }
        });
    }

    /// Reports the start of an outage, and waits until it is time to try again.
    pub fn on_failure(&self, worker: Worker, error: String) {
        let mut pause = Duration::ZERO;
        self.update(|status| {
            if !status.is_unavailable() && !self.is_leaving() {
                self.observer.report(notice::etcd_unavailable(error));
            }
            let failures = &mut status.failures[worker as usize];
            *failures = failures.saturating_add(1);
            pause = FIRST_RETRY.saturating_mul(*failures).min(LONGEST_RETRY);
        });
        self.wait(pause, |_| self.is_leaving());
    }
}
