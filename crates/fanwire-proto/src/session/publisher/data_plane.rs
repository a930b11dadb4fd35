//! The path of a published message: it is admitted, numbered, and copied to its topic's lanes.

use super::join_delay::JoinDelay;
use crate::base::config::Config;
use crate::base::ids::TopicId;
use crate::base::limits::MAX_MESSAGE;
use crate::base::time::Time;
use crate::base::topic_name::is_reserved;
use crate::history::tx::History;
use crate::lane::tx::{Backlog, DataLane};
use crate::routing::{LaneSlot, PolicyId, Router, TopicSubscriber};
use crate::transport::ring::{RingNeeds, RingWriter};
use crate::wire::{Frame, Header};

/// The packets of a longer message are allocated before it is accepted.
const LARGE_MESSAGE: usize = 64 << 10;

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
    TooManyPolicies,
    /// The topic exists, with another policy.
    OtherPolicy(TopicId),
    Closed,
}

/// What happens to a message whose lane has a full backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    Refuse,
    /// For a message that has already waited in a bounded queue. Only lack of memory refuses it.
    Accept,
}

/// Whether a message that is published now would leave now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Now,
    /// Not yet. When that changes, a packet will have arrived or the node's deadline passed.
    Later,
    NoSubscriber,
}

/// Room for a message that is being written. Nothing else may be asked of the node until the claim
/// is committed or abandoned.
#[derive(Debug)]
#[must_use]
pub struct Claim {
    topic: TopicId,
    len: usize,
    /// The lane that has the room; `None` if the message is in the staging buffer.
    in_place: Option<LaneSlot>,
}

#[derive(Debug)]
pub(crate) struct DataPlane {
    pub router: Router,
    /// `None` until a topic retains messages.
    pub history: Option<Box<History>>,
    pub join_delay: JoinDelay,
    is_closed: bool,
    config: Config,
    /// Holds a claimed message that needs fragments, or several lanes.
    staging: Vec<u8>,
    /// The allocator refused the packets of the last large message.
    allocation_failed: bool,
}

impl DataPlane {
    pub(super) fn new(config: &Config, header: Header) -> Self {
        Self {
            router: Router::new(config, header),
            history: None,
            join_delay: JoinDelay::new(config.discovery_hold),
            is_closed: false,
            config: config.clone(),
            staging: Vec::new(),
            allocation_failed: false,
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn close(&mut self) {
        self.is_closed = true;
        self.join_delay.stop();
    }

    /// Adds a topic. The caller gives it lanes if it has none, and then calls `bind`.
    pub(super) fn add_topic(
        &mut self,
        now: Time,
        name: &str,
        policy: PolicyId,
        subscribers: Vec<TopicSubscriber>,
    ) -> TopicId {
        if self.router.topics.len() == 0 {
            self.join_delay.start(now);
        }
        let (topics, first_seq) =
            (&mut self.router.topics, self.config.initial_sequence.messages + 1);
        let (topic, policy) =
            (topics.add(name, first_seq, policy, subscribers), topics.policies.get(policy));
        // Requests and the updates of live objects are of no use to a late joiner.
        if policy.retain > 0 && !is_reserved(name) {
            let history = self.history.get_or_insert_with(|| History::new(&self.config).into());
            history.add_topic(topic, policy);
        }
        topic
    }

    /// Announces a new topic on its lanes.
    pub(super) fn bind(&mut self, topic: TopicId, name: &str) {
        let Router { topics, lanes, pool, .. } = &mut self.router;
        for &slot in &topics.set_of(topic).lanes {
            if let Some(lane) = lanes.get_mut(slot) {
                let frames =
                    [Frame::Bind { topic, name }].into_iter().chain(topics.max_stall_frame(topic));
                frames.for_each(|frame| _ = lane.push_frame(frame, pool));
            }
        }
    }

    /// A quarter of the pool is left for headers and for other lanes.
    pub fn max_message(&self) -> usize {
        MAX_MESSAGE.min(self.router.pool.budget() / 4 * 3)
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

    /// Publishes a message behind its topic's last one, if it fits the same packet. It needs no
    /// admission, since the open run shows that the packet has been admitted.
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, data: &[u8]) -> bool {
        let (next_seq, Some(slot)) = self.router.topics.single_route(topic) else { return false };
        let Some(lane) = self.router.lanes.get_mut(slot) else { return false };
        let published = lane.extend_run(topic, *next_seq, data);
        *next_seq += u64::from(published);
        self.retain_if(published, topic, data);
        published
    }

    #[inline(always)]
    fn retain_if(&mut self, published: bool, topic: TopicId, data: &[u8]) {
        if published && let Some(history) = &mut self.history {
            history.retain(topic, data);
        }
    }

    /// Checks that a message can be written whole to all its lanes, and makes room for it.
    fn admit(
        &mut self,
        topic: TopicId,
        len: usize,
        when_full: WhenFull,
    ) -> Result<(), PublishError> {
        if self.is_closed {
            return Err(PublishError::Closed);
        }
        if len > self.max_message() {
            return Err(PublishError::TooLarge { limit: self.max_message() });
        }
        if self.join_delay.is_running() {
            return Err(PublishError::Busy);
        }
        let router = &mut self.router;
        let (set, mut footprint, mut copies) = (router.topics.set_of(topic), 0, 0);
        if when_full == WhenFull::Refuse && set.is_held {
            return Err(PublishError::Busy);
        }
        for &slot in &set.lanes {
            let Some(lane) = router.lanes.get_mut(slot) else { continue };
            if when_full == WhenFull::Refuse && lane.is_full_for(len) {
                return Err(PublishError::Busy);
            }
            (footprint, copies) = (footprint.max(lane.core().packer.footprint(len)), copies + 1);
        }
        // Further copies count only up to half of the pool, or the largest message could never go
        // on two lanes.
        let needed = (footprint * copies).min(router.pool.budget() / 2).max(footprint);
        if needed > 0 && !router.make_room(needed) {
            return Err(PublishError::Busy);
        }
        if len > LARGE_MESSAGE { self.preallocate(topic, len) } else { Ok(()) }
    }

    /// Allocates the packets of a large message in advance, so that none of it is written unless
    /// all of it can be.
    fn preallocate(&mut self, topic: TopicId, len: usize) -> Result<(), PublishError> {
        // The packets of earlier messages may be all that is in the way, so a failure is final only
        // once those have left. Until then the allocator is not asked again.
        let is_drained = self.router.lanes.is_drained();
        if is_drained || !self.allocation_failed {
            self.allocation_failed = !self.try_preallocate(topic, len);
        }
        match self.allocation_failed {
            false => Ok(()),
            true if is_drained => Err(PublishError::NoMemory),
            true => Err(PublishError::Busy),
        }
    }

    fn try_preallocate(&mut self, topic: TopicId, len: usize) -> bool {
        let Router { topics, lanes, pool, .. } = &mut self.router;
        let (mut bytes, mut packet_size) = (0, self.config.datagram);
        for &slot in &topics.set_of(topic).lanes {
            let Some(core) = lanes.get_mut(slot).map(DataLane::core_mut) else { continue };
            let footprint = core.packer.footprint(len);
            packet_size = packet_size.min(core.packer.packet_size());
            if !core.buffer.try_reserve(footprint / packet_size + 1) {
                return false;
            }
            bytes += footprint;
        }
        pool.try_preallocate(bytes, packet_size)
    }

    /// Numbers a message that has been admitted, and writes it to each of its lanes.
    fn append(&mut self, topic: TopicId, data: &[u8]) -> Backlog {
        self.retain_if(true, topic, data);
        let Router { topics, lanes, pool, .. } = &mut self.router;
        let (next_seq, set) = topics.route(topic);
        let seq = std::mem::replace(next_seq, *next_seq + 1);
        let mut backlog = if set.is_held { Backlog::Full } else { Backlog::Light };
        for &slot in &set.lanes {
            let Some(lane) = lanes.get_mut(slot) else { continue };
            if !lane.extend_run(topic, seq, data) {
                lane.append(topic, seq, data, pool);
                backlog = backlog.max(lane.backlog());
            }
        }
        topics.weigh(topic, data.len());
        backlog
    }

    /// Uses up a topic's next sequence number without a message.
    pub(super) fn skip(&mut self, topic: TopicId) {
        self.history.iter_mut().for_each(|history| history.skip(topic));
        *self.router.topics.route(topic).0 += 1;
    }

    pub fn claim(&mut self, topic: TopicId, len: usize) -> Result<Claim, PublishError> {
        self.admit(topic, len, WhenFull::Refuse)?;
        let Router { topics, lanes, pool, .. } = &mut self.router;
        let (&mut seq, slot) = topics.single_route(topic);
        let in_place = slot.filter(|&slot| {
            lanes.get_mut(slot).is_some_and(|lane| lane.reserve(topic, seq, len, pool))
        });
        if in_place.is_none() {
            self.staging.clear();
            self.staging.try_reserve(len).map_err(|_| PublishError::NoMemory)?;
            self.staging.resize(len, 0);
        }
        Ok(Claim { topic, len, in_place })
    }

    /// Admits a message, and finds a ring of its topic that would take it in a buffer.
    pub fn ring_for_buffer(
        &mut self,
        topic: TopicId,
        len: usize,
    ) -> Result<Option<(&mut dyn RingWriter, RingNeeds)>, PublishError> {
        self.admit(topic, len, WhenFull::Refuse)?;
        let Router { topics, lanes, .. } = &mut self.router;
        let is_ring = |&&slot: &&LaneSlot| matches!(lanes.get(slot), Some(DataLane::Ring(_)));
        let slot = topics.set_of(topic).lanes.iter().find(is_ring);
        Ok(match slot.and_then(|&slot| lanes.get_mut(slot)) {
            Some(DataLane::Ring(ring)) => ring.ring_for_buffer(len),
            _ => None,
        })
    }

    pub fn claimed(&self, claim: &Claim) -> &[u8] {
        let lane = claim.in_place.and_then(|slot| self.router.lanes.get(slot));
        lane.map_or(&self.staging, |lane| lane.reserved(claim.len))
    }

    pub fn claimed_mut(&mut self, claim: &Claim) -> &mut [u8] {
        let lane = claim.in_place.and_then(|slot| self.router.lanes.get_mut(slot));
        lane.map_or(&mut self.staging, |lane| lane.reserved_mut(claim.len))
    }

    pub fn commit(&mut self, claim: Claim) -> Backlog {
        if let Some(slot) = claim.in_place {
            *self.router.topics.route(claim.topic).0 += 1;
            self.router.topics.weigh(claim.topic, claim.len);
            if let (Some(history), Some(lane)) = (&mut self.history, self.router.lanes.get(slot)) {
                history.retain(claim.topic, lane.reserved(claim.len));
            }
        } else {
            let staged = std::mem::take(&mut self.staging);
            self.append(claim.topic, &staged);
            self.staging = staged;
        }
        self.router.backlog(claim.topic)
    }

    pub fn abandon(&mut self, claim: Claim) {
        if let Some(lane) = claim.in_place.and_then(|slot| self.router.lanes.get_mut(slot)) {
            lane.retract(claim.len);
        }
    }

    pub fn readiness(&mut self, now: Time, topic: TopicId) -> Readiness {
        let Router { topics, lanes, limits, .. } = &mut self.router;
        let set = topics.set_of(topic);
        // A lane whose subscribers have all stopped keeps no other lane's subscribers waiting.
        let is_parked =
            |lane: &DataLane| lane.core().set_aside.is_active() && lane.receivers().is_parked();
        let has_live_lane = set.lanes.iter().any(|&slot| !lanes.get(slot).is_some_and(is_parked));
        let is_ready = |&slot: &LaneSlot| match lanes.get_mut(slot) {
            Some(lane) if has_live_lane && is_parked(lane) => !lane.core().set_aside.is_full(),
            Some(lane) => limits.with_data(lane, |lane, limiter| lane.admits_feed(now, limiter)),
            None => true,
        };
        if self.join_delay.is_running() || set.is_held {
            Readiness::Later
        } else if set.lanes.is_empty() {
            Readiness::NoSubscriber
        } else if set.lanes.iter().all(is_ready) {
            Readiness::Now
        } else {
            Readiness::Later
        }
    }

    /// For a closing node: whether it has sent all that it can, and until when it stays for late
    /// joiners, if it still does.
    pub fn poll_close(&mut self, now: Time) -> (bool, Option<Time>) {
        let is_drained = self.router.lanes.is_drained() && !self.router.owes_retransmissions();
        let Some(history) = &mut self.history else { return (is_drained, None) };
        let stays_until = history.stay_for_late_joiners(now, is_drained);
        let is_replaying = history.take_progress();
        (is_drained && !is_replaying, stays_until)
    }

    /// The bytes of the packets in which retained messages are on their way.
    #[inline]
    pub fn history_packet_bytes(&self) -> usize {
        self.history.as_ref().map_or(0, |history| history.packet_bytes())
    }

    /// Gives back the memory that has not been needed lately.
    pub fn reclaim(&mut self) {
        self.history.iter_mut().for_each(|history| history.reclaim());
        if self.router.pool.reclaim() {
            self.staging = Vec::new();
        }
    }
}
