//! Encrypts and authenticates every packet with the domain's shared key (wire format,
//! "Encryption").
//!
//! A packet that decrypts may still be a replay of a node that has long gone. So a sender is
//! *unverified*, and its packets are held, until it has answered a key handshake.

mod decrypt;
mod encrypt;
mod replay_window;
mod subkey;
mod unverified_peers;
mod user_secret;
mod verified_peer;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

pub(super) use self::decrypt::Decrypted;
use self::encrypt::EncryptedBatch;
use self::unverified_peers::{HeldPacket, UnverifiedPeers};
pub use self::user_secret::UserSecret;
use self::verified_peer::{VerifiedPeer, micros};
use super::endpoint::PacketEndpoint;
use crate::base::ids::{LinkId, NodeId};
use crate::base::keys::Keys;
use crate::base::limits::MAX_PEERS;
use crate::base::time::Time;
use crate::telemetry::counters::Counters;
use crate::transport::Route;
use crate::wire::{Header, Incarnation, KeyHandshake};

/// A control packet is accepted for this long after it was sent.
const FRESH_FOR: Duration = Duration::from_secs(5);

/// Forgetting a node is safe: it is unverified again, and gets another key handshake.
const VERIFIED_FOR: Duration = Duration::from_secs(60);
const MAX_VERIFIED: usize = 2 * MAX_PEERS;

/// Key handshakes that wait for the next duty cycle. Beyond this they are dropped, and asked for
/// again.
const MAX_HANDSHAKES: usize = MAX_PEERS;

#[derive(Debug)]
pub(crate) struct Encryption {
    keys: Keys,
    own: Incarnation,
    started: Time,
    /// How long after a sender's last control packet its data still proves that it lives. With
    /// `node-timeout` added, this is the longest that a stream can stall.
    data_proves_liveness_for: Duration,
    /// The number of the last control packet sent, on any channel.
    last_number: u64,
    /// This node is among them.
    verified: BTreeMap<NodeId, VerifiedPeer>,
    unverified: UnverifiedPeers,
    /// How many more subkeys may be derived for unverified senders' control and data packets, and
    /// until when.
    derivations: [(u32, Time); 2],
    handshakes: Vec<(Route, KeyHandshake)>,
    /// Held packets whose senders have just been verified.
    released: VecDeque<HeldPacket>,
    /// The links that this node opened, which are another channel than those that it accepted.
    dialled: BTreeSet<LinkId>,
    /// The control packets and the data packets that were encrypted last.
    batches: [EncryptedBatch; 2],
    reclaim_due: Time,
}

fn count_stale(counters: &mut Counters, packets: u64) {
    counters.datagrams_rejected += packets;
    counters.datagrams_stale += packets;
}

impl Encryption {
    pub fn new(keys: Keys, header: Header, salt: u64, node_timeout: Duration, now: Time) -> Self {
        Self {
            verified: BTreeMap::from([(header.source, VerifiedPeer::new(keys.id(), salt, now))]),
            keys,
            own: Incarnation { node: header.source, salt },
            started: now,
            data_proves_liveness_for: FRESH_FOR.min(node_timeout * 3 / 4),
            last_number: 0,
            unverified: UnverifiedPeers::new(),
            derivations: [(0, Time::ZERO); 2],
            handshakes: Vec::new(),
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
        self.verified.contains_key(&node)
    }

    pub fn forget_link(&mut self, link: LinkId) {
        self.dialled.remove(&link);
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.unverified.deadline()
    }

    /// Forgets what has not been used lately, apart from the nodes whose data is still awaited.
    #[inline]
    pub fn reclaim(&mut self, now: Time, endpoint: &mut impl PacketEndpoint) {
        if now < self.reclaim_due {
            return;
        }
        self.reclaim_due = now + FRESH_FOR;
        count_stale(&mut endpoint.context().telemetry.counters, self.unverified.expire(now));
        self.verified.retain(|&node, peer| {
            peer.reclaim();
            now - peer.heard < VERIFIED_FOR
                || node == self.own.node
                || endpoint.is_subscribed_to(node)
        });
    }

    /// Counts the held packets as stale, since their senders will never be verified.
    pub fn stop(&mut self, counters: &mut Counters) {
        count_stale(counters, self.unverified.expire(Time::NEVER));
    }
}
