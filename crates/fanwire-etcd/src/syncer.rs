//! The thread that loads a domain's keys into the mirror, and then keeps the mirror current through
//! a watch.

use std::time::{Duration, Instant};

use fanwire_proto::{Notice, notice};
use fanwire_sys::lock;

use crate::gateway::GatewayError;
use crate::layout::Key;
use crate::mirror::Mirror;
use crate::shared::{MirrorState, SharedState, Worker};
use crate::txn::{KeyValue, Revision};

/// The most memory that a domain's records may take.
const MAX_BYTES: usize = 256 << 20;

const REFUSAL_NOTICE_INTERVAL: Duration = Duration::from_secs(60);

/// Keeps a watch that breaks at once from being opened without pause.
const PAUSE: Duration = Duration::from_millis(50);

struct Syncer<'a> {
    shared: &'a SharedState,
    must_load: bool,
    last_refusal: Option<Instant>,
}

pub(crate) fn run(shared: &SharedState) {
    let mut syncer = Syncer { shared, must_load: true, last_refusal: None };
    while !shared.is_leaving() {
        match syncer.sync() {
            Err(GatewayError::Unavailable(error)) => shared.on_failure(Worker::Syncer, error),
            outcome => {
                syncer.must_load |= outcome.is_err();
                shared.wait(PAUSE, |_| shared.is_leaving());
            }
        }
    }
}

fn check_size(mirror: &Mirror) -> Result<(), GatewayError> {
    let error = "the domain's records are over 256 MiB; spread the nodes over several domains";
    if mirror.bytes > MAX_BYTES { Err(GatewayError::Unavailable(error.into())) } else { Ok(()) }
}

impl Syncer<'_> {
    /// Returns when a watch that was open has broken.
    fn sync(&mut self) -> Result<(), GatewayError> {
        let shared = self.shared;
        let revision = self.catch_up()?;
        let agent = shared.gateway.watch_agent();
        *lock(&shared.watching) = Some(agent.clone());
        if shared.is_leaving() {
            return Ok(());
        }
        // The watch starts at the mirror's own revision, and not at the next. If etcd 3.4 has
        // compacted to exactly the starting revision, it leaves out that revision's deletions and
        // gives no error.
        let mut watch = match shared.gateway.watch(&agent, &shared.layout.prefix, revision) {
            Err(_) if lock(&shared.watching).is_none() => return Ok(()),
            opened => opened?,
        };
        shared.on_success(Worker::Syncer);
        loop {
            match watch.next_changes() {
                Ok(changes) => self.apply(&changes)?,
                Err(GatewayError::Unavailable(_)) => return Ok(()),
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Loads the keys, unless a watch can carry on from the mirror. Returns the mirror's revision.
    fn catch_up(&mut self) -> Result<Revision, GatewayError> {
        let SharedState { gateway, layout, observer, state, .. } = self.shared;
        let found = gateway.get(&layout.name(Key::Floor))?;
        let (revision, floor) = {
            let mirror = &lock(state).mirror;
            (mirror.revision, mirror.floor)
        };
        // A cluster that was wiped can have the same id, and even have reached the same revision.
        let is_same = found.pairs.first().map(|pair| pair.lease) == floor.map(|floor| floor.lease);
        if !self.must_load && is_same && found.revision >= revision {
            return Ok(revision);
        }
        self.must_load = true;
        let mirror = self.load(found.revision)?;
        if found.revision < revision {
            observer.report(Notice::EtcdRewound);
        }
        observer.nodes(mirror.nodes());
        let state = &mut *lock(state);
        (state.mirror, state.loads, self.must_load) = (mirror, state.loads + 1, false);
        state.watches.on_load(&state.mirror, &**observer);
        self.after_changes(state);
        Ok(found.revision)
    }

    fn load(&self, revision: Revision) -> Result<Mirror, GatewayError> {
        let SharedState { gateway, layout, .. } = self.shared;
        let (mut mirror, mut after) = (Mirror::default(), Vec::new());
        mirror.revision = revision;
        loop {
            let mut found = gateway.list(&layout.prefix, &after, revision)?;
            for pair in &found.pairs {
                mirror.apply(pair, layout);
            }
            check_size(&mirror)?;
            match found.pairs.pop().filter(|last| found.more && last.key > after) {
                Some(last) => after = last.key,
                None => return Ok(mirror),
            }
        }
    }

    fn apply(&mut self, changes: &[KeyValue]) -> Result<(), GatewayError> {
        let SharedState { layout, observer, state, .. } = self.shared;
        let (state, mut has_heads) = (&mut *lock(state), false);
        for together in changes.chunk_by(|one, other| one.revision == other.revision) {
            if together[0].revision > state.mirror.revision {
                let keys = state.advance(together, layout, &**observer);
                has_heads |= keys.iter().any(|key| matches!(key, Key::Head(_)));
            }
        }
        if has_heads {
            observer.nodes(state.mirror.nodes());
        }
        self.after_changes(state);
        check_size(&state.mirror).inspect_err(|_| self.must_load = true)
    }

    fn after_changes(&mut self, state: &mut MirrorState) {
        let may_tell =
            self.last_refusal.is_none_or(|last| last.elapsed() > REFUSAL_NOTICE_INTERVAL);
        if let Some(key) = state.mirror.refused.take().filter(|_| may_tell) {
            self.last_refusal = Some(Instant::now());
            self.shared.observer.report(notice::etcd_record_refused(key));
        }
        self.shared.wake_keeper();
    }
}
