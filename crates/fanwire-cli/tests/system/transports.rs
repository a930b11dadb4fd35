//! Every transport between real processes and hosts, under faults.

use std::path::Path;

use rustix::process::Signal;

use crate::lab::Lab;
use crate::support::procfs::{descriptors, mapped_rings};
use crate::support::{FANWIRE, assert_accounts_for, eventually, feed};

lab_tests! {
    every_size_arrives_exact_by_multicast: 3 hosts, |lab| sizes_arrive(lab, "multicast", [2, 3]);
    every_size_arrives_exact_by_unicast: 3 hosts, |lab| sizes_arrive(lab, "unicast", [2, 3]);
    every_size_arrives_exact_by_tcp: 3 hosts, |lab| sizes_arrive(lab, "tcp", [2, 3]);
    every_size_arrives_exact_by_shm: 3 hosts, |lab| sizes_arrive(lab, "shm", [1, 1]);
    every_size_arrives_exact_here_and_there_by_auto: 3 hosts, |lab| sizes_arrive(lab, "auto", [1, 2]);
    hosts_with_no_multicast_meet_through_one_seed: 3 hosts, seed_is_enough;
    a_seeds_name_is_looked_up_again: 3 hosts, name_is_followed;
    a_node_that_hears_nobody_says_so: 2 hosts, nobody_is_heard;
    an_interface_that_cannot_multicast_serves_seeds: 2 hosts, multicast_is_off;
    an_advertised_address_leads_through_a_port_mapping: 3 hosts, mapping_is_crossed;
    auto_moves_to_unicast_and_back_and_loses_nothing: 3 hosts, auto_falls_back;
    multicast_that_stops_is_named_and_does_not_hang: 2 hosts, multicast_stops;
    a_broken_connection_is_made_again_and_nothing_is_lost: 2 hosts, connection_breaks;
    a_congested_connection_loses_whole_messages_and_is_told: 3 hosts, connection_is_congested;
    a_stopped_subscriber_holds_no_source_paced_stream_back: 3 hosts, |lab| each_transport(lab, one_is_stopped);
    a_killed_publisher_ends_its_streams_and_leaves_nothing: 2 hosts, |lab| each_transport(lab, publisher_is_killed);
    a_killed_subscriber_is_dropped_and_leaves_nothing: 2 hosts, |lab| each_transport(lab, subscriber_is_killed);
    shm_names_a_subscriber_on_another_host: 2 hosts, shm_stays_home;
    a_publisher_that_can_make_no_ring_falls_back_and_says_why: 1 hosts, ring_is_refused;
}

/// Runs a scenario on each transport, with two hosts for its subscribers.
fn each_transport(lab: &Lab, scenario: fn(&Lab, &str, [u8; 2])) {
    for transport in ["multicast", "unicast", "tcp", "shm"] {
        eprintln!("transport: {transport}");
        scenario(
            lab,
            &format!("--transport {transport}"),
            if transport == "shm" { [1, 1] } else { [2, 3] },
        );
    }
}

fn lines(numbers: std::ops::RangeInclusive<u64>) -> String {
    feed::numbered_lines(numbers, 1000)
}

fn sizes_arrive(lab: &Lab, transport: &str, hosts: [u8; 2]) {
    lab.lose(1..=3, 2);
    let around_powers_of_two = (0..=20).flat_map(|power| [-1, 0, 1].map(|by| (1 << power) + by));
    let sizes = around_powers_of_two.chain(1380..=1500).chain([6_000_000, 0, 1, 6_000_000]);
    let count = sizes.clone().count() as u64;
    let input = feed::prefixed(4, sizes.map(|size: i32| size as usize));
    lab.sandbox.write("input", &input);
    let subscribers =
        [0, 1].map(|n| lab.sub(hosts[n], &format!("t --until-end --framing len32 --stats {n}")));
    let flags = format!("--file input --framing len32 --wait-for 2 --transport {transport}");
    lab.publish(&format!("t {flags}")).finish().exits(0);
    for (n, subscriber) in subscribers.into_iter().enumerate() {
        subscriber.finish().exits(0).wrote(&input);
        let used = if transport == "auto" { ["shm", "multicast"][n] } else { transport };
        assert_eq!(lab.sandbox.counter(&n.to_string(), &format!("delivered_{used}")), count);
    }
}

/// Multicast is dropped on loopback too, and in both directions.
fn seed_is_enough(lab: &Lab) {
    (1..=3).for_each(|host| lab.drop_multicast(host));
    lab.sandbox.write("input", lines(1..=3000));
    for transport in ["", "--transport tcp"] {
        let seed = lab.sub(2, "t --until-end --port 7700 --stats seed");
        let other = lab
            .on(3, "sub t --until-end --peer 10.77.0.9:7700 --peer 10.77.0.2:7700")
            .start()
            .ready();
        let arguments =
            format!("pub t --file input --wait-for 2 --peer 10.77.0.2:7700 {transport}");
        lab.on(1, &arguments).run().exits(0).says("using interface eth0").does_not_say("multicast");
        seed.finish().exits(0).wrote(lines(1..=3000));
        other.finish().exits(0).wrote(lines(1..=3000)).does_not_say("could not send");
        let counter = if transport.is_empty() { "delivered_unicast" } else { "delivered_tcp" };
        assert_eq!(lab.sandbox.counter("seed", counter), 3000);
    }
}

fn name_is_followed(lab: &Lab) {
    (1..=3).for_each(|host| lab.drop_multicast(host));
    // The lab has its own mounts, so this is seen only inside it.
    lab.sandbox.write("hosts", "10.77.0.2 feed.test\n");
    lab.run("mount", "--bind hosts /etc/hosts");
    let subscriber = lab.on(1, "sub t --count 2 --peer feed.test:7700").start().ready();
    for host in [2, 3] {
        lab.sandbox.write("hosts", format!("10.77.0.{host} feed.test\n"));
        lab.on(host, &format!("pub t {host} --interface eth0 --port 7700 --wait-for 1"))
            .run()
            .exits(0);
    }
    subscriber.finish().exits(0).wrote("2\n3\n");
}

fn nobody_is_heard(lab: &Lab) {
    (1..=2).for_each(|host| lab.drop_multicast(host));
    for node in [lab.sub(2, "t"), lab.publish("t x --wait-for 1")] {
        node.stderr.wait_for("no other node has been heard");
    }
}

fn multicast_is_off(lab: &Lab) {
    (1..=2)
        .for_each(|host| drop(lab.netlab(&format!("on h{host} ip link set eth0 multicast off"))));
    let subscriber = lab.sub(2, "t --until-end --port 7700");
    lab.publish("t x --transport multicast").finish().exits(2).says("multicast turned off");
    lab.on(1, "pub t x --peer 10.77.0.2:7700 --wait-for 1").run().exits(0);
    subscriber.finish().exits(0).wrote("x\n");
}

/// As in a container: the publisher is reached only at a port that is mapped to its own.
fn mapping_is_crossed(lab: &Lab) {
    (1..=3).for_each(|host| lab.drop_multicast(host));
    lab.nft(1, "table ip mapping {
        chain closed { type filter hook prerouting priority -300; iifname eth0 tcp dport 7700 drop; }
        chain mapped { type nat hook prerouting priority -100; meta l4proto { tcp, udp } th dport 9900 redirect to :7700; }
    }");
    let seed = lab.sub(2, "other --port 7700");
    let publisher = lab.publish("t x --transport tcp --port 7700 --advertise 10.77.0.1:9900 --peer 10.77.0.2:7700 --wait-for 1");
    lab.on(3, "sub t --until-end --peer 10.77.0.2:7700").run().exits(0).wrote("x\n");
    publisher.finish().exits(0);
    drop(seed);
}

fn auto_falls_back(lab: &Lab) {
    let [steady, cut_off] =
        [2, 3].map(|host| lab.sub(host, &format!("t --until-end --stats {host}")));
    let mut publisher = lab.publish("t --wait-for 2");
    publisher.feed(lines(1..=1000));
    cut_off.stdout.wait_for(&lines(1000..=1000));

    lab.drop_multicast(3);
    publisher.feed(lines(1001..=2000));
    cut_off.stderr.wait_for("goes on by unicast");
    publisher.feed(lines(2001..=6000));
    cut_off.stdout.wait_for(&lines(6000..=6000));

    lab.netlab("heal h3");
    let mut last = 6000;
    eventually("multicast is back", || {
        last += 1;
        publisher.feed(lines(last..=last));
        String::from_utf8_lossy(&cut_off.stderr.so_far()).contains("arrives again")
    });
    publisher.close_input().finish().exits(0).says("multicast does not reach").says("10.77.0.3");
    steady.finish().exits(0).wrote(lines(1..=last)).does_not_say("multicast");
    cut_off.finish().exits(0).wrote(lines(1..=last));
    assert!(lab.sandbox.counter("3", "delivered_unicast") >= 4000);
    assert_eq!(lab.sandbox.counter("2", "delivered_multicast"), last);
}

fn multicast_stops(lab: &Lab) {
    let subscriber = lab.sub(2, "t --until-end --stats stats");
    let mut publisher = lab.publish("t --wait-for 1 --transport multicast");
    publisher.feed(lines(1..=10));
    subscriber.stdout.wait_for(&lines(10..=10));
    lab.drop_multicast(2);
    publisher.feed(lines(11..=3000));
    subscriber.stderr.wait_for("comes only as repairs");
    publisher.close_input().finish().exits(0).says("multicast does not reach");
    subscriber.finish().exits(0).wrote(lines(1..=3000));
    assert_eq!(lab.sandbox.counter("stats", "delivered_unicast"), 0);
}

fn connection_breaks(lab: &Lab) {
    let subscriber = lab.sub(2, "t --until-end --stats stats");
    let mut publisher = lab.publish("t --wait-for 1 --transport tcp");
    publisher.feed(lines(1..=10));
    subscriber.stdout.wait_for(&lines(10..=10));
    // Each side is told that the other has reset, and what was under way is gone.
    let reset = "table ip breaking { chain in { type filter hook input priority 0; tcp flags & rst == 0 reject with tcp reset; }; }";
    [1, 2].into_iter().for_each(|host| lab.nft(host, reset));
    publisher.feed(lines(11..=1000));
    subscriber.stderr.wait_for("no TCP connection");
    [1, 2].into_iter().for_each(|host| drop(lab.netlab(&format!("heal h{host}"))));
    publisher.close_input().finish().exits(0);
    subscriber.finish().exits(0).wrote(lines(1..=1000));
    assert!(lab.sandbox.counter("stats", "reconnections") > 0);
}

fn connection_is_congested(lab: &Lab) {
    const LAST: u64 = 8000;
    lab.tc("qdisc add dev port3 root tbf rate 8mbit burst 4kb limit 20kb");
    let (quick, narrow) = (lab.sub(2, "t --until-end"), lab.sub(3, "t --until-end --json"));
    lab.sandbox.write("input", lines(1..=LAST));
    let flags = "--transport tcp --pace source --rate 4k --linger 60s";
    lab.publish(&format!("t --file input --wait-for 2 {flags}"))
        .finish()
        .exits(3)
        .says("10.77.0.3");
    quick.finish().exits(0).wrote(lines(1..=LAST));
    let lost = assert_accounts_for(&narrow.finish().exits(3).json_lines(), LAST);
    assert!((1..LAST - 500).contains(&lost), "{lost} lost");
}

fn one_is_stopped(lab: &Lab, transport: &str, hosts: [u8; 2]) {
    const LAST: u64 = 12_000;
    let long_timeout = "--node-timeout 60s";
    let steady = lab.sub(hosts[0], &format!("t --until-end {long_timeout}"));
    let stopped =
        lab.sub(hosts[1], &format!("t --until-end --json --receive-buffer 64KiB {long_timeout}"));
    let flags = format!(
        "{transport} --pace source --memory 32MiB --max-stall never --linger 60s {long_timeout}"
    );
    let mut publisher = lab.publish(&format!("t --wait-for 2 {flags}"));
    stopped.stdout.wait_for("start");
    publisher.feed(lines(1..=200));
    stopped.stdout.wait_for_number(200);
    stopped.stop();
    // Publish in steps that the steady subscriber can hold, as nothing would wait for it either.
    for last in (400..=LAST).step_by(200) {
        publisher.feed(lines(last - 199..=last));
        steady.stdout.wait_until("the step has come", |out| out.len() as u64 >= last * 1001);
    }
    stopped.signal(Signal::CONT);
    publisher.close_input().finish().exits(3).says("left behind");
    steady.finish().exits(0).wrote(lines(1..=LAST));
    assert!(assert_accounts_for(&stopped.finish().exits(3).json_lines(), LAST) > 0);
}

fn assert_nothing_is_left(lab: &Lab) {
    for host in [1, 2] {
        let sockets = lab.netlab(&format!("on h{host} cat /proc/net/unix"));
        assert!(!String::from_utf8_lossy(&sockets).contains("fanwire"));
    }
    for folder in [Path::new("/dev/shm"), lab.sandbox.folder()] {
        let mut names = std::fs::read_dir(folder).into_iter().flatten().flatten();
        assert!(!names.any(|entry| entry.file_name().to_string_lossy().contains("fanwire")));
    }
}

/// A local link tells of a death at once, so there the time-out is one that would fail the test.
fn timeout_for(transport: &str) -> &'static str {
    if transport.ends_with("shm") { "--node-timeout 10min" } else { "--node-timeout 2s" }
}

fn publisher_is_killed(lab: &Lab, transport: &str, [host, _]: [u8; 2]) {
    let timeout = timeout_for(transport);
    let subscriber = lab.sub(host, &format!("t --json {timeout}"));
    let mut publisher = lab.publish(&format!("t --wait-for 1 {transport} {timeout}"));
    publisher.feed("hello\n");
    subscriber.stdout.wait_for("hello");
    assert_eq!(mapped_rings(&subscriber) > 0, transport.ends_with("shm"));
    publisher.signal(Signal::KILL);
    subscriber.stdout.wait_for(r#""reason":"timeout""#);
    eventually("the ring is unmapped", || mapped_rings(&subscriber) == 0);
    subscriber.signal(Signal::INT);
    assert_eq!(subscriber.finish().exits(3).json_lines().len(), 3);
    drop(publisher);
    assert_nothing_is_left(lab);
}

fn subscriber_is_killed(lab: &Lab, transport: &str, [host, _]: [u8; 2]) {
    let timeout = timeout_for(transport);
    let witness = lab.sub(host, &format!("t --until-end {timeout}"));
    let mut publisher =
        lab.publish(&format!("t --wait-for 1 --max-stall never {transport} {timeout}"));
    publisher.feed(lines(1..=1));
    witness.stdout.wait_for(&lines(1..=1));
    let before = (descriptors(&publisher).len(), mapped_rings(&publisher));
    let victim = lab.sub(host, &format!("t --json {timeout}"));
    victim.stdout.wait_for("start");
    victim.signal(Signal::KILL);
    publisher.feed(lines(2..=10_000));
    witness.stdout.wait_for(&lines(10_000..=10_000));
    eventually("all that it held is freed", || {
        (descriptors(&publisher).len(), mapped_rings(&publisher)) == before
    });
    publisher.close_input().finish().exits(3).says("left behind");
    witness.finish().exits(0).wrote(lines(1..=10_000));
    drop(victim);
    assert_nothing_is_left(lab);
}

fn shm_stays_home(lab: &Lab) {
    let subscriber = lab.sub(2, "t");
    let publisher = lab.publish("t x --transport shm --wait-for 1");
    publisher.stderr.wait_for("shm needs the same host");
    subscriber.stderr.wait_for("shm needs the same host");
    assert!(subscriber.stdout.so_far().is_empty());
}

fn ring_is_refused(lab: &Lab) {
    let limited = |arguments: &str| {
        lab.launch_on(1, &format!("prlimit --fsize=1000000 {FANWIRE} {arguments}"))
    };
    limited("pub t x --transport shm").run().exits(1).says("bytes").says("ulimit -f");
    let subscriber = lab.on(1, "sub t --until-end").start().ready();
    lab.sandbox.write("input", lines(1..=900));
    limited("pub t --file input --wait-for 1").run().exits(0).says("ulimit -f");
    subscriber.finish().exits(0).wrote(lines(1..=900)).says("cannot share memory");
}
