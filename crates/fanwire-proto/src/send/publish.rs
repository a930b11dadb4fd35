//! The way in for topics and messages.

use super::Outbound;
use super::hold::Hold;
use super::lane::{Backlog, Lane};
use super::packer::Store;
use super::topics::Listener;
use crate::ids::TopicId;
use crate::limits::{MAX_MESSAGE, MAX_TOPICS};
use crate::log::Log;
use crate::time::Time;
use crate::wire::Frame;

/// Why a message was not published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Try again when the node has run.
    Busy,
    TooLarge {
        limit: usize,
    },
    Closed,
}

/// Why a topic was not created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicRefusal {
    TooMany,
    Closed,
}

/// What a full backlog means for a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Refuse,
    /// For a message that already waits in a bounded queue: only memory can refuse it.
    Accept,
}

/// Whether a message that is published now would leave now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Now,
    /// The node's deadline, or a packet, comes no later than the change.
    Later,
    NoSubscriber,
}

/// Room for a message that is being written. Nothing else may be asked of the node until it is
/// committed or abandoned.
#[derive(Debug)]
#[must_use]
pub struct Claim {
    topic: TopicId,
    len: usize,
    /// The room is in the packet; otherwise it is in the staging buffer.
    in_place: bool,
}

impl Outbound {
    /// `name` must be a valid topic. The same name gives the same topic again.
    pub fn topic(&mut self, now: Time, name: &str, log: &mut Log) -> Result<TopicId, TopicRefusal> {
        if self.ending {
            return Err(TopicRefusal::Closed);
        }
        if let Some(id) = self.topics.find(name) {
            return Ok(id);
        }
        match self.topics.len() {
            0 => self.hold = Hold::start(now, self.config.discovery_hold),
            MAX_TOPICS.. => return Err(TopicRefusal::TooMany),
            _ => {}
        }
        let listeners = self.members.iter().filter_map(|(&node, member)| {
            member.binding(name).map(|binding| Listener { node, binding })
        });
        let topic = self.topics.add(name, listeners.collect());
        let audience = self.topics.get(topic).1;
        if audience.lane.is_none() && !audience.listeners.is_empty() {
            self.replan([], log);
        }
        if let Some(lane) = self.lanes.get_mut(self.topics.route(topic).1) {
            lane.push_frame(Frame::Bind { topic, name }, &mut self.pool);
        }
        Ok(topic)
    }

    /// A quarter of the memory is left for headers and for other lanes.
    pub fn max_message(&self) -> usize {
        MAX_MESSAGE.min(self.pool.budget() / 4 * 3)
    }

    #[inline]
    pub fn publish(
        &mut self,
        topic: TopicId,
        data: &[u8],
        when_full: WhenFull,
    ) -> Result<Backlog, Refusal> {
        // An open run shows that this topic's last message was admitted to the same packet.
        let (next, slot) = self.topics.route(topic);
        if let Some(lane) = self.lanes.get_mut(slot)
            && let Some(packet) = lane.packer.extend_run(topic, *next, data.len())
        {
            packet.extend_from_slice(data);
            *next += 1;
            return Ok(Backlog::Light);
        }
        self.admit(topic, data.len(), when_full)?;
        Ok(self.append(topic, data))
    }

    fn admit(&mut self, topic: TopicId, len: usize, when_full: WhenFull) -> Result<(), Refusal> {
        if self.ending {
            return Err(Refusal::Closed);
        }
        if len > self.max_message() {
            return Err(Refusal::TooLarge { limit: self.max_message() });
        }
        if self.is_holding() {
            return Err(Refusal::Busy);
        }
        let Some(lane) = self.lanes.get(self.topics.route(topic).1) else { return Ok(()) };
        if when_full == WhenFull::Refuse && lane.backlog() == Backlog::Full {
            return Err(Refusal::Busy);
        }
        let footprint = lane.packer.footprint(len);
        while !self.pool.has_room(footprint) {
            let mut freed = false;
            for lane in self.lanes.iter_mut() {
                freed |= lane.squeeze(&mut self.pool);
            }
            if !freed {
                return Err(Refusal::Busy);
            }
        }
        Ok(())
    }

    fn append(&mut self, topic: TopicId, data: &[u8]) -> Backlog {
        let (next, slot) = self.topics.route(topic);
        let seq = std::mem::replace(next, *next + 1);
        let Some(lane) = self.lanes.get_mut(slot) else { return Backlog::Light };
        let store = &mut Store { window: &mut lane.window, pool: &mut self.pool };
        match lane.packer.start_run(topic, seq, data.len(), store) {
            Some(packet) => packet.extend_from_slice(data),
            None => lane.packer.push_fragments(topic, seq, data, store),
        }
        lane.backlog()
    }

    pub fn claim(&mut self, topic: TopicId, len: usize) -> Result<Claim, Refusal> {
        self.admit(topic, len, WhenFull::Refuse)?;
        let (&mut seq, slot) = self.topics.route(topic);
        let mut in_place = false;
        if let Some(lane) = self.lanes.get_mut(slot) {
            let store = &mut Store { window: &mut lane.window, pool: &mut self.pool };
            let zero = |packet: &mut Vec<u8>| packet.resize(packet.len() + len, 0);
            in_place = lane.packer.extend_run(topic, seq, len).map(zero).is_some()
                || lane.packer.start_run(topic, seq, len, store).map(zero).is_some();
        }
        if !in_place {
            self.staging.clear();
            self.staging.resize(len, 0);
        }
        Ok(Claim { topic, len, in_place })
    }

    pub fn claimed(&self, claim: &Claim) -> &[u8] {
        match self.lanes.get(self.topics.get(claim.topic).1.lane) {
            Some(lane) if claim.in_place => lane.packer.last_message(claim.len),
            _ => &self.staging,
        }
    }

    pub fn claimed_mut(&mut self, claim: &Claim) -> &mut [u8] {
        match self.lanes.get_mut(self.topics.route(claim.topic).1) {
            Some(lane) if claim.in_place => lane.packer.last_message_mut(claim.len),
            _ => &mut self.staging,
        }
    }

    pub fn commit(&mut self, claim: Claim) -> Backlog {
        if claim.in_place {
            *self.topics.route(claim.topic).0 += 1;
        } else {
            let staged = std::mem::take(&mut self.staging);
            self.append(claim.topic, &staged);
            self.staging = staged;
        }
        self.backlog(claim.topic)
    }

    pub fn abandon(&mut self, claim: Claim) {
        if claim.in_place
            && let Some(lane) = self.lanes.get_mut(self.topics.route(claim.topic).1)
        {
            lane.packer.retract(claim.len);
        }
    }

    pub fn backlog(&self, topic: TopicId) -> Backlog {
        self.lanes.get(self.topics.get(topic).1.lane).map_or(Backlog::Light, |lane| lane.backlog())
    }

    pub fn readiness(&mut self, now: Time, topic: TopicId) -> Readiness {
        match self.lanes.get_mut(self.topics.route(topic).1) {
            _ if self.hold.is_some() => Readiness::Later,
            None => Readiness::NoSubscriber,
            Some(lane) => {
                let ready = lane.can_send_more(now, &mut self.limits.data);
                if ready { Readiness::Now } else { Readiness::Later }
            }
        }
    }

    /// Dates what has begun to wait since the last turn.
    pub fn start_waiting(&mut self, now: Time) {
        self.lanes
            .iter_mut()
            .filter(|lane| !lane.is_drained())
            .for_each(|lane| lane.window.date(now));
    }

    /// Lets every open packet leave as it is, once its batch is large or old enough.
    #[inline]
    pub fn flush(&mut self) {
        self.lanes.iter_mut().for_each(Lane::flush);
    }

    pub fn flush_now(&mut self) {
        self.lanes.iter_mut().for_each(Lane::flush_now);
    }

    /// The subscriptions that are sure to get the topic's next message.
    pub fn subscribers(&self, topic: TopicId) -> usize {
        let (topic, audience) = self.topics.get(topic);
        let members = audience.listeners.iter().filter_map(|l| self.members.get(&l.node));
        members.map(|member| member.subscriptions_to(&topic.name)).sum()
    }
}
