//! Answers other nodes' queries for this node's topics, patterns, lanes, peers and statistics.

use std::net::SocketAddr;

use crate::base::limits::LISTING_HEADER;
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::discovery::Discovery;
use crate::lane::tx::Volume;
use crate::session::publisher::Outbound;
use crate::session::subscriber::Inbound;
use crate::telemetry::Telemetry;
use crate::telemetry::counters::Counters;
use crate::telemetry::statistics::Statistics;
use crate::telemetry::subscriber_stats::SubscriberStats;
use crate::transport::{Route, TxContext};
use crate::wire::{ListKind, ListWriter, Listing, Packet, Pattern, Query};

/// Queries that wait for the next duty cycle. A query beyond this is dropped, and comes again.
const MAX_QUERIES: usize = 64;

/// The parts of the node that listings are made from.
pub(super) struct Listed<'a> {
    /// The caller's clock. Unlike the node's, it goes on during a pause, as rates need.
    pub real: Time,
    pub discovery: &'a Discovery,
    pub outbound: &'a Outbound,
    pub inbound: &'a Inbound,
    pub sink: &'a dyn Sink,
}

#[derive(Debug)]
pub(super) struct ListingResponder {
    /// The largest listing.
    datagram: usize,
    queries: Vec<(SocketAddr, Query)>,
}

impl ListingResponder {
    pub fn new(datagram: usize) -> Self {
        Self { datagram, queries: Vec::new() }
    }

    pub fn on_query(&mut self, from: SocketAddr, query: Query) {
        if self.queries.len() < MAX_QUERIES {
            self.queries.push((from, query));
        }
    }

    #[inline]
    pub fn has_queries(&self) -> bool {
        !self.queries.is_empty()
    }

    #[cold]
    pub fn answer_all(&mut self, listed: &Listed<'_>, tx: &mut TxContext<'_>) {
        let mut buffers = [Vec::new(), Vec::new()];
        while let Some((to, query)) = self.queries.pop() {
            // A listing is no longer than its query, so it is of no use for flooding a third party.
            let query = Query { size: query.size.min(self.datagram), ..query };
            if let Some(listing) = listed.page(to, query, tx.telemetry, &mut buffers) {
                // The padding of a list of nodes pays for the asker's beacons to those nodes.
                let size = if query.list == ListKind::Nodes { query.size } else { 0 };
                tx.send_padded(Route::Unicast(to), &Packet::Listing(listing), size);
            }
        }
    }
}

impl Listed<'_> {
    fn page<'b>(
        &self,
        asker: SocketAddr,
        query: Query,
        telemetry: &Telemetry,
        [buffer, second_buffer]: &'b mut [Vec<u8>; 2],
    ) -> Option<Listing<'b>> {
        let room = query.size.checked_sub(LISTING_HEADER)?;
        let from = usize::try_from(query.from).unwrap_or(usize::MAX);
        let room = if query.list == ListKind::Nodes { room / 2 } else { room };
        let mut items = ListWriter::new(buffer, room);
        let mut listing = Listing::empty(query.list, query.from);
        match query.list {
            ListKind::Topics => {
                listing.more = self.outbound.router().list_topics(from, &mut items);
                listing.topics = items.finish();
            }
            ListKind::Lanes => {
                listing.more = self.outbound.router().list_lanes(from, &mut items);
                listing.lanes = items.finish();
            }
            ListKind::Nodes => {
                listing.more = self.discovery.list_nodes(asker, from, &mut items);
                listing.nodes = items.finish();
            }
            ListKind::Patterns => {
                let mut patterns = self.inbound.subscriptions().interests().iter().skip(from);
                listing.more = !patterns.all(|(text, interest)| {
                    items.push(&Pattern { interest, text, removed: false })
                });
                listing.patterns = items.finish();
            }
            // Item 0 is the node itself, and the rest are its subscribers.
            ListKind::Statistics => {
                let has_room = from > 0 || self.own_statistics(telemetry).write_own(&mut items);
                let mut rest = ListWriter::new(second_buffer, items.room_left());
                let mut subscribers =
                    subscriber_stats(self.outbound, telemetry, from.saturating_sub(1));
                listing.more = !has_room
                    || !subscribers.all(|stats| Statistics::write_subscriber(&stats, &mut rest));
                (listing.values, listing.subscribers) = (items.finish(), rest.finish());
            }
        }
        Some(listing)
    }

    fn own_statistics(&self, telemetry: &Telemetry) -> Statistics {
        let mut counters = all_counters(self.outbound, telemetry);
        self.sink.correct(&mut counters);
        let (clock, topic_count) =
            (self.real - Time::ZERO, self.outbound.router().topics.len() as u64);
        Statistics { clock, topic_count, counters, subscribers: Vec::new() }
    }
}

/// The node's counters with what was written to rings, which the hot path counts for each ring.
pub(super) fn all_counters(outbound: &Outbound, telemetry: &Telemetry) -> Counters {
    let (mut all, Volume { packets: records, bytes }) =
        (telemetry.counters.clone(), outbound.router().lanes.written_to_rings());
    (all.ring_records_written, all.ring_bytes_written) = (records, bytes);
    all.data_packets_sent += records;
    all.data_bytes_sent += bytes;
    all
}

/// Each subscriber's statistics, from the one at index `first` on.
pub(super) fn subscriber_stats(
    outbound: &Outbound,
    telemetry: &Telemetry,
    first: usize,
) -> impl Iterator<Item = SubscriberStats> {
    telemetry.subscriber_stats.stats().skip(first).map(|stats| SubscriberStats {
        lag_packets: outbound.router().lanes.lag(stats.id),
        reception: outbound.subscribers.reception(stats.id, &outbound.router().lanes),
        ..stats.clone()
    })
}
