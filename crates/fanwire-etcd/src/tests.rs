//! The numbering of views, over a model of etcd's store. The tests against a real etcd are those of
//! the command.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use fanwire_proto::wire::Roles;
use fanwire_proto::{Members, NodeId, Rng, Version, matches};

use super::*;
use crate::layout::{Key, Layout, Registration};
use crate::mirror::Mirror;
use crate::plan::{self, Planner};
use crate::record::Role;
use crate::shared::State;
use crate::txn::{Change, Condition, Revision, Txn, Write};
use crate::wishes::{Wanted, Wishes};

const TOPICS: [&str; 4] = ["a.x", "a.y", "b.x", "quiet"];
const PATTERNS: [&str; 5] = ["a.x", "a.*", "*.x", "b.**", "a.y"];

#[derive(Debug, Default)]
struct Seen(Mutex<BTreeMap<Arc<str>, Vec<TopicView>>>);

impl Listener for Seen {
    fn view(&self, view: &TopicView, _: bool) {
        lock(&self.0).entry(view.topic.clone()).or_default().push(view.clone());
    }
    fn nodes(&self, _: Vec<ListedNode>) {}
    fn report(&self, _: Report) {}
}

/// A store, and one node that has watched it from the start.
struct World {
    layout: Layout,
    keys: BTreeMap<String, Change>,
    revision: Revision,
    watcher: State,
    seen: Seen,
}

#[derive(Default)]
struct Member {
    id: Registration,
    wanted: Wanted,
}

impl Member {
    fn node(&self) -> NodeId {
        NodeId::from(self.id as u64)
    }

    fn wish(&mut self, change: impl FnOnce(&mut Wishes)) {
        let mut wishes = Wishes::default();
        change(&mut wishes);
        self.wanted.take(wishes);
    }

    fn roles(&self, topic: &str) -> Roles {
        let has =
            |role| self.wanted.names.keys().any(|(r, name)| *r == role && matches(name, topic));
        Roles { publishes: has(Role::Publishes), subscribes: has(Role::Subscribes) }
    }
}

impl World {
    fn new(keys: Option<Keys>) -> Self {
        let (layout, seen, mut watcher) = (Layout::new(7, keys), Seen::default(), State::default());
        TOPICS.iter().for_each(|topic| watcher.watches.add(topic, &watcher.mirror, &seen));
        let mut world = Self { layout, keys: BTreeMap::new(), revision: 1, watcher, seen };
        world.commit(&plan::found(&world.layout, 1));
        world
    }

    fn planner(&self) -> Planner<'_> {
        Planner::new(&self.layout, &self.watcher.mirror).unwrap()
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
            let change = |key: &str| Change { key: key.into(), revision, ..Change::default() };
            match write {
                Write::Put { key, value, lease } => {
                    changes.push(Change { value: Some(value), lease, ..change(&key) });
                    self.keys.insert(key, changes.last().unwrap().clone());
                }
                Write::Delete(prefix) | Write::DeleteUnder(prefix) => {
                    let gone = self.keys.extract_if(.., |key, _| key.starts_with(&prefix));
                    changes.extend(gone.map(|(key, _)| change(&key)));
                }
            }
        }
        self.watcher.advance(&changes, &self.layout, &self.seen);
    }

    fn load(&self, layout: &Layout) -> Mirror {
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

    fn join(&mut self, id: Registration) -> Member {
        let member = Member { id, ..Member::default() };
        let address = "10.0.0.1:1".parse().unwrap();
        let node = Contact { id: member.node(), address, redundant: None };
        self.step(self.planner().register(id, node).unwrap());
        member
    }

    fn next_write(&self, member: &Member) -> Option<Txn> {
        self.planner().describe(member.id, member.node(), &member.wanted).unwrap()
    }

    fn describe(&mut self, member: &Member) {
        while self.step(self.next_write(member)) {}
    }

    fn delete(&mut self, key: Key) {
        self.commit(&Txn { writes: vec![Write::Delete(self.layout.name(key))], ..Txn::default() });
    }

    fn do_chores(&mut self) {
        while self.step(self.planner().chore()) {}
    }
}

#[test]
fn a_node_that_loads_at_any_revision_has_the_view_and_the_number_of_one_that_watched() {
    let (mut world, mut rng) = (World::new(None), Rng::new(1));
    let mut draw = |below: usize| (rng.next_u64() % below as u64) as usize;
    let mut members: Vec<_> = (1..=4).map(|id| world.join(id)).collect();
    let (mut held, mut floors) = (vec![Vec::new(); 4], BTreeSet::new());
    for turn in 5..1500 {
        let index = draw(4);
        let (member, held) = (&mut members[index], &mut held[index]);
        match draw(10) {
            0 => member.wish(|wishes| wishes.publish(TOPICS[draw(3)])),
            1..=4 => {
                held.push(Version(turn));
                member
                    .wish(|w| w.subscribe(Version(turn), &[PATTERNS[draw(5)], PATTERNS[draw(5)]]));
            }
            5..=7 if !held.is_empty() => {
                member.wish(|wishes| wishes.unsubscribe(held.swap_remove(draw(held.len()))));
            }
            way => {
                match way % 2 {
                    0 => world.delete(Key::Head(member.id)),
                    _ => assert!(world.step(Some(world.planner().leave(member.id)))),
                }
                (*member, *held) = (world.join(turn as i64), Vec::new());
            }
        }
        world.describe(member);
        world.do_chores();
        floors.insert(world.watcher.mirror.floor_revision());
        for topic in TOPICS {
            let mut expected = Members::default();
            for member in &members {
                expected.set(member.node(), member.roles(topic));
            }
            assert_eq!(world.last_view(topic).members, expected);
        }
    }
    assert!(floors.len() > 1 && world.watcher.mirror.records.len() <= 4 + 256);
    for views in lock(&world.seen.0).values() {
        for pair in views.windows(2) {
            assert!(pair[0].number < pair[1].number);
            assert!(pair[0].members != pair[1].members || floors.contains(&pair[1].number));
        }
    }
}

#[test]
fn a_record_stays_small_however_many_subscriptions_come_and_go() {
    let mut world = World::new(None);
    let mut member = world.join(1);
    member.wish(|wishes| wishes.subscribe(Version(0), &["a.*"]));
    for round in 1..60 {
        let names: Vec<_> = (0..100).map(|n| format!("reply.{round}.{n}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        member.wish(|wishes| wishes.subscribe(Version(round), &names));
        world.describe(&member);
        member.wish(|wishes| wishes.unsubscribe(Version(round)));
        world.describe(&member);
        assert!(world.watcher.mirror.records[&1].entries().count() < 2500);
    }
    assert_eq!(world.last_view("a.x").members.subscribers, [member.node()]);
}

#[test]
fn the_longest_names_keep_within_the_limits_of_a_request() {
    let mut world = World::new(Some(Keys::new(&[1; 32], None)));
    let mut member = world.join(1);
    member.wish(|w| (0..2000).for_each(|n| w.publish(&format!("{n:04}{}", "\"".repeat(251)))));
    while let Some(txn) = world.next_write(&member) {
        world.commit(&txn);
    }
    assert_eq!(world.watcher.mirror.records[&1].entries().count(), 2000);
}

#[test]
fn a_page_that_is_deleted_by_hand_is_written_again() {
    let mut world = World::new(None);
    let mut member = world.join(1);
    member.wish(|wishes| wishes.publish("a.x"));
    world.describe(&member);
    let before = world.last_view("a.x");
    world.delete(Key::Page(1, 0));
    world.do_chores();
    assert_eq!(world.last_view("a.x").members, Members::default());
    world.describe(&member);
    let after = world.last_view("a.x");
    assert!(after.number > before.number && after.members == before.members);
}

#[test]
fn a_sealed_page_counts_only_with_its_key_and_under_its_own_name() {
    let (old, new) = ([1; 32], [2; 32]);
    let mut world = World::new(Some(Keys::new(&old, None)));
    let mut member = world.join(1);
    member.wish(|wishes| wishes.publish("a.x"));
    world.describe(&member);
    let publishers = |world: &World, keys| {
        let mirror = world.load(&Layout::new(7, keys));
        (mirror.view(&"a.x".into()).unwrap().members.publishers.len(), mirror.refused.is_some())
    };
    assert_eq!(publishers(&world, Some(Keys::new(&new, Some(&old)))), (1, false));
    assert_eq!(publishers(&world, Some(Keys::new(&new, None))), (0, true));
    assert_eq!(publishers(&world, None), (0, true));

    // One that cannot read a departed node's record does not know which numbers it set.
    world.step(Some(world.planner().leave(1)));
    assert!(world.watcher.mirror.is_settled());
    assert!(!world.load(&Layout::new(7, Some(Keys::new(&new, None)))).is_settled());

    let mut copy = Txn::default();
    let value = world.keys[&world.layout.name(Key::Page(1, 0))].value.clone().unwrap();
    copy.put(world.layout.name(Key::Page(2, 0)), 0, value, 1);
    world.commit(&copy);
    assert_eq!(publishers(&world, Some(Keys::new(&old, None))), (0, true));
}
