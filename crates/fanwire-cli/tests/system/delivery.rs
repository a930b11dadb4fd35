//! Several hosts on a lossy network.

use rustix::process::Signal;

use crate::lab::Lab;
use crate::support::{Process, assert_accounts_for, eventually, feed};

lab_tests! {
    a_feed_reaches_three_hosts_exactly: 4 hosts, |lab| feeds_arrive(lab, 0);
    a_feed_reaches_three_hosts_exactly_with_1_percent_loss: 4 hosts, |lab| feeds_arrive(lab, 1);
    a_feed_reaches_three_hosts_exactly_with_10_percent_loss: 4 hosts, |lab| feeds_arrive(lab, 10);
    messages_up_to_16_mib_arrive_whole_under_loss: 3 hosts, every_size_arrives;
    every_kind_of_batching_talks_to_every_other: 4 hosts, batching_kinds_mix;
    no_packet_is_larger_than_a_small_mtu: 2 hosts, small_mtu_holds;
    groups_port_and_ttl_are_those_on_the_wire: 2 hosts, fixed_addresses_hold;
    nothing_leaves_a_host_until_an_interface_is_named: 2 hosts, traffic_stays_home;
    tools_with_no_flag_find_a_networked_node_on_their_host: 2 hosts, local_tools_find_it;
    a_killed_publisher_ends_its_stream_with_a_timeout: 2 hosts, publisher_is_killed;
    a_stopped_subscriber_is_left_behind_and_told_its_loss: 3 hosts, subscriber_is_stopped;
    a_cut_off_subscriber_is_left_behind_and_told_its_loss: 3 hosts, subscriber_is_cut_off;
    a_copy_through_an_overflowing_bottleneck_is_exact: 3 hosts, bottleneck_is_crossed;
}

/// Real Nasdaq messages, which are not ours to ship.
fn real_feed() -> Option<Vec<u8>> {
    let samples = std::env::var("FANWIRE_SAMPLES").ok()?;
    Some(std::fs::read(format!("{samples}/captures/itch/aapl-20200130-10k.itch50")).unwrap())
}

/// Sends `input` from host 1 to a subscriber on each of the next hosts, and compares the copies.
fn assert_copies(lab: &Lab, input: &[u8], flags: &str, sub_flags: &[&str]) {
    lab.sandbox.write("input", input);
    let subscribers: Vec<_> = (2..)
        .zip(sub_flags)
        .map(|(host, own)| lab.sub(host, &format!("t --until-end {flags} {own}")))
        .collect();
    let count = subscribers.len();
    let publisher =
        lab.publish(&format!("t --file input --wait-for {count} --stats stats {flags}"));
    publisher.finish().exits(0).says("using interface eth0 (10.77.0.1)");
    for subscriber in subscribers {
        subscriber.finish().exits(0).wrote(input);
    }
}

fn feeds_arrive(lab: &Lab, loss: u8) {
    lab.lose(1..=4, loss);
    for feed in [Some(feed::itch_like(10_000)), real_feed()].into_iter().flatten() {
        let input = feed.repeat(20);
        assert_copies(lab, &input, "--framing len16", &[""; 3]);
        let sent = lab.sandbox.counter("stats", "data_bytes_sent");
        assert!(sent < 2 * input.len() as u64, "{sent} bytes is not one copy for all three");
        assert!(loss == 0 || lab.sandbox.counter("stats", "repair_packets_sent") > 0);
    }
}

fn every_size_arrives(lab: &Lab) {
    lab.lose(1..=3, 3);
    let around_powers_of_two = (0..=20).flat_map(|power| [-1, 0, 1].map(|by| (1 << power) + by));
    let around_a_datagram = 1380..=1500;
    let sizes = around_powers_of_two.chain(around_a_datagram).chain([16 << 20, 0, 1]);
    let input = feed::prefixed(4, sizes.map(|size: i32| size as usize));
    assert_copies(lab, &input, "--framing len32", &[""; 2]);
}

fn mixed_feed() -> Vec<u8> {
    [feed::itch_like(30_000), feed::prefixed(2, [60_000, 0, 2000])].concat()
}

fn batching_kinds_mix(lab: &Lab) {
    lab.lose(1..=4, 2);
    let kinds = ["--batching offload", "--batching mmsg", "--batching none"];
    for kind in kinds {
        assert_copies(lab, &mixed_feed(), &format!("--framing len16 {kind}"), &kinds);
    }
}

fn bottleneck_is_crossed(lab: &Lab) {
    lab.tc("qdisc add dev port2 root tbf rate 20mbit burst 4kb limit 10kb");
    assert_copies(lab, &feed::prefixed(2, [1000; 2000]), "--framing len16", &[""; 2]);
    let queue = lab.tc("-json -statistics qdisc show dev port2").json();
    assert!(queue[0]["drops"].as_u64().unwrap() > 0, "the queue never overflowed: {queue}");
}

fn small_mtu_holds(lab: &Lab) {
    let too_large = [1, 2].map(|host| lab.watch(host, "large", "ip length > 576"));
    let fragments = lab.watch(2, "fragments", "ip frag-off & 0x3fff != 0");
    let well_filled = lab.watch(2, "filled", "ip length > 500");
    assert_copies(lab, &mixed_feed(), "--framing len16 --mtu 576", &["--inject-loss 5%"]);
    assert_eq!((too_large[0](), too_large[1](), fragments()), (0, 0, 0));
    assert!(well_filled() > 1000);
}

fn fixed_addresses_hold(lab: &Lab) {
    let multicast = "ip protocol udp ip daddr 224.0.0.0/4";
    let data = lab.watch(2, "data", "ip daddr 239.7.7.0/28 udp dport 9001 ip ttl 3");
    let strays = [
        lab.watch(2, "stray_group", &format!("{multicast} ip daddr != 239.7.7.0/28")),
        lab.watch(2, "stray_port", &format!("{multicast} udp dport != {{ 9000, 9001 }}")),
        lab.watch(2, "stray_ttl", &format!("{multicast} ip ttl != 3")),
    ];
    let flags = "--framing len16 --groups 239.7.7.0/28 --beacon-port 9000 --data-port 9001 --ttl 3";
    assert_copies(lab, &mixed_feed(), flags, &[""]);
    assert!(data() >= lab.sandbox.counter("stats", "data_packets_sent").max(1));
    assert_eq!(strays.map(|count| count()), [0; 3]);
}

fn traffic_stays_home(lab: &Lab) {
    let arrived = lab.watch(2, "arrived", "");
    let elsewhere = lab.sub(2, "t --count 1");
    let subscriber = lab.on(1, "sub t --until-end").start().ready();
    lab.on(1, "ls").run().exits(0);
    lab.on(1, "pub t private --wait-for 1").run().exits(0);
    subscriber.finish().exits(0).wrote("private\n");
    assert_eq!(arrived(), 0);

    lab.publish("t public --wait-for 1").finish().exits(0);
    elsewhere.finish().exits(0).wrote("public\n");
    assert!(arrived() > 0);
}

fn local_tools_find_it(lab: &Lab) {
    let remote = lab.sub(2, "t --until-end");
    let mut publisher = lab.publish("t --wait-for 2");
    eventually("ls shows the topic", || {
        lab.on(1, "ls --json").run().json()["topics"][0]["name"] == "t"
    });
    let local = lab.on(1, "sub t --until-end").start().ready();
    let lines = feed::numbered_lines(1..=10_000, 100);
    publisher.feed(lines.as_str());
    publisher.close_input().finish().exits(0);
    local.finish().exits(0).wrote(&lines);
    remote.finish().exits(0).wrote(&lines);
}

fn publisher_is_killed(lab: &Lab) {
    let subscriber = lab.sub(2, "t --until-end --json --node-timeout 1s");
    let mut publisher = lab.publish("t --wait-for 1 --node-timeout 1s");
    publisher.feed("hello\n");
    subscriber.stdout.wait_for("hello");
    publisher.signal(Signal::KILL);
    let events = subscriber.finish().exits(3).says("vanished").json_lines();
    assert_eq!(events.len(), 3);
    assert_eq!((&events[2]["event"], &events[2]["reason"]), (&"end".into(), &"timeout".into()));
}

fn subscriber_is_stopped(lab: &Lab) {
    absence_is_accounted_for(lab, "--max-stall 2s", "", Process::stop, |absent| {
        absent.signal(Signal::CONT);
    });
}

fn subscriber_is_cut_off(lab: &Lab) {
    let timeout = "--node-timeout 2s";
    let cut = |_: &Process| drop(lab.netlab("cut h3"));
    absence_is_accounted_for(lab, timeout, timeout, cut, |absent| {
        absent.stderr.wait_for("vanished");
        lab.netlab("heal h3");
    });
}

/// The subscriber on host 3 goes away for more messages than the publisher can keep.
fn absence_is_accounted_for(
    lab: &Lab,
    pub_flags: &str,
    sub_flags: &str,
    leave: impl FnOnce(&Process),
    come_back: impl FnOnce(&Process),
) {
    const LAST: u64 = 20_000;
    let lines = |numbers| feed::numbered_lines(numbers, 1000);
    let steady = lab.sub(2, &format!("t --until-end {sub_flags}"));
    let absent = lab.sub(3, &format!("t --json {sub_flags}"));
    let mut publisher = lab.publish(&format!("t --wait-for 2 --memory 4MiB {pub_flags}"));
    publisher.feed(lines(1..=10));
    absent.stdout.wait_for(r#""seq":10,"#);

    leave(&absent);
    publisher.feed(lines(11..=LAST - 1));
    steady.stdout.wait_for(&lines(LAST - 1..=LAST - 1));
    come_back(&absent);
    absent.stderr.wait_for("lost ");
    publisher.feed(lines(LAST..=LAST));
    absent.stdout.wait_for(&format!(r#""seq":{LAST},"#));

    publisher.close_input().finish().exits(3).says("left behind").says("10.77.0.3");
    steady.finish().exits(0).wrote(lines(1..=LAST));
    absent.stdout.wait_for(r#""reason":"closed""#);
    absent.signal(Signal::INT);
    assert!(assert_accounts_for(&absent.finish().exits(3).json_lines(), LAST) > 0);
}
