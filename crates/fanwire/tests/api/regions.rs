//! Repair among peers, with overlapping interests.

use fanwire::{Event, Node, Reactor, Repair, Transport};

use crate::support::{TIMEOUT, lossy, open, payload, private_domain, publisher_with};

#[test]
fn five_regions_get_exact_copies_and_repair_each_other() {
    let settings = private_domain(Reactor::Thread).transport(Transport::Multicast);
    let (source, own) = (open(&settings.clone().repair(Repair::Peers)), ["a", "b", "c", "d", "e"]);
    let nodes: Vec<Node> = (0..15).map(|_| open(&lossy(&settings, 0.03))).collect();
    let subscribe = |(node, own): (&Node, &str)| ["all", own].map(|t| node.subscribe(t).unwrap());
    let mut subscribers: Vec<_> =
        nodes.iter().zip(own.into_iter().cycle()).map(subscribe).collect();
    let mut publishers: Vec<_> =
        own.iter().map(|topic| publisher_with(3, &source, topic)).collect();
    publishers.push(publisher_with(15, &source, "all"));

    let by_peers =
        || nodes.iter().map(|node| node.counters().peer_repair_packets_sent).sum::<u64>();
    let mut seq = 0;
    while seq < 300 || by_peers() == 0 || source.counters().aggregates_received == 0 {
        seq += 1;
        assert!(seq < 20_000, "the regions never took over");
        publishers.iter_mut().for_each(|publisher| publisher.publish(&payload(seq, 700)).unwrap());
        for subscriber in subscribers.iter_mut().flatten() {
            loop {
                match subscriber.recv_timeout(TIMEOUT).unwrap() {
                    Event::Start(_) if seq == 1 => {}
                    Event::Message(message) => break assert_eq!(message.data, payload(seq, 700)),
                    other => panic!("{other:?}"),
                }
            }
        }
    }
    assert!(source.close().is_complete());
}

#[test]
fn repair_by_peers_is_refused_without_multicast() {
    for transport in [Transport::Unicast, Transport::Tcp, Transport::Shm] {
        let settings = private_domain(Reactor::Thread).transport(transport).repair(Repair::Peers);
        let error = Node::open(settings).unwrap_err().to_string();
        assert!(error.contains("regions need multicast"), "{error}");
    }
}
