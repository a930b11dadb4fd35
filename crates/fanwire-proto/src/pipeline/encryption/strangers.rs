//! Nodes whose packets verify but may be recordings. Each is greeted, and its packets wait for the
//! answer (wire format, "Greetings").

use std::collections::BTreeMap;
use std::time::Duration;

use super::FRESH_FOR;
use crate::base::limits::MAX_PEERS;
use crate::base::network::Network;
use crate::base::time::{Backoff, Time};
use crate::transport::{PacketSource, Route};
use crate::wire::{Channel, Incarnation};

const FIRST_RETRY: Duration = Duration::from_millis(2);
const RETRY_CEILING: Duration = Duration::from_millis(100);

/// The greetings that follow a stranger's last packet.
const TRIES: u8 = 3;

/// What is not held is repeated by its sender's timers.
const MAX_HELD: usize = 8;
const LONGEST_HELD: usize = 512;

/// A control packet that has been opened.
#[derive(Debug)]
pub(crate) struct Held {
    pub from: PacketSource,
    /// At a node that is on two.
    pub network: Option<Network>,
    pub packet: Vec<u8>,
    pub(crate) channel: Channel,
    pub(crate) number: u64,
}

#[derive(Debug)]
pub(crate) struct Stranger {
    pub held: Vec<Held>,
    /// The packets that were not held, and the highest number among them.
    pub dropped: (u64, u64),
    since: Time,
    /// Where it was last seen, and where it says that it is or else was seen before.
    routes: [Option<Route>; 2],
    timer: Backoff,
    tries: u8,
}

impl Stranger {
    pub fn hold(
        &mut self,
        (from, network): (PacketSource, Option<Network>),
        channel: Channel,
        number: u64,
        packet: &[u8],
    ) {
        // A link may have ended by the time of the answer.
        if self.held.len() < MAX_HELD && packet.len() <= LONGEST_HELD && from.via.link().is_none() {
            self.held.push(Held { from, network, packet: packet.into(), channel, number });
        } else {
            self.dropped = (self.dropped.0 + 1, self.dropped.1.max(number));
        }
    }

    fn packets(&self) -> u64 {
        self.held.len() as u64 + self.dropped.0
    }
}

#[derive(Debug)]
pub(crate) struct Strangers {
    all: BTreeMap<Incarnation, Stranger>,
    due: Time,
}

impl Strangers {
    pub fn new() -> Self {
        Self { all: BTreeMap::new(), due: Time::NEVER }
    }

    /// Has a node greeted, by these routes unless there are none. `None` if there are too many.
    pub fn greet(
        &mut self,
        now: Time,
        node: Incarnation,
        routes: [Option<Route>; 2],
    ) -> Option<&mut Stranger> {
        if self.all.len() >= MAX_PEERS && !self.all.contains_key(&node) {
            return None;
        }
        let stranger = self.all.entry(node).or_insert_with(|| Stranger {
            held: Vec::new(),
            dropped: (0, 0),
            since: now,
            routes,
            timer: Backoff::starting_now(FIRST_RETRY),
            tries: 0,
        });
        if let [Some(seen), given] = routes {
            let before = stranger.routes.into_iter().flatten().find(|&route| route != seen);
            (stranger.routes, stranger.tries) = ([Some(seen), given.or(before)], TRIES);
            self.due = self.due.min(stranger.timer.due());
        }
        Some(stranger)
    }

    pub fn remove(&mut self, node: Incarnation) -> Option<Stranger> {
        self.all.remove(&node)
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    /// Gives `send` each greeting that is due.
    pub fn poll(&mut self, now: Time, mut send: impl FnMut(Route, Incarnation)) {
        self.due = Time::NEVER;
        for (&node, stranger) in &mut self.all {
            if stranger.tries > 0 && stranger.timer.fire(now, RETRY_CEILING) {
                stranger.tries -= 1;
                stranger.routes.into_iter().flatten().for_each(|route| send(route, node));
            }
            if stranger.tries > 0 {
                self.due = self.due.min(stranger.timer.due());
            }
        }
    }

    /// Gives up those that have not answered in time, and returns how many packets they sent.
    pub fn expire(&mut self, now: Time) -> u64 {
        let expired = self.all.extract_if(.., |_, stranger| now - stranger.since >= FRESH_FOR);
        expired.map(|(_, stranger)| stranger.packets()).sum()
    }
}
