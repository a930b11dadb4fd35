//! The topics that are watched, and which of them a revision gives a new view.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::layout::Key;
use crate::mirror::Mirror;
use crate::observer::Observer;

#[derive(Debug, Default)]
struct TopicWatch {
    watchers: usize,
    /// The watch has had its first view.
    has_begun: bool,
    /// Revisions have been skipped since the watch's last view.
    after_gap: bool,
}

impl TopicWatch {
    fn emit_view(&mut self, topic: &Arc<str>, mirror: &Mirror, observer: &dyn Observer) {
        if let Some(view) = mirror.view(topic) {
            self.has_begun = true;
            observer.view(&view, std::mem::take(&mut self.after_gap));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct TopicWatches(BTreeMap<Arc<str>, TopicWatch>);

impl TopicWatches {
    pub fn add(&mut self, topic: &str, mirror: &Mirror, observer: &dyn Observer) {
        let topic = Arc::<str>::from(topic);
        let watch = self.0.entry(topic.clone()).or_default();
        watch.watchers += 1;
        if watch.has_begun || mirror.is_consistent() {
            watch.emit_view(&topic, mirror, observer);
        }
    }

    pub fn remove(&mut self, topic: &str) {
        let Some(watch) = self.0.get_mut(topic) else { return };
        watch.watchers -= 1;
        if watch.watchers == 0 {
            self.0.remove(topic);
        }
    }

    pub fn on_load(&mut self, mirror: &Mirror, observer: &dyn Observer) {
        self.0.values_mut().for_each(|watch| watch.after_gap = true);
        self.on_revision(&[Key::Floor], mirror, observer);
    }

    /// The mirror's latest revision changed these keys.
    pub fn on_revision(&mut self, keys: &[Key], mirror: &Mirror, observer: &dyn Observer) {
        let registration = |key: &Key| match *key {
            Key::Page(registration, _) | Key::Left(registration) => Some(registration),
            Key::Floor | Key::Head(_) => None,
        };
        let touched: BTreeSet<_> = keys.iter().filter_map(registration).collect();
        let touched: Vec<_> = touched.iter().filter_map(|id| mirror.records.get(id)).collect();
        let (has_new_floor, mut is_consistent) = (keys.contains(&Key::Floor), None);
        for (topic, watch) in &mut self.0 {
            let is_due = if watch.has_begun {
                has_new_floor || touched.iter().any(|r| r.roles_in(topic).1 == mirror.revision)
            } else {
                *is_consistent.get_or_insert_with(|| mirror.is_consistent())
            };
            if is_due {
                watch.emit_view(topic, mirror, observer);
            }
        }
    }
}
