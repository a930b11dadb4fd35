//! Finds who publishes and who subscribes to the topics that the application watches, by asking
//! each node whose beacon shows a new version (wire format, "Views").

mod query;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::query::MembershipQuery;
use super::Discovery;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::transport::TxContext;
use crate::wire::{Answer, Roles};

/// How long the nodes get to announce themselves before the first view.
const LISTEN: Duration = Duration::from_millis(50);

/// How much longer a first view waits for a node that is known but does not answer.
const PATIENCE: Duration = Duration::from_secs(1);

/// The nodes in a view, each list in order of id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Members {
    pub publishers: Vec<NodeId>,
    pub subscribers: Vec<NodeId>,
}

impl Members {
    /// Returns whether that is a change.
    pub fn set(&mut self, node: NodeId, roles: Roles) -> bool {
        let place = |list: &mut Vec<NodeId>, belongs| match (list.binary_search(&node), belongs) {
            (Err(at), true) => {
                list.insert(at, node);
                true
            }
            (Ok(at), false) => {
                list.remove(at);
                true
            }
            _ => false,
        };
        place(&mut self.publishers, roles.publishes)
            | place(&mut self.subscribers, roles.subscribes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicView {
    pub topic: Arc<str>,
    pub number: u64,
    pub members: Members,
}

/// Topics are numbered as they come, so one number says how far a node has answered.
type Key = u64;

#[derive(Debug)]
struct Watched {
    name: Arc<str>,
    watchers: usize,
    since: Time,
    members: Members,
    shown: Option<TopicView>,
}

#[derive(Debug)]
pub(crate) struct TopicMembership {
    own_id: NodeId,
    topics: BTreeMap<Key, Watched>,
    keys: BTreeMap<Arc<str>, Key>,
    next_key: Key,
    /// Topics from this one on have had no view yet.
    unopened: Key,
    changed: BTreeSet<Key>,
    respondents: BTreeMap<NodeId, MembershipQuery>,
    /// The directory's count of changes, and this node's version, when they were last looked at.
    seen: Option<(u64, u64)>,
    listens_until: Time,
    due: Time,
}

impl TopicMembership {
    pub fn new(now: Time, own_id: NodeId) -> Self {
        Self {
            own_id,
            topics: BTreeMap::new(),
            keys: BTreeMap::new(),
            next_key: 0,
            unopened: 0,
            changed: BTreeSet::new(),
            respondents: BTreeMap::new(),
            seen: None,
            listens_until: now + LISTEN,
            due: Time::ZERO,
        }
    }

    /// Returns the present view, if the topic has one.
    pub fn watch(&mut self, now: Time, topic: &str, own: Roles) -> Option<TopicView> {
        if let Some(watched) = self.keys.get(topic).and_then(|key| self.topics.get_mut(key)) {
            watched.watchers += 1;
            return watched.shown.clone();
        }
        let (name, mut members) = (Arc::<str>::from(topic), Members::default());
        members.set(self.own_id, own);
        self.keys.insert(name.clone(), self.next_key);
        let watched = Watched { name, watchers: 1, since: now, members, shown: None };
        self.topics.insert(self.next_key, watched);
        (self.next_key, self.due) = (self.next_key + 1, Time::ZERO);
        None
    }

    pub fn unwatch(&mut self, topic: &str) {
        let Some(&key) = self.keys.get(topic) else { return };
        let Some(watched) = self.topics.get_mut(&key) else { return };
        watched.watchers -= 1;
        if watched.watchers == 0 {
            self.topics.remove(&key);
            self.keys.remove(topic);
            self.changed.remove(&key);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    pub fn on_answer(&mut self, node: NodeId, answer: &Answer<'_>) {
        let Some(respondent) = self.respondents.get_mut(&node) else { return };
        for (key, roles) in respondent.on_answer(answer) {
            if self.topics.get_mut(&key).is_some_and(|topic| topic.members.set(node, roles)) {
                self.changed.insert(key);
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
        let latest = (discovery.changes(), discovery.version());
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
        for respondent in self.respondents.values_mut() {
            self.due = self.due.min(respondent.ask(now, &self.topics, tx));
        }
        self.open_topics(now, self.listens_until.max(discovery.searches_until()));
    }

    fn assign(&mut self, node: NodeId, roles: impl Fn(&str) -> Roles) {
        for (&key, topic) in &mut self.topics {
            if topic.members.set(node, roles(&topic.name)) {
                self.changed.insert(key);
            }
        }
    }

    /// A node at version 0 has never published or subscribed, and is not asked.
    fn follow(&mut self, discovery: &Discovery) {
        let mut gone = std::mem::take(&mut self.respondents);
        for peer in discovery.company().filter(|peer| peer.version > 0) {
            let mut respondent =
                gone.remove(&peer.id).unwrap_or_else(|| MembershipQuery::new(peer));
            respondent.follow(peer);
            self.respondents.insert(peer.id, respondent);
        }
        gone.into_keys().for_each(|node| self.assign(node, |_| Roles::default()));
    }

    /// A topic's first view waits until every known node has answered for it.
    fn open_topics(&mut self, now: Time, listens_until: Time) {
        let answered = self.respondents.values().map(MembershipQuery::answered).min();
        for (&key, topic) in self.topics.range(self.unopened..) {
            let is_whole = answered.is_none_or(|answered| key < answered);
            let opens = listens_until.max(topic.since + PATIENCE * u32::from(!is_whole));
            if now < opens {
                self.due = self.due.min(opens);
                return;
            }
            self.unopened = key + 1;
            self.changed.insert(key);
        }
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn next_view(&mut self) -> Option<TopicView> {
        while self.changed.first().is_some_and(|&key| key < self.unopened) {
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
