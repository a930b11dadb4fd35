//! Asks one node about every watched topic, a page at a time.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::view::{WatchId, WatchedTopic};
use crate::base::time::{Backoff, Time};
use crate::discovery::Peer;
use crate::transport::{Route, TxContext};
use crate::wire::{Answer, Inquiry, List, MAX_INQUIRED, Packet, Roles, TopicName};

const FIRST_RETRY: Duration = Duration::from_millis(4);
const RETRY_CEILING: Duration = Duration::from_millis(500);

/// The bytes of names in one inquiry, which then fits the smallest datagram, encrypted or not.
const MAX_NAME_BYTES: usize = 448;

#[derive(Debug)]
pub(crate) struct MembershipQuery {
    address: SocketAddr,
    /// The version in the node's last beacon, and its version when the present round began.
    version: u64,
    round: u64,
    /// The next topic to ask about in this round.
    next: WatchId,
    answered: WatchId,
    /// The inquiry that is under way.
    page: Vec<(WatchId, Arc<str>)>,
    serial: u64,
    timer: Backoff,
}

impl MembershipQuery {
    pub fn new(peer: &Peer) -> Self {
        Self {
            address: peer.address,
            version: peer.version,
            round: peer.version,
            next: 0,
            answered: 0,
            page: Vec::new(),
            serial: 0,
            timer: Backoff::STOPPED,
        }
    }

    pub fn follow(&mut self, peer: &Peer) {
        (self.address, self.version) = (peer.address, peer.version);
    }

    /// The node has answered at least once for every topic below this.
    pub fn answered(&self) -> WatchId {
        self.answered
    }

    /// Returns when to call again.
    pub fn ask(
        &mut self,
        now: Time,
        topics: &BTreeMap<WatchId, WatchedTopic>,
        tx: &mut TxContext<'_>,
    ) -> Time {
        if self.page.is_empty() {
            self.next_page(now, topics);
        }
        if self.timer.fire(now, RETRY_CEILING) {
            let mut buffer = Vec::new();
            let topics = List::of(self.page.iter().map(|(_, name)| TopicName(name)), &mut buffer);
            let inquiry = Inquiry { serial: self.serial, topics };
            tx.send_unasked(Route::Unicast(self.address), &Packet::Inquiry(inquiry));
        }
        self.timer.due()
    }

    fn next_page(&mut self, now: Time, topics: &BTreeMap<WatchId, WatchedTopic>) {
        // A round is finished before the next begins, or a busy node would starve the last topics.
        if self.round != self.version && topics.range(self.next..).next().is_none() {
            (self.round, self.next) = (self.version, 0);
        }
        let mut size = 0;
        let fitting = topics.range(self.next..).take(MAX_INQUIRED).take_while(|(_, topic)| {
            size += 1 + topic.name.len();
            size <= MAX_NAME_BYTES
        });
        self.page.extend(fitting.map(|(&id, topic)| (id, topic.name.clone())));
        if !self.page.is_empty() {
            // The serial is the time, so that no late answer to an earlier watch can match it.
            self.serial = now.as_nanos().max(self.serial + 1);
            self.timer = Backoff::starting_now(FIRST_RETRY);
        }
    }

    /// The node's roles in each topic, if this answers the inquiry that is under way.
    pub fn on_answer(&mut self, answer: &Answer<'_>) -> Vec<(WatchId, Roles)> {
        let fits = answer.serial == self.serial && answer.roles.iter().count() == self.page.len();
        let Some(&(last, _)) = self.page.last().filter(|_| fits) else { return Vec::new() };
        (self.next, self.timer) = (last + 1, Backoff::STOPPED);
        self.answered = self.answered.max(self.next);
        self.page.drain(..).map(|(id, _)| id).zip(answer.roles.iter()).collect()
    }
}
