//! Fetches the list of nodes that another knows, when it differs from this one's (wire format,
//! "Seeds").

use std::net::SocketAddr;
use std::time::Duration;

use super::Peer;
use crate::base::ids::NodeId;
use crate::base::limits::{BASE_PACKET, MAX_PEERS};
use crate::base::time::Time;
use crate::transport::{Route, TxContext};
use crate::wire::{ListKind, Listing, Packet, Query};

/// Nothing is repeated: after a loss, the next beacon that differs starts another fetch.
const PATIENCE: Duration = Duration::from_millis(2);

/// While nodes come and go every roster differs, and one fetch at a time tells of them all.
const REST: Duration = Duration::from_millis(50);

#[derive(Debug)]
struct Fetch {
    node: NodeId,
    address: SocketAddr,
    peer_list: u64,
    from: u64,
    unsent: bool,
}

#[derive(Debug, Default)]
pub(crate) struct PeerListFetch {
    fetch: Option<Fetch>,
    /// Until then the node of the last fetch is not asked again, and until later no other is.
    retry: Time,
    rest: Time,
    /// Until then a list is fetched whatever its digest.
    distrusts_until: Time,
}

impl PeerListFetch {
    /// A digest covers ids alone, so it does not show that other nodes have moved as this one has.
    pub fn distrust_digests(&mut self, until: Time) {
        self.distrusts_until = until;
    }

    pub fn trusts_digests(&self, now: Time) -> bool {
        now >= self.distrusts_until
    }

    pub fn consider(&mut self, now: Time, peer: &Peer, address: SocketAddr, peer_list: u64) {
        let is_known =
            peer.fetched.0 == peer_list && now < peer.fetched.1 && self.trusts_digests(now);
        let current = self.fetch.as_ref().filter(|fetch| fetch.node == peer.id);
        if is_known || now < current.map_or(self.rest, |_| self.retry) {
            return;
        }
        let from = current.map_or(0, |fetch| fetch.from);
        if current.is_none() {
            self.rest = now + REST;
        }
        self.fetch = Some(Fetch { node: peer.id, address, peer_list, from, unsent: true });
        self.retry = now + PATIENCE;
    }

    /// Returns whether it is the page that was asked for. A whole list is good until `again`.
    pub fn on_listing(&mut self, now: Time, peer: &mut Peer, page: &Listing, again: Time) -> bool {
        let asked = |fetch: &&mut Fetch| (fetch.node, fetch.from) == (peer.id, page.from);
        let Some(fetch) = self.fetch.as_mut().filter(asked) else { return false };
        fetch.from += page.nodes.iter().count() as u64;
        fetch.unsent = page.more && fetch.from > page.from && fetch.from <= MAX_PEERS as u64;
        (self.retry, self.rest) = (now + PATIENCE, now + REST);
        if !fetch.unsent {
            peer.fetched = (fetch.peer_list, again);
            self.fetch = None;
        }
        true
    }

    pub fn on_proof(&mut self, address: SocketAddr) {
        self.fetch.iter_mut().for_each(|fetch| fetch.unsent |= fetch.address == address);
    }

    #[inline]
    pub fn send(&mut self, tx: &mut TxContext<'_>) {
        if let Some(fetch) = self.fetch.as_mut().filter(|fetch| fetch.unsent) {
            fetch.unsent = false;
            let query = Query { list: ListKind::Nodes, from: fetch.from, size: BASE_PACKET };
            tx.send_unasked(Route::Unicast(fetch.address), &Packet::Query(query));
        }
    }
}
