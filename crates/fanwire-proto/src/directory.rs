//! Who else is there: beacons, and noticing silence (wire format, "Discovery").

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::config::Config;
use crate::ids::NodeId;
use crate::io::{Out, Route};
use crate::limits::MAX_PEERS;
use crate::time::{Repeat, Time};
use crate::wire::{Beacon, Header, Packet};

const MAX_NAME: usize = 64;

/// The beacons of a burst that ask for an answer. The rest are only heard.
const SOLICITS: u8 = 3;

/// What a node's beacon says of what it does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub publishes: bool,
    pub subscribes: bool,
    pub version: u64,
}

/// A node that has been heard.
#[derive(Clone, Debug)]
pub struct Peer {
    pub id: NodeId,
    pub address: SocketAddr,
    pub domain: u32,
    pub name: String,
    pub pid: u32,
    heard: Time,
    /// It is remembered for a while, so that a late beacon cannot bring it back.
    closed: bool,
}

#[derive(Debug)]
pub(crate) struct Directory {
    config: Config,
    record: Record,
    peers: BTreeMap<NodeId, Peer>,
    /// Spares a busy stream a look-up for each packet.
    last_heard: Option<(NodeId, Time)>,
    beacon: Repeat,
    solicits_left: u8,
    answers: Vec<SocketAddr>,
    sweep_due: Time,
}

impl Directory {
    pub fn new(config: &Config) -> Self {
        let mut config = config.clone();
        while config.name.len() > MAX_NAME {
            config.name.pop();
        }
        Self {
            config,
            record: Record::default(),
            peers: BTreeMap::new(),
            last_heard: None,
            beacon: Repeat::now_then(Duration::from_secs(1)),
            solicits_left: 0,
            answers: Vec::new(),
            sweep_due: Time::NEVER,
        }
    }

    fn interval(&self) -> Duration {
        (self.config.node_timeout / 5).min(Duration::from_secs(1))
    }

    /// The open nodes of every domain, this one included.
    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.peers.values().filter(|peer| !peer.closed)
    }

    /// A node that takes up a role looks for its counterparts at once.
    pub fn set_record(&mut self, record: Record) {
        let before = std::mem::replace(&mut self.record, record);
        if (record.publishes && !before.publishes) || (record.subscribes && !before.subscribes) {
            self.solicit();
        }
    }

    pub fn solicit(&mut self) {
        self.beacon = Repeat::now_then(Duration::from_millis(1));
        self.solicits_left = SOLICITS;
    }

    /// Sends this node's beacon to one address.
    pub fn answer(&mut self, to: SocketAddr) {
        if self.answers.len() < MAX_PEERS {
            self.answers.push(to);
        }
    }

    #[inline]
    pub fn heard(&mut self, now: Time, node: NodeId) {
        if self.last_heard.is_some_and(|(last, until)| last == node && now < until) {
            return;
        }
        self.last_heard = Some((node, now + Duration::from_millis(1)));
        if let Some(peer) = self.peers.get_mut(&node) {
            peer.heard = now;
        }
    }

    /// Starts to watch a node. `None` if it has closed, or there are too many.
    pub fn enrol(&mut self, now: Time, header: Header, address: SocketAddr) -> Option<&mut Peer> {
        let Header { domain, source: id } = header;
        if self.peers.len() >= MAX_PEERS && !self.peers.contains_key(&id) {
            return None;
        }
        self.sweep_due = self.sweep_due.min(now + self.interval());
        let name = String::new();
        let new = Peer { id, address, domain, name, pid: 0, heard: now, closed: false };
        let peer = self.peers.entry(id).or_insert(new);
        peer.heard = now;
        Some(peer).filter(|peer| !peer.closed)
    }

    /// Returns the node's address, unless it had already closed.
    pub fn on_beacon(
        &mut self,
        now: Time,
        from: SocketAddr,
        header: Header,
        beacon: &Beacon<'_>,
    ) -> Option<SocketAddr> {
        let address = SocketAddr::new(from.ip(), beacon.port);
        let peer = self.enrol(now, header, address)?;
        // A node on this host is heard on loopback too, but its other address says more.
        if peer.address.ip().is_loopback() {
            peer.address = address;
        }
        if peer.name != beacon.name {
            peer.name = beacon.name.into();
        }
        (peer.pid, peer.closed) = (beacon.pid, beacon.farewell);
        if beacon.solicit {
            self.answer(address);
        }
        Some(address)
    }

    fn beacon(&self, solicit: bool, farewell: bool) -> Packet<'_> {
        Packet::Beacon(Beacon {
            solicit,
            publishes: self.record.publishes,
            subscribes: self.record.subscribes,
            farewell,
            port: self.config.port,
            version: self.record.version,
            key_id: 0,
            pid: self.config.pid,
            name: &self.config.name,
        })
    }

    #[inline]
    pub fn send(&mut self, now: Time, out: &mut Out<'_>) {
        while let Some(to) = self.answers.pop() {
            out.send(Route::Unicast(to), &self.beacon(false, false));
        }
        if now >= self.beacon.due() && self.beacon.fire(now, self.interval()) {
            out.send(Route::Beacon, &self.beacon(self.solicits_left > 0, false));
            self.solicits_left = self.solicits_left.saturating_sub(1);
        }
    }

    /// Nobody answers a farewell, so it is said a few times.
    pub fn send_farewell(&self, out: &mut Out<'_>) {
        (0..3).for_each(|_| out.send(Route::Beacon, &self.beacon(false, true)));
    }

    #[inline]
    pub fn is_sweep_due(&self, now: Time) -> bool {
        now >= self.sweep_due
    }

    /// Asks after the nodes whose beacons are overdue, so that loss alone does not make one seem
    /// dead, and returns those that have been silent for too long.
    pub fn sweep(&mut self, now: Time, out: &mut Out<'_>) -> Vec<NodeId> {
        let (timeout, overdue) = (self.config.node_timeout, self.interval() * 3 / 2);
        let silent = self.peers.extract_if(.., |_, peer| now - peer.heard >= timeout);
        let silent = silent.map(|(node, _)| node).collect();
        self.sweep_due = Time::NEVER;
        for peer in self.peers.values() {
            let mut due = peer.heard + timeout;
            if peer.domain == self.config.domain && !peer.closed {
                if now - peer.heard >= overdue {
                    out.send(Route::Unicast(peer.address), &self.beacon(true, false));
                }
                due = due.min((peer.heard + overdue).max(now + timeout / 50));
            }
            self.sweep_due = self.sweep_due.min(due);
        }
        silent
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.beacon.due().min(self.sweep_due)
    }
}
