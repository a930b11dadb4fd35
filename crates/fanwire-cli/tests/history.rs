//! `pub --retain` and `sub --history`.

mod support;

use std::time::{Duration, Instant};

use rustix::process::Signal;
use support::lab::Lab;
use support::{Sandbox, assert_accounts_for, feed};

lab_tests! {
    one_that_joins_halfway_gets_all_by_multicast: 3 hosts, |lab| joins_halfway(lab, "multicast");
    one_that_joins_halfway_gets_all_by_unicast: 3 hosts, |lab| joins_halfway(lab, "unicast");
    one_that_joins_halfway_gets_all_by_tcp: 3 hosts, |lab| joins_halfway(lab, "tcp");
}

const PUBLISHED: u64 = 40_000;
const WIDTH: usize = 100;

/// The second half is published while the history of the first is on its way, with 3% loss.
fn joins_halfway(lab: &Lab, transport: &str) {
    (1..=3).for_each(|host| drop(lab.netlab(&format!("loss h{host} 3"))));
    let early = lab.sub(2, "t --json --until-end --node-timeout 60s");
    let mut publisher = lab.publish(&format!(
        "t --retain {PUBLISHED} --history-limit 20Mbit --wait-for 1 --transport {transport} \
         --node-timeout 60s --stats stats"
    ));
    publisher.feed(feed::numbered_lines(1..=PUBLISHED / 2, WIDTH));
    early.stdout.wait_for_number(PUBLISHED / 2);

    let late =
        lab.sub(3, &format!("t --json --until-end --history {PUBLISHED} --node-timeout 60s"));
    late.stdout.wait_for(r#""event":"message""#);
    publisher.feed(feed::numbered_lines(PUBLISHED / 2 + 1..=PUBLISHED, WIDTH));
    publisher.close_input().finish().exits(0);
    for subscriber in [early, late] {
        assert_eq!(assert_accounts_for(&subscriber.finish().exits(0).json_lines(), PUBLISHED), 0);
    }
    let (history, half) = (lab.sandbox.counter("stats", "history_bytes_sent"), PUBLISHED / 2);
    assert!((half..2 * half).contains(&(history / WIDTH as u64)), "{history} bytes of history");
}

#[test]
fn a_one_shot_message_is_there_for_whoever_comes_during_the_linger() {
    let sandbox = Sandbox::new();
    let publisher = sandbox.fanwire("pub t hello --retain 1 --linger 1h").start();
    publisher.stderr.wait_for("staying 1h for late subscribers");
    for flags in ["--until-end", "--count 1 --latest", "--until-end --transport tcp"] {
        sandbox.run(&format!("sub t --history 5 {flags}")).exits(0).wrote("hello\n");
    }
    publisher.signal(Signal::INT);
    publisher.finish().exits(0).does_not_say("no subscriber");
}

#[test]
fn pub_stays_for_the_whole_linger_though_all_have_confirmed() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let began = Instant::now();
    sandbox.run("pub t hello --retain 1 --linger 2s --wait-for 1").exits(0);
    assert!(began.elapsed() >= Duration::from_secs(2));
    subscriber.finish().exits(0).wrote("hello\n");
}

#[test]
fn a_history_that_was_cut_short_says_where_it_begins() {
    for (limit, first) in [("--retain 10", 91), ("--retain 100 --retain-bytes 90KiB", 11)] {
        let sandbox = Sandbox::new();
        // With its 8 bytes of overhead, a message takes 1 KiB.
        sandbox.write("input", feed::numbered_lines(1..=100, 1016));
        let publisher = sandbox.fanwire(&format!("pub t --file input {limit} --linger 1h")).start();
        publisher.stderr.wait_for("staying");
        support::eventually("it has published all", || {
            sandbox.run("ls --json").json()["topics"][0]["published"] == 100
        });
        let late = sandbox.run("sub t --history 95 --until-end").exits(0);
        let late = late.says(&format!("the history of t begins at message {first}"));
        late.wrote(feed::numbered_lines(first..=100, 1016));
        sandbox.run("sub t --history 10 --until-end").exits(0).does_not_say("history");
    }
}
