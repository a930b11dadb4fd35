//! Looking at other nodes, and answering when they look at this one.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::Node;
use crate::directory::{Directory, Peer};
use crate::ids::NodeId;
use crate::io::{Out, Route};
use crate::receive::Inbound;
use crate::send::Outbound;
use crate::survey::Lists;
use crate::time::Time;
use crate::wire::{Header, List, ListKind, ListWriter, Listing, Packet, Pattern, Query};

/// A listing's fields, at their longest.
const LISTING_HEADER: usize = 32;

impl Node {
    /// The other nodes that have been heard, of every domain.
    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.directory.peers().filter(|peer| peer.id != self.header.source)
    }

    /// Whether another node of this domain is known.
    pub fn has_company(&self) -> bool {
        self.peers().any(|peer| peer.domain == self.header.domain)
    }

    /// Asks every node to announce itself.
    pub fn solicit(&mut self) {
        self.directory.solicit();
    }

    /// The addresses through which other nodes are to be found where multicast finds none.
    pub fn set_seeds(&mut self, seeds: &[SocketAddr]) {
        self.directory.set_seeds(seeds);
        self.stirred = true;
    }

    /// Those of the seeds at which no node is known.
    pub fn silent_seeds(&self) -> Vec<SocketAddr> {
        self.directory.silent_seeds().collect()
    }

    /// Starts to fetch the lists of the peers in this domain.
    pub fn start_survey(&mut self) {
        let Header { domain, source } = self.header;
        for peer in self.directory.peers().filter(|p| p.domain == domain && p.id != source) {
            self.survey.fetch(peer.id, peer.address);
        }
    }

    /// The lists, once every peer has answered or been given up.
    pub fn finish_survey(&mut self) -> Option<BTreeMap<NodeId, Lists>> {
        (self.survey.deadline() == Time::NEVER).then(|| self.survey.finish())
    }
}

/// The answer is no longer than the query, so it is of no use for flooding a third party.
pub(super) fn answer(
    (outbound, inbound, directory): (&Outbound, &Inbound, &Directory),
    to: SocketAddr,
    query: Query,
    out: &mut Out,
) {
    let Some(room) = query.size.checked_sub(LISTING_HEADER) else { return };
    let (from, mut buffer) = (usize::try_from(query.from).unwrap_or(usize::MAX), Vec::new());
    let mut items = ListWriter::new(&mut buffer, room);
    let (topics, patterns, nodes) = (List::EMPTY, List::EMPTY, List::EMPTY);
    let mut listing =
        Listing { list: query.list, from: query.from, more: false, topics, patterns, nodes };
    match query.list {
        ListKind::Topics => {
            listing.more = outbound.list_topics(from, &mut items);
            listing.topics = items.finish();
        }
        ListKind::Nodes => {
            listing.more = directory.list_nodes(to, from, &mut items);
            listing.nodes = items.finish();
        }
        ListKind::Patterns => {
            let mut patterns = inbound.interests().iter().skip(from);
            listing.more = !patterns.all(|(text, want)| items.push(&Pattern { want, text }));
            listing.patterns = items.finish();
        }
    }
    out.send(Route::Unicast(to), &Packet::Listing(listing));
}
