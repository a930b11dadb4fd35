//! Hosts on two networks, and interfaces that go and come back.

use crate::lab::Lab;
use crate::support::{Capture, Process, assert_accounts_for, eventually, feed};

lab_tests! {
    either_network_may_drop_multicast_streams_silently: 3 hosts, |lab| each_network_fails(lab, "multicast", SILENTLY);
    either_network_may_drop_unicast_streams_silently: 3 hosts, |lab| each_network_fails(lab, "unicast", SILENTLY);
    either_link_of_a_publisher_may_go_down_and_up: 3 hosts, |lab| each_network_fails(lab, "auto", LINK_DOWN);
    either_link_of_a_subscriber_may_be_made_anew: 3 hosts, |lab| each_network_fails(lab, "auto", DELETED);
    a_keyed_stream_survives_either_network: 3 hosts, keyed_stream_survives;
    a_node_on_either_network_alone_is_served: 4 hosts, lone_nodes_are_served;
    seeds_are_found_through_the_network_that_works: 3 hosts, seeds_answer;
    a_dead_network_neither_hurries_nor_holds_up_a_slow_one: 4 hosts, slow_network_carries_all;
    a_dead_path_shows_in_the_metrics_and_in_top: 2 hosts, dead_path_is_shown;
    a_second_network_that_cannot_be_one_is_refused: 1 hosts, bad_pairs_are_refused;
    nodes_rejoin_after_an_interface_goes_down_and_up: 2 hosts, |lab| interface_returns(lab, "on hN ip link set IF down", "on hN ip link set IF up");
    nodes_rejoin_after_an_interface_is_made_anew: 2 hosts, |lab| interface_returns(lab, "remove hN IF", "add hN IF");
}

const BOTH: &str = "--redundant-interface eth1";

/// The netlab commands that break the interface `IF` and that mend it.
const SILENTLY: [&str; 2] = ["unplug h1 IF", "plug h1 IF"];
const LINK_DOWN: [&str; 2] = ["on h1 ip link set IF down", "on h1 ip link set IF up"];
const DELETED: [&str; 2] = ["remove h2 IF", "add h2 IF"];

fn lines(numbers: std::ops::RangeInclusive<u64>) -> String {
    feed::numbered_lines(numbers, 1000)
}

/// Keeps publishing until a process has said something for the `nth` time.
fn stream_until(publisher: &mut Process, last: &mut u64, said: &Capture, text: &str, nth: usize) {
    eventually(text, || {
        publisher.feed(lines(*last + 1..=*last + 5));
        *last += 5;
        String::from_utf8_lossy(&said.so_far()).matches(text).count() >= nth
    });
}

#[track_caller]
fn assert_no_repair(lab: &Lab, files: &[&str]) {
    for file in files {
        for counter in ["naks_sent", "repair_packets_sent", "multicast_failures", "messages_lost"] {
            assert_eq!(lab.sandbox.counter(file, counter), 0, "{counter} of {file}");
        }
    }
}

fn each_network_fails(lab: &Lab, transport: &str, fault: [&str; 2]) {
    stream_through(lab, BOTH, transport, fault);
}

fn keyed_stream_survives(lab: &Lab) {
    lab.sandbox.make_keys(&["key"]);
    stream_through(lab, &format!("{BOTH} --key-file key"), "auto", SILENTLY);
    assert_eq!(lab.sandbox.counter("2", "datagrams_unauthentic"), 0);
}

/// Breaks and mends each network in turn, in mid-stream. All nodes have the flags `common`.
fn stream_through(lab: &Lab, common: &str, transport: &str, [cut, mend]: [&str; 2]) {
    lab.netlab("second-network");
    let subscribers =
        [2, 3].map(|host| lab.sub(host, &format!("t {common} --until-end --stats {host}")));
    let flags = format!("t {common} --transport {transport} --wait-for 2 --stats 1");
    let (mut publisher, mut last) = (lab.publish(&flags), 200);
    publisher.feed(lines(1..=last));
    subscribers.iter().for_each(|subscriber| subscriber.stdout.wait_for(&lines(last..=last)));
    let said = &subscribers[0].stderr;
    for (interface, address) in [("eth0", "10.77.0.1"), ("eth1", "10.78.0.1")] {
        for (command, outcome) in [(cut, " is down, "), (mend, " is back")] {
            std::thread::scope(|scope| {
                let fault = scope.spawn(|| lab.netlab(&command.replace("IF", interface)));
                eventually("the path has changed", || {
                    publisher.feed(lines(last + 1..=last + 5));
                    last += 5;
                    let said = String::from_utf8_lossy(&said.so_far()).into_owned();
                    let is_news = |line: &str| line.contains(address) && line.contains(outcome);
                    fault.is_finished() && said.lines().any(is_news)
                });
            });
        }
    }
    publisher
        .close_input()
        .finish()
        .exits(0)
        .says("using redundant interface eth1 (10.78.0.1)")
        .does_not_say("multicast does");
    for subscriber in subscribers {
        subscriber.finish().exits(0).wrote(lines(1..=last)).does_not_say("does not arrive");
    }
    assert_no_repair(lab, &["1", "2", "3"]);
    for path in ["primary_path", "redundant_path"] {
        let counter = |name| lab.sandbox.counter("2", &format!("{path}_{name}"));
        assert!(counter("failures") >= 1 && counter("packets_missed") > 0, "{path}");
        assert!(counter("packets_first") > 0 && counter("packets_received") > 100, "{path}");
    }
    let way = if transport == "unicast" { "delivered_unicast" } else { "delivered_multicast" };
    assert_eq!(lab.sandbox.counter("2", way), last);
}

fn lone_nodes_are_served(lab: &Lab) {
    lab.netlab("second-network");
    lab.sandbox.write("input", lines(1..=2000));
    let only_b =
        |host, arguments: &str| lab.on(host, &format!("{arguments} --interface eth1")).start();
    for transport in ["multicast", "unicast"] {
        let subscribers = [
            lab.sub(1, &format!("t {BOTH} --until-end")),
            lab.sub(2, "t --until-end"),
            only_b(3, "sub t --until-end").ready(),
        ];
        let flags = format!("t --file input --transport {transport}");
        lab.publish(&format!("{flags} {BOTH} --wait-for 3")).finish().exits(0).does_not_say("path");
        for subscriber in subscribers {
            subscriber.finish().exits(0).wrote(lines(1..=2000)).does_not_say("path");
        }
        let subscriber = lab.sub(4, &format!("t {BOTH} --until-end"));
        only_b(3, &format!("pub {flags} --wait-for 1")).finish().exits(0);
        subscriber.finish().exits(0).wrote(lines(1..=2000)).does_not_say("path");
    }
    let local = lab.sub(1, &format!("t {BOTH} --until-end --stats local"));
    lab.publish(&format!("t --file input {BOTH} --wait-for 1")).finish().exits(0);
    local.finish().exits(0).wrote(lines(1..=2000));
    assert_eq!(lab.sandbox.counter("local", "delivered_shm"), 2000);
}

fn seeds_answer(lab: &Lab) {
    lab.netlab("second-network");
    for (host, interface) in (1..=3).flat_map(|host| [(host, "eth0"), (host, "eth1")]) {
        lab.netlab(&format!("on h{host} ip link set {interface} multicast off"));
    }
    let seeds = format!("{BOTH} --peer 10.77.0.3:7700 --peer 10.78.0.3:7700");
    let _seed = lab.sub(3, &format!("other {BOTH} --port 7700"));
    lab.on(3, "sub t --interface eth1 --port 7700").run().exits(1).says("7700");
    let subscriber = lab.sub(2, &format!("t {seeds} --until-end --stats 2"));
    lab.netlab("unplug h1 eth0");
    lab.sandbox.write("input", lines(1..=500));
    lab.publish(&format!("t {seeds} --file input --wait-for 1")).finish().exits(0);
    subscriber.finish().exits(0).wrote(lines(1..=500));
    assert!(lab.sandbox.counter("2", "redundant_path_packets_first") >= 300);
}

/// A dead network takes multicast at any speed, and must not set the pace. Its unicast fills the
/// socket, as no neighbour answers, and must not hold the stream up.
fn slow_network_carries_all(lab: &Lab) {
    lab.netlab("second-network");
    lab.netlab("on h1 tc qdisc add dev eth1 root tbf rate 100mbit burst 16kb limit 8mb");
    let input = lines(1..=5000);
    lab.sandbox.write("input", &input);
    lab.netlab("unplug h1 eth0");
    for transport in ["multicast", "unicast"] {
        let subscribers =
            [2, 3, 4].map(|host| lab.sub(host, &format!("t {BOTH} --until-end --stats {host}")));
        let flags = format!("t {BOTH} --transport {transport} --file input --wait-for 3 --stats 1");
        lab.publish(&flags).finish().exits(0);
        for subscriber in subscribers {
            subscriber.finish().exits(0).wrote(&input);
        }
        assert_eq!(lab.sandbox.counter("1", "primary_path_packets_received"), 0);
        assert_no_repair(lab, &["1", "2", "3", "4"]);
    }
}

fn dead_path_is_shown(lab: &Lab) {
    lab.netlab("second-network");
    let subscriber = lab.sub(2, &format!("t {BOTH} --metrics 127.0.0.1:9464"));
    let (mut publisher, mut last) = (lab.publish(&format!("t {BOTH} --wait-for 1")), 0);
    lab.netlab("unplug h1 eth1");
    stream_until(&mut publisher, &mut last, &subscriber.stderr, "path B from node", 1);

    let get =
        r"exec 3<>/dev/tcp/127.0.0.1/9464; printf 'GET /metrics HTTP/1.1\r\n\r\n' >&3; cat <&3";
    let page = lab.launch_on(2, "bash -c").arg(get).run().exits(0);
    for line in [
        "primary_path_nodes_down 0",
        "redundant_path_nodes_down 1",
        "redundant_path_failures_total 1",
        "redundant_path_nodes_down gauge",
    ] {
        assert!(page.text().contains(&format!("fanwire_{line}\n")), "no {line} in {}", page.text());
    }
    eventually("top names the path", || {
        let top = lab.on(2, "top --interface eth0 --json --count 1").run().exits(0).json();
        top["problems"].as_array().unwrap().iter().any(|problem| problem["kind"] == "path-down")
    });
}

fn bad_pairs_are_refused(lab: &Lab) {
    lab.netlab("second-network");
    lab.netlab("on h1 ip link add eth2 type veth peer name eth3");
    lab.netlab("on h1 ip address add 10.77.0.99/24 dev eth2");
    lab.netlab("on h1 ip link set eth2 up");
    for (flags, reason) in [
        ("--redundant-interface eth1", "name the first"),
        ("--interface eth0 --redundant-interface 10.77.0.1", "is eth0 too"),
        ("--interface eth0 --redundant-interface eth2", "same subnet"),
        ("--interface eth0 --redundant-interface lo", "loopback"),
        ("--interface eth0 --redundant-interface eth9", "eth1 (10.78.0.1/24)"),
        ("--interface eth0 --redundant-interface eth1 --transport tcp", "transport tcp"),
        ("--interface eth0 --redundant-interface eth1 --advertise 10.1.1.1", "`advertise`"),
    ] {
        lab.on(1, &format!("pub t a {flags}"))
            .run()
            .exits(2)
            .says("redundant-interface")
            .says(reason);
    }
}

/// An outage of a host's only network. It is first shorter than `node-timeout`, as far as the test
/// can make it, and then longer.
fn interface_returns(lab: &Lab, away: &str, back: &str) {
    let run = |command: &str, host: u8| {
        lab.netlab(&command.replace("hN", &format!("h{host}")).replace("IF", "eth0"))
    };
    let subscriber = lab.sub(2, "t --json --stats 2");
    let (mut publisher, mut last) = (lab.publish("t --wait-for 1 --transport multicast"), 10);
    publisher.feed(lines(1..=last));
    subscriber.stdout.wait_for_number(last);
    for (nth, host) in [(1, 1), (1, 2), (2, 2)] {
        run(away, host);
        if nth == 2 {
            subscriber.stdout.wait_for("timeout");
        }
        if host == 2 {
            stream_until(
                &mut publisher,
                &mut last,
                &subscriber.stderr,
                "eth0 is down or gone",
                nth,
            );
        } else {
            publisher.stderr.wait_for("eth0 is down or gone");
        }
        run(back, host);
        let said = if host == 1 { &publisher.stderr } else { &subscriber.stderr };
        let is_back =
            |said: &[u8]| String::from_utf8_lossy(said).matches(") is back").count() == nth;
        said.wait_until("the interface is back", is_back);
        last += 1;
        publisher.feed(lines(last..=last));
        subscriber.stdout.wait_for_number(last);
    }

    // Only multicast in both directions lets a new node find this node and be found by it.
    let group_packets = lab.watch(2, "group", "ip daddr 239.192.0.0/14 ip length > 1000");
    let new_node = lab.publish("t --wait-for 1 --transport multicast --stats new greeting");
    new_node.finish().exits(0);
    assert_eq!(lab.sandbox.counter("new", "repair_packets_sent"), 0);
    last += 1;
    publisher.feed(lines(last..=last));
    subscriber.stdout.wait_for_number(last);
    assert!(group_packets() > 0);
    publisher.close_input().finish();

    let events = crate::support::json_lines(&subscriber.stdout.so_far());
    let source = events[0]["source"].clone();
    let events: Vec<_> = events.into_iter().filter(|event| event["source"] == source).collect();
    assert_accounts_for(&events, last);
}
