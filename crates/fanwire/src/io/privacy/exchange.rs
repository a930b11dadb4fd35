//! Fetches other nodes' secrets, and gives this node's to those of its user.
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
use crate::runtime::setup::random_bytes;

type Bytes = [u8; UserSecret::LEN];

/// A message is one of these kinds, the id of its sender, and `Bytes`.
const REQUEST: u8 = 1;
const ANSWER: u8 = 2;
const REFUSAL: u8 = 3;
const MESSAGE: usize = 1 + 8 + UserSecret::LEN;

const FIRST_RETRY: Duration = Duration::from_millis(1);

/// About a second's worth, after which it takes another datagram to ask again.
const TRIES: u32 = 10;

/// The socket queues ten messages, so no more answers are called for at once.
const REQUESTS_AT_ONCE: usize = 8;
const REQUEST_GAP: Duration = Duration::from_micros(200);

/// The messages that one turn reads.
const MESSAGES_AT_ONCE: usize = 64;

/// What waits for one node's secret, and for all. The rest is repeated by its sender's timers.
const MAX_HELD: usize = 8;
const MAX_HELD_BYTES: usize = 256 << 10;

fn name_of(node: NodeId) -> String {
    format!("fanwire/{node}/secret")
}

fn xor(one: Bytes, other: Bytes) -> Bytes {
    std::array::from_fn(|at| one[at] ^ other[at])
}

/// A datagram that came before its sender's secret.
#[derive(Debug)]
pub(crate) struct Held {
    pub arrival: Arrival,
    pub datagram: Vec<u8>,
}

/// A node of this user.
#[derive(Debug)]
pub(crate) struct Sender {
    pub secret: UserSecret,
    /// The highest number that each socket has had from it. Loopback keeps packets in order.
    highest: Vec<(usize, u64)>,
}

impl Sender {
    fn new(secret: &Bytes) -> Box<Self> {
        Box::new(Self { secret: UserSecret::new(secret), highest: Vec::new() })
    }

    pub fn is_new(&mut self, socket: usize, number: u64) -> bool {
        let Some((_, highest)) = self.highest.iter_mut().find(|(on, _)| *on == socket) else {
            self.highest.push((socket, number));
            return true;
        };
        std::mem::replace(highest, number.max(*highest)) < number
    }
}

#[derive(Debug)]
struct Request {
    pad: Bytes,
    tries: u32,
    due: Time,
    held: Vec<Held>,
}

#[derive(Debug)]
enum State {
    Asked(Request),
    Known(Box<Sender>),
    OtherUser,
}

impl State {
    fn held_bytes(&self) -> usize {
        let Self::Asked(request) = self else { return 0 };
        request.held.iter().map(|held| held.datagram.len()).sum()
    }
}

pub(crate) enum Lookup<'a> {
    Known(&'a mut Sender),
    Asked,
    OtherUser,
}

#[derive(Debug)]
struct Peer {
    state: State,
    /// Since the last tidying.
    heard: bool,
}

/// This node's name on its host.
#[derive(Debug)]
struct Endpoint {
    id: NodeId,
    socket: CredentialSocket,
}

impl Endpoint {
    /// Returns false if the node has gone.
    fn send(&self, to: NodeId, kind: u8, bytes: Bytes) -> bool {
        let message = [&[kind][..], &u64::from(self.id).to_le_bytes(), &bytes].concat();
        self.try_name(to, &message)
    }

    fn try_name(&self, node: NodeId, message: &[u8]) -> bool {
        let sent = self.socket.send(&name_of(node), message);
        !sent.is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    }
}

#[derive(Debug)]
pub(crate) struct Exchange {
    endpoint: Endpoint,
    secret: Bytes,
    /// This node included.
    peers: BTreeMap<NodeId, Peer>,
    held_bytes: usize,
    due: Time,
}

impl Exchange {
    pub fn open(id: NodeId, secret: Bytes) -> io::Result<Self> {
        let endpoint = Endpoint { id, socket: CredentialSocket::bind(&name_of(id))? };
        let own = Peer { state: State::Known(Sender::new(&secret)), heard: true };
        let peers = BTreeMap::from([(id, own)]);
        Ok(Self { endpoint, secret, peers, held_bytes: 0, due: Time::NEVER })
    }

    pub fn knows(&self, node: NodeId) -> bool {
        self.peers.contains_key(&node)
    }

    /// If the node's secret is not here, it is asked for, and the datagram may be held for it.
    pub fn look_up(
        &mut self,
        now: Time,
        node: NodeId,
        arrival: Arrival,
        datagram: &[u8],
    ) -> Lookup<'_> {
        let is_full = self.peers.len() >= 2 * MAX_PEERS;
        let peer = match self.peers.entry(node) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(_) if is_full => return Lookup::OtherUser,
            Entry::Vacant(entry) => {
                let Ok(pad) = random_bytes() else { return Lookup::OtherUser };
                let request = Request { pad, tries: 0, due: Time::NEVER, held: Vec::new() };
                entry.insert(Peer { state: State::Asked(request), heard: true })
            }
        };
        peer.heard = true;
        let request = match &mut peer.state {
            State::Known(sender) => return Lookup::Known(sender),
            State::OtherUser => return Lookup::OtherUser,
            State::Asked(request) => request,
        };
        if request.due == Time::NEVER {
            (request.tries, request.due, self.due) = (0, now, self.due.min(now));
        }
        let has_room = self.held_bytes + datagram.len() <= MAX_HELD_BYTES;
        // A link may have ended by the time of the answer.
        if has_room && request.held.len() < MAX_HELD && arrival.socket.is_some() {
            self.held_bytes += datagram.len();
            request.held.push(Held { arrival, datagram: datagram.into() });
        }
        Lookup::Asked
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    #[cold]
    pub fn ask(&mut self, now: Time) {
        let mut sent = 0;
        self.due = Time::NEVER;
        self.peers.retain(|&node, peer| {
            let State::Asked(request) = &mut peer.state else { return true };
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

    pub fn serve(&mut self) -> Vec<Held> {
        let (mut released, mut message) = (Vec::new(), [0; MESSAGE]);
        for _ in 0..MESSAGES_AT_ONCE {
            let Some((len, is_same_user)) = self.endpoint.socket.receive(&mut message) else {
                break;
            };
            let [kind, rest @ ..] = message;
            let node = NodeId::from(u64::from_le_bytes(std::array::from_fn(|at| rest[at])));
            let bytes: Bytes = std::array::from_fn(|at| rest[8 + at]);
            match (kind, is_same_user) {
                _ if len != MESSAGE => {}
                (REQUEST, true) => _ = self.endpoint.send(node, ANSWER, xor(self.secret, bytes)),
                (REQUEST, false) => _ = self.endpoint.send(node, REFUSAL, bytes),
                (ANSWER, true) => released.extend(
                    self.conclude(node, |pad| Some(State::Known(Sender::new(&xor(pad, bytes))))),
                ),
                // Only whoever has the node's name knows the pad.
                (REFUSAL, _) => {
                    self.conclude(node, |pad| (pad == bytes).then_some(State::OtherUser));
                }
                _ => {}
            }
        }
        released
    }

    /// Ends a request if `outcome` makes something of its pad, and returns what waited for it.
    fn conclude(&mut self, node: NodeId, outcome: impl Fn(Bytes) -> Option<State>) -> Vec<Held> {
        let Some(Peer { state, .. }) = self.peers.get_mut(&node) else { return Vec::new() };
        let held_bytes = state.held_bytes();
        let State::Asked(request) = state else { return Vec::new() };
        let Some(outcome) = outcome(request.pad) else { return Vec::new() };
        let held = std::mem::take(&mut request.held);
        (*state, self.held_bytes) = (outcome, self.held_bytes - held_bytes);
        held
    }

    /// A silent node is kept while it has its name, as one that its caller drives could not be
    /// asked again between two calls.
    pub fn tidy(&mut self) {
        self.peers.retain(|&node, peer| {
            let stays = std::mem::take(&mut peer.heard)
                || node == self.endpoint.id
                || (matches!(peer.state, State::Known(_)) && self.endpoint.try_name(node, &[]));
            self.held_bytes -= if stays { 0 } else { peer.state.held_bytes() };
            stays
        });
    }
}

impl AsFd for Exchange {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.endpoint.socket.as_fd()
    }
}
