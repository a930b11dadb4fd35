//! Encryption and authentication with a shared key, at the edge of a node: the machines within
//! send and receive plain packets (wire format, "Sealed packets").

mod known;
mod opening;
mod outsiders;
mod sealing;
mod strangers;
mod subkey;
mod user;
mod window;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use self::known::{Known, micros};
pub(crate) use self::opening::Opened;
pub use self::outsiders::Outsider;
pub(crate) use self::outsiders::Outsiders;
use self::sealing::Batch;
use self::strangers::{Held, Strangers};
pub use self::user::UserSecret;
use crate::base::ids::{LinkId, NodeId};
use crate::base::keys::Keys;
use crate::base::limits::MAX_PEERS;
use crate::base::time::Time;
use crate::telemetry::counters::Counters;
use crate::transport::Route;
use crate::wire::{Header, Incarnation, KeyHandshake};

/// A control packet is accepted for this long after it was sent.
const FRESH_FOR: Duration = Duration::from_secs(5);

/// Forgetting a node is safe: it is a stranger again, and is greeted.
const KNOWN_FOR: Duration = Duration::from_secs(60);
const MAX_KNOWN: usize = 2 * MAX_PEERS;

/// Answers that wait for the next turn. Beyond this they are dropped, and asked for again.
const MAX_GREETINGS: usize = MAX_PEERS;

#[derive(Debug)]
pub(crate) struct Seal {
    keys: Keys,
    header: Header,
    own: Incarnation,
    started: Time,
    /// After a control packet. With `node-timeout` added, it is the longest that a stream can stall.
    data_shows_life_for: Duration,
    /// That of the last control packet sent, on any channel.
    last_number: u64,
    /// This node included.
    known: BTreeMap<NodeId, Known>,
    strangers: Strangers,
    /// How many more subkeys may be derived for strangers, and until when.
    derivations: [(u32, Time); 2],
    greetings: Vec<(Route, KeyHandshake)>,
    released: VecDeque<Held>,
    dialled: BTreeSet<LinkId>,
    /// What was sealed last: control, and data.
    batches: [Batch; 2],
    reclaim_due: Time,
}

fn count_stale(counters: &mut Counters, packets: u64) {
    counters.datagrams_rejected += packets;
    counters.datagrams_stale += packets;
}

impl Seal {
    pub fn new(keys: Keys, header: Header, salt: u64, node_timeout: Duration, now: Time) -> Self {
        Self {
            known: BTreeMap::from([(header.source, Known::new(keys.id(), salt, now))]),
            keys,
            header,
            own: Incarnation { node: header.source, salt },
            started: now,
            data_shows_life_for: FRESH_FOR.min(node_timeout * 3 / 4),
            last_number: 0,
            strangers: Strangers::new(),
            derivations: [(0, Time::ZERO); 2],
            greetings: Vec::new(),
            released: VecDeque::new(),
            dialled: BTreeSet::new(),
            batches: Default::default(),
            reclaim_due: now + FRESH_FOR,
        }
    }

    /// A control packet's number is its nonce, and also tells its receiver how old it is.
    #[inline]
    fn next_number(&self, real: Time) -> u64 {
        micros(real - self.started).max(self.last_number + 1)
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.known.contains_key(&node)
    }

    pub fn forget_link(&mut self, link: LinkId) {
        self.dialled.remove(&link);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.strangers.deadline()
    }

    /// Forgets what has not been used lately, apart from the nodes whose data is still awaited.
    #[inline]
    pub fn reclaim(
        &mut self,
        now: Time,
        counters: &mut Counters,
        is_followed: impl Fn(NodeId) -> bool,
    ) {
        if now < self.reclaim_due {
            return;
        }
        self.reclaim_due = now + FRESH_FOR;
        count_stale(counters, self.strangers.expire(now));
        self.known.retain(|&node, known| {
            known.reclaim();
            now - known.heard < KNOWN_FOR || node == self.own.node || is_followed(node)
        });
    }

    /// Counts the packets of the strangers that will now never be heard to answer.
    pub fn stop(&mut self, counters: &mut Counters) {
        count_stale(counters, self.strangers.expire(Time::NEVER));
    }
}
