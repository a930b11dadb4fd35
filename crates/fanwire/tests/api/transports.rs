use std::io::{Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::thread;

use fanwire::{Node, Notice, Pace, Reactor, Settings, Transport};

use crate::support::*;

const ALL: [Transport; 4] =
    [Transport::Multicast, Transport::Unicast, Transport::Tcp, Transport::Shm];

fn delivered_by(node: &Node) -> [u64; 4] {
    let c = node.counters();
    [c.delivered_multicast, c.delivered_unicast, c.delivered_tcp, c.delivered_shm]
}

fn only(transport: Transport, count: u64) -> [u64; 4] {
    ALL.map(|each| if each == transport { count } else { 0 })
}

fn eventual_notice<T>(node: &Node, pick: impl Fn(Notice) -> Option<T>) -> T {
    let surveys = (0..6000).map(|_| node.survey(TIMEOUT / 6000).unwrap());
    surveys.flat_map(|_| notices(node)).find_map(pick).expect("no such notice came")
}

/// Free a moment ago, for UDP at least, and below those that the kernel hands out.
fn free_port(settings: &Settings) -> u16 {
    let domain: u32 = settings.get("domain").unwrap().unwrap().parse().unwrap();
    let first = 20_000 + (domain % 1024) as u16 * 8;
    (first..).find(|port| UdpSocket::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

#[test]
fn either_side_can_choose_the_transport_and_auto_shares_memory() {
    let fixed = ALL.into_iter().flat_map(|t| [(t, Transport::Auto, t), (Transport::Auto, t, t)]);
    for (publishing, subscribing, used) in
        fixed.chain([(Transport::Auto, Transport::Auto, Transport::Shm)])
    {
        let settings = private_domain(Reactor::Thread);
        let far = open(&settings.clone().transport(subscribing));
        let mut subscriber = far.subscribe("t").unwrap();
        let node = open(&settings.transport(publishing));
        publisher_with(1, &node, "t").publish(b"x").unwrap();
        assert!(node.close().is_complete());
        assert_eq!(until_end(&mut subscriber), whole_stream([b"x"]));
        assert_eq!(delivered_by(&far), only(used, 1), "{publishing} to {subscribing}");
    }
}

#[test]
fn one_publisher_serves_every_transport_at_once() {
    over(&[Transport::Auto], |settings| {
        let nodes = ALL.map(|transport| open_threaded(&settings.clone().transport(transport)));
        let subscribers = nodes.each_ref().map(|node| node.subscribe("t").unwrap());
        let sizes = (0..3000).map(|n| n % 700).chain([40_000, 3_000_000, 0]);
        let messages: Vec<_> = (1..).zip(sizes).map(|(seq, len)| payload(seq, len)).collect();
        let node = open(&settings);
        thread::scope(|scope| {
            let copies = subscribers.map(|mut each| scope.spawn(move || until_end(&mut each)));
            let mut publisher = publisher_with(4, &node, "t");
            for (index, message) in messages.iter().enumerate() {
                if index % 3 > 0 {
                    publisher.publish_more(message).unwrap();
                } else {
                    let mut claim = publisher.claim(message.len()).unwrap();
                    claim.copy_from_slice(message);
                    claim.commit();
                }
            }
            assert!(node.close().is_complete());
            assert!(copies.into_iter().all(|copy| copy.join().unwrap() == whole_stream(&messages)));
        });
        assert_eq!(nodes.each_ref().map(delivered_by), ALL.map(|t| only(t, messages.len() as u64)));
    });
}

#[test]
fn transports_that_differ_are_named_on_both_sides() {
    let settings = private_domain(Reactor::Thread);
    let far = open(&settings.clone().transport(Transport::Tcp));
    let _subscriber = far.subscribe("t").unwrap();
    let node = open(&settings.transport(Transport::Shm));
    let publisher = node.publisher("t").unwrap();
    let conflict = |notice| match notice {
        Notice::NoTransport { node, own, other, .. } => Some((node, own, other)),
        _ => None,
    };
    assert_eq!(eventual_notice(&far, conflict), (node.id(), Transport::Tcp, Transport::Shm));
    assert_eq!(eventual_notice(&node, conflict), (far.id(), Transport::Shm, Transport::Tcp));
    assert_eq!(publisher.subscribers(), 0);
    assert!(node.close().is_complete());
}

#[test]
fn a_subscriber_that_is_not_run_is_overrun_and_told_exactly_while_another_gets_everything() {
    const COUNT: u64 = 12_000;
    everywhere(|settings| {
        let settings = settings.pace(Pace::Fastest).memory(16 << 20).receive_buffer(64 << 10);
        let (asleep, awake) =
            (open(&settings.clone().reactor(Reactor::Caller)), open_threaded(&settings));
        let [mut overrun, mut steady] = [&asleep, &awake].map(|node| node.subscribe("t").unwrap());
        let node = open(&settings);
        let mut publisher = node.publisher("t").unwrap();
        while publisher.subscribers() < 2 {
            [&asleep, &node].iter().for_each(|node| node.drive().unwrap());
        }
        thread::scope(|scope| {
            let whole = scope.spawn(|| until_end(&mut steady));
            (1..=COUNT).for_each(|seq| publisher.publish_more(&payload(seq, 1000)).unwrap());
            node.drain(TIMEOUT).unwrap();
            let holed = scope.spawn(|| until_end(&mut overrun));
            assert!(!node.close().is_complete());
            assert_eq!(account_for(COUNT, &whole.join().unwrap()), 0);
            assert!((1..COUNT).contains(&account_for(COUNT, &holed.join().unwrap())));
        });
    });
}

#[test]
fn a_reader_finishes_a_ring_after_its_publisher_has_gone() {
    over(&[Transport::Shm], |settings| {
        let far = open_threaded(&settings.clone().queue(64 << 10));
        let mut subscriber = far.subscribe("t").unwrap();
        let node = open(&settings);
        let mut publisher = publisher_with(1, &node, "t");
        (1..=2000).for_each(|seq| publisher.publish_more(&payload(seq, 1000)).unwrap());
        assert!(node.close().is_complete());
        drop((publisher, node));
        assert_eq!(account_for(2000, &until_end(&mut subscriber)), 0);
    });
}

#[test]
fn one_seed_is_enough_to_find_the_rest_and_dead_ones_delay_nothing() {
    everywhere(|settings| {
        // With a beacon port each, no node hears another's multicast.
        let port = free_port(&settings);
        let apart = |nth: u16| settings.clone().beacon_port(port + nth);
        let seed = open_threaded(&apart(1).port(port));
        let seeded = |nth| {
            apart(nth).peer(format!("127.0.0.1:{}", port + 7)).peer(format!("localhost:{port}"))
        };
        let far = open_threaded(&seeded(2));
        let mut subscriber = far.subscribe("t").unwrap();
        let node = open(&seeded(3));
        let mut publisher = publisher_with(1, &node, "t");
        seed.close();
        publisher.publish(b"found").unwrap();
        assert!(node.close().is_complete());
        assert_eq!(until_end(&mut subscriber), whole_stream([b"found"]));
    });
}

#[test]
fn a_node_whose_seeds_are_silent_says_so() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let node = open(&private_domain(Reactor::Thread).peer(address));
    let seeds = eventual_notice(&node, |notice| match notice {
        Notice::NoPeerAnswers { seeds, .. } => Some(seeds),
        _ => None,
    });
    assert_eq!(seeds, [address]);
}

#[test]
fn another_protocol_on_the_tcp_port_is_hung_up_on_and_harms_nothing() {
    let settings = private_domain(Reactor::Thread).transport(Transport::Tcp);
    let port = free_port(&settings);
    let node = open(&settings.clone().port(port));
    let mut subscriber = node.subscribe("t").unwrap();
    let mut publisher = publisher_with(1, &node, "t");
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.set_read_timeout(Some(TIMEOUT)).unwrap();
    client.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert_eq!(client.read(&mut [0]).unwrap(), 0);
    publisher.publish(b"x").unwrap();
    node.close();
    assert_eq!(until_end(&mut subscriber), whole_stream([b"x"]));
}
