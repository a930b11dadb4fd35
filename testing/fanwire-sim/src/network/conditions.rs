//! What the network does to packets at random: delay, loss, reordering and duplication.

use std::collections::VecDeque;
use std::time::Duration;

use fanwire_proto::Time;

use super::outages::OutageKind;
use crate::base::rng::Rng;
use crate::micros;

/// The Ethernet, IP and UDP headers, which the wire carries with each datagram.
pub(super) const HEADERS: usize = 42;

pub(crate) fn time_to_send(bytes: usize, bits_per_second: u64) -> Duration {
    Duration::from_nanos((bytes as u128 * 8_000_000_000 / u128::from(bits_per_second)) as u64)
}

/// A switch port of limited speed in front of a receiver, with a tail-drop queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bottleneck {
    pub bits_per_second: u64,
    /// In packets, including the packet that is being sent.
    pub queue: usize,
}

/// Each `f64` is a probability for each packet, from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NetworkConditions {
    /// One way.
    pub delay: Duration,
    /// The most that is added to the delay. Jitter does not reorder packets.
    pub jitter: Duration,
    /// Drawn for each receiver separately.
    pub loss: f64,
    /// Drawn at the sender, so that every receiver misses the packet.
    pub shared_loss: f64,
    /// Starts a burst, in which a receiver loses everything for up to `burst_length`.
    pub bursts: f64,
    pub burst_length: Duration,
    /// Holds a packet back for up to `reorder_delay`, so that others overtake it.
    pub reordering: f64,
    pub reorder_delay: Duration,
    /// Sends a second copy, which follows after up to `duplicate_delay`.
    pub duplication: f64,
    pub duplicate_delay: Duration,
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
            duplicate_delay: micros(500),
            full_socket: 0.0,
            full_for: micros(300),
            join_delay: Duration::ZERO,
            bottleneck: None,
        }
    }
}

impl NetworkConditions {
    pub fn with_loss(loss: f64) -> Self {
        Self { loss, ..Self::default() }
    }

    /// Keeps only the delay.
    pub fn without_faults(&self) -> Self {
        Self { delay: self.delay, ..Self::default() }
    }
}

/// Why a packet did not reach a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DropCause {
    AtSender,
    AtReceiver,
    Burst,
    FullQueue,
    Outage(OutageKind),
    TooLarge,
    Intercepted,
    /// The receiver's join of the group had no effect yet, or it had left the group.
    NotJoined,
    SocketOverflow,
}

impl DropCause {
    /// Whether the drop was the work of chance, which no retry can be sure to escape.
    pub fn is_random(self) -> bool {
        matches!(self, Self::AtSender | Self::AtReceiver | Self::Burst | Self::FullQueue)
    }

    /// The total that counts each such drop. A drop at the sender is counted once for all of its
    /// receivers, and what an interceptor drops is not counted.
    pub fn label(self) -> Option<&'static str> {
        Some(match self {
            Self::AtSender | Self::Intercepted => return None,
            Self::AtReceiver => "network: lost for one receiver",
            Self::Burst => "network: lost in bursts",
            Self::FullQueue => "network: lost at a full queue",
            Self::Outage(OutageKind::Partition) => "network: lost in partitions",
            Self::Outage(OutageKind::Multicast) => "network: lost as multicast",
            Self::Outage(OutageKind::Lan(_)) => "network: lost on a failed LAN",
            Self::TooLarge => "network: lost as too large",
            Self::NotJoined => "sockets: arrived outside a join",
            Self::SocketOverflow => "sockets: overflowed",
        })
    }
}

/// The way of a packet that gets through.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transit {
    pub arrival: Time,
    /// Later packets may overtake this one.
    pub is_held_back: bool,
}

/// The last stretch of the way to one node.
#[derive(Debug, Default)]
pub(super) struct SwitchPort {
    /// Takes the place of the LAN's conditions at this port.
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
        lan_conditions: &NetworkConditions,
        rng: &mut Rng,
    ) -> Result<Transit, DropCause> {
        let conditions = self.conditions.unwrap_or(*lan_conditions);
        if rng.chance(conditions.bursts) && now >= self.burst_until {
            self.burst_until = now + rng.up_to(conditions.burst_length);
        }
        if now < self.burst_until {
            return Err(DropCause::Burst);
        }
        if rng.chance(conditions.loss) {
            return Err(DropCause::AtReceiver);
        }
        let departure = match conditions.bottleneck {
            Some(bottleneck) => self.enqueue(now, len, bottleneck).ok_or(DropCause::FullQueue)?,
            None => now,
        };
        let arrival =
            self.last_arrival.max(departure + conditions.delay + rng.up_to(conditions.jitter));
        if rng.chance(conditions.reordering) {
            let arrival = arrival + rng.up_to(conditions.reorder_delay);
            return Ok(Transit { arrival, is_held_back: true });
        }
        self.last_arrival = arrival;
        Ok(Transit { arrival, is_held_back: false })
    }

    /// When the packet leaves the bottleneck, if the queue has room for it.
    fn enqueue(&mut self, now: Time, len: usize, bottleneck: Bottleneck) -> Option<Time> {
        self.departures.drain(..self.departures.partition_point(|&left| left <= now));
        (self.departures.len() < bottleneck.queue).then(|| {
            let start = self.departures.back().copied().unwrap_or(now);
            let departure = start + time_to_send(len + HEADERS, bottleneck.bits_per_second);
            self.departures.push_back(departure);
            departure
        })
    }
}
