//! What the network does to packets at random.

use std::collections::VecDeque;
use std::time::Duration;

use fanwire_proto::Time;

use super::time_to_send;
use crate::base::rng::Rng;
use crate::micros;

/// The Ethernet, IP and UDP headers, which a link carries with each datagram.
pub(crate) const HEADERS: usize = 42;

/// A switch port in front of a receiver. It drops what arrives at a full queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bottleneck {
    pub bits_per_second: u64,
    /// In packets, with the one that is being sent.
    pub queue: usize,
}

/// Shares are probabilities for each packet, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NetworkConditions {
    /// One way.
    pub delay: Duration,
    /// The most that is added to the delay. It keeps packets in order.
    pub jitter: Duration,
    /// For each receiver on its own.
    pub loss: f64,
    /// At the sender, so that every receiver misses the packet.
    pub shared_loss: f64,
    /// Starts a burst, in which a receiver loses everything for up to `burst_length`.
    pub bursts: f64,
    pub burst_length: Duration,
    /// Holds a packet back for up to `reorder_delay`, so that others overtake it.
    pub reordering: f64,
    pub reorder_delay: Duration,
    /// Sends a second copy, which follows after up to `echo`.
    pub duplication: f64,
    pub echo: Duration,
    /// For each send: the socket takes only a part, and is then full for up to `full_for`.
    pub full_socket: f64,
    pub full_for: Duration,
    /// The longest that a group join takes to have effect.
    pub join_delay: Duration,
    pub bottleneck: Option<Bottleneck>,
}

impl Default for NetworkConditions {
    /// A perfect local network.
    fn default() -> Self {
        Self {
            delay: micros(50),
            jitter: Duration::ZERO,
            loss: 0.0,
            shared_loss: 0.0,
            bursts: 0.0,
            burst_length: micros(2000),
            reordering: 0.0,
            reorder_delay: micros(500),
            duplication: 0.0,
            echo: micros(500),
            full_socket: 0.0,
            full_for: micros(300),
            join_delay: Duration::ZERO,
            bottleneck: None,
        }
    }
}

impl NetworkConditions {
    pub fn losing(loss: f64) -> Self {
        Self { loss, ..Self::default() }
    }

    /// The same distance, and no faults.
    pub fn cleared(&self) -> Self {
        Self { delay: self.delay, ..Self::default() }
    }

    pub(crate) fn loses_packets(&self) -> bool {
        self.loss + self.shared_loss + self.bursts + self.full_socket > 0.0
            || self.bottleneck.is_some()
    }
}

/// What becomes of one packet on its way to one receiver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fate {
    Lost,
    LostInBurst,
    LostAtFullQueue,
    InOrder(Time),
    HeldBack(Time),
}

/// The last stretch of the way to one node.
#[derive(Debug, Default)]
pub(crate) struct SwitchPort {
    /// Takes the place of the network's weather on this link.
    pub conditions: Option<NetworkConditions>,
    /// When each packet in the bottleneck's queue will have left it.
    departures: VecDeque<Time>,
    burst_until: Time,
    last_arrival: Time,
}

impl SwitchPort {
    pub fn carry(
        &mut self,
        now: Time,
        len: usize,
        conditions: &NetworkConditions,
        rng: &mut Rng,
    ) -> Fate {
        let conditions = &self.conditions.unwrap_or(*conditions);
        if rng.chance(conditions.bursts) && now >= self.burst_until {
            self.burst_until = now + rng.up_to(conditions.burst_length);
        }
        if now < self.burst_until {
            return Fate::LostInBurst;
        }
        if rng.chance(conditions.loss) {
            return Fate::Lost;
        }
        let Some(left) =
            conditions.bottleneck.map_or(Some(now), |port| self.enqueue(now, len, port))
        else {
            return Fate::LostAtFullQueue;
        };
        let arrival = self.last_arrival.max(left + conditions.delay + rng.up_to(conditions.jitter));
        if rng.chance(conditions.reordering) {
            return Fate::HeldBack(arrival + rng.up_to(conditions.reorder_delay));
        }
        self.last_arrival = arrival;
        Fate::InOrder(arrival)
    }

    /// When the packet leaves the bottleneck, if its queue has room.
    fn enqueue(&mut self, now: Time, len: usize, port: Bottleneck) -> Option<Time> {
        self.departures.drain(..self.departures.partition_point(|&left| left <= now));
        (self.departures.len() < port.queue).then(|| {
            let turn = self.departures.back().copied().unwrap_or(now);
            let left = turn + time_to_send(len + HEADERS, port.bits_per_second);
            self.departures.push_back(left);
            left
        })
    }
}
