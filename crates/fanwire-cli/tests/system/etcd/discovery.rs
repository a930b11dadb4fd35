//! Nodes on several hosts that find each other through etcd.

use rustix::process::Signal;
use serde_json::json;

use super::cluster::Cluster;
use super::views::{agreed, start, watch};
use crate::lab::Lab;
use crate::support::{eventually, feed};

pub fn nodes_meet(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let beacons = lab.watch(3, "beacons", "udp dport 7640");
    let watcher = watch(lab, &etcd, 3);
    let subscriber = start(lab, &etcd, 2, "sub t --stats stats --node-timeout 1m").ready();
    let once = start(lab, &etcd, 1, "pub t hello --discovery-hold 2s").finish().exits(0);
    once.says("using interface eth0 (10.77.0.1)");
    subscriber.stdout.wait_for("hello\n");

    // The subscriber was never heard by multicast, and yet the data comes to be multicast.
    let multicast = lab.watch(2, "data", "udp dport 7641 udp length gt 500");
    let mut publisher = start(lab, &etcd, 1, "pub t --wait-for 1");
    eventually("data is multicast", || {
        publisher.feed(feed::numbered_lines(1..=1, 1000));
        multicast() > 0
    });
    eventually("ls shows the view and the region", || {
        let view = agreed(&[&watcher], 1, 1);
        let listing = start(lab, &etcd, 3, "ls --json").finish().json();
        listing["views"] == json!([view]) && listing["regions"][0]["members"] == view["subscribers"]
    });

    publisher.signal(Signal::KILL);
    agreed(&[&watcher], 0, 1);
    assert_eq!(beacons(), 0);
}

pub fn first_network_is_dead(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    lab.netlab("second-network");
    lab.nft(2, "table ip dead { chain in { type filter hook input priority 0; ip saddr 10.77.0.1 drop; }; }");
    lab.nft(1, "table ip dead { chain in { type filter hook input priority 0; ip saddr 10.77.0.2 drop; }; }");
    let flags = format!("--etcd {} --redundant-interface eth1", etcd.url(0));
    let subscriber = lab.sub(2, &format!("t {flags} --until-end --stats stats"));
    lab.publish(&format!("t hello {flags} --wait-for 1")).finish().exits(0);
    subscriber.finish().exits(0).wrote("hello\n");
    assert!(lab.sandbox.counter("stats", "redundant_path_packets_received") > 0);
    assert_eq!(lab.sandbox.counter("stats", "primary_path_packets_received"), 0);
}

pub fn peers_repair(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let subscribers = [2, 3, 4, 5].map(|host| {
        start(lab, &etcd, host, &format!("sub t --until-end --stats stats{host}")).ready()
    });
    let mut publisher = start(lab, &etcd, 1, "pub t --wait-for 4 --repair peers");
    let from_peers =
        lab.watch(2, "from_peers", "ip saddr != { 10.77.0.1, 10.77.0.200 } udp length gt 1000");
    lab.nft(2, "table ip t { chain i { type filter hook input priority 0; udp dport 7641 numgen random mod 10 0 drop; }; }");
    let mut sent = 0;
    eventually("one subscriber has repaired another", || {
        publisher.feed(feed::numbered_lines(sent + 1..=sent + 50, 1200));
        sent += 50;
        subscribers[0].stdout.wait_for(&format!("{sent:01200}\n"));
        from_peers() > 0
    });
    eventually("ls shows one region of four", || {
        let listing = start(lab, &etcd, 1, "ls --json").finish().json();
        let members = &listing["regions"][0]["members"];
        members[3].is_string() && *members == listing["views"][0]["subscribers"]
    });
    publisher.close_input().finish().exits(0);
    for subscriber in subscribers {
        subscriber.finish().exits(0).wrote(feed::numbered_lines(1..=sent, 1200));
    }
    let repairs = |host| lab.sandbox.counter(&format!("stats{host}"), "peer_repair_packets_sent");
    assert!((2..=5).map(repairs).sum::<u64>() > 0);
}

pub fn address_changes(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let subscriber = start(lab, &etcd, 2, "sub t --count 2").ready();
    start(lab, &etcd, 1, "pub t before --wait-for 1").finish().exits(0);
    lab.renumber(2, 52);
    eventually("the new address is registered and called", || {
        let listing = start(lab, &etcd, 1, "ls --json").finish();
        listing.text().contains("10.77.0.52:")
    });
    start(lab, &etcd, 1, "pub t after --wait-for 1").finish().exits(0);
    subscriber.finish().exits(0).wrote("before\nafter\n");
}
