//! The lists of topics and of lanes with which a publisher answers a Query.

use super::router::Router;
use crate::lane::tx::{DataLane, LaneKind};
use crate::wire::{List, ListWriter, ListedLane, ListedTopic};

/// As many of a topic's subscribers as fit the smallest packet beside the longest name.
const SUBSCRIBERS_PER_TOPIC: usize = 24;

/// As many of a lane's receivers as fit the smallest packet. A lane with more takes several items.
const RECEIVERS_PER_ITEM: usize = 32;

impl Router {
    /// Lists the topics from an index on, and returns whether more remain.
    pub fn list_topics(&self, from: usize, list: &mut ListWriter<'_>) -> bool {
        let mut buffer = Vec::new();
        !self.topics.iter().skip(from).all(|(id, topic)| {
            let set = self.topics.set_of(id);
            list.push(&ListedTopic {
                name: &topic.name,
                published: topic.published(),
                group: self.lanes_of(id).find_map(DataLane::group_in_use),
                subscriber_count: set.nodes().count() as u32,
                subscribers: List::of(set.nodes().take(SUBSCRIBERS_PER_TOPIC), &mut buffer),
            })
        })
    }

    /// Lists the data lanes from an item on, and returns whether more remain.
    pub fn list_lanes(&self, from: usize, list: &mut ListWriter<'_>) -> bool {
        let (mut skipped, mut buffer) = (0..from, Vec::new());
        !self.lanes.iter().all(|lane| {
            let nodes: Vec<_> = lane.receivers().staying().map(|receiver| receiver.node).collect();
            nodes.chunks(RECEIVERS_PER_ITEM).filter(|_| skipped.next().is_none()).all(|nodes| {
                list.push(&ListedLane {
                    lane: lane.core().id,
                    ring: lane.kind() == LaneKind::Ring,
                    group: lane.group_in_use(),
                    members: List::of(nodes.iter().copied(), &mut buffer),
                })
            })
        })
    }
}
