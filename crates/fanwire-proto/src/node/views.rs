//! Watching the views of topics, and answering the nodes that watch.

use std::net::SocketAddr;

use super::{MAX_QUERIES, Node};
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::discovery::membership::{TopicMembership, TopicView};
use crate::session::publisher::Outbound;
use crate::session::subscriber::Inbound;
use crate::transport::{Route, TransportIo, TxContext};
use crate::wire::{Answer, Inquiry, List, Packet, Roles};

/// Exists only while there is something to do, so a node that nobody watches pays one branch.
#[derive(Debug, Default)]
pub(super) struct Views {
    census: Option<TopicMembership>,
    answers: Vec<(SocketAddr, u64, Vec<Roles>)>,
}

fn roles(outbound: &Outbound, inbound: &Inbound, topic: &str) -> Roles {
    let subscribes = inbound.interests().matching(topic).next().is_some();
    Roles { publishes: outbound.has_topic(topic), subscribes }
}

impl Node {
    /// Starts to follow a topic's views, which come from [`Node::next_view`]. Returns the present
    /// one if the topic was watched already. `topic` must pass [`check_topic`](crate::check_topic).
    pub fn watch(&mut self, now: Time, topic: &str) -> Option<TopicView> {
        let (now, id) = (self.clock.read(now), self.id());
        let census = self.views.get_or_insert_default().census.get_or_insert_with(|| {
            self.discovery.solicit();
            TopicMembership::new(now, id)
        });
        self.dirty = true;
        census.watch(now, topic, roles(&self.outbound, &self.inbound, topic))
    }

    /// Undoes one [`Node::watch`].
    pub fn unwatch(&mut self, topic: &str) {
        let Some(views) = &mut self.views else { return };
        views.census.iter_mut().for_each(|census| census.unwatch(topic));
        views.census.take_if(|census| census.is_empty());
    }

    /// Call it after each run. Changes since the last call are merged.
    #[inline]
    pub fn next_view(&mut self) -> Option<TopicView> {
        self.views.as_mut()?.census.as_mut()?.next_view()
    }

    #[cold]
    pub(super) fn on_inquiry(&mut self, from: SocketAddr, inquiry: &Inquiry<'_>) {
        self.discovery.note_watcher();
        let answers = &mut self.views.get_or_insert_default().answers;
        if answers.len() < MAX_QUERIES {
            let roles_in = |name| roles(&self.outbound, &self.inbound, name);
            let all = inquiry.topics.iter().map(|name| roles_in(name.0)).collect();
            answers.push((from, inquiry.serial, all));
        }
    }

    #[cold]
    pub(super) fn on_answer(&mut self, node: NodeId, answer: &Answer<'_>) {
        if let Some(census) = self.views.as_mut().and_then(|views| views.census.as_mut()) {
            census.on_answer(node, answer);
        }
    }

    /// Returns when to run next.
    pub(super) fn run_views(&mut self, now: Time, io: &mut dyn TransportIo) -> Time {
        let Some(views) = &mut self.views else { return Time::NEVER };
        let (header, scratch, telemetry) = (self.header, &mut self.scratch, &mut self.telemetry);
        let tx = &mut TxContext {
            io,
            header,
            scratch,
            telemetry,
            amplification: &mut self.amplification,
        };
        let mut buffer = Vec::new();
        for (to, serial, roles) in views.answers.drain(..) {
            let answer = Answer { serial, roles: List::of(roles, &mut buffer) };
            tx.send(Route::Unicast(to), &Packet::Answer(answer));
        }
        let Some(census) = &mut views.census else {
            self.views = None;
            return Time::NEVER;
        };
        census.run(now, &self.discovery, |topic| roles(&self.outbound, &self.inbound, topic), tx);
        census.deadline()
    }
}
