//! The fuzz entry: what a node does with etcd's responses, with no thread or socket.

use fanwire_proto::{SubscriptionId, TopicView};

use crate::desired::{ChangeTracker, DesiredState};
use crate::gateway::ResponseStream;
use crate::layout::KeyLayout;
use crate::mirror::Mirror;
use crate::plan::TxnPlanner;

/// Follows a watch of domain 0, and plans the writes that each response calls for. Returns the
/// topic's view after each response.
pub fn fuzz_watch(watch: &[u8], topic: &str) -> Vec<TopicView> {
    let (layout, mut mirror) = (KeyLayout::new(0, None), Mirror::default());
    let (mut changes, mut desired) = (ChangeTracker::default(), DesiredState::default());
    changes.add_patterns(SubscriptionId(1), &[topic]);
    desired.apply(changes.take());
    let (mut responses, mut views) = (ResponseStream { status: 200, body: watch }, Vec::new());
    while let Ok(changes) = responses.next_changes() {
        changes.iter().for_each(|change| _ = mirror.apply(change, &layout));
        if let Some(planner) = TxnPlanner::new(&layout, &mirror) {
            let record = planner.update_record(1, 1.into(), &desired).ok().flatten();
            record.into_iter().chain(planner.maintenance()).for_each(|txn| _ = txn.to_json());
        }
        mirror.nodes();
        views.extend(mirror.view(&topic.into()));
    }
    views
}
