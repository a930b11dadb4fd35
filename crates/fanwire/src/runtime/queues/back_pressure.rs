//! Holds the application's publishers back while the backlog of their lanes is full.
//!
//! Topics with the same subscriber set share their lanes, and so share a flag. Stopping and
//! starting thousands of them costs no more than one does. A topic is tied to its set's flag when
//! it first meets a full backlog.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use fanwire_proto::{Backlog, Node, TopicId};

/// Each flag below these two belongs to a subscriber set. The topics of further sets are moved one
/// by one between the flag that is never raised and the flag that always is.
const NEVER_RAISED: u8 = 254;
const ALWAYS_RAISED: u8 = 255;

/// The index of the flag that holds a topic back.
#[derive(Clone, Debug)]
pub(crate) struct TopicFlag(Arc<AtomicU8>);

impl Default for TopicFlag {
    fn default() -> Self {
        Self(Arc::new(AtomicU8::new(NEVER_RAISED)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SharedFlags(Arc<[AtomicBool; 256]>);

impl SharedFlags {
    #[inline]
    pub fn is_raised(&self, topic_flag: &TopicFlag) -> bool {
        self.at(topic_flag.0.load(Relaxed)).load(Relaxed)
    }

    #[inline]
    fn at(&self, index: u8) -> &AtomicBool {
        &self.0[usize::from(index)]
    }
}

#[derive(Debug)]
pub(crate) struct BackPressureFlags {
    pub flags: SharedFlags,
    by_topic: Vec<TopicFlag>,
    /// One topic for each raised flag of a subscriber set, and each topic that is on
    /// `ALWAYS_RAISED`.
    raised: Vec<TopicId>,
    /// The version of the node's grouping of topics into lanes, as of when the topics were tied.
    grouping: u64,
}

impl BackPressureFlags {
    pub fn new() -> Self {
        let flags =
            std::array::from_fn(|index| AtomicBool::new(index == usize::from(ALWAYS_RAISED)));
        Self {
            flags: SharedFlags(Arc::new(flags)),
            by_topic: Vec::new(),
            raised: Vec::new(),
            grouping: 0,
        }
    }

    pub fn topic_flag(&mut self, topic: TopicId) -> TopicFlag {
        let index = topic.0 as usize;
        if index >= self.by_topic.len() {
            self.by_topic.resize_with(index + 1, TopicFlag::default);
        }
        self.by_topic[index].clone()
    }

    /// Holds back a topic whose backlog is full, and the topics that share its flag.
    pub fn raise(&mut self, topic: TopicId, node: &Node) {
        self.sync_grouping(node);
        let flag = u8::try_from(node.publications().subscriber_set(topic))
            .ok()
            .filter(|&flag| flag < NEVER_RAISED);
        let topic_flag = &self.by_topic[topic.0 as usize].0;
        let was_raised = match flag {
            Some(flag) => {
                topic_flag.store(flag, Relaxed);
                self.flags.at(flag).swap(true, Relaxed)
            }
            None => topic_flag.swap(ALWAYS_RAISED, Relaxed) == ALWAYS_RAISED,
        };
        self.raised.extend((!was_raised).then_some(topic));
    }

    /// Lowers the flags of the topics whose backlog is no longer full.
    #[inline]
    pub fn lower_drained(&mut self, node: &Node) {
        if self.raised.is_empty() {
            return;
        }
        self.sync_grouping(node);
        self.raised.retain(|&topic| {
            let topic_flag = &self.by_topic[topic.0 as usize].0;
            match topic_flag.load(Relaxed) {
                _ if node.publications().backlog(topic) == Backlog::Full => return true,
                ALWAYS_RAISED => topic_flag.store(NEVER_RAISED, Relaxed),
                flag => self.flags.at(flag).store(false, Relaxed),
            }
            false
        });
    }

    /// Ties the topics afresh once the node has regrouped them, so that no topic waits for a lane
    /// that it has left.
    fn sync_grouping(&mut self, node: &Node) {
        if std::mem::replace(&mut self.grouping, node.publications().grouping()) == self.grouping {
            return;
        }
        self.raised.clear();
        (0..NEVER_RAISED).for_each(|flag| self.flags.at(flag).store(false, Relaxed));
        for index in 0..self.by_topic.len() {
            let topic = TopicId(index as u32);
            if self.by_topic[index].0.swap(NEVER_RAISED, Relaxed) != NEVER_RAISED
                && node.publications().backlog(topic) == Backlog::Full
            {
                self.raise(topic, node);
            }
        }
    }
}
