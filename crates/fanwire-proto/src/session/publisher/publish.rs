//! The way in for topics and messages.

use super::Outbound;
use super::join_delay::JoinDelay;
use crate::base::ids::TopicId;
use crate::base::limits::{MAX_MESSAGE, MAX_TOPICS};
use crate::base::time::Time;
use crate::lane::tx::{Backlog, Lane};
use crate::routing::data_lanes::Slot;
use crate::routing::rate_limits::Limits;
use crate::routing::topics::SubscriberSet;
use crate::telemetry::Telemetry;
use crate::wire::Frame;

/// The packets of a longer message are allocated before it is accepted.
const LARGE: usize = 64 << 10;

/// Why a message was not published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PublishError {
    /// Try again when the node has run.
    Busy,
    TooLarge {
        limit: usize,
    },
    /// The allocator has no room for the message.
    NoMemory,
    Closed,
}

/// Why a topic was not created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicError {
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
    /// The lane that has the room; otherwise it is in the staging buffer.
    in_place: Option<Slot>,
}

impl Outbound {
    /// `name` must be a valid topic. The same name gives the same topic again.
    pub fn topic(
        &mut self,
        now: Time,
        name: &str,
        telemetry: &mut Telemetry,
    ) -> Result<TopicId, TopicError> {
        if self.ending {
            return Err(TopicError::Closed);
        }
        if let Some(id) = self.topics.find(name) {
            return Ok(id);
        }
        match self.topics.len() {
            0 => self.hold = JoinDelay::start(now, self.config.discovery_hold),
            MAX_TOPICS.. => return Err(TopicError::TooMany),
            _ => {}
        }
        let listeners = self.members.iter().filter_map(|(&node, m)| m.listener(node, name));
        let topic =
            self.topics.add(name, self.config.initial_sequence.messages + 1, listeners.collect());
        self.history.iter_mut().for_each(|history| history.on_topic(topic, name));
        self.recall_declined(name);
        let audience = self.topics.get(topic).1;
        if audience.lanes == [None; 2] && !audience.listeners.is_empty() {
            self.replan([], telemetry);
        }
        for slot in self.topics.get(topic).1.slots() {
            if let Some(lane) = self.lanes.get_mut(slot) {
                lane.push_frame(Frame::Bind { topic, name }, &mut self.pool);
            }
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
    ) -> Result<Backlog, PublishError> {
        if self.extend_run(topic, data) {
            return Ok(Backlog::Light);
        }
        self.admit(topic, data.len(), when_full)?;
        Ok(self.append(topic, data))
    }

    /// An open run shows that this topic's last message was admitted to the same packet.
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, data: &[u8]) -> bool {
        let (next, slot) = self.topics.only_route(topic);
        let Some(lane) = self.lanes.get_mut(slot) else { return false };
        let extended = lane.extend_run(topic, *next, data);
        *next += u64::from(extended);
        self.retain_if(extended, topic, data);
        extended
    }

    #[inline]
    pub fn publish_in_ring(&mut self, topic: TopicId, data: &[u8]) -> bool {
        let is_open = !self.ending && !self.is_holding();
        let (next, &SubscriberSet { lanes: [None, ring], .. }) = self.topics.route(topic) else {
            return false;
        };
        let lane = self.lanes.get_mut(ring).filter(|_| is_open);
        let shown = lane.is_some_and(|lane| lane.show_alone(topic, *next, data));
        *next += u64::from(shown);
        self.retain_if(shown, topic, data);
        shown
    }

    #[inline(always)]
    fn retain_if(&mut self, published: bool, topic: TopicId, data: &[u8]) {
        if published && let Some(history) = &mut self.history {
            history.retain(topic, data);
        }
    }

    fn admit(
        &mut self,
        topic: TopicId,
        len: usize,
        when_full: WhenFull,
    ) -> Result<(), PublishError> {
        if self.ending {
            return Err(PublishError::Closed);
        }
        if len > self.max_message() {
            return Err(PublishError::TooLarge { limit: self.max_message() });
        }
        if self.is_holding() {
            return Err(PublishError::Busy);
        }
        let (mut footprint, mut copies) = (0, 0);
        for slot in self.topics.get(topic).1.slots() {
            let Some(lane) = self.lanes.get_mut(slot) else { continue };
            if when_full == WhenFull::Refuse && lane.is_full_for(len) {
                return Err(PublishError::Busy);
            }
            (footprint, copies) = (footprint.max(lane.footprint(len)), copies + 1);
        }
        // Room for every copy is asked for only so far, or the largest could never go on two lanes.
        let footprint = (footprint * copies).min(self.pool.budget() / 2).max(footprint);
        while footprint > 0 && !self.pool.has_room(footprint) {
            let mut freed = false;
            for lane in self.lanes.iter_mut() {
                freed |= lane.evict_oldest(&mut self.pool);
            }
            if !freed {
                return Err(PublishError::Busy);
            }
        }
        if len > LARGE { self.preallocate(topic, len) } else { Ok(()) }
    }

    fn append(&mut self, topic: TopicId, data: &[u8]) -> Backlog {
        self.retain_if(true, topic, data);
        let (next, audience) = self.topics.route(topic);
        let seq = std::mem::replace(next, *next + 1);
        let mut backlog = Backlog::Light;
        for slot in audience.slots() {
            let Some(lane) = self.lanes.get_mut(slot) else { continue };
            if !lane.extend_run(topic, seq, data) {
                lane.append(topic, seq, data, &mut self.pool);
                backlog = backlog.max(lane.backlog());
            }
        }
        backlog
    }

    pub fn claim(&mut self, topic: TopicId, len: usize) -> Result<Claim, PublishError> {
        self.admit(topic, len, WhenFull::Refuse)?;
        let (&mut seq, slot) = self.topics.only_route(topic);
        let in_place = slot.filter(|&slot| {
            let lane = self.lanes.get_mut(Some(slot));
            lane.is_some_and(|lane| lane.reserve(topic, seq, len, &mut self.pool))
        });
        if in_place.is_none() {
            self.staging.clear();
            self.staging.try_reserve(len).map_err(|_| PublishError::NoMemory)?;
            self.staging.resize(len, 0);
        }
        Ok(Claim { topic, len, in_place })
    }

    pub fn claimed(&self, claim: &Claim) -> &[u8] {
        self.lanes.get(claim.in_place).map_or(&self.staging, |lane| lane.reserved(claim.len))
    }

    pub fn claimed_mut(&mut self, claim: &Claim) -> &mut [u8] {
        let lane = self.lanes.get_mut(claim.in_place);
        lane.map_or(&mut self.staging, |lane| lane.reserved_mut(claim.len))
    }

    pub fn commit(&mut self, claim: Claim) -> Backlog {
        if claim.in_place.is_some() {
            *self.topics.route(claim.topic).0 += 1;
            if let (Some(history), Some(lane)) = (&mut self.history, self.lanes.get(claim.in_place))
            {
                history.retain(claim.topic, lane.reserved(claim.len));
            }
        } else {
            let staged = std::mem::take(&mut self.staging);
            self.append(claim.topic, &staged);
            self.staging = staged;
        }
        self.backlog(claim.topic)
    }

    pub fn abandon(&mut self, claim: Claim) {
        self.lanes.get_mut(claim.in_place).into_iter().for_each(|lane| lane.retract(claim.len));
    }

    pub fn backlog(&self, topic: TopicId) -> Backlog {
        let lanes = self.lanes.of(self.topics.get(topic).1);
        lanes.map(Lane::backlog).max().unwrap_or(Backlog::Light)
    }

    pub fn audience(&self, topic: TopicId) -> usize {
        self.topics.get(topic).0.audience
    }

    pub fn grouping(&self) -> u64 {
        self.topics.grouping
    }

    pub fn readiness(&mut self, now: Time, topic: TopicId) -> Readiness {
        let (audience, Limits { data, rings, .. }) = (self.topics.get(topic).1, &mut self.limits);
        let is_ready = |slot| {
            self.lanes.get_mut(slot).is_none_or(|lane| {
                lane.can_send_more(now, if lane.is_ring() { rings } else { data })
            })
        };
        match audience.lanes {
            _ if self.hold.is_some() => Readiness::Later,
            [None, None] => Readiness::NoSubscriber,
            _ if audience.slots().all(is_ready) => Readiness::Now,
            _ => Readiness::Later,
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
