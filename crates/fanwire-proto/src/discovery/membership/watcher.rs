//! Finds who publishes and who subscribes to the topics that the application watches, by asking
//! each node whose beacon shows a new version (wire format, "Views").

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::query::MembershipQuery;
use super::view::{Members, TopicView, WatchId, WatchedTopic};
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::discovery::Discovery;
use crate::transport::TxContext;
use crate::wire::{Answer, Roles};

/// How long the nodes get to announce themselves before the first view.
const LISTEN: Duration = Duration::from_millis(50);

/// How much longer a first view waits for a node that is known but does not answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct TopicMembership {
    own_id: NodeId,
    topics: BTreeMap<WatchId, WatchedTopic>,
    ids: BTreeMap<Arc<str>, WatchId>,
    next_id: WatchId,
    /// Topics from this id on have had no view yet.
    first_without_view: WatchId,
    changed: BTreeSet<WatchId>,
    queries: BTreeMap<NodeId, MembershipQuery>,
    /// The peer table's count of changes, and this node's version, when they were last looked at.
    seen: Option<(u64, u64)>,
    listens_until: Time,
    due: Time,
}

impl TopicMembership {
    pub fn new(now: Time, own_id: NodeId) -> Self {
        Self {
            own_id,
            topics: BTreeMap::new(),
            ids: BTreeMap::new(),
            next_id: 0,
            first_without_view: 0,
            changed: BTreeSet::new(),
            queries: BTreeMap::new(),
            seen: None,
            listens_until: now + LISTEN,
            due: Time::ZERO,
        }
    }

    /// Returns the present view, if the topic has one.
    pub fn watch(&mut self, now: Time, topic: &str, own: Roles) -> Option<TopicView> {
        if let Some(watched) = self.ids.get(topic).and_then(|id| self.topics.get_mut(id)) {
            watched.watchers += 1;
            return watched.shown.clone();
        }
        let (name, mut members) = (Arc::<str>::from(topic), Members::default());
        members.set(self.own_id, own);
        self.ids.insert(name.clone(), self.next_id);
        let watched = WatchedTopic { name, watchers: 1, since: now, members, shown: None };
        self.topics.insert(self.next_id, watched);
        (self.next_id, self.due) = (self.next_id + 1, Time::ZERO);
        None
    }

    pub fn unwatch(&mut self, topic: &str) {
        let Some(&id) = self.ids.get(topic) else { return };
        let Some(watched) = self.topics.get_mut(&id) else { return };
        watched.watchers -= 1;
        if watched.watchers == 0 {
            self.topics.remove(&id);
            self.ids.remove(topic);
            self.changed.remove(&id);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn on_answer(&mut self, node: NodeId, answer: &Answer<'_>) {
        let Some(query) = self.queries.get_mut(&node) else { return };
        for (id, roles) in query.on_answer(answer) {
            if self.topics.get_mut(&id).is_some_and(|topic| topic.members.set(node, roles)) {
                self.changed.insert(id);
            }
        }
        self.due = Time::ZERO;
    }

    /// `own` gives this node's roles in a topic.
    pub fn run(
        &mut self,
        now: Time,
        discovery: &Discovery,
        own: impl Fn(&str) -> Roles,
        tx: &mut TxContext<'_>,
    ) {
        let latest = (discovery.peers.changes, discovery.beacons.advertisement().version);
        let seen = self.seen.replace(latest);
        if seen == Some(latest) && now < self.due {
            return;
        }
        if seen.is_none_or(|(changes, _)| changes != latest.0) {
            self.follow(discovery);
        }
        if seen.is_none_or(|(_, version)| version != latest.1) {
            self.assign(self.own_id, own);
        }
        self.due = Time::NEVER;
        for query in self.queries.values_mut() {
            self.due = self.due.min(query.ask(now, &self.topics, tx));
        }
        self.start_views(now, self.listens_until.max(discovery.bootstrap.search.until));
    }

    fn assign(&mut self, node: NodeId, roles: impl Fn(&str) -> Roles) {
        for (&id, topic) in &mut self.topics {
            if topic.members.set(node, roles(&topic.name)) {
                self.changed.insert(id);
            }
        }
    }

    /// A node at version 0 has never published or subscribed, and is not asked.
    fn follow(&mut self, discovery: &Discovery) {
        let mut gone = std::mem::take(&mut self.queries);
        for peer in discovery.peers.in_domain().filter(|peer| peer.version > 0) {
            let mut query = gone.remove(&peer.id).unwrap_or_else(|| MembershipQuery::new(peer));
            query.follow(peer);
            self.queries.insert(peer.id, query);
        }
        gone.into_keys().for_each(|node| self.assign(node, |_| Roles::default()));
    }

    /// A topic's first view waits until every known node has answered for it.
    fn start_views(&mut self, now: Time, listens_until: Time) {
        let answered = self.queries.values().map(MembershipQuery::answered).min();
        for (&id, topic) in self.topics.range(self.first_without_view..) {
            let is_answered = answered.is_none_or(|answered| id < answered);
            let opens = listens_until.max(topic.since + ANSWER_TIMEOUT * u32::from(!is_answered));
            if now < opens {
                self.due = self.due.min(opens);
                return;
            }
            self.first_without_view = id + 1;
            self.changed.insert(id);
        }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn next_view(&mut self) -> Option<TopicView> {
        while self.changed.first().is_some_and(|&id| id < self.first_without_view) {
            let topic = self.topics.get_mut(&self.changed.pop_first()?)?;
            if topic.shown.as_ref().is_none_or(|shown| shown.members != topic.members) {
                let number = topic.shown.as_ref().map_or(0, |shown| shown.number) + 1;
                let (name, members) = (topic.name.clone(), topic.members.clone());
                return Some(
                    topic.shown.insert(TopicView { topic: name, number, members }).clone(),
                );
            }
        }
        None
    }
}
