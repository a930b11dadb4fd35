//! Repair among peers, over real sockets.

use rustix::process::Signal;

use crate::lab::Lab;
use crate::support::feed;

lab_tests! {
    peers_spare_the_publisher_nine_tenths_of_its_repairs: 13 hosts, publisher_is_spared;
    fifty_hosts_get_exact_copies_under_loss: 50 hosts, fifty_hosts;
    a_killed_subscriber_costs_the_rest_of_its_region_nothing: 10 hosts, subscriber_is_killed;
}

/// A loaded machine may keep a process waiting for longer than the usual time-outs.
const LONG_TIMEOUT: &str = "--node-timeout 60s";

/// Sends a feed to hosts 2 to `hosts`, compares the copies, and returns the repair packets that the
/// publisher and the subscribers sent.
fn repairs(lab: &Lab, hosts: u8, input: &[u8], repair: &str) -> (u64, u64) {
    lab.sandbox.write("input", input);
    let flags = format!("t --framing len16 {LONG_TIMEOUT}");
    let subscribe = |host| lab.sub(host, &format!("{flags} --until-end --stats stats{host}"));
    let subscribers: Vec<_> = (2..=hosts).map(subscribe).collect();
    let (count, own) = (subscribers.len(), "--file input --rate 2000 --linger 60s --stats stats");
    let publisher = lab.publish(&format!("{flags} {own} --wait-for {count} --repair {repair}"));
    publisher.finish().exits(0);
    for subscriber in subscribers {
        subscriber.finish().exits(0).wrote(input);
    }
    let by_peer = |host| lab.sandbox.counter(&format!("stats{host}"), "peer_repair_packets_sent");
    (lab.sandbox.counter("stats", "repair_packets_sent"), (2..=hosts).map(by_peer).sum())
}

fn publisher_is_spared(lab: &Lab) {
    lab.lose(2..=13, 2);
    let input = feed::prefixed(2, [1400; 6000]);
    let [(alone, _), (spared, by_peers)] =
        ["sender", "peers"].map(|by| repairs(lab, 13, &input, by));
    println!("The publisher sent {alone} repairs alone, and {spared} beside {by_peers} by peers.");
    assert!(alone > 600 && spared * 10 <= alone);
}

fn fifty_hosts(lab: &Lab) {
    lab.lose(2..=50, 2);
    let (by_publisher, by_peers) = repairs(lab, 50, &feed::prefixed(2, [1400; 1500]), "peers");
    assert!(by_peers > by_publisher, "{by_peers} by peers, and {by_publisher} by the publisher");
}

fn subscriber_is_killed(lab: &Lab) {
    lab.lose(2..=10, 2);
    let input = feed::numbered_lines(1..=3000, 1000);
    let mut subscribers: Vec<_> = (2..=10).map(|host| lab.sub(host, "t --until-end")).collect();
    let mut publisher = lab.publish("t --repair peers --replicas 2 --wait-for 9 --stats stats");
    let (first, second) = input.split_at(input.len() / 2);
    publisher.feed(first);
    subscribers[0].stdout.wait_for(&format!("{:01000}", 1500));
    subscribers.remove(0).signal(Signal::KILL);
    publisher.feed(second);
    publisher.close_input().finish().exits(3).says("left behind");
    for subscriber in subscribers {
        subscriber.finish().exits(0).wrote(&input);
    }
    assert!(lab.sandbox.counter("stats", "aggregates_received") > 0);
}
