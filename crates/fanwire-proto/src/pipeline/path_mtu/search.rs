//! A binary search for the largest datagram that one path carries.
//!
//! Each round sends a probe of the candidate size, and then a small one. Only the answers to small
//! probes count against the candidate, so a partition proves nothing. Loss that does not depend on
//! size takes the two alike, so at any rate of loss it fails a good size less than once in 256.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::base::limits::MIN_DATAGRAM;
use crate::base::mac::keyed_hash;
use crate::base::time::{Backoff, Time};
use crate::telemetry::mtu_checks::MtuTarget;
use crate::transport::{Route, TxContext};
use crate::wire::{MtuAck, MtuProbe, Packet};

/// A candidate has failed once this many small probes have been answered, and no large one.
const MAX_PROBES: u32 = 8;

/// An answer starts the next round at once. Without one, the wait doubles from this.
const FIRST_RETRY: Duration = Duration::from_millis(2);
const RETRY_CEILING: Duration = Duration::from_millis(32);

/// After this many rounds in a row without an answer, only a further request starts another.
const MAX_SILENT_ROUNDS: u32 = 10;

/// A search ends after this long without an answer.
const TIMEOUT: Duration = Duration::from_secs(2);

/// What an acknowledgement has shown of a path's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SearchProgress {
    Undecided,
    AtLeast(usize),
    /// The search is over.
    Exactly(usize),
}

#[derive(Debug)]
pub(crate) struct MtuSearch {
    pub target: MtuTarget,
    /// The path's size when the search began.
    pub before: usize,
    pub is_raise: bool,
    /// The largest size that is known to pass, and the largest that may.
    low: usize,
    high: usize,
    candidate: usize,
    /// The size in use has failed once. It stays in the search, as a failure can be chance.
    is_suspect: bool,
    /// The token of this candidate's small probes. Its large probes have the lowest bit flipped.
    token: u64,
    misses: u32,
    rounds: u32,
    /// The address has echoed a token. Until then it may be a forger's victim, and gets no large
    /// probe.
    is_validated: bool,
    last_answer: Time,
    timer: Backoff,
}

impl MtuSearch {
    /// Tests the size in use, and looks for a smaller one if that fails.
    pub fn check(now: Time, target: MtuTarget, size: usize, token: u64) -> Self {
        Self {
            target,
            before: size,
            is_raise: false,
            low: MIN_DATAGRAM - 1,
            high: size,
            candidate: size,
            is_suspect: false,
            token,
            misses: 0,
            rounds: 0,
            is_validated: false,
            last_answer: now,
            timer: Backoff::starting_now(FIRST_RETRY),
        }
    }

    /// Tests one byte more than the size in use, which is the first of `sizes`, and goes on from
    /// there.
    pub fn raise(now: Time, target: MtuTarget, sizes: RangeInclusive<usize>, token: u64) -> Self {
        let (low, high) = sizes.into_inner();
        let check = Self::check(now, target, low, token);
        Self { is_raise: true, low, high, candidate: low + 1, ..check }
    }

    /// The path is asked for again, perhaps for a member of the group that is quicker to answer.
    pub fn on_repeated_request(&mut self, target: MtuTarget) {
        if !self.is_validated && !self.is_raise {
            self.target = target;
        }
        if !self.timer.is_running() {
            self.timer.bring_forward(Time::ZERO);
        }
    }

    pub fn deadline(&self) -> Time {
        self.timer.due().min(self.last_answer + TIMEOUT)
    }

    pub fn is_unanswered(&self, now: Time) -> bool {
        now >= self.last_answer + TIMEOUT
    }

    pub fn send(&mut self, now: Time, encryption_overhead: usize, tx: &mut TxContext<'_>) {
        if !self.timer.fire(now, RETRY_CEILING) {
            return;
        }
        self.rounds += 1;
        if self.rounds >= MAX_SILENT_ROUNDS {
            self.timer = Backoff::STOPPED;
        }
        let MtuTarget { address, member } = self.target;
        let route = if member.is_some() { Route::Group(address) } else { Route::Unicast(address) };
        let probe = |token| Packet::MtuProbe(MtuProbe { token, member });
        let size = self.candidate - encryption_overhead;
        // A large probe that met a full socket must not count as a miss.
        if !self.is_validated || tx.send_padded(route, &probe(self.token ^ 1), size) {
            tx.send(route, &probe(self.token));
        }
    }

    pub fn awaits(&self, ack: MtuAck) -> bool {
        ack.token == self.token || (self.is_validated && ack.token == self.token ^ 1)
    }

    pub fn on_ack(&mut self, now: Time, ack: MtuAck) -> SearchProgress {
        self.rounds = 0;
        (self.last_answer, self.timer) = (now, Backoff::starting_now(FIRST_RETRY));
        if !std::mem::replace(&mut self.is_validated, true) {
            // Late answers to the probes that went alone must not count as misses.
            self.renew_token();
            return SearchProgress::Undecided;
        }
        if ack.token != self.token {
            self.low = self.candidate;
        } else if self.misses + 1 < MAX_PROBES {
            self.misses += 1;
            return SearchProgress::Undecided;
        } else if self.candidate != self.before || std::mem::replace(&mut self.is_suspect, true) {
            self.high = self.candidate - 1;
        }
        if self.low == self.high {
            return SearchProgress::Exactly(self.low);
        }
        // A path that has grown at all has usually grown back to the full size.
        let has_just_grown = self.is_raise && self.candidate == self.before + 1;
        self.candidate =
            if has_just_grown { self.high } else { (self.low + self.high).div_ceil(2) };
        self.renew_token();
        SearchProgress::AtLeast(self.low)
    }

    fn renew_token(&mut self) {
        (self.token, self.misses) = (keyed_hash(self.token, self.candidate), 0);
    }
}
