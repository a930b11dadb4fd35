//! A node's work on etcd's answers, with no thread or socket, for fuzzing.

use fanwire_proto::{TopicView, Version};

use super::Answers;
use crate::Membership;
use crate::layout::Layout;
use crate::mirror::Mirror;
use crate::plan::Planner;
use crate::wishes::{Wanted, Wishes};

impl Membership {
    /// Follows a watch of domain 0, and plans the writes that each answer calls for. Returns the
    /// topic's view after each.
    #[doc(hidden)]
    pub fn rehearse(watch: &[u8], topic: &str) -> Vec<TopicView> {
        let (layout, mut mirror) = (Layout::new(0, None), Mirror::default());
        let (mut wishes, mut wanted) = (Wishes::default(), Wanted::default());
        wishes.subscribe(Version(1), &[topic]);
        wanted.take(wishes);
        let (mut answers, mut views) = (Answers { status: 200, body: watch }, Vec::new());
        while let Ok(changes) = answers.next_changes() {
            changes.iter().for_each(|change| _ = mirror.apply(change, &layout));
            if let Some(planner) = Planner::new(&layout, &mirror) {
                let record = planner.describe(1, 1.into(), &wanted).ok().flatten();
                record.into_iter().chain(planner.chore()).for_each(|txn| _ = txn.to_json());
            }
            mirror.nodes();
            views.extend(mirror.view(&topic.into()));
        }
        views
    }
}
