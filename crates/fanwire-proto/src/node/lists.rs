//! Looking at other nodes, and answering when they look at this one.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use super::Node;
use crate::base::ids::NodeId;
use crate::base::limits::LISTING_HEADER;
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::discovery::survey::Lists;
use crate::discovery::{DiscoveryError, Peer};
use crate::telemetry::statistics::Statistics;
use crate::telemetry::subscriber_stats::SubscriberStats;
use crate::transport::{Route, TransportIo, TxContext};
use crate::wire::{Header, ListKind, ListWriter, ListedNode, Listing, Packet, Pattern, Query};

impl Node {
    /// The other nodes that have been heard, of every domain.
    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.discovery.peers().filter(|peer| peer.id != self.header.source)
    }

    /// Whether another node of this domain has ever been heard.
    pub fn has_had_company(&self) -> bool {
        self.discovery.has_had_company
    }

    /// Whether a node's beacons have lately come by multicast.
    pub fn hears(&self, now: Time, node: NodeId) -> bool {
        self.discovery.hears(self.clock.peek(now), node)
    }

    /// Asks every node to announce itself.
    pub fn solicit(&mut self) {
        self.discovery.solicit();
    }

    /// The addresses through which other nodes are to be found where multicast finds none.
    pub fn set_seeds(&mut self, seeds: &[SocketAddr]) {
        self.discovery.set_seeds(seeds);
        self.dirty = true;
    }

    /// The nodes that a membership service lists. From the first call on, it takes the place of
    /// multicast beacons. A node that drops out of the list is still kept until it falls silent.
    pub fn set_registered(&mut self, nodes: &[ListedNode]) {
        self.discovery.set_registered(nodes);
        self.dirty = true;
    }

    /// Whether some seeds have a name for which the caller has no address yet.
    pub fn set_unresolved_seeds(&mut self, any: bool) {
        self.discovery.set_unresolved_seeds(any);
    }

    /// A membership service takes the place of multicast beacons, and has yet to give its list.
    pub fn await_register(&mut self) {
        self.discovery.await_register();
    }

    /// Why finding no other node does not show that there is none. `None` once the seeds or the
    /// membership service have answered, and for a node that has neither.
    pub fn discovery_error(&self) -> Option<DiscoveryError> {
        self.discovery.discovery_error()
    }

    /// Those of the seeds at which no node is known.
    pub fn silent_seeds(&self) -> Vec<SocketAddr> {
        self.discovery.silent_seeds().collect()
    }

    /// Starts to fetch the topics, patterns and lanes of the peers in this domain.
    pub fn start_survey(&mut self) {
        self.start_fetching(ListKind::Topics, usize::MAX);
    }

    /// Starts to fetch their statistics too, with at most `limit` topics and as many patterns.
    pub fn start_sample(&mut self, limit: usize) {
        self.start_fetching(ListKind::Statistics, limit);
    }

    fn start_fetching(&mut self, first: ListKind, limit: usize) {
        let Header { domain, source } = self.header;
        for peer in self.discovery.peers().filter(|p| p.domain == domain && p.id != source) {
            self.survey.fetch(peer.id, peer.address, first, limit);
        }
    }

    /// The lists, once every peer has answered or been given up.
    pub fn finish_survey(&mut self) -> Option<BTreeMap<NodeId, Lists>> {
        (self.survey.deadline() == Time::NEVER).then(|| self.survey.finish())
    }

    /// As much of the lists as has come.
    pub fn cut_survey_short(&mut self) -> BTreeMap<NodeId, Lists> {
        self.survey.finish()
    }

    pub fn subscriber_stats(&self) -> Vec<SubscriberStats> {
        self.subscriber_stats_from(0).collect()
    }

    fn subscriber_stats_from(&self, first: usize) -> impl Iterator<Item = SubscriberStats> {
        self.telemetry.subscriber_stats.stats().skip(first).map(|stats| SubscriberStats {
            lag_packets: self.outbound.lag(stats.id),
            reception: self.outbound.reception(stats.id),
            ..stats.clone()
        })
    }

    pub fn topic_count(&self) -> usize {
        self.outbound.topic_count()
    }

    /// Each of this node's topics with its messages so far, oldest first.
    pub fn published(&self) -> impl Iterator<Item = (Arc<str>, u64)> {
        self.outbound.published()
    }

    /// `size` is that of its datagram.
    #[cold]
    pub(super) fn on_listing(&mut self, now: Time, node: NodeId, listing: &Listing, size: usize) {
        if let Some(address) = self.amplification.end_validation(listing) {
            self.discovery.on_proof(address);
            self.survey.on_proof(address);
        } else if listing.list == ListKind::Nodes {
            let strangers = self.discovery.on_listing(now, node, listing);
            strangers.iter().for_each(|&at| self.amplification.credit(at, size / strangers.len()));
        } else {
            self.survey.on_listing(node, listing, size);
        }
    }

    /// `real` is the caller's clock, which goes on while the node is paused, as rates need.
    #[cold]
    pub(super) fn answer_queries(&mut self, real: Time, io: &mut dyn TransportIo, sink: &dyn Sink) {
        let mut buffers = [Vec::new(), Vec::new()];
        while let Some((to, query)) = self.queries.pop() {
            if let Some(listing) = self.answer(real, to, query, sink, &mut buffers) {
                let (header, scratch, telemetry) =
                    (self.header, &mut self.scratch, &mut self.telemetry);
                let mut tx = TxContext {
                    io,
                    header,
                    scratch,
                    telemetry,
                    amplification: &mut self.amplification,
                };
                // Its bytes pay for the calls to the nodes that it introduces.
                let is_padded = query.list == ListKind::Nodes;
                let size = if is_padded { query.size.min(self.datagram) } else { 0 };
                tx.send_padded(Route::Unicast(to), &Packet::Listing(listing), size);
            }
        }
    }

    /// The answer is no longer than the query, so it is of no use for flooding a third party.
    fn answer<'a>(
        &self,
        real: Time,
        to: SocketAddr,
        query: Query,
        sink: &dyn Sink,
        [buffer, second_buffer]: &'a mut [Vec<u8>; 2],
    ) -> Option<Listing<'a>> {
        let room = query.size.min(self.datagram).checked_sub(LISTING_HEADER)?;
        let from = usize::try_from(query.from).unwrap_or(usize::MAX);
        let room = if query.list == ListKind::Nodes { room / 2 } else { room };
        let mut items = ListWriter::new(buffer, room);
        let mut listing = Listing::empty(query.list, query.from);
        match query.list {
            ListKind::Topics => {
                listing.more = self.outbound.list_topics(from, &mut items);
                listing.topics = items.finish();
            }
            ListKind::Lanes => {
                listing.more = self.outbound.list_lanes(from, &mut items);
                listing.lanes = items.finish();
            }
            ListKind::Nodes => {
                listing.more = self.discovery.list_nodes(to, from, &mut items);
                listing.nodes = items.finish();
            }
            ListKind::Patterns => {
                let mut patterns = self.inbound.interests().iter().skip(from);
                listing.more = !patterns.all(|(text, want)| items.push(&Pattern { want, text }));
                listing.patterns = items.finish();
            }
            // Item 0 is the node itself, and the rest are its subscribers.
            ListKind::Statistics => {
                let has_room = from > 0 || self.own_statistics(real, sink).write_own(&mut items);
                let mut rest = ListWriter::new(second_buffer, items.room_left());
                let mut subscribers = self.subscriber_stats_from(from.saturating_sub(1));
                listing.more = !has_room
                    || !subscribers.all(|stats| Statistics::write_subscriber(&stats, &mut rest));
                (listing.figures, listing.subscribers) = (items.finish(), rest.finish());
            }
        }
        Some(listing)
    }

    fn own_statistics(&self, real: Time, sink: &dyn Sink) -> Statistics {
        let mut counters = self.all_counters();
        sink.correct(&mut counters);
        let (clock, topic_count) = (real - Time::ZERO, self.topic_count() as u64);
        Statistics { clock, topic_count, counters, subscribers: Vec::new() }
    }
}
