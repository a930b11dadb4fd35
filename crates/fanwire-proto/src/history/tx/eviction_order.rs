//! Totals the bytes that the topics hold, and picks the topic to evict from, in constant time.
//!
//! Topics are bucketed into size classes by the power of two of their bytes, so an update seldom
//! moves a topic, and the largest class is found from one bit mask.

/// The lower half is for topics with one message, and the upper half for topics with more.
const CLASSES: usize = 2 * usize::BITS as usize;

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    bytes: usize,
    /// The topic's class and its index in that class, unless the topic is empty.
    slot: Option<(u8, u32)>,
}

#[derive(Debug)]
pub(super) struct EvictionOrder {
    /// Indexed by topic.
    entries: Vec<Entry>,
    /// The topics in each class.
    classes: Vec<Vec<u32>>,
    /// A bit for each class that has a topic.
    occupied: u128,
    total: usize,
}

impl EvictionOrder {
    pub fn new() -> Self {
        Self { entries: Vec::new(), classes: vec![Vec::new(); CLASSES], occupied: 0, total: 0 }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// A topic that holds at least half as much as any other. Topics that are down to their last
    /// message come after all others, so a busy topic cannot push out a quiet topic's last value.
    pub fn largest(&self) -> Option<usize> {
        let class = self.occupied.checked_ilog2()?;
        self.classes[class as usize].last().map(|&topic| topic as usize)
    }

    /// Records what a topic holds.
    pub fn set(&mut self, topic: usize, messages: u64, bytes: usize) {
        if topic >= self.entries.len() {
            self.entries.resize(topic + 1, Entry::default());
        }
        let entry = &mut self.entries[topic];
        self.total = self.total - std::mem::replace(&mut entry.bytes, bytes) + bytes;
        let tier = if messages > 1 { usize::BITS } else { 0 };
        let class = bytes.checked_ilog2().map(|log| (tier + log) as u8);
        if class == entry.slot.map(|(class, _)| class) {
            return;
        }
        if let Some((old, index)) = entry.slot.take() {
            let topics = &mut self.classes[usize::from(old)];
            topics.swap_remove(index as usize);
            if let Some(&moved) = topics.get(index as usize) {
                self.entries[moved as usize].slot = Some((old, index));
            }
            self.occupied &= !(u128::from(topics.is_empty()) << old);
        }
        if let Some(new) = class {
            let topics = &mut self.classes[usize::from(new)];
            self.entries[topic].slot = Some((new, topics.len() as u32));
            topics.push(topic as u32);
            self.occupied |= 1 << new;
        }
    }
}
