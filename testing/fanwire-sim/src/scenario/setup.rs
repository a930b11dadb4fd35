//! The configuration that a seed picks.

use std::net::Ipv4Addr;
use std::time::Duration;

use fanwire_proto::{Config, GroupRange, Pace, Transport};

use super::keys::Keying;
use crate::dice::Dice;
use crate::machine::{Machine, Multicast, Place};
use crate::queues::Reader;
use crate::weather::{Bottleneck, Weather};
use crate::{micros, millis, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Climate {
    /// One publisher, no fault and nothing passive: not even a socket may overflow.
    Calm,
    /// Weather and churn, with time-outs far away: nothing excuses a loss.
    Mild,
    /// Partitions, pauses, crashes and unpolled queues too.
    Rough,
}

/// The setting of most nodes that do not leave it to `auto`.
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

/// Where the node is that all others are told of, if multicast does not work everywhere.
pub(super) const SEED: Place = Place { host: 1, port: 40_000, host_only: false };

/// What all nodes of one run have in common.
#[derive(Debug)]
pub(super) struct Setup {
    pub climate: Climate,
    /// The order of magnitude of the time-outs, and so of the faults.
    pub patience: Duration,
    delay: Duration,
    /// The share of subscriptions with a `max_delay`. A node gives up gaps only if all have one.
    haste: f64,
    groups: GroupRange,
    /// Nodes share this many hosts; `None` gives each its own.
    hosts: Option<usize>,
    transport: Option<Transport>,
    /// Each host has one of these.
    multicast: &'static [Multicast],
    /// There are many subscribers with few interests, and publishers have them repair each other.
    pub regional: bool,
    pub keying: Keying,
    layout: u64,
    next_port: u16,
}

impl Setup {
    pub fn draw(dice: &mut Dice, regional: bool) -> Self {
        let climate = match dice.below(10) {
            0 => Climate::Calm,
            1..=4 => Climate::Mild,
            _ => Climate::Rough,
        };
        let patience = match climate {
            Climate::Rough => millis(dice.pick(&[100, 400, 2000, 2000])),
            _ => seconds(5),
        };
        // In a small block, lanes share groups.
        let block = GroupRange::new(Ipv4Addr::new(239, 192, 1, 0), 30).expect("a usable block");
        let crowded = climate != Climate::Calm && dice.chance(0.2);
        let transport = dice.pick(&TRANSPORTS[..if regional { 5 } else { TRANSPORTS.len() }]);
        let hosts = [None, None, None, Some(3), Some(2), Some(1)];
        let multicast: [&[Multicast]; 5] = [
            &[Multicast::BothWays],
            &[Multicast::BothWays],
            &[Multicast::BothWays],
            &[Multicast::NoWay],
            &[Multicast::BothWays, Multicast::Outward, Multicast::Inward, Multicast::NoWay],
        ];
        Self {
            climate,
            patience,
            delay: micros(dice.pick(&[5, 50, 50, 300, 2000])),
            haste: dice.pick(&[0.0, 0.2, 0.5, 0.9]),
            groups: if crowded { block } else { GroupRange::default() },
            hosts: match transport {
                Some(Transport::Shm) => dice.pick(&hosts[4..]),
                _ => dice.pick(&hosts[..if regional { 4 } else { hosts.len() }]),
            },
            regional,
            transport,
            multicast: dice.pick(&multicast),
            keying: Keying::draw(dice.clone().fork()),
            layout: dice.bits(),
            next_port: 40_000,
        }
    }

    fn multicast_at(&self, place: Place) -> Multicast {
        Dice::new(self.layout ^ u64::from(place.host)).pick(self.multicast)
    }

    pub fn needs_seed(&self) -> bool {
        self.multicast != [Multicast::BothWays]
    }

    /// The node that the others are told of, if they need one.
    pub fn seed(&mut self, dice: &mut Dice) -> Option<Machine> {
        self.needs_seed().then(|| {
            let mut machine = Machine {
                place: Some(SEED),
                multicast: self.multicast_at(SEED),
                ..self.machine(dice)
            };
            machine.seeds = vec![SEED.address()];
            machine.config.advertise = dice.chance(0.2).then(|| SEED.forwarded_address());
            machine
        })
    }

    pub fn machine(&mut self, dice: &mut Dice) -> Machine {
        let paces = [Pace::Slowest, Pace::Fastest, Pace::Source];
        let any_pace = self.climate != Climate::Calm && dice.chance(0.3);
        let short_linger = self.climate == Climate::Rough && dice.chance(0.3);
        // Each lane has credit for two packets, and a stock socket holds three of the largest.
        let largest = if self.climate == Climate::Calm { 8972 } else { 65_507 };
        let datagram = dice.pick(&[548, 548, 1000, 1472, 1472, 1472, 8972, largest]);
        // Limits are drawn in packets a second, so that no single packet outlasts a time-out.
        let limit = |dice: &mut Dice| datagram as u64 * 8 * dice.pick(&[300, 2000, 20_000]);
        let usual = Config::default();
        self.next_port += 1;
        let place = Place {
            host: self.hosts.map_or(self.next_port, |hosts| dice.within(1..=hosts) as u16),
            port: self.next_port,
            host_only: self.hosts.is_some() && dice.chance(0.3),
        };
        let config = Config {
            transport: match dice.below(20) {
                0 => dice.pick(&TRANSPORTS),
                1..8 => None,
                _ => self.transport,
            },
            shares_memory: dice.chance(0.8),
            advertise: (!place.host_only && dice.chance(0.2)).then(|| place.forwarded_address()),
            data_limit: dice.chance(0.3).then(|| limit(dice)),
            repair_limit: if dice.chance(0.4) { limit(dice) } else { usual.repair_limit },
            min_batch: dice.pick(&[0, 0, 0, 0, 200, datagram, 20_000]),
            max_batch_delay: micros(dice.pick(&[20, 200, 5000])),
            max_delay: dice.chance(0.3).then(|| micros(dice.pick(&[100, 2000, 50_000]))),
            retain: dice.pick(&[0, 0, 0, 1, 20, 100_000]),
            retain_bytes: dice.pick(&[2000, 100_000, usual.retain_bytes, usual.retain_bytes]),
            history_limit: if dice.chance(0.5) { limit(dice) } else { usual.history_limit },
            groups: self.groups,
            datagram,
            socket_buffer: dice.pick(&[300_000, 425_984, 425_984, 8 << 20]),
            memory: dice.pick(&[1 << 20, 4 << 20, 512 << 20]),
            node_timeout: self.patience * dice.pick(&[1, 1, 2]),
            pace: if any_pace { dice.pick(&paces) } else { Pace::Slowest },
            max_stall: dice.chance(0.8).then(|| self.patience * dice.pick(&[1, 1, 3])),
            linger: if short_linger { millis(40) } else { self.patience * 4 },
            discovery_hold: millis(dice.pick(&[0, 2, 20])),
            max_lanes: dice.pick(&[1, 2, 3, 32]),
            ..usual
        };
        // Nodes that cannot read their seed would not find each other.
        let may_differ = !self.needs_seed();
        let config = self.keying.equip(config, may_differ);
        let mut machine = Machine {
            uplink: None,
            config,
            place: Some(place),
            multicast: self.multicast_at(place),
            seeds: (self.needs_seed() && !place.host_only)
                .then(|| SEED.address())
                .into_iter()
                .collect(),
            redundant_net: None,
            leases: [0; 2],
            rewritten_port: None,
            user: dice.chance(0.1).into(),
            sluggishness: micros(dice.pick(&[2, 20, 200])),
            caller_driven: dice.chance(0.5),
            link_buffer: dice.pick(&[8 << 10, 64 << 10, 256 << 10]),
            ring_memory: dice.pick(&[128 << 10, 256 << 10, usize::MAX]),
        };
        if dice.chance(if self.regional { 0.9 } else { 0.2 }) {
            super::regions::use_peers(&mut machine, dice);
        }
        machine
    }

    pub fn reader(&self, dice: &mut Dice) -> Reader {
        let may_lose = self.climate != Climate::Calm;
        let hasty = may_lose && dice.chance(self.haste);
        Reader {
            passive: may_lose && dice.chance(0.2),
            arrival: dice.chance(0.3),
            max_delay: hasty.then(|| micros(dice.pick(&[0, 100, 1000, 5000, 50_000]))),
            history: dice.pick(&[0, 0, 0, 1, 10, u64::MAX]),
            capacity: dice.pick(&[1, 4, 64, 4096]),
            effort: micros(dice.pick(&[0, 0, 0, 10, 200, 1000])),
        }
    }

    pub fn weather(&self, dice: &mut Dice) -> Weather {
        let clear = Weather { delay: self.delay, ..Weather::default() };
        if self.climate == Climate::Calm {
            return clear;
        }
        // A stale packet may come from a session that is long over.
        let stale = if self.climate == Climate::Rough { self.patience * 3 } else { millis(200) };
        let dry = self.climate == Climate::Rough && dice.chance(0.3);
        let losses = if dry { 0.0 } else { 1.0 };
        Weather {
            jitter: dice.pick(&[Duration::ZERO, self.delay / 2, micros(500)]),
            loss: losses * dice.pick(&[0.0, 0.01, 0.05, 0.1, 0.25]),
            shared_loss: losses * dice.pick(&[0.0, 0.0, 0.01, 0.05]),
            bursts: losses * dice.pick(&[0.0, 0.0, 0.002, 0.01]),
            burst_length: micros(dice.pick(&[200, 5000, 20_000])),
            reordering: dice.pick(&[0.0, 0.0, 0.02, 0.2]),
            holdback: micros(dice.pick(&[50, 1000, 5000])),
            duplication: dice.pick(&[0.0, 0.01, 0.1]),
            echo: dice.pick(&[micros(10), millis(2), stale]),
            full_socket: losses * dice.pick(&[0.0, 0.0, 0.02]),
            join_delay: micros(dice.pick(&[0, 200, 5000])),
            bottleneck: (!dry && dice.chance(0.3)).then(|| Bottleneck {
                bits_per_second: dice.pick(&[20, 100, 1000]) * 1_000_000,
                queue: dice.pick(&[8, 20, 100, 1000]),
            }),
            ..clear
        }
    }
}
