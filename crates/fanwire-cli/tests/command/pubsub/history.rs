//! `pub --retain` and `sub --history`.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::{Sandbox, feed};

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
        crate::support::eventually("it has published all", || {
            sandbox.run("ls --json").json()["topics"][0]["published"] == 100
        });
        let late = sandbox.run("sub t --history 95 --until-end").exits(0);
        let late = late.says(&format!("the history of t begins at message {first}"));
        late.wrote(feed::numbered_lines(first..=100, 1016));
        sandbox.run("sub t --history 10 --until-end").exits(0).does_not_say("history");
    }
}
