//! Messages for one member, which go on its control lane (wire format, "Direct messages"). They
//! need no topic, group or ring, so nothing of them outlasts the member.

use super::Outbound;
use super::remote_subscriber::Session;
use crate::base::ids::{BarrierId, NodeId, SessionId, TopicId, Version};
use crate::base::time::Time;
use crate::lane::tx::Backlog;
use crate::wire::{DirectFragment, Frame};

/// How far one direct message has been written.
#[derive(Clone, Copy, Debug, Default)]
pub struct DirectSend {
    session: Option<SessionId>,
    pub offset: usize,
    /// Nothing more is written until then, which leaves topics their half of the data limit.
    pub paused_until: Time,
    /// A closing node does not wait for the message to be confirmed.
    pub is_expendable: bool,
}

impl Outbound {
    /// One that has completed no cut may yet be given up for another transport.
    fn settled_session(&self, node: NodeId) -> Option<&Session> {
        let session = self.members.get(&node)?.session.as_ref();
        session.filter(|session| session.confirmed > BarrierId::default())
    }

    /// Whether direct messages to the node can leave, and its patterns are known.
    pub fn reaches(&self, node: NodeId) -> bool {
        self.settled_session(node).is_some()
    }

    /// Whether the node's patterns have been honoured, or it can have no session.
    pub fn has_met(&self, node: NodeId) -> bool {
        self.members.get(&node).is_some_and(|member| match &member.session {
            Some(session) => session.started == member.version,
            None => self.knows(node),
        })
    }

    /// Of the node's patterns. Each change is a cut, so what is posted after one arrives behind all
    /// that was published before it.
    pub fn patterns_version(&self, node: NodeId) -> Option<Version> {
        self.settled_session(node).map(|session| session.honoured.0)
    }

    /// The nodes that are sure to get the topic's next message, and by how many subscriptions.
    pub fn listeners(&self, topic: TopicId) -> impl Iterator<Item = (NodeId, usize)> {
        let (topic, audience) = self.topics.get(topic);
        audience.listeners.iter().filter_map(|listener| {
            let count = self.members.get(&listener.node)?.subscriptions_to(&topic.name);
            (count > 0).then_some((listener.node, count))
        })
    }

    /// The number of the topic's last message.
    pub fn published_on(&self, topic: TopicId) -> u64 {
        self.topics.get(topic).0.next - 1
    }

    /// Writes as much of a message as is soon to leave, so that orders are not kept waiting.
    pub fn post(&mut self, now: Time, node: NodeId, message: &[u8], posting: &mut DirectSend) {
        let (may_post, topics_wait) = (self.reaches(node) && !self.ending, !self.is_drained());
        let session = self.members.get_mut(&node).and_then(|member| member.session.as_mut());
        let Some(session) = session.filter(|_| may_post) else { return };
        // What went with an earlier session was never completed.
        if posting.session.replace(session.id()) != Some(session.id()) {
            posting.offset = 0;
        }
        let (limiter, datagram) = (&mut self.limits.data, session.lane.packet_size());
        while posting.offset < message.len()
            && posting.paused_until <= now
            && session.lane.backlog() < Backlog::Batch
        {
            if limiter.allowance(now) == 0 {
                return limiter.want();
            }
            let rest = &message[posting.offset..];
            let bytes = &rest[..rest.len().min(datagram - DirectFragment::OVERHEAD)];
            let piece = DirectFragment { total: message.len(), offset: posting.offset, bytes };
            let number = session.lane.push_frame(Frame::Direct(piece), &mut self.pool);
            if !posting.is_expendable {
                session.direct_end = number + 1;
            }
            posting.offset += bytes.len();
            let cost = (bytes.len() + DirectFragment::OVERHEAD) as u64;
            limiter.spend(now, cost);
            if topics_wait {
                posting.paused_until = now + limiter.time_for(2 * cost);
            }
            self.members_due = Time::ZERO;
        }
    }

    /// Whether the node has yet to confirm a direct message.
    pub(crate) fn owes_direct(&self, node: NodeId) -> bool {
        let lacks = |s: &Session| s.lane.seats().iter().any(|seat| seat.lacks(s.direct_end));
        self.settled_session(node).is_some_and(lacks)
    }
}
