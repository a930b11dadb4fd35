//! Fetches other nodes' topics and patterns, on demand (wire format, "Discovery").

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::ids::NodeId;
use crate::io::{Out, Route};
use crate::limits::{MAX_PATTERNS, MAX_TOPICS};
use crate::time::{Repeat, Time};
use crate::wire::{ListKind, Listing, Packet, Query};

const FIRST_RETRY: Duration = Duration::from_millis(2);
const RETRY_CEILING: Duration = Duration::from_millis(50);

/// A node that answers none of these is given up.
const TRIES: u8 = 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SurveyedTopic {
    pub name: String,
    pub published: u64,
    pub group: Option<SocketAddr>,
    pub subscriber_count: u32,
    pub subscribers: Vec<NodeId>,
}

/// What one node has listed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lists {
    pub topics: Vec<SurveyedTopic>,
    pub patterns: Vec<String>,
    pub complete: bool,
}

#[derive(Debug)]
struct Fetch {
    address: SocketAddr,
    list: ListKind,
    lists: Lists,
    timer: Repeat,
    tries: u8,
}

impl Fetch {
    fn position(&self) -> u64 {
        match self.list {
            ListKind::Topics => self.lists.topics.len() as u64,
            ListKind::Patterns | ListKind::Nodes => self.lists.patterns.len() as u64,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Survey {
    fetches: BTreeMap<NodeId, Fetch>,
}

impl Survey {
    pub fn fetch(&mut self, node: NodeId, address: SocketAddr) {
        let (list, timer) = (ListKind::Topics, Repeat::now_then(FIRST_RETRY));
        self.fetches
            .insert(node, Fetch { address, list, lists: Lists::default(), timer, tries: 0 });
    }

    pub fn on_listing(&mut self, node: NodeId, listing: &Listing<'_>) {
        let Some(fetch) = self.fetches.get_mut(&node) else { return };
        let from = fetch.position();
        if !fetch.timer.is_running() || (listing.list, listing.from) != (fetch.list, from) {
            return;
        }
        let lists = &mut fetch.lists;
        lists.patterns.extend(listing.patterns.iter().map(|pattern| pattern.text.into()));
        lists.topics.extend(listing.topics.iter().map(|topic| SurveyedTopic {
            name: topic.name.into(),
            published: topic.published,
            group: topic.group,
            subscriber_count: topic.subscriber_count,
            subscribers: topic.subscribers.iter().collect(),
        }));
        let too_long = lists.topics.len() > MAX_TOPICS || lists.patterns.len() > MAX_PATTERNS;
        lists.complete = !listing.more && fetch.list == ListKind::Patterns;
        let stop = too_long || lists.complete || (listing.more && fetch.position() == from);
        fetch.timer = if stop { Repeat::STOPPED } else { Repeat::now_then(FIRST_RETRY) };
        fetch.tries = 0;
        if !listing.more {
            fetch.list = ListKind::Patterns;
        }
    }

    #[inline]
    pub fn send(&mut self, now: Time, size: usize, out: &mut Out<'_>) {
        for fetch in self.fetches.values_mut() {
            if !fetch.timer.fire(now, RETRY_CEILING) {
                continue;
            }
            fetch.tries += 1;
            if fetch.tries > TRIES {
                fetch.timer = Repeat::STOPPED;
            } else {
                let query = Query { list: fetch.list, from: fetch.position(), size };
                out.send(Route::Unicast(fetch.address), &Packet::Query(query));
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
        fetches.into_iter().map(|(node, fetch)| (node, fetch.lists)).collect()
    }
}
