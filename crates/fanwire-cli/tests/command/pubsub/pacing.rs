//! What a publisher can choose: its pace, its rate limits and its batches.

use std::time::Instant;

use rustix::process::Signal;

use crate::support::{Finished, Process, Sandbox, assert_accounts_for, eventually, feed};

/// The most that a limit lets through: it may run 2 ms and one packet ahead.
fn most_bytes(bits_per_second: f64, since: Instant) -> u64 {
    (bits_per_second / 8.0 * (since.elapsed().as_secs_f64() + 0.002)) as u64 + 1500
}

#[test]
fn data_keeps_under_its_limit_and_the_wait_is_named() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let input = feed::numbered_lines(1..=1000, 1000);
    sandbox.write("input", &input);
    let began = Instant::now();
    let flags = "--data-limit 8Mbit --max-delay 100us --stats stats";
    let published = sandbox.run(&format!("pub t --file input --wait-for 1 {flags}")).exits(0);
    let allowed = most_bytes(8e6, began);

    let sent = sandbox.counter("stats", "data_bytes_sent");
    assert!((1_000_000..=allowed).contains(&sent), "{sent} bytes sent, {allowed} allowed");
    published.says("the stage `rate-limit`");
    subscriber.finish().exits(0).wrote(input);
}

#[test]
fn a_crybaby_is_capped_named_and_told_exactly_what_it_lost() {
    let sandbox = Sandbox::new();
    let lines = |numbers| feed::numbered_lines(numbers, 1000);
    let healthy = sandbox.sub("t --json");
    let crybaby = sandbox.sub("t --json --inject-loss 40%");
    let began = Instant::now();
    let flags = "--pace source --repair-limit 8Mbit --memory 4MiB --stats stats";
    let mut publisher = sandbox.fanwire(&format!("pub t --wait-for 2 {flags}")).start();
    let mut published = 0;
    eventually("the crybaby is named and has lost something", || {
        publisher.feed(lines(published + 1..=published + 200));
        published += 200;
        // Keep in step with the healthy subscriber, which then loses nothing however busy the host
        // is.
        healthy.stdout.wait_for_number(published);
        has_said(&publisher, "is a crybaby") && has_said(&crybaby, "lost ")
    });
    crybaby.stdout.wait_for_number(published);
    let notices = publisher.close_input().finish().exits(3).stderr;
    let allowed = most_bytes(8e6, began);

    assert_eq!(assert_accounts_for(&interrupt(healthy).exits(0).json_lines(), published), 0);
    assert!(assert_accounts_for(&interrupt(crybaby).exits(3).json_lines(), published) > 0);
    let repairs = sandbox.counter("stats", "repair_bytes_sent");
    assert!((1..=allowed).contains(&repairs), "{repairs} bytes of repairs, {allowed} allowed");

    let notice = notices.lines().find(|line| line.contains("is a crybaby")).unwrap();
    let id = notice.split(' ').skip_while(|word| *word != "subscriber").nth(1).unwrap();
    let own = |name| sandbox.counter("stats", &format!("subscriber_{id}_{name}"));
    assert!(own("repair_packets") * 2 > sandbox.counter("stats", "repair_packets_sent"));
    assert!(own("naks") >= own("naks_refused") && own("naks_refused") > 0);
    let stats = sandbox.stats("stats");
    for name in ["lag_packets", "naks", "round_trip_ns", "held_back_ns", "left_behind"] {
        let keys = stats.as_object().unwrap().keys();
        let keys = keys.filter(|key| key.starts_with("subscriber_") && key.ends_with(name));
        assert_eq!(keys.count(), 2, "{name} in {stats}");
    }
}

#[test]
fn stats_keep_the_counters_of_subscribers_that_end_with_the_stream() {
    let sandbox = Sandbox::new();
    let (early, late) = (sandbox.sub("t --until-end"), sandbox.sub("t --until-end"));
    let mut publisher = sandbox.fanwire("pub t --wait-for 2 --stats stats").start();
    publisher.feed("one\n");
    late.stdout.wait_for("one\n");
    late.stop();
    publisher.feed("two\n");
    let publisher = publisher.close_input();
    early.finish().exits(0);
    late.signal(Signal::CONT);
    publisher.finish().exits(0);

    let stats = sandbox.stats("stats");
    let keys = stats.as_object().unwrap().keys();
    assert_eq!(keys.filter(|key| key.ends_with("_held_back_ns")).count(), 2, "{stats}");
}

#[test]
fn min_batch_packs_messages_that_come_one_by_one() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let input = feed::numbered_lines(1..=100, 50);
    sandbox.write("input", &input);
    let flags = "--rate 200 --min-batch 1000 --max-batch-delay 10s --stats stats";
    sandbox.run(&format!("pub t --file input --wait-for 1 {flags}")).exits(0);
    subscriber.finish().exits(0).wrote(input);
    let packets = sandbox.counter("stats", "data_packets_sent");
    assert!(packets <= 10, "{packets} packets for five batches");
}

#[test]
fn a_batch_that_never_fills_leaves_after_its_delay() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t");
    let flags = "--min-batch 1000 --max-batch-delay 50ms --max-delay 10ms";
    let mut publisher = sandbox.fanwire(&format!("pub t --wait-for 1 {flags}")).start();
    publisher.feed("alone\n");
    subscriber.stdout.wait_for("alone\n");
    publisher.close_input().finish().exits(0).says("the stage `batching`");
}

#[test]
fn slowest_waits_for_a_stopped_subscriber_and_nobody_loses() {
    let mut group = Group::with_one_stopped("--pace slowest --max-stall never");
    let publisher = &mut group.publisher;
    let notices = publisher.stderr.clone();
    std::thread::scope(|scope| {
        scope.spawn(|| publisher.feed(feed::numbered_lines(2..=Group::LAST, Group::WIDTH)));
        notices.wait_for("holds the publisher back");
        group.stopped.signal(Signal::CONT);
    });
    assert_eq!(group.finish(0), 0);
}

#[test]
fn fastest_goes_on_without_a_stopped_subscriber() {
    assert_goes_on("fastest");
}

#[test]
fn source_goes_on_without_a_stopped_subscriber() {
    assert_goes_on("source");
}

fn assert_goes_on(pace: &str) {
    let mut group = Group::with_one_stopped(&format!("--pace {pace} --max-stall never"));
    // Keep in step with the healthy subscriber, for which `source` would not wait.
    for first in (2..=Group::LAST).step_by(500) {
        let last = Group::LAST.min(first + 499);
        group.publisher.feed(feed::numbered_lines(first..=last, Group::WIDTH));
        group.healthy.stdout.wait_for_number(last);
    }
    group.stopped.signal(Signal::CONT);
    assert!(group.finish(3) > 0);
}

/// A publisher and two subscribers. No timeout ends the wait for the stopped subscriber.
struct Group {
    publisher: Process,
    healthy: Process,
    stopped: Process,
    _sandbox: Sandbox,
}

impl Group {
    /// Together, far more than the publisher's memory and a subscriber's socket hold.
    const LAST: u64 = 15_000;
    const WIDTH: usize = 1000;

    fn with_one_stopped(flags: &str) -> Self {
        let sandbox = Sandbox::new();
        let subscribe = || sandbox.sub("t --json --node-timeout 1h");
        let (healthy, stopped) = (subscribe(), subscribe());
        let command = format!("pub t --wait-for 2 --memory 4MiB --node-timeout 1h {flags}");
        let mut publisher = sandbox.fanwire(&command).start();
        publisher.feed("1\n");
        stopped.stdout.wait_for_number(1);
        stopped.stop();
        Self { publisher, healthy, stopped, _sandbox: sandbox }
    }

    /// Checks that the healthy subscriber has everything, and returns how many messages the other
    /// lost.
    fn finish(self, exit_code: i32) -> u64 {
        self.healthy.stdout.wait_for_number(Self::LAST);
        self.stopped.stdout.wait_for_number(Self::LAST);
        self.publisher.close_input().finish().exits(exit_code);
        let healthy = interrupt(self.healthy).exits(0);
        assert_eq!(assert_accounts_for(&healthy.json_lines(), Self::LAST), 0);
        assert_accounts_for(&interrupt(self.stopped).exits(exit_code).json_lines(), Self::LAST)
    }
}

fn has_said(process: &Process, text: &str) -> bool {
    String::from_utf8_lossy(&process.stderr.so_far()).contains(text)
}

fn interrupt(subscriber: Process) -> Finished {
    subscriber.signal(Signal::INT);
    subscriber.finish()
}
