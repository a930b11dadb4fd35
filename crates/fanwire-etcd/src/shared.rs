//! What the follower, the keeper and the node's handle share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ureq::Agent;

use crate::gateway::Gateway;
use crate::layout::{Key, Layout};
use crate::mirror::Mirror;
use crate::txn::Change;
use crate::watches::Watches;
use crate::wishes::Wishes;
use crate::{Contact, Listener, Options, Report};

/// The bounds on how long an endpoint may be silent. Between them it is a third of the lease, so
/// that one silent endpoint does not cost the lease.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PATIENCE: Duration = Duration::from_secs(10);

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_millis(500);

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Worker {
    Follower,
    Keeper,
}

#[derive(Debug, Default)]
pub(crate) struct Status {
    pub has_registered: bool,
    pub has_left: bool,
    /// Each worker's failures in a row.
    failures: [u32; 2],
}

impl Status {
    pub fn is_unavailable(&self) -> bool {
        self.failures != [0; 2]
    }
}

#[derive(Debug, Default)]
pub(crate) struct State {
    pub mirror: Mirror,
    /// How often the mirror has been loaded afresh.
    pub loads: u64,
    pub watches: Watches,
}

impl State {
    /// Takes the changes of one revision, shows the views that follow, and returns the keys.
    pub fn advance(&mut self, changes: &[Change], layout: &Layout, to: &dyn Listener) -> Vec<Key> {
        let keys: Vec<_> = changes.iter().filter_map(|c| self.mirror.apply(c, layout)).collect();
        self.mirror.revision = changes.first().map_or(self.mirror.revision, |c| c.revision);
        self.watches.on_revision(&keys, &self.mirror, to);
        keys
    }
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub gateway: Gateway,
    pub layout: Layout,
    pub listener: Arc<dyn Listener>,
    pub state: Mutex<State>,
    pub wishes: Mutex<Wishes>,
    /// This node, and where it is now.
    pub contact: Mutex<Contact>,
    pub leaving: AtomicBool,
    /// The client of the watch that is open.
    pub watching: Mutex<Option<Agent>>,
    status: Mutex<Status>,
    status_changed: Condvar,
    bell: SyncSender<()>,
}

impl Shared {
    pub fn new(options: &Options, listener: Arc<dyn Listener>, bell: SyncSender<()>) -> Self {
        let patience = (options.lease / 3).clamp(LEAST_PATIENCE, MOST_PATIENCE);
        Self {
            gateway: Gateway::new(options.endpoints.clone(), options.tls.clone(), patience),
            layout: Layout::new(options.domain, options.keys.clone()),
            listener,
            state: Mutex::default(),
            wishes: Mutex::default(),
            contact: Mutex::new(options.node),
            leaving: AtomicBool::new(false),
            watching: Mutex::default(),
            status: Mutex::default(),
            status_changed: Condvar::new(),
            bell,
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Ordering::SeqCst)
    }

    /// Has the keeper look again. A bell that has been rung already needs no more.
    pub fn ring(&self) {
        let _ = self.bell.try_send(());
    }

    /// Ends the watch. The follower opens another, unless the node is leaving.
    pub fn hang_up(&self) {
        lock(&self.watching).take().into_iter().for_each(Agent::shutdown);
    }

    pub fn update(&self, change: impl FnOnce(&mut Status)) {
        change(&mut lock(&self.status));
        self.status_changed.notify_all();
    }

    pub fn wait(&self, patience: Duration, is_over: impl Fn(&Status) -> bool) {
        drop(self.status_changed.wait_timeout_while(lock(&self.status), patience, |s| !is_over(s)));
    }

    pub fn note_success(&self, worker: Worker) {
        self.update(|status| {
            if std::mem::take(&mut status.failures[worker as usize]) > 0 && !status.is_unavailable()
            {
                self.listener.report(Report::Back);
            }
        });
    }

    /// Reports the start of an outage, and waits until it is time to try again.
    pub fn note_failure(&self, worker: Worker, error: String) {
        let mut pause = Duration::ZERO;
        self.update(|status| {
            if !status.is_unavailable() && !self.is_leaving() {
                self.listener.report(Report::Unavailable { error });
            }
            let failures = &mut status.failures[worker as usize];
            *failures = failures.saturating_add(1);
            pause = FIRST_RETRY.saturating_mul(*failures).min(LONGEST_RETRY);
        });
        self.wait(pause, |_| self.is_leaving());
    }
}
