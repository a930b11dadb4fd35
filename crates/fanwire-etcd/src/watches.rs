//! The topics that are watched, and which of them a revision gives a new view.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::Listener;
use crate::layout::Key;
use crate::mirror::Mirror;

#[derive(Debug, Default)]
struct Watch {
    watchers: usize,
    /// It has had its first view.
    has_begun: bool,
    /// Revisions have been skipped since its last.
    after_gap: bool,
}

impl Watch {
    fn show(&mut self, topic: &Arc<str>, mirror: &Mirror, listener: &dyn Listener) {
        if let Some(view) = mirror.view(topic) {
            self.has_begun = true;
            listener.view(&view, std::mem::take(&mut self.after_gap));
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Watches(BTreeMap<Arc<str>, Watch>);

impl Watches {
    pub fn add(&mut self, topic: &str, mirror: &Mirror, listener: &dyn Listener) {
        let topic = Arc::<str>::from(topic);
        let watch = self.0.entry(topic.clone()).or_default();
        watch.watchers += 1;
        if watch.has_begun || mirror.is_settled() {
            watch.show(&topic, mirror, listener);
        }
    }

    pub fn remove(&mut self, topic: &str) {
        let Some(watch) = self.0.get_mut(topic) else { return };
        watch.watchers -= 1;
        if watch.watchers == 0 {
            self.0.remove(topic);
        }
    }

    pub fn on_load(&mut self, mirror: &Mirror, listener: &dyn Listener) {
        self.0.values_mut().for_each(|watch| watch.after_gap = true);
        self.on_revision(&[Key::Floor], mirror, listener);
    }

    /// The mirror's latest revision changed these keys.
    pub fn on_revision(&mut self, keys: &[Key], mirror: &Mirror, listener: &dyn Listener) {
        let registration = |key: &Key| match *key {
            Key::Page(registration, _) | Key::Left(registration) => Some(registration),
            Key::Floor | Key::Head(_) => None,
        };
        let touched: BTreeSet<_> = keys.iter().filter_map(registration).collect();
        let touched: Vec<_> = touched.iter().filter_map(|id| mirror.records.get(id)).collect();
        let (has_new_floor, mut is_settled) = (keys.contains(&Key::Floor), None);
        for (topic, watch) in &mut self.0 {
            let is_due = if watch.has_begun {
                has_new_floor || touched.iter().any(|r| r.standing(topic).1 == mirror.revision)
            } else {
                *is_settled.get_or_insert_with(|| mirror.is_settled())
            };
            if is_due {
                watch.show(topic, mirror, listener);
            }
        }
    }
}
