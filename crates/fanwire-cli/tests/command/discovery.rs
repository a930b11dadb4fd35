//! `ls`, and what the commands say when they find nobody.

use serde_json::json;

use crate::support::{Sandbox, eventually};

#[test]
fn ls_shows_nodes_topics_and_patterns() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("prices.* news");
    let mut publisher = sandbox.fanwire("pub prices.a --wait-for 1").start();
    publisher.feed("one\ntwo\n");
    subscriber.stdout.wait_for("two\n");

    let listing = sandbox.run("ls --json --listen 1s").exits(0).json();
    let nodes = listing["nodes"].as_array().unwrap();
    let node_of = |pid: u32| nodes.iter().find(|node| node["pid"] == pid).unwrap();
    let (sender, receiver) = (node_of(publisher.id()), node_of(subscriber.id()));
    assert_eq!(nodes.len(), 2);
    assert_eq!(receiver["patterns"], json!(["news", "prices.*"]));
    let [topic] = listing["topics"].as_array().unwrap().as_slice() else { panic!("{listing}") };
    assert_eq!(topic["name"], "prices.a");
    assert_eq!(topic["publisher"], sender["id"]);
    assert_eq!(topic["published"], 2);
    assert_eq!(topic["subscribers"], json!([receiver["id"]]));
    let view = |topic, publishers| json!({"topic": topic, "number": null, "publishers": publishers, "subscribers": [receiver["id"]]});
    let views = [view("news", json!([])), view("prices.a", json!([sender["id"]]))];
    assert_eq!(listing["views"], json!(views));
    let [region] = listing["regions"].as_array().unwrap().as_slice() else { panic!("{listing}") };
    assert_eq!((&region["publisher"], &region["members"]), (&sender["id"], &topic["subscribers"]));
    assert_eq!(region["shared_memory"], true);

    let tables = sandbox.run("ls --listen 1s").exits(0);
    let row = tables.text().lines().find(|row| row.starts_with("prices.a")).unwrap();
    for node in [sender, receiver] {
        assert!(row.contains(node["id"].as_str().unwrap()), "{row}");
    }
    assert!(tables.text().contains("\nprices.*  "), "{}", tables.text());
    for heading in ["\nVIEW OF ", "\nREGION "] {
        let (_, table) = tables.text().split_once(heading).unwrap();
        assert!(table.lines().nth(1).unwrap().ends_with(receiver["id"].as_str().unwrap()));
    }
}

#[test]
fn ls_prints_the_views_of_a_topic_as_they_come() {
    let sandbox = Sandbox::new();
    sandbox.run("ls --watch t.*").exits(2).says("is not a topic");
    let watcher = sandbox.fanwire("ls --watch t").start().ready();
    watcher.stdout.wait_for("view 1: publishers none; subscribers none\n");
    let subscriber = sandbox.sub("t --count 1");
    watcher.stdout.wait_for("view 2: publishers none; subscribers ");
    drop(subscriber);
    watcher.stdout.wait_for("view 3: publishers none; subscribers none\n");
}

#[test]
fn ls_says_so_when_it_sees_nobody() {
    let sandbox = Sandbox::new();
    sandbox.run("ls").exits(0).wrote("").says("no nodes").says("this host only; try --interface");
    assert_eq!(sandbox.run("ls --json").exits(0).json()["nodes"], json!([]));
}

#[test]
fn a_hint_does_not_suggest_the_interface_that_was_given() {
    let sandbox = Sandbox::new();
    for command in ["ls", "pub t hello", "request t hello", "sub t --timeout 100ms"] {
        let finished = sandbox.run(&format!("{command} --interface lo"));
        finished.says("--interface").does_not_say("--interface lo ");
    }
}

#[test]
fn a_node_in_another_domain_gets_nothing_and_is_pointed_out() {
    let sandbox = Sandbox::new();
    let outsider = sandbox.sub("t --domain 7 --count 1");
    sandbox.run("pub t astray --discovery-hold 1s").exits(0).says("try --domain 7");
    sandbox.run("sub t --timeout 1s").exits(4).says("try --domain 7");
    let listing = sandbox.run("ls --json --listen 1s").exits(0).says("try --domain 7").json();
    assert_eq!(
        (&listing["nodes"], &listing["other_domains"][0]["domain"]),
        (&json!([]), &json!(7))
    );

    sandbox.run("pub t hello --domain 7 --wait-for 1").exits(0);
    outsider.finish().exits(0).wrote("hello\n");
}

#[test]
fn a_publisher_with_no_subscriber_says_so_and_succeeds() {
    let finished = Sandbox::new().run("pub t hello").exits(0);
    finished.says("no subscriber to t").says("this host only; try --interface");
}

#[test]
fn a_subscriber_that_came_and_went_counts() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --count 1");
    let mut publisher = sandbox.fanwire("pub t").start();
    eventually("a message gets through", || {
        publisher.feed("hello\n");
        !subscriber.stdout.so_far().is_empty()
    });
    subscriber.finish().exits(0);
    publisher.close_input().finish().exits(0).does_not_say("no subscriber");
}

#[test]
fn a_publisher_waits_for_subscribers_that_start_later() {
    let sandbox = Sandbox::new();
    let publisher = sandbox.fanwire("pub t hello --wait-for 2").start();
    let first = sandbox.sub("t --until-end --json");
    first.stdout.wait_for("start");
    let second = sandbox.sub("t --until-end");
    publisher.finish().exits(0);
    assert_eq!(first.finish().exits(0).json_lines()[1]["data"], "hello");
    second.finish().exits(0).wrote("hello\n");
}

#[test]
fn too_few_subscribers_is_a_timeout_and_nothing_is_published() {
    let sandbox = Sandbox::new();
    let _subscriber = sandbox.sub("t");
    let finished = sandbox.run("pub t hello --wait-for 2 --timeout 200ms --stats stats");
    finished.exits(4).says("timed out waiting for 2 subscribers");
    assert_eq!(sandbox.counter("stats", "messages_published"), 0);
}

#[test]
fn a_seed_or_an_etcd_that_never_answers_is_no_success() {
    let seed = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    // This listener takes connections into its backlog, and never reads them.
    let etcd = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (flag, cause) in [
        (format!("--peer {}", seed.local_addr().unwrap()), "no peer has answered"),
        (format!("--etcd {}", etcd.local_addr().unwrap()), "etcd has not answered"),
    ] {
        let sandbox = Sandbox::new();
        let start = |command| sandbox.fanwire(&format!("{command} {flag}")).start();
        let finite = ["pub t hello", "ls", "top --count 1"].map(start);
        let endless = ["sub u", "ls --watch t"].map(start).map(crate::support::Process::ready);
        endless.iter().for_each(|process| process.signal(rustix::process::Signal::TERM));
        for process in finite.into_iter().chain(endless) {
            process.finish().exits(1).says(cause);
        }
    }
}
