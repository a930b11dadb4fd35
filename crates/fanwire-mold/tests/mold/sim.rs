//! A publisher, its request servers and one receiver, on a seeded network with a clock that jumps.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use fanwire_mold::machine::{
    Delivery, HeartbeatTimer, Packer, Path, RequestOutcome, RequestServer, Sequencer,
    SequencerConfig, ServerConfig,
};
use fanwire_mold::wire::{Packet, Request};
use fanwire_mold::{EndReason, Event, Session};

pub const SESSION: Session = Session::from_bytes(*b"TEST      ");

pub fn host(number: u8) -> SocketAddr {
    ([10, 0, 0, number], 9).into()
}

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Message `seq`: of 0 to 63 bytes, so that both its length and its bytes show a mix-up.
pub fn message(seq: u64) -> Vec<u8> {
    let hash = seq.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    hash.to_be_bytes().into_iter().cycle().take((hash >> 58) as usize).collect()
}

/// Hosts 1 to `count` as request servers. In a [`Sim`] they share one store.
pub fn with_servers(count: u8) -> SequencerConfig {
    let mut config = SequencerConfig::default();
    config.request_servers = (1..=count).map(host).collect();
    config
}

/// What happens to each datagram, in both directions.
#[derive(Clone, Copy, Debug, Default)]
pub struct NetworkConditions {
    pub loss: f64,
    pub duplication: f64,
    pub delay: Duration,
    /// A further delay of up to this, which reorders.
    pub jitter: Duration,
}

/// The events so far, checked against the promise as they come.
#[derive(Debug, Default)]
pub struct EventLog {
    pub start: Option<u64>,
    pub next: u64,
    pub delivered: u64,
    pub losses: Vec<RangeInclusive<u64>>,
    pub ends: Vec<EndReason>,
    pub other_sessions: Vec<Session>,
    pub already_ended: Vec<Session>,
}

impl EventLog {
    pub fn read(&mut self, sequencer: &mut Sequencer) {
        let mut delivery = Delivery::default();
        while sequencer.poll_delivery(&mut delivery) {
            self.record(delivery.next_event().unwrap());
        }
    }

    pub fn record(&mut self, event: Event<'_>) {
        assert!(!self.is_closed(), "{event:?} came after the end");
        match event {
            Event::OtherSession(session) => self.other_sessions.push(session),
            Event::AlreadyEnded(session) => self.already_ended.push(session),
            Event::Start(start) => {
                assert_eq!(self.start.replace(start.seq), None);
                self.next = start.seq;
            }
            _ if self.start.is_none() => panic!("{event:?} came before the start"),
            Event::Message(got) => {
                assert_eq!((got.seq, got.data), (self.next, &message(self.next)[..]));
                self.next += 1;
                self.delivered += 1;
            }
            Event::Loss(loss) => {
                assert!(loss.first == self.next && loss.last >= loss.first, "{loss:?}");
                self.next = loss.last + 1;
                let touching = self.losses.pop_if(|before| *before.end() + 1 == loss.first);
                self.losses.push(touching.map_or(loss.first, |before| *before.start())..=loss.last);
            }
            Event::End(end) => {
                assert_eq!(end.next_seq, self.next);
                self.ends.push(end.reason);
            }
            _ => unreachable!(),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.ends.last() == Some(&EndReason::Closed)
    }
}

#[derive(Clone, Copy)]
enum Destination {
    Receiver(Path, SocketAddr),
    Server(SocketAddr),
}

pub struct Sim {
    pub now: Instant,
    pub conditions: NetworkConditions,
    /// Feeds on which nothing arrives.
    pub dead_feeds: Vec<Path>,
    pub dead_servers: Vec<SocketAddr>,
    pub lag_of_b: Duration,
    pub is_reading: bool,
    pub log: EventLog,
    pub sequencer: Sequencer,
    pub requests: Vec<(SocketAddr, Request)>,
    feeds: Vec<(Path, Packer)>,
    heartbeats: HeartbeatTimer,
    server: RequestServer,
    last_asked: SocketAddr,
    in_flight: BTreeMap<(Instant, u64), (Destination, Vec<u8>)>,
    rng: fastrand::Rng,
    sent: u64,
}

impl Sim {
    pub fn new(config: SequencerConfig) -> Self {
        Self::with(config, ServerConfig::default(), 0)
    }

    pub fn with(config: SequencerConfig, server: ServerConfig, seed: u64) -> Self {
        let now = Instant::now();
        // The two feeds pack differently, so their packets overlap.
        let mut feeds = vec![(Path::A, Packer::new(SESSION, 1, 1472))];
        feeds.extend(config.redundant.then(|| (Path::B, Packer::new(SESSION, 1, 900))));
        Self {
            now,
            conditions: NetworkConditions {
                delay: Duration::from_micros(100),
                ..NetworkConditions::default()
            },
            dead_feeds: Vec::new(),
            dead_servers: Vec::new(),
            lag_of_b: Duration::ZERO,
            is_reading: true,
            log: EventLog::default(),
            sequencer: Sequencer::new(config),
            requests: Vec::new(),
            feeds,
            heartbeats: HeartbeatTimer::new(now, SESSION, 1),
            server: RequestServer::new(SESSION, server),
            last_asked: host(1),
            in_flight: BTreeMap::new(),
            rng: fastrand::Rng::with_seed(seed),
            sent: 0,
        }
    }

    pub fn next_seq(&self) -> u64 {
        self.feeds[0].1.next_seq()
    }

    /// Sends this many messages as one batch.
    pub fn publish(&mut self, count: u64) {
        for index in 0..self.feeds.len() {
            let (path, packer) = &mut self.feeds[index];
            for _ in 0..count {
                packer.push(&message(packer.next_seq())).unwrap();
            }
            if *path == Path::A {
                self.server.store(packer);
            }
            let (path, packets) = (*path, packer.packets().map(<[u8]>::to_vec).collect::<Vec<_>>());
            packer.clear();
            packets.iter().for_each(|packet| self.multicast(path, packet));
        }
        self.heartbeats.data_sent(self.now, self.next_seq());
    }

    /// Sends a batch of which the receiver hears nothing.
    pub fn publish_and_drop(&mut self, count: u64) {
        let dead_feeds = std::mem::replace(&mut self.dead_feeds, vec![Path::A, Path::B]);
        self.publish(count);
        self.dead_feeds = dead_feeds;
    }

    pub fn multicast(&mut self, path: Path, packet: &[u8]) {
        if !self.dead_feeds.contains(&path) {
            self.send(Destination::Receiver(path, host(1)), packet);
        }
    }

    /// Ends the session, and runs until the receiver has. Returns how long that took.
    #[track_caller]
    pub fn finish(&mut self) -> Duration {
        let began = self.now;
        self.heartbeats.end(self.now);
        self.is_reading = true;
        while !self.log.is_closed() {
            if self.log.already_ended.contains(&SESSION) && self.log.start.is_none() {
                return self.now - began;
            }
            assert!(self.now - began < ms(600_000), "it never ended: {:?}", self.log);
            self.run_for(ms(1));
        }
        assert_eq!(self.sequencer.deadline(), None);
        assert_eq!(self.log.next, self.next_seq().max(self.log.start.unwrap()));
        let counters = self.sequencer.counters();
        let owed = self.log.next - self.log.start.unwrap();
        assert_eq!(counters.messages_delivered, self.log.delivered);
        assert_eq!(counters.messages_lost, owed - self.log.delivered);
        self.now - began
    }

    pub fn is_stored(&mut self, seq: u64) -> bool {
        let request = Request { session: SESSION, seq, count: 1 };
        self.server.handle_datagram(host(9), &request.to_bytes()) == RequestOutcome::Accepted
    }

    pub fn run_for(&mut self, time: Duration) {
        let until = self.now + time;
        let mut standstill = 0;
        loop {
            self.poll_once();
            let arrival = self.in_flight.keys().next().map(|&(at, _)| at);
            let timers = [arrival, self.sequencer.deadline(), self.server.deadline(self.now)];
            let next = timers.into_iter().flatten().fold(self.heartbeats.deadline(), Instant::min);
            if next > until {
                self.now = until;
                return;
            }
            standstill = if next <= self.now { standstill + 1 } else { 0 };
            assert!(standstill < 1000, "a deadline stays due, so a driver would spin");
            self.now = self.now.max(next);
        }
    }

    fn poll_once(&mut self) {
        while let Some(entry) = self.in_flight.first_entry().filter(|e| e.key().0 <= self.now) {
            match entry.remove() {
                (Destination::Receiver(path, from), bytes) => {
                    self.sequencer.handle_datagram(self.now, path, from, &bytes);
                }
                (Destination::Server(server), _) if self.dead_servers.contains(&server) => {}
                (Destination::Server(server), bytes) => {
                    self.last_asked = server;
                    self.server.handle_datagram(host(99), &bytes);
                }
            }
        }
        if let Some(heartbeat) = self.heartbeats.poll(self.now) {
            for index in 0..self.feeds.len() {
                self.multicast(self.feeds[index].0, &heartbeat);
            }
        }
        while let Some(reply) = self.server.poll_reply(self.now).map(|(_, reply)| reply.to_vec()) {
            assert!(reply.len() <= 1472 && Packet::parse(&reply).is_ok());
            self.send(Destination::Receiver(Path::Reply, self.last_asked), &reply);
        }
        self.sequencer.handle_timeout(self.now);
        while let Some((server, request)) = self.sequencer.poll_request(self.now) {
            assert!(request.count > 0 && request.seq >= self.log.next, "{request:?}");
            self.requests.push((server, request));
            self.send(Destination::Server(server), &request.to_bytes());
        }
        if self.is_reading {
            self.log.read(&mut self.sequencer);
        }
    }

    fn send(&mut self, destination: Destination, bytes: &[u8]) {
        let NetworkConditions { loss, duplication, mut delay, jitter } = self.conditions;
        if matches!(destination, Destination::Receiver(Path::B, _)) {
            delay += self.lag_of_b;
        }
        for _ in 0..1 + u8::from(self.rng.f64() < duplication) {
            if self.rng.f64() >= loss {
                let arrival = self.now + delay + jitter.mul_f64(self.rng.f64());
                self.sent += 1;
                self.in_flight.insert((arrival, self.sent), (destination, bytes.to_vec()));
            }
        }
    }
}
