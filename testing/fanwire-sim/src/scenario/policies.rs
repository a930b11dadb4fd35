//! Topics' policies, node names, and the settings of isolation.

use fanwire_proto::{Config, FlowPolicy, Pace, TopicPolicy, TrafficClass};

use super::RandomScenario;
use super::setup::FaultProfile;
use crate::base::keys::{NodeKey, TopicKey};
use crate::base::rng::Rng;
use crate::network::node_spec::NodeSpec;

const NAMES: [&str; 4] = ["", "risk", "risk-2", "desk@london"];
const PACED_BY: [&[&str]; 3] = [&["risk"], &["risk*"], &["*@l*n", "risk-*"]];

#[derive(Debug)]
pub(super) struct Policies {
    rng: Rng,
    /// The share of the topics that have a policy of their own.
    share: f64,
    /// Topics draw from these few, so that an order group has several topics.
    flows: Vec<FlowPolicy>,
}

impl Policies {
    pub fn draw(seed: u64, profile: FaultProfile) -> Self {
        let mut rng = Rng::new(seed ^ 0x0901_1C1E << 24);
        let flows = (0..rng.within(1..=3)).map(|_| draw_flow(&mut rng, profile)).collect();
        Self { share: rng.pick(&[0.0, 0.3, 0.7, 1.0]), flows, rng }
    }

    pub fn offer(&mut self, mut spec: NodeSpec) -> NodeSpec {
        let (rng, config, defaults) = (&mut self.rng, &mut spec.config, Config::default());
        config.name = rng.pick(&NAMES).into();
        let usual = defaults.backlog;
        config.backlog = rng.pick(&[0, 20_000, 300_000, usual, usual, usual, usual]);
        config.topics_per_barrier = rng.pick(&[1, 3, defaults.topics_per_barrier]);
        config.waits_for_sole_subscriber = rng.chance(0.2);
        spec
    }
}

/// The limit is in packets a second, so that no single packet outlasts a time-out.
fn draw_flow(rng: &mut Rng, profile: FaultProfile) -> FlowPolicy {
    let may_lose = profile != FaultProfile::Calm;
    let any_pace = rng.pick(&[Pace::Slowest, Pace::Slowest, Pace::Fastest, Pace::Source]);
    let paced_by = if may_lose && rng.chance(0.25) { rng.pick(&PACED_BY) } else { &[] };
    FlowPolicy {
        pace: if may_lose { any_pace } else { Pace::Slowest },
        data_limit: rng.chance(0.25).then(|| rng.pick(&[300, 2000, 20_000])),
        class: rng.pick(&[TrafficClass::Urgent, TrafficClass::Normal, TrafficClass::Bulk]),
        paced_by: paced_by.iter().map(|&pattern| pattern.into()).collect(),
    }
}

impl RandomScenario {
    /// The topic of this name, which gets a random policy if it is new.
    pub(super) fn topic_with_any_policy(&mut self, node: NodeKey, name: &str) -> TopicKey {
        let Policies { rng, share, flows } = &mut self.policies;
        let exists = self.sim.checkers.oracle.nodes[node.0].topics.contains_key(name);
        if exists || !rng.chance(*share) {
            return self.sim.topic(node, name);
        }
        let (config, flow) = (self.sim.config(node), rng.pick(flows));
        let data_limit = flow.data_limit.map(|packets| packets * 8 * config.datagram as u64);
        let flow = FlowPolicy { data_limit, ..flow };
        let policy = TopicPolicy {
            flow: if rng.chance(0.2) { config.topic_policy().flow } else { flow },
            max_stall: rng.chance(0.8).then(|| self.setup.timeout * rng.pick(&[1, 1, 3])),
            retain: rng.pick(&[0, 0, 0, 1, 20, 100_000]),
        };
        self.sim.totals.count("topics: with a policy of their own");
        self.sim.topic_with(node, name, &policy)
    }
}
