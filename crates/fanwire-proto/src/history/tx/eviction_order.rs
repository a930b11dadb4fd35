//! Adds up what the topics hold, and says which of them is to give way.

/// One for each power of two of bytes, for topics with one message and for those with more.
const CLASSES: usize = 2 * usize::BITS as usize;

#[derive(Clone, Copy, Debug, Default)]
struct Entry {
    bytes: usize,
    /// Its class, and its place in that.
    place: Option<(u8, u32)>,
}

#[derive(Debug)]
pub(crate) struct EvictionOrder {
    entries: Vec<Entry>,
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

    /// A topic that holds at least half as much as any other. One that is down to its last message
    /// comes after all that are not, so a busy topic cannot push out a quiet one's last value.
    pub fn largest(&self) -> Option<usize> {
        let class = self.occupied.checked_ilog2()?;
        self.classes[class as usize].last().map(|&topic| topic as usize)
    }

    pub fn set(&mut self, topic: usize, messages: u64, bytes: usize) {
        if topic >= self.entries.len() {
            self.entries.resize(topic + 1, Entry::default());
        }
        let entry = &mut self.entries[topic];
        self.total = self.total - std::mem::replace(&mut entry.bytes, bytes) + bytes;
        let tier = if messages > 1 { usize::BITS } else { 0 };
        let class = bytes.checked_ilog2().map(|log| (tier + log) as u8);
        if class == entry.place.map(|(class, _)| class) {
            return;
        }
        if let Some((old, index)) = entry.place.take() {
            let topics = &mut self.classes[usize::from(old)];
            topics.swap_remove(index as usize);
            if let Some(&moved) = topics.get(index as usize) {
                self.entries[moved as usize].place = Some((old, index));
            }
            self.occupied &= !(u128::from(topics.is_empty()) << old);
        }
        if let Some(new) = class {
            let topics = &mut self.classes[usize::from(new)];
            self.entries[topic].place = Some((new, topics.len() as u32));
            topics.push(topic as u32);
            self.occupied |= 1 << new;
        }
    }
}
