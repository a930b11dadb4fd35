//! The responding side of requests: a bounded queue for each responder.

use std::collections::{BTreeMap, VecDeque};

use super::messages;
use super::names::REQUEST;
use super::post::Post;
use crate::ids::{NodeId, SubscriptionId};
use crate::io::{Delivery, StreamName};
use crate::time::Time;
use crate::wire::service::{Letter, Question};

/// What is needed to answer a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub asker: NodeId,
    pub(super) id: u64,
    /// On the caller's clock. The asker gives up no later.
    pub deadline: Time,
}

impl Ticket {
    /// If there is no room to say so, the asker finds out by its time-out.
    pub(super) fn decline(self, post: &mut Post) {
        if post.has_room(self.asker) {
            post.send(self.asker, &Letter::Decline { id: self.id });
        }
    }
}

/// A request, as its responder gets it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incoming {
    pub topic: String,
    pub data: Vec<u8>,
    pub ticket: Ticket,
}

impl Incoming {
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.topic.len() + self.data.len()
    }
}

#[derive(Debug, Default)]
pub(super) struct Desk {
    requests: VecDeque<Incoming>,
    bytes: usize,
    capacity: usize,
    consumed: u64,
    refused: bool,
}

impl Desk {
    pub fn offer(&mut self, real: Time, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        self.drop_expired(real);
        if self.is_full() && messages(delivery).next().is_some() {
            self.refused = true;
            return false;
        }
        let topic = stream.topic.strip_prefix(REQUEST).unwrap_or_default();
        for Question { id, timeout, data } in messages(delivery).flat_map(Question::decode) {
            let ticket = Ticket { asker: stream.source, id, deadline: real + timeout };
            let request = Incoming { topic: topic.into(), data: data.into(), ticket };
            self.bytes += request.footprint();
            self.requests.push_back(request);
        }
        true
    }

    fn is_full(&self) -> bool {
        !self.is_empty() && self.bytes >= self.capacity
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// An overloaded responder would otherwise spend all its time on askers that have left.
    pub fn drop_expired(&mut self, real: Time) {
        while self.requests.front().is_some_and(|request| request.ticket.deadline <= real) {
            self.take();
        }
    }

    pub fn take(&mut self) -> Option<Incoming> {
        let request = self.requests.pop_front()?;
        self.bytes -= request.footprint();
        self.consumed += 1;
        Some(request)
    }

    /// Whether the node is to be told that what it offered would now be taken.
    pub fn has_made_room(&mut self) -> bool {
        !self.is_full() && std::mem::take(&mut self.refused)
    }

    fn decline_all(&mut self, post: &mut Post) {
        while let Some(request) = self.take() {
            request.ticket.decline(post);
        }
    }
}

#[derive(Debug)]
pub(super) struct Desks {
    open: BTreeMap<SubscriptionId, Desk>,
    capacity: usize,
}

impl Desks {
    pub fn new(capacity: usize) -> Self {
        Self { open: BTreeMap::new(), capacity }
    }

    pub fn open(&mut self, id: SubscriptionId) {
        self.open.insert(id, Desk { capacity: self.capacity, ..Desk::default() });
    }

    pub fn get_mut(&mut self, id: SubscriptionId) -> Option<&mut Desk> {
        self.open.get_mut(&id)
    }

    pub fn consumed(&self, id: SubscriptionId) -> u64 {
        self.open.get(&id).map_or(0, |desk| desk.consumed)
    }

    pub fn has_requests(&self) -> bool {
        self.open.values().any(|desk| !desk.is_empty())
    }

    pub fn close(&mut self, id: SubscriptionId, post: &mut Post) {
        self.open.remove(&id).iter_mut().for_each(|desk| desk.decline_all(post));
    }

    /// Requests that come later are dropped.
    pub fn decline_all(&mut self, post: &mut Post) {
        std::mem::take(&mut self.open).values_mut().for_each(|desk| desk.decline_all(post));
    }
}
