//! Views of topics where there is no etcd: a node asks its peers for their roles in the topics that
//! its application watches, and answers the peers that ask (wire format, "Views").

mod query;
mod view;
mod watcher;

use std::net::SocketAddr;

pub use self::view::{Members, TopicView};
use self::watcher::TopicMembership;
use super::Discovery;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::transport::{Route, TxContext};
use crate::wire::{Answer, Inquiry, List, Packet, Roles};

/// Answers that wait for the next duty cycle. An inquiry beyond this is dropped, and comes again.
const MAX_ANSWERS: usize = 64;

/// Each `own_roles` argument gives this node's roles in a topic.
#[derive(Debug, Default)]
pub(crate) struct Views {
    /// `None` while the application watches nothing.
    watcher: Option<Box<TopicMembership>>,
    answers: Vec<(SocketAddr, u64, Vec<Roles>)>,
}

impl Views {
    /// Returns the present view, if the topic was watched already and has one.
    pub fn watch(
        &mut self,
        now: Time,
        topic: &str,
        own_roles: Roles,
        discovery: &mut Discovery,
    ) -> Option<TopicView> {
        let watcher = self.watcher.get_or_insert_with(|| {
            discovery.solicit();
            Box::new(TopicMembership::new(now, discovery.own.source))
        });
        watcher.watch(now, topic, own_roles)
    }

    pub fn unwatch(&mut self, topic: &str) {
        self.watcher.iter_mut().for_each(|watcher| watcher.unwatch(topic));
        self.watcher.take_if(|watcher| watcher.is_empty());
    }

    #[inline]
    pub fn next_view(&mut self) -> Option<TopicView> {
        self.watcher.as_mut()?.next_view()
    }

    #[cold]
    pub fn on_inquiry(
        &mut self,
        from: SocketAddr,
        inquiry: &Inquiry,
        own_roles: impl Fn(&str) -> Roles,
    ) {
        if self.answers.len() < MAX_ANSWERS {
            let roles = inquiry.topics.iter().map(|name| own_roles(name.0)).collect();
            self.answers.push((from, inquiry.serial, roles));
        }
    }

    #[cold]
    pub fn on_answer(&mut self, node: NodeId, answer: &Answer<'_>) {
        self.watcher.iter_mut().for_each(|watcher| watcher.on_answer(node, answer));
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.watcher.is_none() && self.answers.is_empty()
    }

    /// Sends the answers and inquiries that are due, and returns when to run next.
    #[cold]
    pub fn run(
        &mut self,
        now: Time,
        discovery: &Discovery,
        own_roles: impl Fn(&str) -> Roles,
        tx: &mut TxContext<'_>,
    ) -> Time {
        let mut buffer = Vec::new();
        for (to, serial, roles) in self.answers.drain(..) {
            let answer = Answer { serial, roles: List::of(roles, &mut buffer) };
            tx.send(Route::Unicast(to), &Packet::Answer(answer));
        }
        let Some(watcher) = &mut self.watcher else { return Time::NEVER };
        watcher.run(now, discovery, own_roles, tx);
        watcher.deadline()
    }
}
