//! Makes a publisher's lanes, which take their ids from one sequence whatever their kind.

use std::net::SocketAddr;

use super::data_lane::{DataLane, LaneKind};
use super::lane_core::LaneSpec;
use super::network_lane::NetworkLane;
use super::ring_lane::RingLane;
use super::socket_lane::SocketLane;
use super::traffic::LaneRole;
use crate::base::config::Config;
use crate::base::ids::LaneId;
use crate::base::limits::MAX_LANE_IDS;
use crate::base::policy::TopicPolicy;
use crate::base::rng::Rng;
use crate::wire::Header;

#[derive(Debug)]
pub(crate) struct LaneFactory {
    config: Config,
    header: Header,
    last_id: LaneId,
}

impl LaneFactory {
    pub fn new(config: &Config, header: Header) -> Self {
        Self { config: config.clone(), header, last_id: LaneId(config.initial_sequence.lanes) }
    }

    /// No lane of any kind has a higher id.
    pub fn last_id(&self) -> LaneId {
        self.last_id
    }

    pub fn has_ids_to_spare(&self) -> bool {
        self.last_id.0 < MAX_LANE_IDS
    }

    fn next_spec<'a>(&'a mut self, role: LaneRole, policy: &'a TopicPolicy) -> LaneSpec<'a> {
        self.last_id.0 += 1;
        LaneSpec { id: self.last_id, role, header: self.header, config: &self.config, policy }
    }

    /// A lane with no group, whose one receiver is added by [`SocketLane::connect`].
    pub fn unicast_lane(&mut self, role: LaneRole) -> SocketLane {
        let policy = self.config.topic_policy();
        SocketLane::new(self.next_spec(role, &policy), None)
    }

    pub fn data_lane(&mut self, kind: LaneKind, policy: &TopicPolicy) -> DataLane {
        let spec = self.next_spec(LaneRole::Data, policy);
        match kind {
            LaneKind::Ring => DataLane::Ring(RingLane::new(spec)),
            LaneKind::Network => {
                let LaneSpec { id, header, config, .. } = spec;
                let draw = Rng::new(u64::from(header.source) ^ u64::from(id.0)).next_u64();
                let group = SocketAddr::new(config.groups.lane(draw).into(), config.data_port);
                DataLane::Network(NetworkLane::new(spec, group))
            }
        }
    }
}
