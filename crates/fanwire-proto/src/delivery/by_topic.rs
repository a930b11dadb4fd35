//! A table by topic id, in which a look-up costs the same among thousands of topics as with one.

use crate::base::budget::heap_size;
use crate::base::ids::TopicId;
use crate::base::limits::MAX_TOPICS;

/// Topics per page. Pages are small, as a subscriber may want few of a publisher's many topics.
const PAGE: usize = 32;

type TopicPage<T> = [Option<Box<T>>; PAGE];

#[derive(Debug)]
pub(super) struct ByTopic<T> {
    pages: Vec<Option<Box<TopicPage<T>>>>,
    page_count: usize,
}

impl<T> ByTopic<T> {
    pub fn new() -> Self {
        Self { pages: Vec::new(), page_count: 0 }
    }

    /// The bytes of heap that the table takes, apart from its values.
    pub fn index_bytes(&self) -> usize {
        self.pages.capacity() * size_of::<usize>()
            + self.page_count * heap_size(size_of::<TopicPage<T>>())
    }

    #[inline]
    pub fn get(&self, id: TopicId) -> Option<&T> {
        let index = id.0 as usize;
        self.pages.get(index / PAGE)?.as_ref()?[index % PAGE].as_deref()
    }

    #[inline]
    pub fn get_mut(&mut self, id: TopicId) -> Option<&mut T> {
        let index = id.0 as usize;
        self.pages.get_mut(index / PAGE)?.as_mut()?[index % PAGE].as_deref_mut()
    }

    /// `None` for an id that no publisher can have.
    pub fn get_or_insert(&mut self, id: TopicId, new: impl FnOnce() -> T) -> Option<&mut T> {
        let index = Some(id.0 as usize).filter(|&index| index < MAX_TOPICS)?;
        self.pages.resize_with(self.pages.len().max(index / PAGE + 1), || None);
        self.page_count += usize::from(self.pages[index / PAGE].is_none());
        let page = self.pages[index / PAGE].get_or_insert_default();
        Some(page[index % PAGE].get_or_insert_with(|| new().into()))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.pages.iter().flatten().flat_map(|page| page.iter().filter_map(Option::as_deref))
    }

    /// In order of id.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (TopicId, &mut T)> {
        self.pages.iter_mut().enumerate().flat_map(|(number, page)| {
            let slots =
                ((number * PAGE) as u32..).zip(page.iter_mut().flat_map(|it| it.iter_mut()));
            slots.filter_map(|(id, slot)| Some((TopicId(id), slot.as_deref_mut()?)))
        })
    }

    /// Removes the value if `is_done` says so, and frees its page if that is then empty.
    pub fn remove_if(&mut self, id: TopicId, is_done: impl FnOnce(&mut T) -> bool) {
        let index = id.0 as usize;
        let Some(slot) = self.pages.get_mut(index / PAGE) else { return };
        let emptied = slot.take_if(|page| {
            page[index % PAGE].take_if(|value| is_done(value));
            page.iter().all(Option::is_none)
        });
        self.page_count -= usize::from(emptied.is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scattered_ids_are_found_in_order_and_an_impossible_one_takes_no_room() {
        let mut table = ByTopic::new();
        assert!(table.get_or_insert(TopicId(u32::MAX), || 0).is_none() && table.pages.is_empty());
        for id in [70_000, 31, 32, 0, 31] {
            *table.get_or_insert(TopicId(id), || id).unwrap() += 1;
        }
        for id in [0, 1, 31, 80_000] {
            table.remove_if(TopicId(id), |value| *value == 1);
        }
        let found: Vec<_> = table.iter_mut().map(|(id, value)| (id.0, *value)).collect();
        assert_eq!(found, [(31, 33), (32, 33), (70_000, 70_001)]);
        assert_eq!(
            [0, 32, 33, 80_000].map(|id| table.get(TopicId(id))),
            [None, Some(&33), None, None]
        );
    }
}
