//! The thread that loads a domain's keys, and then watches them.

use std::time::{Duration, Instant};

use crate::Report;
use crate::gateway::Failure;
use crate::layout::Key;
use crate::mirror::Mirror;
use crate::shared::{Shared, State, Worker, lock};
use crate::txn::{Change, Revision};

/// The most that a domain's records may come to.
const MAX_BYTES: usize = 256 << 20;

const REFUSALS_APART: Duration = Duration::from_secs(60);

/// Keeps a watch that breaks at once from being opened without pause.
const PAUSE: Duration = Duration::from_millis(50);

struct Follower<'a> {
    shared: &'a Shared,
    must_load: bool,
    last_refusal: Option<Instant>,
}

pub(crate) fn run(shared: &Shared) {
    let mut follower = Follower { shared, must_load: true, last_refusal: None };
    while !shared.is_leaving() {
        match follower.follow() {
            Err(Failure::Unavailable(error)) => shared.note_failure(Worker::Follower, error),
            outcome => {
                follower.must_load |= outcome.is_err();
                shared.wait(PAUSE, |_| shared.is_leaving());
            }
        }
    }
}

fn check_size(mirror: &Mirror) -> Result<(), Failure> {
    let error = "the domain's records are over 256 MiB; spread the nodes over several domains";
    if mirror.bytes > MAX_BYTES { Err(Failure::Unavailable(error.into())) } else { Ok(()) }
}

impl Follower<'_> {
    /// Returns when a watch that was open has broken.
    fn follow(&mut self) -> Result<(), Failure> {
        let shared = self.shared;
        let revision = self.catch_up()?;
        let agent = shared.gateway.watch_agent();
        *lock(&shared.watching) = Some(agent.clone());
        if shared.is_leaving() {
            return Ok(());
        }
        // Not from the next revision: if etcd 3.4 has compacted to just that one, it leaves out
        // its deletions and gives no error.
        let mut watch = match shared.gateway.watch(&agent, &shared.layout.prefix, revision) {
            Err(_) if lock(&shared.watching).is_none() => return Ok(()),
            opened => opened?,
        };
        shared.note_success(Worker::Follower);
        loop {
            match watch.next_changes() {
                Ok(changes) => self.apply(&changes)?,
                Err(Failure::Unavailable(_)) => return Ok(()),
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Loads the keys unless the mirror can be carried on, and returns its revision.
    fn catch_up(&mut self) -> Result<Revision, Failure> {
        let Shared { gateway, layout, listener, state, .. } = self.shared;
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
            listener.report(Report::Rewound);
        }
        listener.nodes(mirror.nodes());
        let state = &mut *lock(state);
        (state.mirror, state.loads, self.must_load) = (mirror, state.loads + 1, false);
        state.watches.on_load(&state.mirror, &**listener);
        self.after_changes(state);
        Ok(found.revision)
    }

    fn load(&self, revision: Revision) -> Result<Mirror, Failure> {
        let Shared { gateway, layout, .. } = self.shared;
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

    fn apply(&mut self, changes: &[Change]) -> Result<(), Failure> {
        let Shared { layout, listener, state, .. } = self.shared;
        let (state, mut has_heads) = (&mut *lock(state), false);
        for together in changes.chunk_by(|one, other| one.revision == other.revision) {
            if together[0].revision > state.mirror.revision {
                let keys = state.advance(together, layout, &**listener);
                has_heads |= keys.iter().any(|key| matches!(key, Key::Head(_)));
            }
        }
        if has_heads {
            listener.nodes(state.mirror.nodes());
        }
        self.after_changes(state);
        check_size(&state.mirror).inspect_err(|_| self.must_load = true)
    }

    fn after_changes(&mut self, state: &mut State) {
        let may_tell = self.last_refusal.is_none_or(|last| last.elapsed() > REFUSALS_APART);
        if let Some(key) = state.mirror.refused.take().filter(|_| may_tell) {
            self.last_refusal = Some(Instant::now());
            self.shared.listener.report(Report::Refused { key });
        }
        self.shared.ring();
    }
}
