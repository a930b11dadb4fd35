//! The numbering of views, over a model of etcd's store. The tests against a real etcd are those of
//! the command.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use fanwire_proto::wire::{ListedNode, Roles};
use fanwire_proto::{Keys, Members, NodeId, Notice, Rng, SubscriptionId, TopicView, matches};
use fanwire_sys::lock;

use crate::desired::{ChangeTracker, DesiredState};
use crate::layout::{Key, KeyLayout, Registration};
use crate::mirror::Mirror;
use crate::observer::Observer;
use crate::plan::{self, TxnPlanner};
use crate::record::NodeAddresses;
use crate::record::Role;
use crate::shared::MirrorState;
use crate::txn::{Condition, KeyValue, Revision, Txn, TxnWrite};

const TOPICS: [&str; 4] = ["a.x", "a.y", "b.x", "quiet"];
const PATTERNS: [&str; 5] = ["a.x", "a.*", "*.x", "b.**", "a.y"];

#[derive(Debug, Default)]
struct SeenViews(Mutex<BTreeMap<Arc<str>, Vec<TopicView>>>);

impl Observer for SeenViews {
    fn view(&self, view: &TopicView, _: bool) {
        lock(&self.0).entry(view.topic.clone()).or_default().push(view.clone());
    }
    fn nodes(&self, _: Vec<ListedNode>) {}
    fn report(&self, _: Notice) {}
}

/// A store, and one node that has watched it from the start.
struct ModelStore {
    layout: KeyLayout,
    keys: BTreeMap<String, KeyValue>,
    revision: Revision,
    watcher: MirrorState,
    seen: SeenViews,
}

#[derive(Default)]
struct ModelNode {
    id: Registration,
    tracker: ChangeTracker,
    desired: DesiredState,
}

impl ModelNode {
    fn node(&self) -> NodeId {
        NodeId::from(self.id as u64)
    }

    fn change_desired(&mut self, change: impl FnOnce(&mut ChangeTracker)) {
        change(&mut self.tracker);
        self.desired.apply(self.tracker.take());
    }

    fn roles(&self, topic: &str) -> Roles {
        let has =
            |role| self.desired.names.iter().any(|(r, name)| *r == role && matches(name, topic));
        Roles { publishes: has(Role::Publishes), subscribes: has(Role::Subscribes) }
    }
}

impl ModelStore {
    fn new(keys: Option<Keys>) -> Self {
        let (layout, seen, mut watcher) =
            (KeyLayout::new(7, keys), SeenViews::default(), MirrorState::default());
        TOPICS.iter().for_each(|topic| watcher.watches.add(topic, &watcher.mirror, &seen));
        let mut store = Self { layout, keys: BTreeMap::new(), revision: 1, watcher, seen };
        store.commit(&plan::create_domain(&store.layout, 1));
        store
    }

    fn planner(&self) -> TxnPlanner<'_> {
        TxnPlanner::new(&self.layout, &self.watcher.mirror).unwrap()
    }

    fn commit(&mut self, txn: &Txn) {
        assert!(txn.conditions.len().max(txn.writes.len()) <= 128, "over etcd's limit");
        assert!(txn.to_json().to_string().len() < 1 << 20, "too near etcd's limit");
        for condition in &txn.conditions {
            let Condition::At(key, at) = condition else { unreachable!() };
            assert_eq!(self.keys.get(key).map_or(0, |pair| pair.revision), *at, "{key}");
        }
        self.revision += 1;
        let (revision, mut changes) = (self.revision, Vec::new());
        for write in txn.writes.iter().cloned() {
            let change = |key: &str| KeyValue { key: key.into(), revision, ..KeyValue::default() };
            match write {
                TxnWrite::Put { key, value, lease } => {
                    changes.push(KeyValue { value: Some(value), lease, ..change(&key) });
                    self.keys.insert(key, changes.last().unwrap().clone());
                }
                TxnWrite::Delete(prefix) | TxnWrite::DeleteUnder(prefix) => {
                    let gone = self.keys.extract_if(.., |key, _| key.starts_with(&prefix));
                    changes.extend(gone.map(|(key, _)| change(&key)));
                }
            }
        }
        self.watcher.advance(&changes, &self.layout, &self.seen);
    }

    fn load(&self, layout: &KeyLayout) -> Mirror {
        let mut mirror = Mirror::default();
        for pair in self.keys.values() {
            mirror.apply(pair, layout);
        }
        mirror
    }

    fn last_view(&self, topic: &str) -> TopicView {
        lock(&self.seen.0)[topic].last().unwrap().clone()
    }

    /// Commits a transaction, and checks that a node that loads the keys agrees with the watcher.
    fn step(&mut self, txn: Option<Txn>) -> bool {
        let Some(txn) = txn else { return false };
        self.commit(&txn);
        let loaded = self.load(&self.layout);
        assert_eq!(loaded.bytes, self.watcher.mirror.bytes);
        for topic in TOPICS {
            assert_eq!(loaded.view(&topic.into()), Some(self.last_view(topic)));
        }
        true
    }

    fn join(&mut self, id: Registration) -> ModelNode {
        let member = ModelNode { id, ..ModelNode::default() };
        let address = "10.0.0.1:1".parse().unwrap();
        let node = NodeAddresses { id: member.node(), address, redundant: None };
        self.step(self.planner().register(id, node).unwrap());
        member
    }

    fn next_write(&self, member: &ModelNode) -> Option<Txn> {
        self.planner().update_record(member.id, member.node(), &member.desired).unwrap()
    }

    fn update_record(&mut self, member: &ModelNode) {
        while self.step(self.next_write(member)) {}
    }

    fn delete(&mut self, key: Key) {
        self.commit(&Txn {
            writes: vec![TxnWrite::Delete(self.layout.name(key))],
            ..Txn::default()
        });
    }

    fn run_maintenance(&mut self) {
        while self.step(self.planner().maintenance()) {}
    }
}

#[test]
fn a_node_that_loads_at_any_revision_has_the_view_and_the_number_of_one_that_watched() {
    let (mut store, mut rng) = (ModelStore::new(None), Rng::new(1));
    let mut draw = |below: usize| (rng.next_u64() % below as u64) as usize;
    let mut members: Vec<_> = (1..=4).map(|id| store.join(id)).collect();
    let (mut held, mut floors) = (vec![Vec::new(); 4], BTreeSet::new());
    for round in 5..1500 {
        let index = draw(4);
        let (member, held) = (&mut members[index], &mut held[index]);
        match draw(10) {
            0 => member.change_desired(|changes| changes.publish(TOPICS[draw(3)])),
            1..=4 => {
                held.push(SubscriptionId(round));
                member.change_desired(|w| {
                    w.add_patterns(SubscriptionId(round), &[PATTERNS[draw(5)], PATTERNS[draw(5)]])
                });
            }
            5..=7 if !held.is_empty() => {
                member.change_desired(|changes| {
                    changes.unsubscribe(held.swap_remove(draw(held.len())))
                });
            }
            way => {
                match way % 2 {
                    0 => store.delete(Key::Head(member.id)),
                    _ => assert!(store.step(Some(store.planner().leave(member.id)))),
                }
                (*member, *held) = (store.join(round as i64), Vec::new());
            }
        }
        store.update_record(member);
        store.run_maintenance();
        floors.insert(store.watcher.mirror.floor_revision());
        for topic in TOPICS {
            let mut expected = Members::default();
            for member in &members {
                expected.set(member.node(), member.roles(topic));
            }
            assert_eq!(store.last_view(topic).members, expected);
        }
    }
    assert!(floors.len() > 1 && store.watcher.mirror.records.len() <= 4 + 256);
    for views in lock(&store.seen.0).values() {
        for pair in views.windows(2) {
            assert!(pair[0].number < pair[1].number);
            assert!(pair[0].members != pair[1].members || floors.contains(&pair[1].number));
        }
    }
}

#[test]
fn a_record_stays_small_however_many_subscriptions_come_and_go() {
    let mut store = ModelStore::new(None);
    let mut member = store.join(1);
    member.change_desired(|changes| changes.add_patterns(SubscriptionId(0), &["a.*"]));
    for round in 1..60 {
        let names: Vec<_> = (0..100).map(|n| format!("reply.{round}.{n}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        member.change_desired(|changes| changes.add_patterns(SubscriptionId(round), &names));
        store.update_record(&member);
        member.change_desired(|changes| changes.unsubscribe(SubscriptionId(round)));
        store.update_record(&member);
        assert!(store.watcher.mirror.records[&1].entries().count() < 2500);
    }
    assert_eq!(store.last_view("a.x").members.subscribers, [member.node()]);
}

#[test]
fn the_longest_names_keep_within_the_limits_of_a_request() {
    let mut store = ModelStore::new(Some(Keys::new(&[1; 32], None)));
    let mut member = store.join(1);
    member.change_desired(|w| {
        (0..2000).for_each(|n| w.publish(&format!("{n:04}{}", "\"".repeat(251))))
    });
    while let Some(txn) = store.next_write(&member) {
        store.commit(&txn);
    }
    assert_eq!(store.watcher.mirror.records[&1].entries().count(), 2000);
}

#[test]
fn a_page_that_is_deleted_by_hand_is_written_again() {
    let mut store = ModelStore::new(None);
    let mut member = store.join(1);
    member.change_desired(|changes| changes.publish("a.x"));
    store.update_record(&member);
    let before = store.last_view("a.x");
    store.delete(Key::Page(1, 0));
    store.run_maintenance();
    assert_eq!(store.last_view("a.x").members, Members::default());
    store.update_record(&member);
    let after = store.last_view("a.x");
    assert!(after.number > before.number && after.members == before.members);
}

#[test]
fn an_encrypted_page_counts_only_with_its_key_and_under_its_own_name() {
    let (old, new) = ([1; 32], [2; 32]);
    let mut store = ModelStore::new(Some(Keys::new(&old, None)));
    let mut member = store.join(1);
    member.change_desired(|changes| changes.publish("a.x"));
    store.update_record(&member);
    let publishers = |store: &ModelStore, keys| {
        let mirror = store.load(&KeyLayout::new(7, keys));
        (mirror.view(&"a.x".into()).unwrap().members.publishers.len(), mirror.refused.is_some())
    };
    assert_eq!(publishers(&store, Some(Keys::new(&new, Some(&old)))), (1, false));
    assert_eq!(publishers(&store, Some(Keys::new(&new, None))), (0, true));
    assert_eq!(publishers(&store, None), (0, true));

    // A node that cannot read a departed node's record does not know which view numbers that record
    // set.
    store.step(Some(store.planner().leave(1)));
    assert!(store.watcher.mirror.is_consistent());
    assert!(!store.load(&KeyLayout::new(7, Some(Keys::new(&new, None)))).is_consistent());

    let mut copy = Txn::default();
    let value = store.keys[&store.layout.name(Key::Page(1, 0))].value.clone().unwrap();
    copy.put(store.layout.name(Key::Page(2, 0)), 0, value, 1);
    store.commit(&copy);
    assert_eq!(publishers(&store, Some(Keys::new(&old, None))), (0, true));
}
