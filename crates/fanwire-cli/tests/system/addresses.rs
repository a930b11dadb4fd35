//! Addresses that change, come late or are one of several.

use crate::lab::Lab;
use crate::support::{Process, feed};

lab_tests! {
    a_stream_follows_a_new_lease_at_either_end_on_every_transport: 2 hosts, |lab| each_transport(lab, leases_change);
    a_stream_follows_a_new_lease_with_a_key: 2 hosts, leases_change_under_a_key;
    a_stream_follows_a_new_lease_with_no_multicast: 2 hosts, |lab| each_transport(lab, seeded_lease_changes);
    a_stream_follows_a_translators_new_port: 2 hosts, port_changes;
    both_networks_are_kept_through_new_leases: 2 hosts, two_networks_change;
    nodes_of_one_host_go_on_while_it_has_no_address: 1 hosts, |lab| each_transport(lab, address_goes);
    a_node_opens_before_its_address_works_on_its_host_and_then_joins: 2 hosts, address_is_late;
    a_node_that_never_had_an_address_does_not_succeed_alone: 1 hosts, address_never_comes;
    a_node_answers_from_the_address_that_was_called: 2 hosts, secondary_is_called;
    a_node_sends_from_the_address_that_it_was_given: 2 hosts, secondary_is_given;
    a_hosts_own_name_on_loopback_does_not_choose_loopback: 2 hosts, own_name_is_the_seed;
    a_name_that_resolves_late_chooses_the_interface: 1 hosts, name_is_late;
    nodes_on_two_cards_of_one_host_connect_by_tcp: 1 hosts, two_cards_meet;
}

fn each_transport(lab: &Lab, scenario: fn(&Lab, &str)) {
    for transport in ["auto", "unicast", "tcp"] {
        eprintln!("transport: {transport}");
        scenario(lab, &format!("--transport {transport}"));
    }
}

/// A stream of numbered lines, which must arrive exact.
struct Stream {
    publisher: Process,
    subscriber: Process,
    sent: u64,
}

impl Stream {
    fn new(subscriber: Process, publisher: Process) -> Self {
        let mut stream = Self { publisher, subscriber, sent: 0 };
        stream.goes_on();
        stream
    }

    fn goes_on(&mut self) {
        self.publisher.feed(feed::numbered_lines(self.sent + 1..=self.sent + 200, 200));
        self.sent += 200;
        self.subscriber.stdout.wait_for(&feed::numbered_lines(self.sent..=self.sent, 200));
    }

    fn ends_exact(self) {
        self.publisher.close_input().finish().exits(0);
        self.subscriber.finish().exits(0).wrote(feed::numbered_lines(1..=self.sent, 200));
    }
}

/// Far enough away that only following an address, and no time-out, lets a test pass.
const LONG_TIMEOUT: &str = "--node-timeout 10min";

fn between_hosts(lab: &Lab, flags: &str) -> Stream {
    let subscriber = lab.sub(2, &format!("t --until-end {LONG_TIMEOUT} {flags}"));
    Stream::new(subscriber, lab.publish(&format!("t --wait-for 1 {LONG_TIMEOUT} {flags}")))
}

fn leases_change(lab: &Lab, flags: &str) {
    let mut stream = between_hosts(lab, flags);
    for (host, address) in [(2, 52), (1, 51), (2, 2), (1, 1)] {
        lab.renumber(host, address);
        stream.goes_on();
    }
    stream.publisher.stderr.wait_for("now uses interface eth0 (10.77.0.51)");
    stream.ends_exact();
}

fn leases_change_under_a_key(lab: &Lab) {
    lab.sandbox.make_keys(&["key"]);
    leases_change(lab, "--key-file key");
}

fn through_a_seed(lab: &Lab, flags: &str) -> Stream {
    (1..=2).for_each(|host| lab.drop_multicast(host));
    let publisher = lab.publish(&format!("t --port 7700 --wait-for 1 {LONG_TIMEOUT} {flags}"));
    let subscriber = lab.on(2, &format!("sub t --until-end --peer 10.77.0.1:7700 {LONG_TIMEOUT}"));
    Stream::new(subscriber.start(), publisher)
}

fn seeded_lease_changes(lab: &Lab, flags: &str) {
    let mut stream = through_a_seed(lab, flags);
    for (host, address) in [(2, 52), (1, 51), (1, 1), (2, 2)] {
        lab.renumber(host, address);
        stream.goes_on();
    }
    stream.ends_exact();
}

/// The subscriber's port 7800 is seen as `port`, and reached only there.
fn translate(lab: &Lab, port: u16) {
    let rules = format!(
        "flush ruleset
        table ip translator {{
            chain out {{
                type filter hook postrouting priority 0;
                oifname eth0 ip daddr 224.0.0.0/4 drop
                oifname eth0 udp sport 7800 udp sport set {port}
            }}
            chain in {{
                type filter hook prerouting priority -400;
                iifname eth0 udp dport != {port} drop
                iifname eth0 udp dport set 7800
            }}
        }}"
    );
    lab.nft(2, &rules);
}

fn port_changes(lab: &Lab) {
    translate(lab, 40_001);
    let publisher = lab.publish(&format!("t --port 7700 --wait-for 1 {LONG_TIMEOUT}"));
    let subscriber = format!("sub t --until-end --port 7800 --peer 10.77.0.1:7700 {LONG_TIMEOUT}");
    let mut stream = Stream::new(lab.on(2, &subscriber).start(), publisher);
    for port in [40_002, 40_001] {
        translate(lab, port);
        stream.goes_on();
    }
    stream.ends_exact();
}

fn two_networks_change(lab: &Lab) {
    lab.netlab("second-network");
    let mut stream = between_hosts(lab, "--redundant-interface eth1 --transport unicast");
    lab.ip(2, "address flush dev eth1");
    lab.ip(2, "address add 10.78.0.52/24 dev eth1");
    stream.subscriber.stderr.wait_for("now uses interface eth1 (10.78.0.52)");
    lab.netlab("unplug h2 eth0");
    stream.goes_on();
    lab.netlab("plug h2 eth0");
    lab.renumber(2, 52);
    stream.subscriber.stderr.wait_for("now uses interface eth0 (10.77.0.52)");
    lab.netlab("unplug h2 eth1");
    stream.goes_on();
    stream.ends_exact();
}

fn address_goes(lab: &Lab, flags: &str) {
    let subscriber = lab.sub(1, &format!("t --until-end {LONG_TIMEOUT} {flags}"));
    let publisher = lab.publish(&format!("t --wait-for 1 {LONG_TIMEOUT} {flags}"));
    let mut stream = Stream::new(subscriber, publisher);
    lab.ip(1, "address flush dev eth0");
    stream.goes_on();
    lab.renumber(1, 1);
    stream.goes_on();
    stream.ends_exact();
}

fn address_is_late(lab: &Lab) {
    let ways = ["--interface eth0", "--interface 10.77.0.0/24", "--peer 10.77.0.1:7700"];
    for (way, is_down) in ways.into_iter().map(|way| (way, false)).chain([(ways[0], true)]) {
        lab.ip(2, "address flush dev eth0");
        lab.ip(2, if is_down { "link set eth0 down" } else { "link set eth0 up" });
        lab.on(2, "sub t --interface eth9").run().exits(2).says("no interface matches");
        let subscriber = lab.on(2, &format!("sub t --count 2 {way}")).start().ready();
        subscriber.stderr.wait_for("has no address yet");
        lab.on(2, "pub t here --wait-for 1").run().exits(0);
        lab.ip(2, "link set eth0 up");
        lab.renumber(2, 2);
        lab.publish("t there --port 7700 --wait-for 1").finish().exits(0);
        subscriber.finish().exits(0).wrote("here\nthere\n").says("now uses interface eth0");
    }
}

fn address_never_comes(lab: &Lab) {
    lab.ip(1, "address flush dev eth0");
    lab.publish("t hello").finish().exits(1).says("no address");
}

/// Host 1 gets a second address, and host 2 takes only answers to its own packets.
fn add_secondary_and_firewall(lab: &Lab) {
    lab.ip(1, "address add 10.77.0.100/24 dev eth0 label eth0:1");
    let chain = "type filter hook input priority 0; policy drop; ct state established accept";
    lab.nft(2, &format!("table ip firewall {{\nchain in {{ {chain}; }}\n}}"));
}

fn secondary_is_called(lab: &Lab) {
    add_secondary_and_firewall(lab);
    for interface in ["eth0", "10.77.0.0/24", "eth0:1"] {
        let seed = format!("sub t --count 1 --port 7700 --interface {interface}");
        let subscriber = lab.on(1, &seed).start().ready();
        lab.on(2, "pub t hello --peer 10.77.0.100:7700 --wait-for 1").run().exits(0);
        subscriber.finish().exits(0).wrote("hello\n");
    }
}

fn secondary_is_given(lab: &Lab) {
    lab.ip(1, "address add 10.77.0.100/24 dev eth0");
    let from_primary = lab.watch(2, "primary", "ip saddr 10.77.0.1 ip protocol { udp, tcp }");
    for transport in ["multicast", "unicast", "tcp"] {
        let flags = format!("--interface 10.77.0.100 --transport {transport}");
        let subscriber = lab.on(1, &format!("sub t --count 1 {flags}")).start().ready();
        lab.on(2, "pub t hello --interface eth0 --wait-for 1").run().exits(0);
        subscriber.finish().exits(0).wrote("hello\n");
    }
    assert_eq!(from_primary(), 0);
}

fn own_name_is_the_seed(lab: &Lab) {
    (1..=2).for_each(|host| lab.drop_multicast(host));
    // The lab has its own mounts, so this is seen only inside it.
    lab.sandbox.write("hosts", "127.0.0.1 localhost\n127.0.1.1 alpha\n");
    lab.run("mount", "--bind hosts /etc/hosts");
    let subscriber = lab.on(1, "sub t --count 1 --peer alpha:7700 --port 7700").start().ready();
    lab.on(2, "pub t hello --peer 10.77.0.1:7700 --wait-for 1").run().exits(0);
    subscriber.finish().exits(0).wrote("hello\n").says("using interface eth0");
    let local = lab.on(1, "sub t --peer localhost:7700 --port 7700").start().ready();
    local.stderr.wait_for("using interface lo");
}

fn name_is_late(lab: &Lab) {
    lab.netlab("second-network");
    lab.ip(1, "route replace default dev eth0");
    lab.sandbox.write("nsswitch", "hosts: files\n");
    lab.run("mount", "--bind nsswitch /etc/nsswitch.conf");
    lab.sandbox.write("hosts", "");
    lab.run("mount", "--bind hosts /etc/hosts");
    let ways = ["--etcd late:2379", "--peer 127.0.0.1:7700 --peer late:7700"];
    let nodes = ways.map(|way| lab.on(1, &format!("sub t {way}")).start().ready());
    nodes.iter().for_each(|node| node.stderr.wait_for("using interface eth0"));
    lab.sandbox.write("hosts", "10.78.0.9 late\n");
    nodes.iter().for_each(|node| node.stderr.wait_for("now uses interface eth1"));
}

fn two_cards_meet(lab: &Lab) {
    lab.netlab("second-network");
    let subscriber = "sub t --count 1 --transport tcp --interface eth0 --peer 10.78.0.1:7700";
    let subscriber = lab.on(1, subscriber).start().ready();
    let publisher = "pub t hello --transport tcp --interface eth1 --port 7700 --wait-for 1";
    lab.on(1, publisher).run().exits(0);
    subscriber.finish().exits(0).wrote("hello\n");
}
