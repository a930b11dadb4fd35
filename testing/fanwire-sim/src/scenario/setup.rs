//! The configuration that a seed picks.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use fanwire_proto::{Config, GroupRange, Pace, Transport};

use super::keys::KeySetup;
use crate::base::rng::Rng;
use crate::network::conditions::{Bottleneck, NetworkConditions};
use crate::network::node_spec::{Multicast, NodeSpec, Placement};
use crate::process::queues::Consumer;
use crate::{micros, millis, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FaultProfile {
    /// One publisher, no fault and nothing passive: not even a socket may overflow.
    Calm,
    /// Subscribers that are paused, killed or left unread, and little else that excuses a wait.
    Clean,
    /// Network faults and churn, with time-outs far away: nothing excuses a loss.
    Mild,
    /// Partitions, pauses, crashes and unpolled queues too.
    Rough,
}

impl FaultProfile {
    pub fn has_network_faults(self) -> bool {
        matches!(self, Self::Mild | Self::Rough)
    }
}

/// The transports that scenarios draw from; `None` is `auto`.
const TRANSPORTS: [Option<Transport>; 9] = [
    None,
    None,
    None,
    Some(Transport::Multicast),
    Some(Transport::Multicast),
    Some(Transport::Unicast),
    Some(Transport::Tcp),
    Some(Transport::Tcp),
    Some(Transport::Shm),
];

/// The place of the seed node, which a scenario has if multicast does not work everywhere.
pub(super) const SEED: Placement = Placement { host: 1, port: 40_000, host_only: false };

/// What all nodes of one run have in common.
#[derive(Debug)]
pub(super) struct Setup {
    pub profile: FaultProfile,
    /// The order of magnitude of the time-outs, and so of the faults.
    pub timeout: Duration,
    /// One way, on the first LAN.
    delay: Duration,
    /// The share of subscriptions with a `max_delay`. A node gives up gaps only if all of its
    /// subscriptions have one.
    max_delay_share: f64,
    groups: GroupRange,
    /// Nodes share this many hosts; `None` gives each its own.
    hosts: Option<usize>,
    transport: Option<Transport>,
    /// Each host draws how its multicast works from this list.
    multicast: &'static [Multicast],
    /// There are many subscribers with few interests, and publishers have them repair each other.
    pub regional: bool,
    pub keys: KeySetup,
    /// Where the seed node's name leads.
    pub seed_address: SocketAddr,
    /// Seeds the draw from `multicast`, so that all nodes of a host get the same.
    layout: u64,
    next_port: u16,
}

impl Setup {
    pub fn draw(rng: &mut Rng, seed: u64) -> Self {
        let regional = seed % 5 == 4;
        let profile = match rng.below(10) {
            _ if seed % 7 == 3 => FaultProfile::Clean,
            0 => FaultProfile::Calm,
            1..=4 => FaultProfile::Mild,
            _ => FaultProfile::Rough,
        };
        let timeout = match profile {
            FaultProfile::Rough => millis(rng.pick(&[100, 400, 2000, 2000])),
            FaultProfile::Clean => seconds(2),
            _ => seconds(5),
        };
        // In a small block, lanes share groups.
        let block = GroupRange::new(Ipv4Addr::new(239, 192, 1, 0), 30).expect("a usable block");
        let shares_groups = profile != FaultProfile::Calm && rng.chance(0.2);
        let transport = rng.pick(&TRANSPORTS[..if regional { 5 } else { TRANSPORTS.len() }]);
        let hosts = [None, None, None, Some(3), Some(2), Some(1)];
        let multicast: [&[Multicast]; 5] = [
            &[Multicast::BothWays],
            &[Multicast::BothWays],
            &[Multicast::BothWays],
            &[Multicast::NoWay],
            &[Multicast::BothWays, Multicast::Outward, Multicast::Inward, Multicast::NoWay],
        ];
        Self {
            profile,
            timeout,
            delay: micros(rng.pick(&[5, 50, 50, 300, 2000])),
            max_delay_share: rng.pick(&[0.0, 0.2, 0.5, 0.9]),
            groups: if shares_groups { block } else { GroupRange::default() },
            hosts: match transport {
                Some(Transport::Shm) => rng.pick(&hosts[4..]),
                _ => rng.pick(&hosts[..if regional { 4 } else { hosts.len() }]),
            },
            regional,
            transport,
            multicast: rng.pick(&multicast[..if profile == FaultProfile::Clean { 1 } else { 5 }]),
            keys: KeySetup::draw(rng.clone().fork()),
            layout: rng.bits(),
            seed_address: SEED.address(),
            next_port: 40_000,
        }
    }

    fn multicast_at(&self, place: Placement) -> Multicast {
        Rng::new(self.layout ^ u64::from(place.host)).pick(self.multicast)
    }

    pub fn needs_seed(&self) -> bool {
        self.multicast != [Multicast::BothWays]
    }

    /// The seed node, if the scenario needs one.
    pub fn seed(&mut self, rng: &mut Rng) -> Option<NodeSpec> {
        self.needs_seed().then(|| {
            let mut spec = NodeSpec {
                place: Some(SEED),
                multicast: self.multicast_at(SEED),
                ..self.spec(rng)
            };
            spec.seeds = vec![SEED.address()];
            spec.config.advertise = rng.chance(0.2).then(|| SEED.forwarded_address());
            spec
        })
    }

    pub fn spec(&mut self, rng: &mut Rng) -> NodeSpec {
        let paces = [Pace::Slowest, Pace::Fastest, Pace::Source];
        let any_pace = self.profile != FaultProfile::Calm && rng.chance(0.3);
        let short_linger = self.profile == FaultProfile::Rough && rng.chance(0.3);
        // Each lane has credit for two packets, and a stock socket holds three of the largest.
        let largest = if self.profile == FaultProfile::Calm { 8972 } else { 65_507 };
        let datagram = rng.pick(&[548, 548, 1000, 1472, 1472, 1472, 8972, largest]);
        // Limits are drawn in packets a second, so that no single packet outlasts a time-out.
        let limit = |rng: &mut Rng| datagram as u64 * 8 * rng.pick(&[300, 2000, 20_000]);
        let defaults = Config::default();
        self.next_port += 1;
        let place = Placement {
            host: self.hosts.map_or(self.next_port, |hosts| rng.within(1..=hosts) as u16),
            port: self.next_port,
            host_only: self.hosts.is_some() && rng.chance(0.3),
        };
        let config = Config {
            transport: match rng.below(20) {
                0 => rng.pick(&TRANSPORTS),
                1..8 => None,
                _ => self.transport,
            },
            shares_memory: rng.chance(0.8),
            advertise: (!place.host_only && rng.chance(0.2)).then(|| place.forwarded_address()),
            data_limit: rng.chance(0.3).then(|| limit(rng)),
            repair_limit: if rng.chance(0.4) { limit(rng) } else { defaults.repair_limit },
            min_batch: rng.pick(&[0, 0, 0, 0, 200, datagram, 20_000]),
            max_batch_delay: micros(rng.pick(&[20, 200, 5000])),
            max_delay: rng.chance(0.3).then(|| micros(rng.pick(&[100, 2000, 50_000]))),
            retain: rng.pick(&[0, 0, 0, 1, 20, 100_000]),
            retain_bytes: rng.pick(&[2000, 100_000, defaults.retain_bytes, defaults.retain_bytes]),
            history_limit: if rng.chance(0.5) { limit(rng) } else { defaults.history_limit },
            groups: self.groups,
            datagram,
            socket_buffer: rng.pick(&[300_000, 425_984, 425_984, 8 << 20]),
            memory: rng.pick(&[1 << 20, 4 << 20, 512 << 20]),
            node_timeout: self.timeout * rng.pick(&[1, 1, 2]),
            pace: if any_pace { rng.pick(&paces) } else { Pace::Slowest },
            max_stall: rng.chance(0.8).then(|| self.timeout * rng.pick(&[1, 1, 3])),
            linger: if short_linger { millis(40) } else { self.timeout * 4 },
            discovery_hold: millis(rng.pick(&[0, 2, 20])),
            max_lanes: rng.pick(&[1, 2, 3, 32]),
            ..defaults
        };
        // Nodes that cannot decrypt their seed node would not find each other.
        let may_differ = !self.needs_seed();
        let config = self.keys.configure(config, may_differ);
        let mut spec = NodeSpec {
            uplink: None,
            config,
            place: Some(place),
            multicast: self.multicast_at(place),
            seeds: (self.needs_seed() && !place.host_only)
                .then_some(self.seed_address)
                .into_iter()
                .collect(),
            redundant_lan: None,
            renumberings: [0; 2],
            nat_port: None,
            user: rng.chance(0.1).into(),
            wake_latency: micros(rng.pick(&[2, 20, 200])),
            caller_driven: rng.chance(0.5),
            link_buffer: rng.pick(&[8 << 10, 64 << 10, 256 << 10]),
            ring_memory: rng.pick(&[128 << 10, 256 << 10, usize::MAX]),
        };
        if self.profile == FaultProfile::Clean && rng.chance(0.9) {
            let config = &mut spec.config;
            (config.data_limit, config.memory) = (None, Config::default().memory);
            spec.ring_memory = usize::MAX;
        }
        if rng.chance(if self.regional { 0.9 } else { 0.2 }) {
            super::regions::use_peers(&mut spec, rng);
        }
        spec
    }

    pub fn consumer(&self, rng: &mut Rng) -> Consumer {
        let may_lose = self.profile != FaultProfile::Calm;
        let has_max_delay = may_lose && rng.chance(self.max_delay_share);
        Consumer {
            passive: may_lose && rng.chance(0.2),
            arrival: rng.chance(0.3),
            max_delay: has_max_delay.then(|| micros(rng.pick(&[0, 100, 1000, 5000, 50_000]))),
            history: rng.pick(&[0, 0, 0, 1, 10, u64::MAX]),
            capacity: rng.pick(&[1, 4, 64, 4096]),
            time_per_delivery: micros(rng.pick(&[0, 0, 0, 10, 200, 1000])),
        }
    }

    pub fn conditions(&self, rng: &mut Rng) -> NetworkConditions {
        let clear = NetworkConditions { delay: self.delay, ..NetworkConditions::default() };
        if !self.profile.has_network_faults() {
            return clear;
        }
        // A stale packet may come from a session that is long over.
        let stale =
            if self.profile == FaultProfile::Rough { self.timeout * 3 } else { millis(200) };
        let lossless = self.profile == FaultProfile::Rough && rng.chance(0.3);
        let losses = if lossless { 0.0 } else { 1.0 };
        NetworkConditions {
            jitter: rng.pick(&[Duration::ZERO, self.delay / 2, micros(500)]),
            loss: losses * rng.pick(&[0.0, 0.01, 0.05, 0.1, 0.25]),
            shared_loss: losses * rng.pick(&[0.0, 0.0, 0.01, 0.05]),
            bursts: losses * rng.pick(&[0.0, 0.0, 0.002, 0.01]),
            burst_length: micros(rng.pick(&[200, 5000, 20_000])),
            reordering: rng.pick(&[0.0, 0.0, 0.02, 0.2]),
            reorder_delay: micros(rng.pick(&[50, 1000, 5000])),
            duplication: rng.pick(&[0.0, 0.01, 0.1]),
            duplicate_delay: rng.pick(&[micros(10), millis(2), stale]),
            full_socket: losses * rng.pick(&[0.0, 0.0, 0.02]),
            join_delay: micros(rng.pick(&[0, 200, 5000])),
            bottleneck: (!lossless && rng.chance(0.3)).then(|| Bottleneck {
                bits_per_second: rng.pick(&[20, 100, 1000]) * 1_000_000,
                queue: rng.pick(&[8, 20, 100, 1000]),
            }),
            ..clear
        }
    }
}
