//! Fetches other nodes' topics, patterns, lanes and statistics, on demand (wire format,
//! "Discovery").

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::peer::Peer;
use crate::base::ids::{LaneId, NodeId};
use crate::base::limits::{BASE_PACKET, MAX_PATTERNS, MAX_PEERS, MAX_TOPICS};
use crate::base::time::{Backoff, Time};
use crate::telemetry::statistics::Statistics;
use crate::transport::{Route, TxContext};
use crate::wire::{ListKind, Listing, Packet, Query};

const FIRST_RETRY: Duration = Duration::from_millis(2);
const RETRY_CEILING: Duration = Duration::from_millis(50);

/// The most items to take from a list of lanes.
const MAX_LANE_ITEMS: usize = 1 << 16;

/// A node that answers none of this many queries is given up.
const TRIES: u8 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SurveyedTopic {
    pub name: String,
    pub published: u64,
    pub group: Option<SocketAddr>,
    pub subscriber_count: u32,
    pub subscribers: Vec<NodeId>,
}

/// A data lane, as its publisher lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SurveyedLane {
    pub id: LaneId,
    pub ring: bool,
    pub group: Option<SocketAddr>,
    pub members: Vec<NodeId>,
}

/// What one node has listed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lists {
    pub topics: Vec<SurveyedTopic>,
    pub patterns: Vec<String>,
    pub lanes: Vec<SurveyedLane>,
    pub statistics: Option<Statistics>,
    pub complete: bool,
}

#[derive(Debug)]
struct ListFetch {
    address: SocketAddr,
    list: ListKind,
    /// The most topics to take, and the most patterns.
    limit: usize,
    lists: Lists,
    /// The list to end with.
    last: ListKind,
    is_truncated: bool,
    timer: Backoff,
    tries: u8,
    /// A large query or its answer may not fit the path, so tries alternate between the node's
    /// largest size and the base size. Each page begins with the size of the last.
    starts_small: bool,
}

impl ListFetch {
    fn position(&self) -> usize {
        match self.list {
            ListKind::Statistics => {
                self.lists.statistics.as_ref().map_or(0, |own| 1 + own.subscribers.len())
            }
            ListKind::Topics => self.lists.topics.len(),
            ListKind::Lanes => self.lists.lanes.len(),
            ListKind::Patterns | ListKind::Nodes => self.lists.patterns.len(),
        }
    }

    /// Adds a page to the list that is being fetched, and returns the most items that the list may
    /// hold.
    fn take(&mut self, page: &Listing<'_>) -> usize {
        let lists = &mut self.lists;
        match self.list {
            ListKind::Statistics => {
                lists.statistics = lists.statistics.take().or_else(|| Statistics::read_own(page));
                lists.statistics.iter_mut().for_each(|own| own.read_subscribers(page));
                1 + MAX_PEERS
            }
            ListKind::Topics => {
                lists.topics.extend(page.topics.iter().map(|topic| SurveyedTopic {
                    name: topic.name.into(),
                    published: topic.published,
                    group: topic.group,
                    subscriber_count: topic.subscriber_count,
                    subscribers: topic.subscribers.iter().collect(),
                }));
                self.limit.min(MAX_TOPICS)
            }
            ListKind::Lanes => {
                lists.lanes.extend(page.lanes.iter().map(|item| SurveyedLane {
                    id: item.lane,
                    ring: item.ring,
                    group: item.group,
                    members: item.members.iter().collect(),
                }));
                MAX_LANE_ITEMS
            }
            ListKind::Patterns | ListKind::Nodes => {
                lists.patterns.extend(page.patterns.iter().map(|pattern| pattern.text.into()));
                self.limit.min(MAX_PATTERNS)
            }
        }
    }

    /// Returns whether there is more to ask for.
    fn advance(&mut self, page: &Listing<'_>) -> bool {
        let (before, most) = (self.position(), self.take(page));
        if page.more && (before + 1..most).contains(&self.position()) {
            return true;
        }
        self.is_truncated |= page.more || self.position() > most;
        self.list = match self.list {
            ListKind::Statistics => ListKind::Topics,
            ListKind::Topics => ListKind::Patterns,
            ListKind::Patterns if self.last == ListKind::Lanes => ListKind::Lanes,
            ListKind::Patterns | ListKind::Nodes | ListKind::Lanes => {
                self.lists.complete = !self.is_truncated;
                return false;
            }
        };
        true
    }

    fn finish(mut self) -> Lists {
        self.lists.topics.truncate(self.limit);
        self.lists.patterns.truncate(self.limit);
        self.lists.statistics.iter_mut().for_each(Statistics::drop_repeats);
        self.lists.lanes = join_items(self.lists.lanes);
        self.lists
    }
}

/// A lane that changed between two pages may have had a member listed twice.
fn join_items(mut lanes: Vec<SurveyedLane>) -> Vec<SurveyedLane> {
    lanes.sort_by_key(|lane| lane.id);
    lanes.dedup_by(|later, first| {
        let is_same = later.id == first.id;
        if is_same {
            first.members.append(&mut later.members);
        }
        is_same
    });
    for lane in &mut lanes {
        lane.members.sort_unstable();
        lane.members.dedup();
    }
    lanes
}

#[derive(Debug)]
pub(crate) struct Survey {
    /// The largest query, and so the largest listing.
    datagram: usize,
    fetches: BTreeMap<NodeId, ListFetch>,
}

impl Survey {
    pub fn new(datagram: usize) -> Self {
        Self { datagram, fetches: BTreeMap::new() }
    }

    /// Beginning with statistics, it goes on to topics and patterns. Beginning with topics, it goes
    /// on to patterns and lanes.
    pub fn start<'a>(
        &mut self,
        peers: impl Iterator<Item = &'a Peer>,
        first: ListKind,
        limit: usize,
    ) {
        peers.for_each(|peer| self.fetch(peer.id, peer.address, first, limit));
    }

    fn fetch(&mut self, node: NodeId, address: SocketAddr, list: ListKind, limit: usize) {
        let (lists, timer) = (Lists::default(), Backoff::starting_now(FIRST_RETRY));
        let last = if list == ListKind::Statistics { ListKind::Patterns } else { ListKind::Lanes };
        let (is_truncated, tries, starts_small) = (false, 0, false);
        let fetch = ListFetch {
            address,
            list,
            limit,
            lists,
            last,
            is_truncated,
            timer,
            tries,
            starts_small,
        };
        self.fetches.insert(node, fetch);
    }

    /// `size` is the length of the listing's datagram.
    pub fn on_listing(&mut self, node: NodeId, listing: &Listing<'_>, size: usize) {
        let Some(fetch) = self.fetches.get_mut(&node) else { return };
        let asked = (fetch.list, fetch.position() as u64);
        if fetch.timer.is_running() && (listing.list, listing.from) == asked {
            let goes_on = fetch.advance(listing);
            fetch.timer =
                if goes_on { Backoff::starting_now(FIRST_RETRY) } else { Backoff::STOPPED };
            fetch.starts_small = size <= BASE_PACKET && listing.more;
            fetch.tries = 0;
        }
    }

    /// The address may now be sent a query of full size.
    pub fn on_validated(&mut self, address: SocketAddr) {
        let waiting = self.fetches.values_mut().filter(|fetch| fetch.timer.is_running());
        for fetch in waiting.filter(|fetch| fetch.address == address) {
            (fetch.timer, fetch.tries) = (Backoff::starting_now(FIRST_RETRY), 0);
        }
    }

    #[inline]
    pub fn send(&mut self, now: Time, tx: &mut TxContext<'_>) {
        for fetch in self.fetches.values_mut() {
            if !fetch.timer.fire(now, RETRY_CEILING) {
                continue;
            }
            fetch.tries += 1;
            if fetch.tries > TRIES {
                fetch.timer = Backoff::STOPPED;
            } else {
                let is_small = fetch.starts_small == (fetch.tries % 2 == 1);
                let size = if is_small { BASE_PACKET } else { self.datagram };
                let query = Query { list: fetch.list, from: fetch.position() as u64, size };
                tx.send_unasked(Route::Unicast(fetch.address), &Packet::Query(query));
            }
        }
    }

    /// `Time::NEVER` once every fetch has ended.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.fetches.values().map(|fetch| fetch.timer.due()).min().unwrap_or(Time::NEVER)
    }

    pub fn finish(&mut self) -> BTreeMap<NodeId, Lists> {
        let fetches = std::mem::take(&mut self.fetches);
        fetches.into_iter().map(|(node, fetch)| (node, fetch.finish())).collect()
    }
}
