//! One simulated run: its nodes, its load and its fault.

use std::time::Duration;

use fanwire_proto::Config;
use fanwire_sim::{millis, seconds};

pub const MESSAGE_SIZE: usize = 1000;

/// What a stock Linux lets a socket hold, and what Fanwire asks for.
pub const STOCK_BUFFER: usize = 425_984;
pub const LARGE_BUFFER: usize = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// One receiver stands still for 0.5 s in every 5 s.
    Sleep,
    /// One receiver drops all that comes for 10 ms in every second.
    Drop,
    /// Each receiver loses 1% of all packets, whatever the others lose.
    Loss,
}

impl Fault {
    /// How long the fault lasts and how often it comes. `None` if it is always there.
    pub(super) fn cycle(self) -> Option<(Duration, Duration)> {
        match self {
            Self::Sleep => Some((millis(500), seconds(5))),
            Self::Drop => Some((millis(10), seconds(1))),
            Self::Loss => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScaleCase {
    pub receivers: usize,
    pub senders: usize,
    /// How many topics each sender rotates over. Every receiver subscribes to them all.
    pub topics: usize,
    /// Whether `repair` is `peers`, or else `sender`.
    pub by_peers: bool,
    /// Every host's link, in bits a second.
    pub link: u64,
    pub socket_buffer: usize,
    /// Each sender's messages a second; `None` is flat out.
    pub rate: Option<u64>,
    pub replicas: u16,
    pub token_interval: Duration,
    pub fault: Option<Fault>,
}

impl ScaleCase {
    /// One sender flat out on one topic, with repair by peers and otherwise the default settings.
    pub fn new(receivers: usize, link: u64) -> ScaleCase {
        let Config { replicas, token_interval, .. } = Config::default();
        ScaleCase {
            receivers,
            senders: 1,
            topics: 1,
            by_peers: true,
            link,
            socket_buffer: STOCK_BUFFER,
            rate: None,
            replicas,
            token_interval,
            fault: None,
        }
    }

    /// The senders share 95% of a link, which leaves room for the headers.
    pub(super) fn data_limit(&self) -> u64 {
        self.link / 100 * 95 / self.senders as u64
    }

    /// The time between one sender's messages. Flat out, it is a little less than the link allows.
    pub(super) fn step(&self) -> Duration {
        let rate = self.rate.unwrap_or(self.data_limit() / (8 * MESSAGE_SIZE as u64));
        Duration::from_nanos(1_000_000_000 / rate.max(1))
    }

    /// The lengths of the warm-up and of the measurement. Each has several token rounds, and a
    /// message on every topic.
    pub(super) fn lengths(&self) -> (Duration, Duration) {
        let time_for = |messages: usize| self.step() * (messages / self.senders) as u32;
        let messages = if self.rate.is_some() { 1000 } else { self.topics.max(4000) };
        let usual = time_for(messages).max(self.token_interval * 7);
        let cycle = self.fault.and_then(Fault::cycle);
        let warmup = time_for(messages.min(4000) / 4).max(self.token_interval * 2);
        (warmup, cycle.map_or(usual, |(_, period)| period))
    }
}
