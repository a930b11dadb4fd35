//! A member of a live object that only collects its updates. It checks that:
//!
//! - Each update is applied once, and after its writer's previous update. The only exception is a
//!   writer's first update after some of its own were discarded.
//! - A snapshot takes away no more updates than the member reports as discarded.

use std::collections::{BTreeSet, VecDeque};
use std::sync::mpsc::{Receiver, Sender, channel};

use fanwire_proto::NodeId;
use fanwire_services::{BindOptions, ObjectId, ObjectState, ServiceError, StateMachine, Status};

use super::context::AppContext;
use super::membership::{LONG_RETENTION, MembershipKey, ObjectKind};
use super::payload::{number_of, numbered};
use super::tamper::Tamperer;

/// What has happened to a member's replica. An update is given by its number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogEvent {
    Applied(u64),
    /// A snapshot with these updates has replaced the state.
    Restored(BTreeSet<u64>),
    Status(Status),
}

/// The upper half of an update's number is its membership. The lower half counts from 1.
fn update_number(writer: MembershipKey, seq: u64) -> u64 {
    (writer as u64) << 32 | seq
}

struct AppendLog {
    updates: BTreeSet<u64>,
    events: Sender<LogEvent>,
}

impl StateMachine for AppendLog {
    fn snapshot(&self) -> Result<Vec<u8>, String> {
        Ok(self.updates.iter().flat_map(|number| number.to_le_bytes()).collect())
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String> {
        self.updates = snapshot.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        // Nobody receives the events of a node that is closing.
        let _ = self.events.send(LogEvent::Restored(self.updates.clone()));
        Ok(())
    }

    fn apply(&mut self, _writer: NodeId, update: &[u8]) -> Result<(), String> {
        self.updates.insert(number_of(update));
        let _ = self.events.send(LogEvent::Applied(number_of(update)));
        Ok(())
    }
}

#[derive(Debug, Default)]
pub(crate) struct LogHistory {
    /// Each update that its writer made next after discarding some of its own.
    after_discard: BTreeSet<u64>,
}

#[derive(Debug)]
pub(crate) struct AppendLogMember {
    pub id: ObjectId,
    pub key: MembershipKey,
    events: Receiver<LogEvent>,
    pub copy: BTreeSet<u64>,
    pub status: Status,
    /// The lengths of the updates that the services have not taken yet.
    pub waiting: VecDeque<usize>,
    /// The replica's count of discarded updates, as last read.
    discarded: u64,
}

impl AppendLogMember {
    pub fn join(cx: &mut AppContext<'_>) -> Self {
        let (sender, events) = channel();
        let log = AppendLog { updates: BTreeSet::new(), events: sender };
        let state = &mut Some(ObjectState::Custom(Box::new(log)));
        let options = BindOptions { create: true, retention: LONG_RETENTION };
        let id = cx.services.bind(cx.clocks(), cx.node, "d", options, state);
        Self {
            id: id.expect("an object was refused"),
            key: cx.add_membership(ObjectKind::AppendLog, LONG_RETENTION),
            events,
            copy: BTreeSet::new(),
            status: Status::Importing,
            waiting: VecDeque::new(),
            discarded: 0,
        }
    }

    pub fn has_updates(&self, writer: MembershipKey, count: u64) -> bool {
        (1..=count).all(|seq| self.copy.contains(&update_number(writer, seq)))
    }

    fn next_number(&self, cx: &AppContext<'_>) -> u64 {
        update_number(self.key, cx.memberships[self.key].updates + 1)
    }

    pub fn run(
        &mut self,
        cx: &mut AppContext<'_>,
        history: &mut LogHistory,
        tamperer: &mut Tamperer<LogEvent>,
    ) {
        self.take_events(cx, history, tamperer);
        while let Some(&len) = self.waiting.front() {
            let number = self.next_number(cx);
            match cx.services.update(cx.now, cx.node, self.id, &numbered(number, len)) {
                Err(ServiceError::Busy) => return,
                written => written.expect("an update was refused"),
            }
            self.waiting.pop_front();
            cx.memberships[self.key].updates += 1;
            cx.totals.count("objects: updates");
            self.take_events(cx, history, tamperer);
            assert!(self.copy.contains(&number), "update {number:x} did not take effect");
        }
    }

    fn take_events(
        &mut self,
        cx: &mut AppContext<'_>,
        history: &mut LogHistory,
        tamperer: &mut Tamperer<LogEvent>,
    ) {
        let replica = cx.services.replica(self.id).expect("an object failed");
        let reported =
            replica.discarded() - std::mem::replace(&mut self.discarded, replica.discarded());
        let status = (replica.status() != self.status).then(|| LogEvent::Status(replica.status()));
        let mut taken_away = BTreeSet::new();
        for event in self.events.try_iter().chain(status).flat_map(|event| tamperer.apply(event)) {
            match event {
                LogEvent::Applied(number) => {
                    assert!(self.copy.insert(number), "update {number:x} was applied twice");
                    let is_first = number as u32 == 1 || history.after_discard.contains(&number);
                    let is_in_order = is_first || self.copy.contains(&(number - 1));
                    assert!(is_in_order, "update {number:x} was applied out of order");
                }
                LogEvent::Restored(updates) => {
                    cx.totals.count("objects: snapshots restored");
                    taken_away.extend(self.copy.difference(&updates));
                    self.copy = updates;
                }
                LogEvent::Status(status) => {
                    cx.memberships[self.key].check_status(status);
                    self.status = status;
                }
            }
        }
        cx.totals.add("objects: updates discarded", reported);
        // The replica applies again what a snapshot has taken away, as far as its log has it.
        let undone = taken_away.difference(&self.copy).count() as u64;
        assert!(
            undone <= reported,
            "{undone} updates were undone, and {reported} reported discarded"
        );
        let next = self.next_number(cx);
        if reported > 0 && taken_away.contains(&(next - 1)) {
            history.after_discard.insert(next);
        }
    }
}
