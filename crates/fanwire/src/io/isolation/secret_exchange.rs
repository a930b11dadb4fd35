//! Fetches other nodes' secrets, and gives this node's secret to the nodes of its user.
//!
//! A node asks with a random pad, and the answer is the secret XOR that pad. The kernel vouches for
//! the user who sends each message, but not for who receives it: another user can take the name
//! of a node that has just gone. Such a user sees a pad or an answer, and never both.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{NodeId, Time, UserSecret};
use fanwire_sys::CredentialSocket;

use super::Arrival;
use crate::io::random::random_bytes;
use crate::io::socket_id::SocketId;

type SecretBytes = [u8; UserSecret::LEN];

/// A message is one of these kinds, the id of its sender, and `SecretBytes`.
const REQUEST: u8 = 1;
const ANSWER: u8 = 2;
const REFUSAL: u8 = 3;
const MESSAGE: usize = 1 + 8 + UserSecret::LEN;

const FIRST_RETRY: Duration = Duration::from_millis(1);

/// These tries take about a second. After them, only another datagram from the node restarts the
/// request.
const TRIES: u32 = 10;

/// The socket queues ten messages, so fewer answers than that are asked for at once.
const REQUESTS_AT_ONCE: usize = 8;
const REQUEST_GAP: Duration = Duration::from_micros(200);

/// The most messages that one duty cycle reads.
const MESSAGES_AT_ONCE: usize = 64;

/// The most datagrams that wait for one node's secret, and the most bytes that wait in all. A
/// datagram beyond these limits is dropped, and its sender's timers repeat it.
const MAX_HELD: usize = 8;
const MAX_HELD_BYTES: usize = 256 << 10;

fn name_of(node: NodeId) -> String {
    format!("fanwire/{node}/secret")
}

fn xor(one: SecretBytes, other: SecretBytes) -> SecretBytes {
    std::array::from_fn(|at| one[at] ^ other[at])
}

/// A datagram that came before its sender's secret.
#[derive(Debug)]
pub(in crate::io) struct HeldDatagram {
    pub arrival: Arrival,
    pub datagram: Vec<u8>,
}

/// A node of this user.
#[derive(Debug)]
pub(super) struct KnownPeer {
    pub secret: UserSecret,
    /// The highest envelope number that each socket has had from the node. Loopback keeps packets
    /// in order, so a lower number is a replay.
    highest: Vec<(SocketId, u64)>,
}

impl KnownPeer {
    fn new(secret: &SecretBytes) -> Box<Self> {
        Box::new(Self { secret: UserSecret::new(secret), highest: Vec::new() })
    }

    pub fn is_new(&mut self, socket: SocketId, number: u64) -> bool {
        let Some((_, highest)) = self.highest.iter_mut().find(|(on, _)| *on == socket) else {
            self.highest.push((socket, number));
            return true;
        };
        std::mem::replace(highest, number.max(*highest)) < number
    }
}

#[derive(Debug)]
struct SecretRequest {
    pad: SecretBytes,
    tries: u32,
    due: Time,
    held: Vec<HeldDatagram>,
}

#[derive(Debug)]
enum PeerState {
    Pending(SecretRequest),
    Known(Box<KnownPeer>),
    OtherUser,
}

impl PeerState {
    fn held_bytes(&self) -> usize {
        let Self::Pending(request) = self else { return 0 };
        request.held.iter().map(|held| held.datagram.len()).sum()
    }
}

pub(super) enum SecretLookup<'a> {
    Known(&'a mut KnownPeer),
    Pending,
    OtherUser,
}

#[derive(Debug)]
struct LocalPeer {
    state: PeerState,
    /// A datagram has come from the node since the last `reclaim`.
    heard: bool,
}

/// The Unix socket that bears this node's name on its host.
#[derive(Debug)]
struct NamedSocket {
    id: NodeId,
    socket: CredentialSocket,
}

impl NamedSocket {
    /// Returns false if the node has gone.
    fn send(&self, to: NodeId, kind: u8, bytes: SecretBytes) -> bool {
        let message = [&[kind][..], &u64::from(self.id).to_le_bytes(), &bytes].concat();
        self.send_raw(to, &message)
    }

    fn send_raw(&self, node: NodeId, message: &[u8]) -> bool {
        let sent = self.socket.send(&name_of(node), message);
        !sent.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    }
}

#[derive(Debug)]
pub(super) struct SecretExchange {
    endpoint: NamedSocket,
    secret: SecretBytes,
    /// The nodes of this host, this node included.
    peers: BTreeMap<NodeId, LocalPeer>,
    held_bytes: usize,
    due: Time,
}

impl SecretExchange {
    pub fn open(id: NodeId, secret: SecretBytes) -> io::Result<Self> {
        let endpoint = NamedSocket { id, socket: CredentialSocket::bind(&name_of(id))? };
        let own = LocalPeer { state: PeerState::Known(KnownPeer::new(&secret)), heard: true };
        let peers = BTreeMap::from([(id, own)]);
        Ok(Self { endpoint, secret, peers, held_bytes: 0, due: Time::NEVER })
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.peers.contains_key(&node)
    }

    /// Finds a node's secret. If it is missing, a request for it is scheduled, and the datagram is
    /// held if there is room.
    pub fn look_up(
        &mut self,
        now: Time,
        node: NodeId,
        arrival: Arrival,
        datagram: &[u8],
    ) -> SecretLookup<'_> {
        let is_full = self.peers.len() >= 2 * MAX_PEERS;
        let peer = match self.peers.entry(node) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if is_full => return SecretLookup::OtherUser,
            Entry::Vacant(entry) => {
                let Ok(pad) = random_bytes() else { return SecretLookup::OtherUser };
                let request = SecretRequest { pad, tries: 0, due: Time::NEVER, held: Vec::new() };
                entry.insert(LocalPeer { state: PeerState::Pending(request), heard: true })
            }
        };
        peer.heard = true;
        let request = match &mut peer.state {
            PeerState::Known(known) => return SecretLookup::Known(known),
            PeerState::OtherUser => return SecretLookup::OtherUser,
            PeerState::Pending(request) => request,
        };
        if request.due == Time::NEVER {
            (request.tries, request.due, self.due) = (0, now, self.due.min(now));
        }
        let has_room = self.held_bytes + datagram.len() <= MAX_HELD_BYTES;
        // A link's packet is not held, as the link may have ended by the time of the answer.
        if has_room && request.held.len() < MAX_HELD && arrival.socket.is_some() {
            self.held_bytes += datagram.len();
            request.held.push(HeldDatagram { arrival, datagram: datagram.into() });
        }
        SecretLookup::Pending
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    #[cold]
    pub fn send_requests(&mut self, now: Time) {
        let mut sent = 0;
        self.due = Time::NEVER;
        self.peers.retain(|&node, peer| {
            let PeerState::Pending(request) = &mut peer.state else { return true };
            if request.due <= now && sent < REQUESTS_AT_ONCE {
                sent += 1;
                if !self.endpoint.send(node, REQUEST, request.pad) {
                    self.held_bytes -= peer.state.held_bytes();
                    return false;
                }
                let again = now + FIRST_RETRY * (1 << request.tries);
                request.tries += 1;
                request.due = if request.tries < TRIES { again } else { Time::NEVER };
            }
            self.due = self.due.min(request.due.max(now + REQUEST_GAP));
            true
        });
    }

    pub fn serve(&mut self) -> Vec<HeldDatagram> {
        let (mut released, mut message) = (Vec::new(), [0; MESSAGE]);
        for _ in 0..MESSAGES_AT_ONCE {
            let Some((len, is_same_user)) = self.endpoint.socket.receive(&mut message) else {
                break;
            };
            let [kind, rest @ ..] = message;
            let node = NodeId::from(u64::from_le_bytes(std::array::from_fn(|at| rest[at])));
            let bytes: SecretBytes = std::array::from_fn(|at| rest[8 + at]);
            match (kind, is_same_user) {
                _ if len != MESSAGE => {}
                (REQUEST, true) => _ = self.endpoint.send(node, ANSWER, xor(self.secret, bytes)),
                (REQUEST, false) => _ = self.endpoint.send(node, REFUSAL, bytes),
                (ANSWER, true) => released.extend(self.finish_request(node, |pad| {
                    Some(PeerState::Known(KnownPeer::new(&xor(pad, bytes))))
                })),
                // Only whoever has the node's name knows the pad.
                (REFUSAL, _) => {
                    self.finish_request(node, |pad| (pad == bytes).then_some(PeerState::OtherUser));
                }
                _ => {}
            }
        }
        released
    }

    /// Ends the request to `node` if `outcome` accepts its pad, and returns the datagrams that were
    /// held for it.
    fn finish_request(
        &mut self,
        node: NodeId,
        outcome: impl Fn(SecretBytes) -> Option<PeerState>,
    ) -> Vec<HeldDatagram> {
        let Some(LocalPeer { state, .. }) = self.peers.get_mut(&node) else { return Vec::new() };
        let held_bytes = state.held_bytes();
        let PeerState::Pending(request) = state else { return Vec::new() };
        let Some(outcome) = outcome(request.pad) else { return Vec::new() };
        let held = std::mem::take(&mut request.held);
        (*state, self.held_bytes) = (outcome, self.held_bytes - held_bytes);
        held
    }

    /// Forgets the nodes that have been silent since the last call. A known node is kept while its
    /// socket exists, since a caller-driven node could not answer another request between its
    /// application's calls.
    pub fn reclaim(&mut self) {
        self.peers.retain(|&node, peer| {
            let stays = std::mem::take(&mut peer.heard)
                || node == self.endpoint.id
                || (matches!(peer.state, PeerState::Known(_)) && self.endpoint.send_raw(node, &[]));
            self.held_bytes -= if stays { 0 } else { peer.state.held_bytes() };
            stays
        });
    }
}

impl AsFd for SecretExchange {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.endpoint.socket.as_fd()
    }
}
