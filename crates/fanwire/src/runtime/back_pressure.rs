//! Stops the application's publishers while their lanes have all the backlog they may.
//!
//! Topics that share their lanes share a flag, so stopping and starting thousands costs no more
//! than one does. A topic is tied to that flag when it first meets a full backlog.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use fanwire_proto::{Backlog, Node, TopicId};

/// The flags below these two are those of audiences. Topics of further audiences are moved one by
/// one between the flag that is never raised and the one that always is.
const OPEN: u8 = 254;
const SHUT: u8 = 255;

/// Which flag a topic obeys.
#[derive(Clone, Debug)]
pub(crate) struct TopicFlag(Arc<AtomicU8>);

impl Default for TopicFlag {
    fn default() -> Self {
        Self(Arc::new(AtomicU8::new(OPEN)))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SharedFlags(Arc<[AtomicBool; 256]>);

impl SharedFlags {
    #[inline]
    pub fn stop(&self, gate: &TopicFlag) -> bool {
        self.at(gate.0.load(Relaxed)).load(Relaxed)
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
    /// One topic for each raised flag of an audience, and each that is shut on its own.
    shut: Vec<TopicId>,
    /// The node's, when the topics were tied.
    grouping: u64,
}

impl BackPressureFlags {
    pub fn new() -> Self {
        let flags = std::array::from_fn(|index| AtomicBool::new(index == usize::from(SHUT)));
        Self {
            flags: SharedFlags(Arc::new(flags)),
            by_topic: Vec::new(),
            shut: Vec::new(),
            grouping: 0,
        }
    }

    pub fn of(&mut self, topic: TopicId) -> TopicFlag {
        let index = topic.0 as usize;
        if index >= self.by_topic.len() {
            self.by_topic.resize_with(index + 1, TopicFlag::default);
        }
        self.by_topic[index].clone()
    }

    /// The topic's backlog is full.
    pub fn shut(&mut self, topic: TopicId, node: &Node) {
        self.follow_grouping(node);
        let flag = u8::try_from(node.publications().subscriber_set(topic))
            .ok()
            .filter(|&flag| flag < OPEN);
        let gate = &self.by_topic[topic.0 as usize].0;
        let was_shut = match flag {
            Some(flag) => {
                gate.store(flag, Relaxed);
                self.flags.at(flag).swap(true, Relaxed)
            }
            None => gate.swap(SHUT, Relaxed) == SHUT,
        };
        self.shut.extend((!was_shut).then_some(topic));
    }

    /// Opens the gates whose backlog has gone down.
    #[inline]
    pub fn review(&mut self, node: &Node) {
        if self.shut.is_empty() {
            return;
        }
        self.follow_grouping(node);
        self.shut.retain(|&topic| {
            let gate = &self.by_topic[topic.0 as usize].0;
            match gate.load(Relaxed) {
                _ if node.publications().backlog(topic) == Backlog::Full => return true,
                SHUT => gate.store(OPEN, Relaxed),
                flag => self.flags.at(flag).store(false, Relaxed),
            }
            false
        });
    }

    /// Once topics have changed their lanes, one must not wait for a lane that it has left.
    fn follow_grouping(&mut self, node: &Node) {
        if std::mem::replace(&mut self.grouping, node.publications().grouping()) == self.grouping {
            return;
        }
        self.shut.clear();
        (0..OPEN).for_each(|flag| self.flags.at(flag).store(false, Relaxed));
        for index in 0..self.by_topic.len() {
            let topic = TopicId(index as u32);
            if self.by_topic[index].0.swap(OPEN, Relaxed) != OPEN
                && node.publications().backlog(topic) == Backlog::Full
            {
                self.shut(topic, node);
            }
        }
    }
}
