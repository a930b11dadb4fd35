//! Membership in a real etcd. Each test makes its own network with `scripts/netlab`.

mod cluster;
mod support;

use std::net::TcpListener;
use std::time::{Duration, Instant};

use cluster::Cluster;
use fanwire::{Event, Node, NodeId, Notice, Reactor, Settings, View, Views};
use rustix::process::Signal;
use serde_json::{Value, json};
use support::lab::Lab;
use support::{GUARD, Process, Sandbox, eventually, feed, json_lines};

lab_tests! {
    every_node_has_the_same_views_whenever_it_starts: 1 hosts, views_agree;
    a_caller_driven_node_is_woken_by_etcd_and_sleeps_again: 1 hosts, caller_is_woken;
    the_most_topics_and_patterns_fit_and_are_written_in_few_requests: 1 hosts, records_are_large;
    nodes_meet_with_no_beacon_and_no_interface_named: 3 hosts, nodes_meet;
    a_node_that_was_cut_off_past_a_compaction_reloads_and_registers_again: 3 hosts, node_is_cut_off;
    killing_the_leader_and_then_all_of_etcd_loses_no_message: 4 hosts, cluster_is_killed;
    subscribers_found_through_etcd_repair_each_other: 5 hosts, peers_repair;
    a_silent_endpoint_is_passed_over: 2 hosts, member_is_frozen;
    an_etcd_that_starts_late_or_is_wiped_is_reported_and_used: 2 hosts, etcd_is_late_and_wiped;
    a_full_etcd_is_reported_once_and_caught_up_with: 1 hosts, etcd_is_full;
    with_a_key_records_are_sealed_and_others_are_refused: 3 hosts, records_are_sealed;
    tls_checks_both_ends_and_no_proxy_is_used: 1 hosts, tls_is_used;
    a_registered_node_that_cannot_be_reached_is_named: 2 hosts, node_is_unreachable;
    nodes_on_two_networks_meet_on_the_second: 2 hosts, first_network_is_dead;
}

/// With a lease that no test outlasts, so nothing here is the work of its expiry.
fn settings(etcd: &Cluster) -> Settings {
    Settings::new().etcd(etcd.url(0)).node_timeout(GUARD * 10)
}

fn open(settings: &Settings) -> Node {
    Node::open(settings.clone()).unwrap()
}

/// The views up to and including the first with these members.
#[track_caller]
fn until(views: &mut Views, publishers: &[&Node], subscribers: &[&Node]) -> Vec<View> {
    let wanted = [publishers, subscribers].map(|nodes| {
        let mut ids: Vec<NodeId> = nodes.iter().map(|node| node.id()).collect();
        ids.sort();
        ids
    });
    let mut seen: Vec<View> = Vec::new();
    while seen.last().is_none_or(|v| [&v.publishers, &v.subscribers] != wanted.each_ref()) {
        seen.push(views.recv_timeout(GUARD).unwrap());
    }
    seen
}

fn views_agree(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let settings = settings(&etcd);
    let [one, other, third] = [(); 3].map(|()| open(&settings));
    let caller = open(&settings.clone().reactor(Reactor::Caller));
    // Its prefix in etcd must not be taken for a part of another's.
    let outsider = open(&settings.clone().domain(10));
    let _outside = (outsider.subscribe("**").unwrap(), outsider.publisher("a.b").unwrap());
    let mut watches = [&one, &other, &caller].map(|node| node.watch("a.b").unwrap());
    let mut expect = |publishers: &[&Node], subscribers: &[&Node]| {
        let seen = watches.each_mut().map(|views| until(views, publishers, subscribers));
        assert!(seen[0].len() == 1 && seen[0] == seen[1] && seen[0] == seen[2], "{seen:?}");
        etcd.compact();
        let late = open(&settings);
        assert_eq!(late.watch("a.b").unwrap().recv_timeout(GUARD).unwrap(), seen[0][0]);
        seen[0][0].number
    };

    let mut numbers = vec![expect(&[], &[])];
    let wide = other.subscribe("a.*").unwrap();
    numbers.push(expect(&[], &[&other]));
    let narrow = other.subscribe("a.b").unwrap();
    drop(wide);
    let _publishers = ["a.b", "a.c"].map(|topic| third.publisher(topic).unwrap());
    numbers.push(expect(&[&third], &[&other]));
    let _own = one.subscribe("**").unwrap();
    numbers.push(expect(&[&third], &[&one, &other]));
    drop(narrow);
    numbers.push(expect(&[&third], &[&one]));
    third.close();
    numbers.push(expect(&[], &[&one]));
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");

    // Two nodes that neither publish nor subscribe know each other too.
    eventually("they have met", || other.peers().iter().any(|peer| peer.id == one.id()));
    until(&mut outsider.watch("a.b").unwrap(), &[&outsider], &[&outsider]);
    assert_eq!(outsider.peers(), []);
    drop([one, other, caller, outsider]);
    eventually("etcd is empty", || etcd.contents().is_empty());
}

fn caller_is_woken(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let (far, node) = (open(&settings(&etcd)), open(&settings(&etcd).reactor(Reactor::Caller)));
    let mut views = node.watch("t").unwrap();
    until(&mut views, &[], &[]);
    let mut subscriber = node.subscribe("t").unwrap();
    let mut publisher = far.publisher("t").unwrap();
    until(&mut views, &[&far], &[&node]);
    assert!(matches!(subscriber.recv_timeout(GUARD).unwrap(), Event::Start(_)));
    publisher.publish(b"hello").unwrap();
    let event = subscriber.recv_timeout(GUARD).unwrap();
    assert!(matches!(event, Event::Message(message) if message.data == b"hello"));

    let mut descriptors = fanwire_sys::PollSet::new();
    descriptors.push(node.descriptor().unwrap());
    eventually("the descriptor is no longer readable", || {
        node.prepare_wait().unwrap();
        descriptors.wait(Some(Duration::ZERO)).unwrap() == 0
    });
    drop(subscriber);
    // Nothing else can wake it, as it is not driven and so keeps silent.
    eventually("a view waits", || node.prepare_wait().unwrap() == Some(Duration::ZERO));
    until(&mut views, &[&far], &[]);
    node.close();
}

fn records_are_large(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let [publisher, subscriber, watcher] = [(); 3].map(|()| open(&settings(&etcd)));
    let name = |kind: &str, n: usize| format!("{kind}.{n:0253}");
    let (began, before) = (Instant::now(), etcd.revision());
    (0..8192).for_each(|n| drop(publisher.publisher(&name("t", n)).unwrap()));
    let patterns = (0..16_384).map(|n| name("p", n));
    let subscription = subscriber.subscribe_with(fanwire::Subscription::new(patterns)).unwrap();
    for n in [0, 4000, 8191] {
        until(&mut watcher.watch(&name("t", n)).unwrap(), &[&publisher], &[]);
        until(&mut watcher.watch(&name("p", n * 2 + 1)).unwrap(), &[], &[&subscriber]);
    }
    let most = 20 + 2 * began.elapsed().as_millis() as u64 / 50;
    assert!(etcd.revision() - before <= most, "each node may write once in 50 ms");

    let mut views = watcher.watch(&name("p", 16_383)).unwrap();
    drop(subscription);
    let last = until(&mut views, &[], &[]).pop().unwrap();
    let late = open(&settings(&etcd));
    let mut seen = until(&mut late.watch(&name("t", 8191)).unwrap(), &[&publisher], &[]);
    seen.extend(until(&mut late.watch(&name("p", 16_383)).unwrap(), &[], &[]));
    assert!(seen.len() == 2 && seen[1].number >= last.number, "{seen:?}");
}

/// Runs the command on a host, with this etcd and no interface named.
fn start(lab: &Lab, etcd: &Cluster, host: u8, arguments: &str) -> Process {
    lab.on(host, &format!("{arguments} --etcd {}", etcd.urls())).start()
}

fn watch(lab: &Lab, etcd: &Cluster, host: u8) -> Process {
    start(lab, etcd, host, "ls --watch t --json").ready()
}

fn views_of(watcher: &Process) -> Vec<Value> {
    let bytes = watcher.stdout.so_far();
    json_lines(&bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)])
}

/// Waits until the watchers' latest views are one and the same, with so many members.
#[track_caller]
fn agreed(watchers: &[&Process], publishers: usize, subscribers: usize) -> Value {
    let mut view = Value::Null;
    eventually(&format!("all see {publishers} publishers and {subscribers} subscribers"), || {
        let mut latest = watchers.iter().map(|watcher| {
            let mut view = views_of(watcher).pop()?;
            view.as_object_mut()?.remove("after_gap");
            Some(view)
        });
        let Some(first) = latest.next().flatten() else { return false };
        view = first;
        let counts = ["publishers", "subscribers"].map(|list| view[list].as_array().unwrap().len());
        counts == [publishers, subscribers] && latest.all(|other| other.as_ref() == Some(&view))
    });
    view
}

fn nodes_meet(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let beacons = lab.watch(3, "beacons", "udp dport 7640");
    let watcher = watch(lab, &etcd, 3);
    let subscriber = start(lab, &etcd, 2, "sub t --stats stats --node-timeout 1m").ready();
    let once = start(lab, &etcd, 1, "pub t hello --discovery-hold 2s").finish().exits(0);
    once.says("using interface eth0 (10.77.0.1)");
    subscriber.stdout.wait_for("hello\n");

    // It was never heard by multicast, and yet its data comes to be multicast.
    let multicast = lab.watch(2, "data", "udp dport 7641 udp length gt 500");
    let mut publisher = start(lab, &etcd, 1, "pub t --wait-for 1");
    eventually("data is multicast", || {
        publisher.feed(feed::numbered_lines(1..=1, 1000));
        multicast() > 0
    });
    eventually("ls shows the view and the region", || {
        let view = agreed(&[&watcher], 1, 1);
        let listing = start(lab, &etcd, 3, "ls --json").finish().exits(0).json();
        listing["views"] == json!([view]) && listing["regions"][0]["members"] == view["subscribers"]
    });

    publisher.signal(Signal::KILL);
    agreed(&[&watcher], 0, 1);
    assert_eq!(beacons(), 0);
}

fn node_is_cut_off(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let (near, far) = (watch(lab, &etcd, 1), watch(lab, &etcd, 2));
    let subscriber = start(lab, &etcd, 2, "sub t").ready();
    let mut publisher = start(lab, &etcd, 1, "pub t --wait-for 1 --node-timeout 1m");
    agreed(&[&near, &far], 1, 1);

    lab.nft(
        2,
        "table ip t { chain o { type filter hook output priority 0; tcp dport 2379 drop; }; }",
    );
    far.stderr.wait_for("etcd is unavailable");
    agreed(&[&near], 1, 0);
    // It has left the view, but its publisher goes by what it hears.
    publisher.feed("while it is in no view\n");
    subscriber.stdout.wait_for("while it is in no view\n");
    let _another = start(lab, &etcd, 3, "sub t").ready();
    agreed(&[&near], 1, 1);
    etcd.compact();

    lab.netlab("heal h2");
    subscriber.stderr.wait_for("lease in etcd ran out");
    agreed(&[&near, &far], 1, 2);
    assert_eq!(views_of(&far).iter().filter(|view| view["after_gap"] == true).count(), 1);
    assert_no_number_has_two_meanings(&[&near, &far]);
}

fn assert_no_number_has_two_meanings(watchers: &[&Process]) {
    let mut meanings = std::collections::BTreeMap::new();
    for views in watchers.iter().map(|watcher| views_of(watcher)) {
        assert!(
            views.is_sorted_by(|a, b| a["number"].as_u64() < b["number"].as_u64()),
            "{views:?}"
        );
        for view in views {
            let members = json!([view["publishers"], view["subscribers"]]);
            assert_eq!(
                *meanings.entry(view["number"].as_u64()).or_insert(members.clone()),
                members
            );
        }
    }
}

fn cluster_is_killed(lab: &Lab) {
    let mut etcd = Cluster::start(lab, 3);
    let watchers = [1, 2, 3].map(|host| watch(lab, &etcd, host));
    let watchers = watchers.each_ref();
    let subscribers = [2, 3].map(|host| start(lab, &etcd, host, "sub t --until-end").ready());
    let mut publisher = start(lab, &etcd, 1, "pub t --wait-for 2 --rate 2000");
    let first = agreed(&watchers, 1, 2);
    lab.netlab("loss h2 2");
    let mut sent = 0;
    // Each fault falls while a batch is on its way.
    let mut during_a_batch = |fault: &mut dyn FnMut()| {
        publisher.feed(feed::numbered_lines(sent + 1..=sent + 2000, 20));
        sent += 2000;
        fault();
        subscribers.iter().for_each(|s| s.stdout.wait_for(&format!("{sent:020}\n")));
    };

    during_a_batch(&mut || etcd.kill(etcd.leader()));
    let doomed = start(lab, &etcd, 4, "pub t");
    agreed(&watchers, 2, 2);

    during_a_batch(&mut || etcd.kill_all());
    watchers.iter().for_each(|watcher| watcher.stderr.wait_for("etcd is unavailable"));
    // The subscribers notice this death by themselves, so the outage outlasts `node-timeout`.
    drop(doomed);
    subscribers.iter().for_each(|subscriber| subscriber.stderr.wait_for("vanished"));
    during_a_batch(&mut || ());

    during_a_batch(&mut || etcd.start_all());
    let back = agreed(&watchers, 1, 2);
    during_a_batch(&mut || etcd.revoke_leases());
    subscribers.iter().for_each(|subscriber| subscriber.stderr.wait_for("registering again"));
    let late = watch(lab, &etcd, 4);
    let watchers = [&watchers[..], &[&late]].concat();
    let mut last = Value::Null;
    eventually("all have registered again", || {
        last = agreed(&watchers, 1, 2);
        last["number"].as_u64() > back["number"].as_u64()
    });
    assert_eq!(
        (&last["publishers"], &last["subscribers"]),
        (&first["publishers"], &first["subscribers"])
    );
    assert_no_number_has_two_meanings(&watchers);

    publisher.close_input().finish().exits(0);
    for subscriber in subscribers {
        // That exit code is for the publisher that was killed, which had published nothing.
        subscriber.finish().exits(3).wrote(feed::numbered_lines(1..=sent, 20));
    }
}

fn member_is_frozen(lab: &Lab) {
    let mut etcd = Cluster::start(lab, 3);
    let watcher = watch(lab, &etcd, 1);
    agreed(&[&watcher], 0, 0);
    etcd.freeze(0);
    let _subscriber = start(lab, &etcd, 2, "sub t").ready();
    agreed(&[&watcher], 0, 1);
}

fn etcd_is_late_and_wiped(lab: &Lab) {
    let mut etcd = Cluster::plan(lab, 1);
    let subscriber = start(lab, &etcd, 2, "sub t --count 1").ready();
    let publisher = start(lab, &etcd, 1, "pub t hello --wait-for 1");
    subscriber.stderr.wait_for(&format!("etcd is unavailable ({}: ", etcd.url(0)));
    etcd.start_all();
    publisher.finish().exits(0);
    subscriber.finish().exits(0).wrote("hello\n").says("etcd is available again");

    (0..50).for_each(|_| etcd.put("/another/program", b"raises the revision"));
    let watcher = watch(lab, &etcd, 1);
    let _subscriber = start(lab, &etcd, 2, "sub t").ready();
    let before = agreed(&[&watcher], 0, 1);
    etcd.wipe();
    etcd.start_all();
    watcher.stderr.wait_for("view numbers go down");
    let after = agreed(&[&watcher, &watch(lab, &etcd, 2)], 0, 1);
    assert!(after["number"].as_u64() < before["number"].as_u64());
    assert_eq!(after["subscribers"], before["subscribers"]);
}

fn etcd_is_full(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let node = open(&settings(&etcd).node_timeout(Duration::from_secs(8)));
    let mut views = node.watch("t").unwrap();
    let doomed = start(lab, &etcd, 1, "sub t --node-timeout 8s").ready();
    while views.recv_timeout(GUARD).unwrap().subscribers.is_empty() {}
    etcd.set_full(true);
    drop(doomed);
    let _publisher = node.publisher("t").unwrap();
    // Meanwhile this node renews its own lease several times.
    let registered = || etcd.contents().keys().filter(|key| key.contains("/nodes/")).count();
    eventually("the other's lease has run out", || registered() == 1);
    let told = Vec::from_iter(std::iter::from_fn(|| node.next_notice()).map(|n| n.to_string()));
    let told = Vec::from_iter(told.iter().filter(|notice| notice.starts_with("etcd is")));
    assert!(matches!(told[..], [only] if only.contains("database space exceeded")), "{told:?}");
    etcd.set_full(false);
    until(&mut views, &[&node], &[]);
    eventually("it says so", || node.next_notice() == Some(Notice::EtcdBack));
}

fn records_are_sealed(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    for file in ["key", "other"] {
        lab.sandbox.run(&format!("keygen {file}")).exits(0);
    }
    let watcher = start(lab, &etcd, 3, "ls --watch secret.plans --json --key-file key").ready();
    let subscriber = start(lab, &etcd, 2, "sub secret.* --count 1 --key-file key").ready();
    let mut publisher = start(lab, &etcd, 1, "pub secret.plans --wait-for 1 --key-file key");
    let view = agreed(&[&watcher], 1, 1);
    let stored = etcd.contents().into_iter().flat_map(|(key, value)| [key.into_bytes(), value]);
    let stored = String::from_utf8_lossy(&stored.flatten().collect::<Vec<_>>()).into_owned();
    assert!(stored.contains("/records/"));
    for telling in ["secret", "10.77.0", view["publishers"][0].as_str().unwrap()] {
        assert!(!stored.contains(telling), "{telling} is in etcd");
    }

    // The records of the first are in the clear, and each stranger's own watch shows them written.
    let strangers = ["", "--key-file other"].map(|key| {
        let stranger = start(lab, &etcd, 2, &format!("sub secret.plans {key}")).ready();
        stranger.stderr.wait_for("in etcd was refused");
        let its_like = start(lab, &etcd, 2, &format!("ls --watch secret.plans --json {key}"));
        assert_ne!(agreed(&[&its_like], 0, 1)["subscribers"], view["subscribers"]);
        stranger
    });
    watcher.stderr.wait_for("give every node of a domain the same `key-file`");
    publisher.feed("hello\n");
    subscriber.finish().exits(0).wrote("hello\n");
    agreed(&[&watcher], 1, 0);
    for seen in views_of(&watcher) {
        assert!([&json!([]), &view["subscribers"]].contains(&&seen["subscribers"]), "{seen}");
    }
    strangers.iter().for_each(|stranger| assert_eq!(stranger.stdout.so_far(), b""));
}

fn tls_is_used(lab: &Lab) {
    let etcd = Cluster::start_with_tls(lab);
    let proxy = TcpListener::bind("10.77.0.200:3128").unwrap();
    let start = |arguments: &str| {
        let command = lab.on(1, &format!("{arguments} --etcd {}", etcd.urls()));
        let variables = ["ALL_PROXY", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
        let command = command.env("NO_PROXY", "").env("no_proxy", "");
        variables.iter().fold(command, |c, name| c.env(name, "http://10.77.0.200:3128")).start()
    };
    let trusted = "--etcd-ca ca.pem --etcd-cert client.pem --etcd-key client.key";
    let watcher = start(&format!("ls --watch t --json {trusted}"));
    let _subscriber = start(&format!("sub t {trusted}"));
    agreed(&[&watcher], 0, 1);

    for (flags, reason) in [
        ("--etcd-cert client.pem --etcd-key client.key", "UnknownIssuer"),
        ("--etcd-ca other-ca.pem --etcd-cert client.pem --etcd-key client.key", "UnknownIssuer"),
        ("--etcd-ca ca.pem", "etcd is unavailable"),
        (
            "--etcd-ca ca.pem --etcd-cert stranger.pem --etcd-key stranger.key",
            "etcd is unavailable",
        ),
    ] {
        let refused = start(&format!("ls --watch t {flags}"));
        refused.stderr.wait_for(reason);
        assert_eq!(refused.stdout.so_far(), b"");
    }
    for (flags, setting, reason) in [
        ("--etcd-ca ca.key", "etcd-ca", "no whole certificate"),
        ("--etcd-cert client.pem --etcd-key client.pem", "etcd-key", "no private key"),
        ("--etcd-cert client.pem --etcd-key server.key", "etcd-key", "key of the certificate"),
    ] {
        start(&format!("ls {flags}")).finish().exits(2).says(setting).says(reason);
    }
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err(), "the proxy was called");
}

fn node_is_unreachable(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let _hidden = start(lab, &etcd, 2, "pub t --interface lo");
    let node = open(&settings(&etcd).node_timeout(Duration::from_secs(1)));
    let mut told = None;
    eventually("it is named", || {
        told = node.next_notice().filter(|notice| matches!(notice, Notice::NoAnswer { .. }));
        told.is_some()
    });
    assert!(told.unwrap().to_string().contains("if it is on another host, give it an `interface`"));
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    let sandbox = Sandbox::new();
    for (flags, reason) in [
        ("--etcd ftp://127.0.0.1", "write http:// or https://"),
        ("--etcd 127.0.0.1 --peer 127.0.0.1:7700", "remove one of the two"),
        ("--etcd-ca ca.pem", "no effect without etcd"),
        ("--etcd 127.0.0.1 --etcd-ca ca.pem", "would be used without TLS"),
        ("--etcd https://127.0.0.1 --etcd-cert a.pem", "without etcd-key"),
        ("--etcd https://127.0.0.1 --etcd-ca missing.pem", "it cannot be read"),
    ] {
        sandbox.run(&format!("ls {flags}")).exits(2).says(reason);
    }
}

fn first_network_is_dead(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    lab.netlab("second-network");
    lab.nft(2, "table ip dead { chain in { type filter hook input priority 0; ip saddr 10.77.0.1 drop; }; }");
    lab.nft(1, "table ip dead { chain in { type filter hook input priority 0; ip saddr 10.77.0.2 drop; }; }");
    let flags = format!("--etcd {} --redundant-interface eth1", etcd.url(0));
    let subscriber = lab.sub(2, &format!("t {flags} --until-end --stats stats"));
    lab.publish(&format!("t hello {flags} --wait-for 1")).finish().exits(0);
    subscriber.finish().exits(0).wrote("hello\n");
    assert!(lab.sandbox.counter("stats", "path_b_packets_received") > 0);
    assert_eq!(lab.sandbox.counter("stats", "path_a_packets_received"), 0);
}

fn peers_repair(lab: &Lab) {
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
        let listing = start(lab, &etcd, 1, "ls --json").finish().exits(0).json();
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
