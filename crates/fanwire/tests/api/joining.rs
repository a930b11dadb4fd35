//! Subscriptions that come and go, and the groups that they need.

use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use fanwire::{Reactor, Subscription, Transport};

use crate::support::*;

const TRANSPORTS: [Transport; 4] =
    [Transport::Multicast, Transport::Unicast, Transport::Tcp, Transport::Shm];

#[test]
fn the_first_message_reaches_all_that_were_waited_for_in_a_thousand_cold_starts() {
    for transport in TRANSPORTS.into_iter().cycle().take(1000) {
        let settings = private_domain(Reactor::Thread).discovery_hold(Duration::ZERO);
        let nodes = [(); 3].map(|()| open(&settings.clone().transport(transport)));
        let mut subscribers = [&nodes[0], &nodes[0], &nodes[1]].map(|n| n.subscribe("t").unwrap());
        publisher_with(3, &nodes[2], "t").publish(b"first").unwrap();
        for subscriber in &mut subscribers {
            assert_eq!([next(subscriber), next(subscriber)], whole_stream([b"first"])[..2]);
        }
    }
}

#[test]
fn a_thousand_resubscriptions_beside_a_live_topic_lose_nothing_on_any_transport() {
    for transport in TRANSPORTS {
        let settings = private_domain(Reactor::Thread).transport(transport);
        let [node, far, bystander] = [(); 3].map(|()| open(&settings));
        // With another subscriber set, the fickle topic gets a new lane each time.
        let mut steady = [&far, &bystander].map(|node| node.subscribe("live").unwrap());
        let mut live = publisher_with(2, &node, "live");
        let mut other = node.publisher("fickle").unwrap();
        steady.iter_mut().for_each(|steady| assert_eq!(next(steady), Seen::Start(1)));
        for cycle in 1..=1000 {
            let mut fickle = far.subscribe("fickle").unwrap();
            live.publish(&payload(cycle, 100)).unwrap();
            assert_eq!(next(&mut fickle), Seen::Start(cycle), "{transport}");
            other.publish(&payload(cycle, 100)).unwrap();
            for subscriber in steady.iter_mut().chain([&mut fickle]) {
                assert_eq!(next(subscriber), Seen::Message(cycle, payload(cycle, 100)));
            }
        }
        assert!(node.close().is_complete());
    }
}

/// Moves this thread, and those that it starts, to a network of their own.
fn enter_a_network_with_a_join_limit(limit: usize) {
    // SAFETY: the call takes no pointers, and changes only this thread's network namespace.
    let failed = unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0;
    assert!(!failed, "{}; run this test under `scripts/netlab solo`", io::Error::last_os_error());
    assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
    fs::write("/proc/sys/net/ipv4/igmp_max_memberships", limit.to_string()).unwrap();
}

#[test]
fn a_node_receives_on_a_hundred_groups_when_a_socket_may_join_twenty() {
    // A few more, as two lanes may draw the same group.
    const TOPICS: usize = 108;
    // A publisher sends on no more lanes than this to one node.
    const LANES: usize = 4;
    enter_a_network_with_a_join_limit(20);
    let settings = private_domain(Reactor::Thread);
    let nodes: Vec<_> = (0..TOPICS / LANES).map(|_| open(&settings)).collect();
    let far = open(&settings.clone().transport(Transport::Multicast));
    // Each subscription has a lane of its own, as no two want the same topic.
    let topics = || (0..TOPICS).map(|topic| topic.to_string());
    let mut subscribers: Vec<_> = topics().map(|topic| far.subscribe(&topic).unwrap()).collect();
    let publish = |(topic, node): (String, _)| publisher_with(1, node, &topic);
    let mut publishers: Vec<_> = topics().zip(nodes.iter().cycle()).map(publish).collect();
    let mut exchange = |seq, events| {
        publishers.iter_mut().for_each(|publisher| publisher.publish(b"x").unwrap());
        for subscriber in &mut subscribers {
            let seen: Vec<_> = (0..events).map(|_| next(subscriber)).collect();
            assert_eq!(seen.last(), Some(&Seen::Message(seq, b"x".into())));
        }
        nodes.iter().map(|node| node.counters().repair_packets_sent).sum::<u64>()
    };
    // The first messages may overtake the joins. After that, a group that is not heard needs
    // repairs.
    let (first, second) = (exchange(1, 2), exchange(2, 1));
    assert!(second - first < TOPICS as u64 / 2, "{first} repairs, and then {second} in all");

    let joined = fs::read_to_string("/proc/thread-self/net/igmp").unwrap();
    assert!(joined.lines().filter(|line| line.starts_with('\t')).count() >= 100 + 2, "{joined}");
    assert_eq!(far.counters().delivered_multicast, 2 * TOPICS as u64);
}

#[test]
fn a_subscription_gets_all_that_its_own_node_publishes_afterwards() {
    everywhere(|settings| {
        let node = open(&settings.discovery_hold(Duration::ZERO));
        let first = node.subscribe("new.*").unwrap();
        node.publisher("new.topic").unwrap().publish(b"x").unwrap();
        let [mut old, mut other] = ["old", "other"].map(|topic| node.publisher(topic).unwrap());
        let second = node.subscribe("old").unwrap();
        old.publish(b"x").unwrap();
        let third = node.subscribe_with(Subscription::empty()).unwrap();
        third.patterns().add(["*"]).unwrap();
        other.publish(b"x").unwrap();
        assert!(node.close().is_complete());
        for mut subscriber in [first, second, third] {
            let seen = std::iter::from_fn(|| subscriber.recv().ok().map(Seen::from));
            assert_eq!(seen.filter(|it| *it == Seen::Message(1, b"x".into())).count(), 1);
        }
    });
}
