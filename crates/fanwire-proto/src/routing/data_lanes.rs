//! A publisher's data lanes, in slots that keep their index.

use std::net::SocketAddr;

use super::topics::{LaneKind, SubscriberSet};
use crate::base::config::Config;
use crate::base::ids::{LaneId, NodeId};
use crate::base::limits::MAX_LANE_IDS;
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::lane::tx::{Kind, Lane};
use crate::wire::Header;

pub(crate) type Slot = usize;

#[derive(Debug)]
pub(crate) struct Lanes {
    slots: Vec<Option<Lane>>,
    last_id: LaneId,
    header: Header,
    /// What was written to the rings that have closed.
    written: (u64, u64),
}

impl Lanes {
    pub fn new(header: Header, last_id: LaneId) -> Self {
        Self { slots: Vec::new(), last_id, header, written: (0, 0) }
    }

    pub fn publisher(&self) -> NodeId {
        self.header.source
    }

    /// No lane, shared or private, has a higher id.
    pub fn last_id(&self) -> LaneId {
        self.last_id
    }

    pub fn has_ids_to_spare(&self) -> bool {
        self.last_id.0 < MAX_LANE_IDS
    }

    fn next_id(&mut self) -> LaneId {
        self.last_id.0 += 1;
        self.last_id
    }

    pub fn private(&mut self, config: &Config) -> Lane {
        Lane::new(self.next_id(), Kind::Private, self.header, config)
    }

    pub fn open(&mut self, medium: LaneKind, config: &Config) -> Slot {
        let id = self.next_id();
        let draw = Rng::new(u64::from(self.header.source) ^ u64::from(id.0)).next_u64();
        let group = SocketAddr::new(config.groups.lane(draw).into(), config.data_port);
        let slot = self.slots.iter().position(Option::is_none).unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        let kind = if medium == LaneKind::Ring { Kind::Ring } else { Kind::Network(group) };
        self.slots[slot] = Some(Lane::new(id, kind, self.header, config));
        slot
    }

    /// Closes the lanes that nobody is on.
    pub fn prune(&mut self, pool: &mut Pool) {
        for slot in &mut self.slots {
            if let Some(lane) = slot.take_if(|lane| lane.seats().is_empty()) {
                self.written = sum(self.written, lane.written());
                lane.discard(pool);
            }
        }
        while self.slots.pop_if(|slot| slot.is_none()).is_some() {}
    }

    /// The records that have been written to all rings, and their bytes.
    pub fn written(&self) -> (u64, u64) {
        self.iter().map(Lane::written).fold(self.written, sum)
    }

    pub fn get(&self, slot: Option<Slot>) -> Option<&Lane> {
        self.slots.get(slot?)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: Option<Slot>) -> Option<&mut Lane> {
        self.slots.get_mut(slot?)?.as_mut()
    }

    /// The lanes of a topic.
    pub fn of<'a>(&'a self, audience: &'a SubscriberSet) -> impl Iterator<Item = &'a Lane> {
        audience.slots().filter_map(|slot| self.get(slot))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.slots.iter().flatten()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.slots.iter_mut().flatten()
    }

    /// The seats that are waiting for repairs.
    pub fn requesters(&self) -> u64 {
        self.iter().flat_map(|lane| lane.seats()).filter(|seat| seat.requests.len() > 0).count()
            as u64
    }

    /// Gives each lane a turn, starting after the one that `turn` names. That becomes the last
    /// lane for which `send` returns true, so that lanes share a limit fairly.
    #[inline]
    pub fn take_turns(&mut self, turn: &mut Slot, mut send: impl FnMut(&mut Lane) -> bool) {
        let (first, len) = (*turn + 1, self.slots.len());
        for slot in (first..len).chain(0..first.min(len)) {
            if self.slots[slot].as_mut().is_some_and(&mut send) {
                *turn = slot;
            }
        }
    }

    pub fn with_slots(&mut self) -> impl Iterator<Item = (Slot, &mut Lane)> {
        self.slots.iter_mut().enumerate().filter_map(|(slot, lane)| Some((slot, lane.as_mut()?)))
    }
}

fn sum(a: (u64, u64), b: (u64, u64)) -> (u64, u64) {
    (a.0 + b.0, a.1 + b.1)
}
