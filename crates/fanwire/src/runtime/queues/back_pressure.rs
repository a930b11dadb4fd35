//! Holds the application's publishers back while the backlog of their lanes is full.
//!
//! Topics with the same subscriber set share their lanes, and so share a flag. Stopping and
//! starting thousands of them costs no more than one does. A topic is *tied* to its set's flag when
//! it gets a publisher, so even its first message is held back. When the node moves topics between
//! sets, a sweep ties them again, a few thousand in each duty cycle.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use fanwire_proto::limits::MAX_TOPICS;
use fanwire_proto::{Backlog, Node, TopicId};

/// The entries of a [`PagedTable`] that are allocated together.
const PAGE: usize = 2048;

/// The topics that are tied again in one duty cycle.
const SWEEP_STEP: usize = 8192;

/// Several sets may share a full lane. Every set is checked once this many bytes have been added to
/// full backlogs, or each would pass a message before its own flag was raised.
const CHECK_ALL_AFTER: usize = 256 << 10;

/// An entry for each topic or each set, which grows while other threads read it.
#[derive(Debug)]
struct PagedTable<T>(Box<[OnceLock<Box<[T]>>]>);

impl<T: Default> PagedTable<T> {
    /// A set that topics are leaving may outlast their move, so there is room for two a topic.
    const PAGES: usize = 2 * MAX_TOPICS / PAGE;

    fn new() -> Self {
        Self((0..Self::PAGES).map(|_| OnceLock::new()).collect())
    }

    #[inline]
    fn get(&self, index: usize) -> Option<&T> {
        self.0[index / PAGE % Self::PAGES].get()?.get(index % PAGE)
    }

    #[inline]
    fn entry(&self, index: usize) -> &T {
        let new_page = || (0..PAGE).map(|_| T::default()).collect();
        &self.0[index / PAGE % Self::PAGES].get_or_init(new_page)[index % PAGE]
    }
}

/// What the reactor writes and the publishing threads read.
#[derive(Debug)]
pub(crate) struct SharedFlags {
    any_raised: AtomicBool,
    set_of_topic: PagedTable<AtomicU32>,
    is_set_raised: PagedTable<AtomicBool>,
}

impl SharedFlags {
    #[inline]
    pub fn is_raised(&self, topic: TopicId) -> bool {
        let flag = || {
            let set = self.set_of_topic.get(topic.0 as usize)?.load(Relaxed);
            self.is_set_raised.get(set as usize)
        };
        self.any_raised.load(Relaxed) && flag().is_some_and(|flag| flag.load(Relaxed))
    }
}

/// What the flags need to know of the node's topics.
pub(crate) trait TopicSets {
    fn count(&self) -> usize;
    fn set_of(&self, topic: TopicId) -> usize;
    fn is_full(&self, topic: TopicId) -> bool;
    /// Changes whenever topics move between sets.
    fn grouping(&self) -> u64;
}

impl TopicSets for Node {
    fn count(&self) -> usize {
        self.publications().topic_count()
    }

    fn set_of(&self, topic: TopicId) -> usize {
        self.publications().subscriber_set(topic)
    }

    fn is_full(&self, topic: TopicId) -> bool {
        self.publications().backlog(topic) == Backlog::Full
    }

    fn grouping(&self) -> u64 {
        self.publications().grouping()
    }
}

#[derive(Debug)]
pub(crate) struct BackPressureFlags {
    pub flags: Arc<SharedFlags>,
    /// For each set, the topic that was last tied to it. The set's backlog is that topic's.
    members: Vec<Option<TopicId>>,
    /// The sets whose flags are raised.
    raised: Vec<usize>,
    /// The bytes added to full backlogs since every set was last checked.
    excess: usize,
    /// The node's grouping when the sweep was last started.
    grouping: u64,
    /// The sweep goes round the topics that there were then. This is the last that it tied.
    swept: usize,
    sweep_end: usize,
    /// How many topics the sweep has yet to tie.
    unswept: usize,
}

impl BackPressureFlags {
    pub fn new() -> Self {
        let flags = SharedFlags {
            any_raised: AtomicBool::new(false),
            set_of_topic: PagedTable::new(),
            is_set_raised: PagedTable::new(),
        };
        Self {
            flags: Arc::new(flags),
            members: Vec::new(),
            raised: Vec::new(),
            excess: 0,
            grouping: 0,
            swept: 0,
            sweep_end: 0,
            unswept: 0,
        }
    }

    /// Ties a topic to the flag of its set, and returns the set.
    pub fn tie(&mut self, topic: TopicId, topics: &impl TopicSets) -> usize {
        let (set, tied) = (topics.set_of(topic), self.flags.set_of_topic.entry(topic.0 as usize));
        // A needless store would take the cache line from the publishers.
        if tied.load(Relaxed) != set as u32 {
            tied.store(set as u32, Relaxed);
        }
        if set >= self.members.len() {
            self.members.resize(set + 1, None);
        }
        self.members[set] = Some(topic);
        set
    }

    /// Holds back a topic whose backlog is full after a message of `len` bytes, and the other
    /// topics of its set.
    pub fn raise(&mut self, topic: TopicId, len: usize, topics: &impl TopicSets) {
        let set = self.tie(topic, topics);
        self.raise_set(set);
        self.excess += len + 1;
        if self.excess >= CHECK_ALL_AFTER {
            self.excess = 0;
            for set in 0..self.members.len() {
                if is_full(&self.members, set, topics) {
                    self.raise_set(set);
                }
            }
        }
    }

    #[inline]
    pub fn any_raised(&self) -> bool {
        !self.raised.is_empty()
    }

    fn raise_set(&mut self, set: usize) {
        let flag = self.flags.is_set_raised.entry(set);
        if !flag.load(Relaxed) {
            flag.store(true, Relaxed);
            self.flags.any_raised.store(true, Relaxed);
            self.raised.push(set);
        }
    }

    /// Lowers the flags of the sets whose backlog is no longer full, and takes a step of the sweep.
    /// While no flag is raised, no tie matters.
    #[inline]
    pub fn update(&mut self, topics: &impl TopicSets) {
        if self.raised.is_empty() {
            return;
        }
        self.sweep(topics);
        self.raised.retain(|&set| {
            let stays = is_full(&self.members, set, topics);
            if !stays {
                self.flags.is_set_raised.entry(set).store(false, Relaxed);
            }
            stays
        });
        if self.raised.is_empty() {
            self.flags.any_raised.store(false, Relaxed);
        }
    }

    fn sweep(&mut self, topics: &impl TopicSets) {
        let count = topics.count();
        if std::mem::replace(&mut self.grouping, topics.grouping()) != self.grouping {
            (self.unswept, self.sweep_end) = (count, count);
        }
        for _ in 0..self.unswept.min(SWEEP_STEP) {
            self.swept = if self.swept + 1 < self.sweep_end { self.swept + 1 } else { 0 };
            self.tie(TopicId(self.swept as u32), topics);
            self.unswept -= 1;
        }
    }

    /// Whether a topic may be waiting for a set that it has left, so that [`update`](Self::update)
    /// is due again.
    pub fn is_sweeping(&self) -> bool {
        self.unswept > 0 && !self.raised.is_empty()
    }
}

/// A set whose member has left it counts as not full, until a message shows otherwise.
fn is_full(members: &[Option<TopicId>], set: usize, topics: &impl TopicSets) -> bool {
    members[set].is_some_and(|topic| topics.set_of(topic) == set && topics.is_full(topic))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[derive(Default)]
    struct Topics {
        sets: Vec<usize>,
        full_sets: std::ops::Range<usize>,
        grouping: u64,
        lookups: Cell<usize>,
    }

    impl TopicSets for Topics {
        fn count(&self) -> usize {
            self.sets.len()
        }

        fn set_of(&self, topic: TopicId) -> usize {
            self.lookups.set(self.lookups.get() + 1);
            self.sets[topic.0 as usize]
        }

        fn is_full(&self, topic: TopicId) -> bool {
            self.full_sets.contains(&self.sets[topic.0 as usize])
        }

        fn grouping(&self) -> u64 {
            self.grouping
        }
    }

    fn tied(sets: impl IntoIterator<Item = usize>) -> (BackPressureFlags, Topics) {
        let topics = Topics { sets: sets.into_iter().collect(), ..Topics::default() };
        let mut flags = BackPressureFlags::new();
        (0..topics.count()).for_each(|topic| _ = flags.tie(TopicId(topic as u32), &topics));
        (flags, topics)
    }

    fn held(flags: &BackPressureFlags, topics: &Topics) -> Vec<usize> {
        (0..topics.count()).filter(|&topic| flags.flags.is_raised(TopicId(topic as u32))).collect()
    }

    #[test]
    fn one_full_backlog_holds_back_its_whole_set_and_its_new_topics_until_it_drains() {
        let (mut flags, mut topics) = tied([5000, 0, 5000]);
        topics.full_sets = 5000..5001;
        flags.raise(TopicId(0), 1, &topics);
        topics.sets.push(5000);
        flags.tie(TopicId(3), &topics);
        flags.update(&topics);
        assert_eq!(held(&flags, &topics), [0, 2, 3]);
        topics.full_sets = 0..0;
        flags.update(&topics);
        assert!(held(&flags, &topics).is_empty());
    }

    #[test]
    fn a_thousand_sets_on_one_full_lane_do_not_each_pass_a_message() {
        let (mut flags, mut topics) = tied(0..1001);
        topics.full_sets = 0..1000;
        (0..4).for_each(|topic| flags.raise(TopicId(topic), CHECK_ALL_AFTER / 4, &topics));
        assert_eq!(held(&flags, &topics), Vec::from_iter(0..1000));
    }

    #[test]
    fn topics_that_have_moved_are_tied_again_with_bounded_work_in_each_cycle() {
        const COUNT: usize = 10 * SWEEP_STEP;
        let (mut flags, mut topics) = tied((0..COUNT).map(|topic| topic % 2));
        topics.full_sets = 1..2;
        flags.raise(TopicId(1), 1, &topics);
        topics.lookups.take();
        // The first half change places, in steps that come faster than the sweep goes.
        for step in 0..4 {
            topics.sets[step * COUNT / 8..][..COUNT / 8].iter_mut().for_each(|set| *set ^= 1);
            topics.grouping += 1;
            flags.update(&topics);
            assert!(topics.lookups.take() <= SWEEP_STEP + 1);
        }
        while flags.is_sweeping() {
            flags.update(&topics);
            assert!(topics.lookups.take() <= SWEEP_STEP + 1);
        }
        let in_full_set = (0..COUNT).filter(|&topic| topics.sets[topic] == 1);
        assert_eq!(held(&flags, &topics), Vec::from_iter(in_full_set));
    }
}
