//! What datagrams can make a node send and keep (`docs/guide/security.md`, "Floods").

use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fanwire_fuzz::node::{ATTACKER, Cluster};
use fanwire_proto::wire::{
    Beacon, Data, Frame, Frames, Header, List, ListKind, ListedNode, Listing, Packet, Query, Retry,
    StalledSet, Welcome,
};
use fanwire_proto::{
    Config, LaneId, Notice, Pace, SessionId, SubscriptionOptions, Transport, Version,
};
use fanwire_sys::CountingAllocator;

const VICTIM: SocketAddr = SocketAddr::new(ATTACKER.ip(), 53);
const MIB: isize = 1 << 20;

const BEACON: Beacon<'_> = Beacon {
    solicit: true,
    publishes: true,
    subscribes: true,
    leaving: false,
    direct: true,
    advertised: false,
    port: ATTACKER.port(),
    address: ATTACKER,
    transport: None,
    peer_list: 0,
    version: 1,
    stalled: StalledSet(0),
    rechecks: 0,
    key_id: 0,
    pid: 0,
    name: "",
    redundant: None,
};

/// A node that publishes and subscribes. The tests run one at a time, as they measure memory.
struct Fixture {
    cluster: Cluster,
    _exclusive: MutexGuard<'static, ()>,
}

impl Fixture {
    fn new(config: Config) -> Self {
        static EXCLUSIVE: Mutex<()> = Mutex::new(());
        let _exclusive = EXCLUSIVE.lock().unwrap_or_else(PoisonError::into_inner);
        let mut cluster = Cluster::new(&Config { shares_memory: false, ..config }, 1, false);
        cluster.hosts[0].subscribe("**", SubscriptionOptions::default());
        cluster.hosts[0].publish("a", 0);
        cluster.run_for(Duration::from_millis(100));
        Self { cluster, _exclusive }
    }

    /// Returns the datagram's size.
    fn send_as(&mut self, id: u64, from: SocketAddr, packet: Packet<'_>) -> usize {
        let mut bytes = Vec::new();
        packet.encode(Header { domain: 0, source: id.into() }, &mut bytes);
        self.cluster.inject(0, from, &bytes);
        bytes.len()
    }

    fn send(&mut self, packet: Packet<'_>) -> usize {
        let size = self.send_as(1, ATTACKER, packet);
        self.cluster.run_for(Duration::from_micros(100));
        size
    }

    fn sent_to(&self, address: SocketAddr) -> impl Iterator<Item = Packet<'_>> {
        self.cluster
            .sent_to_unknown(0, address)
            .iter()
            .flat_map(|it| Packet::decode(it))
            .map(|it| it.1)
    }

    /// All that an address gets until the attacker has been forgotten, and for long after.
    fn bytes_ever_sent_to(&mut self, address: SocketAddr) -> usize {
        self.cluster.run_for(Duration::from_secs(60));
        self.cluster.sent_to_unknown(0, address).iter().map(Vec::len).sum()
    }

    fn challenge(&self) -> u64 {
        let found = self.sent_to(ATTACKER).find_map(|packet| match packet {
            Packet::Subscribe(ask) => Some(ask.challenge),
            _ => None,
        });
        found.expect("it has not subscribed")
    }

    fn answer_validation(&mut self, offset: u64) {
        let found = self.sent_to(ATTACKER).find_map(|packet| match packet {
            Packet::Query(query) => Some(Listing::empty(query.list, query.from + offset)),
            _ => None,
        });
        self.send(Packet::Listing(found.expect("it has sent no validation query")));
    }

    fn welcome(&mut self) {
        self.send(Packet::Beacon(BEACON));
        self.send(Packet::Welcome(Welcome {
            challenge: self.challenge(),
            stamp: 0,
            version: Version(1),
            session: SessionId(1),
            datagram: 1472,
            max_stall: None,
            waits_for_sole_subscriber: false,
            declined: false,
            capabilities: 0,
        }));
    }
}

#[test]
fn a_forged_beacon_draws_at_most_four_times_its_size() {
    for transport in [None, Some(Transport::Tcp)] {
        for name in ["", &"n".repeat(64)] {
            let mut fixture = Fixture::new(Config { name: name.into(), ..Config::default() });
            let size = fixture.send(Packet::Beacon(Beacon { transport, peer_list: 5, ..BEACON }));
            assert!((1..=4 * size).contains(&fixture.bytes_ever_sent_to(ATTACKER)));
        }
    }
}

#[test]
fn an_advertised_address_gets_no_more_though_its_advertiser_is_validated() {
    let mut fixture = Fixture::new(Config::default());
    let beacon = Beacon { advertised: true, address: VICTIM, peer_list: 5, ..BEACON };
    let size = fixture.send(Packet::Beacon(beacon));
    fixture.answer_validation(0);
    assert!((1..=4 * size).contains(&fixture.bytes_ever_sent_to(VICTIM)));
}

#[test]
fn a_survey_sends_full_queries_only_to_an_address_that_has_echoed_its_secret() {
    for (offset, is_validated) in [(0, true), (1, false)] {
        let mut fixture = Fixture::new(Config::default());
        let beacon = Beacon { publishes: false, subscribes: false, ..BEACON };
        let size = fixture.send(Packet::Beacon(beacon));
        fixture.cluster.hosts[0].survey(true);
        fixture.cluster.run_for(Duration::from_micros(100));
        fixture.answer_validation(offset);
        assert_eq!(fixture.bytes_ever_sent_to(ATTACKER) > 4 * size, is_validated);
    }
}

#[test]
fn a_challenge_validates_only_the_address_that_it_was_sent_to() {
    let mut fixture = Fixture::new(Config::default());
    // A beacon that names a key can move its node, until the handshake is done.
    let beacon = Packet::Beacon(Beacon { key_id: 1, ..BEACON });
    fixture.send(beacon);
    let size = fixture.send_as(1, VICTIM, beacon);
    fixture.send(Packet::Retry(Retry { challenge: fixture.challenge(), stamp: 0, cookie: 1 }));
    assert!((1..=4 * size).contains(&fixture.bytes_ever_sent_to(VICTIM)));
}

#[test]
fn a_publisher_that_has_answered_is_asked_for_as_long_as_it_takes() {
    let mut fixture = Fixture::new(Config::default());
    fixture.send(Packet::Beacon(BEACON));
    fixture.send(Packet::Retry(Retry { challenge: fixture.challenge(), stamp: 0, cookie: 1 }));
    fixture.cluster.run_for(Duration::from_secs(4));
    assert!(fixture.sent_to(ATTACKER).filter(|it| matches!(it, Packet::Subscribe(_))).count() > 40);
}

#[test]
fn the_nodes_of_a_list_share_what_it_pays_for() {
    let mut fixture = Fixture::new(Config::default());
    fixture.send(Packet::Beacon(Beacon { peer_list: 5, ..BEACON }));
    let addresses = (1..=90).map(|port| SocketAddr::new(VICTIM.ip(), port));
    let nodes =
        addresses.clone().zip(2..).map(|(address, id)| ListedNode { id: id.into(), address });
    let mut buffer = Vec::new();
    let listing =
        Listing { nodes: List::of(nodes, &mut buffer), ..Listing::empty(ListKind::Nodes, 0) };
    let size = fixture.send(Packet::Listing(listing));
    assert!((1..=4 * size).contains(&addresses.map(|at| fixture.bytes_ever_sent_to(at)).sum()));
}

#[test]
fn no_listing_is_longer_than_its_query() {
    use ListKind::{Lanes, Nodes, Patterns, Statistics, Topics};
    let mut fixture = Fixture::new(Config::default());
    (0..200).for_each(|topic| fixture.cluster.hosts[0].publish(&format!("topic.{topic}"), 0));
    for list in [Topics, Patterns, Nodes, Statistics, Lanes] {
        for size in [0, 36, 37, 100, 1472, 60_000] {
            fixture.cluster.clear_traffic_log();
            let size = fixture.send(Packet::Query(Query { list, from: 0, size }));
            let sent: usize =
                fixture.cluster.sent_to_unknown(0, ATTACKER).iter().map(Vec::len).sum();
            assert!(sent <= size && (sent > 0) == (size >= 37), "{list:?}: {sent} for {size}");
        }
    }
}

#[test]
fn a_flood_of_unknown_nodes_fills_tables_of_a_fixed_size() {
    let mut fixture = Fixture::new(Config::default());
    let (before, name) = (CountingAllocator::bytes_in_use(), "n".repeat(255));
    let mut flood = |ids: std::ops::Range<u32>| {
        for id in ids {
            let from = SocketAddr::from(((0x6440_0000 + id).to_be_bytes(), 9));
            let beacon =
                Beacon { advertised: true, address: (from.ip(), 10).into(), name: &name, ..BEACON };
            fixture.send_as(id.into(), from, Packet::Beacon(beacon));
            if id % 500 == 0 {
                fixture.cluster.run_for(Duration::from_micros(10));
            }
        }
        fixture.cluster.clear_traffic_log();
        CountingAllocator::bytes_in_use() - before
    };
    let (full, tenfold) = (flood(1..10_000), flood(10_000..100_000));
    println!("{full} bytes, and then {tenfold}");
    assert!(full > MIB && tenfold < full + MIB && tenfold < 16 * MIB);
}

#[test]
fn a_node_that_has_to_ignore_others_says_so_once() {
    let mut fixture = Fixture::new(Config::default());
    // With no duty cycle in between, as the host's application throws notices away.
    let mut reports_after = |ids: std::ops::Range<u32>| {
        for id in ids {
            let from = SocketAddr::from(((0x6440_0000 + id).to_be_bytes(), 9));
            fixture.send_as(id.into(), from, Packet::Beacon(BEACON));
        }
        let notices =
            std::iter::from_fn(|| fixture.cluster.hosts[0].node.next_incident()).map(Notice::from);
        notices.filter(|notice| *notice == Notice::TooManyNodes).count()
    };
    assert_eq!([1..4000, 4000..4200, 4200..4400].map(&mut reports_after), [0, 1, 0]);
}

#[test]
fn short_packets_far_ahead_on_many_lanes_stay_within_the_memory() {
    let mut fixture = Fixture::new(Config { memory: 16 << 20, ..Config::default() });
    fixture.welcome();
    let before = CountingAllocator::bytes_in_use();
    for (number, lane) in (0..).zip((2..200).map(LaneId)) {
        let mut frames = Vec::new();
        let (direct, ring, pace, shared) = (false, false, Pace::Slowest, false);
        Frame::Join { lane, first: 0, group: None, members: 1, direct, ring, pace, shared }
            .encode(&mut frames);
        fixture.send(Packet::Data(Data { lane: LaneId(1), number, frames: Frames(&frames) }));
        fixture.send(Packet::Data(Data { lane, number: 24_000, frames: Frames(&[]) }));
    }
    fixture.cluster.clear_traffic_log();
    assert!((MIB..16 * MIB).contains(&(CountingAllocator::bytes_in_use() - before)));
}
