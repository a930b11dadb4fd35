//! Fetches a peer's list of nodes, when the digest of that list differs from this node's (wire
//! format, "Seeds").

use std::net::SocketAddr;
use std::time::Duration;

use super::peer::Peer;
use crate::base::ids::NodeId;
use crate::base::limits::{BASE_PACKET, MAX_PEERS};
use crate::base::time::Time;
use crate::transport::{Route, TxContext};
use crate::wire::{ListKind, Listing, Packet, Query};

/// No timer repeats a query. After this long, the next beacon whose digest differs repeats it.
const RETRY_INTERVAL: Duration = Duration::from_millis(2);

/// While nodes come and go every digest differs, and one fetch at a time learns of them all.
const FETCH_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug)]
struct PendingQuery {
    node: NodeId,
    address: SocketAddr,
    peer_list: u64,
    from: u64,
    unsent: bool,
}

#[derive(Debug, Default)]
pub(crate) struct PeerListFetch {
    fetch: Option<PendingQuery>,
    /// Until then the peer of the last fetch is not asked again.
    retry: Time,
    /// Until then no other peer is asked.
    next_fetch: Time,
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
        if is_known || now < current.map_or(self.next_fetch, |_| self.retry) {
            return;
        }
        let from = current.map_or(0, |fetch| fetch.from);
        if current.is_none() {
            self.next_fetch = now + FETCH_INTERVAL;
        }
        self.fetch = Some(PendingQuery { node: peer.id, address, peer_list, from, unsent: true });
        self.retry = now + RETRY_INTERVAL;
    }

    /// Returns whether this is the page that was asked for. A whole list is current until
    /// `valid_until`.
    pub fn on_listing(
        &mut self,
        now: Time,
        peer: &mut Peer,
        page: &Listing,
        valid_until: Time,
    ) -> bool {
        let asked = |fetch: &&mut PendingQuery| (fetch.node, fetch.from) == (peer.id, page.from);
        let Some(fetch) = self.fetch.as_mut().filter(asked) else { return false };
        fetch.from += page.nodes.iter().count() as u64;
        fetch.unsent = page.more && fetch.from > page.from && fetch.from <= MAX_PEERS as u64;
        (self.retry, self.next_fetch) = (now + RETRY_INTERVAL, now + FETCH_INTERVAL);
        if !fetch.unsent {
            peer.fetched = (fetch.peer_list, valid_until);
            self.fetch = None;
        }
        true
    }

    pub fn on_validated(&mut self, address: SocketAddr) {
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
