//! Loss is told on both sides, and shows in the exit code.

use std::io::pipe;

use rustix::process::Signal;

use crate::support::{Capture, Process, Sandbox, assert_accounts_for, feed, json_lines};

const PUBLISHED: u64 = 20_000;

/// Publishes far more than a subscriber can queue while nobody reads its output, then reads it.
pub fn overrun(sandbox: &Sandbox, sub_flags: &str) -> (Process, Capture) {
    let (unread, output) = pipe().unwrap();
    let subscriber = sandbox.fanwire(&format!("sub t --json --passive --queue 64KiB {sub_flags}"));
    let subscriber = subscriber.stdout(output).start().ready();
    sandbox.write("input", feed::numbered_lines(1..=PUBLISHED, 1000));
    sandbox.run("pub t --file input --wait-for 1 --max-stall never --memory 4MiB").exits(0);
    (subscriber, Capture::of(Some(unread)))
}

#[test]
fn a_passive_subscriber_takes_loss_and_is_told_exactly_which() {
    let sandbox = Sandbox::new();
    let (subscriber, output) = overrun(&sandbox, "--until-end --stats stats");
    let finished = subscriber.finish().exits(3);
    let lost = assert_accounts_for(&json_lines(&output.all()), PUBLISHED);
    finished.says(&format!("lost {lost} messages in all"));
    assert_eq!(sandbox.counter("stats", "messages_lost"), lost);
}

#[test]
fn loss_still_shows_when_the_run_ends_by_an_interrupt() {
    let (subscriber, _output) = overrun(&Sandbox::new(), "");
    subscriber.stderr.wait_for("lost ");
    subscriber.signal(Signal::INT);
    subscriber.finish().exits(3);
}

#[test]
fn a_vanished_publisher_still_shows_when_the_run_ends_by_its_count() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --count 2 --node-timeout 1s");
    let mut publisher = sandbox.fanwire("pub t --wait-for 1 --node-timeout 1s").start();
    publisher.feed("one\n");
    subscriber.stdout.wait_for("one\n");
    publisher.signal(Signal::KILL);
    subscriber.stderr.wait_for("vanished");
    sandbox.run("pub t two --wait-for 1").exits(0);
    subscriber.finish().exits(3).wrote("one\ntwo\n");
}

#[test]
fn until_end_waits_for_a_publisher_that_vanished_and_came_back() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("* --until-end --node-timeout 2s");
    let mut publishers = ["a", "b"].map(|topic| {
        let mut publisher = sandbox.fanwire(&format!("pub {topic} --wait-for 1")).start();
        publisher.feed(format!("{topic}1\n"));
        subscriber.stdout.wait_for(&format!("{topic}1\n"));
        publisher
    });
    publishers[0].stop();
    subscriber.stderr.wait_for("of a vanished");
    publishers[0].signal(Signal::CONT);
    publishers[0].feed("a2\n");
    subscriber.stderr.wait_for("of a is back");

    let [mut returned, steady] = publishers;
    steady.close_input().finish().exits(0);
    returned.feed("a3\n");
    returned.close_input().finish();
    // `a2` raced the rejoin, so it was either delivered or reported lost.
    let finished = subscriber.finish().exits(3);
    let raced = if finished.stderr.contains("numbers 2 to 2") { "" } else { "a2\n" };
    finished.wrote(format!("a1\nb1\n{raced}a3\n"));
}

#[test]
fn a_publisher_names_the_subscriber_that_did_not_confirm() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t");
    let listing = sandbox.run("ls --json --listen 1s").json();
    let mut publisher = sandbox.fanwire("pub t --wait-for 1 --linger 100ms").start();
    publisher.feed("one\n");
    subscriber.stdout.wait_for("one\n");
    subscriber.stop();
    publisher.feed("two\n");
    let id = listing["nodes"][0]["id"].as_str().unwrap();
    publisher.close_input().finish().exits(3).says(&format!("subscriber {id} (fanwire@"));
}
