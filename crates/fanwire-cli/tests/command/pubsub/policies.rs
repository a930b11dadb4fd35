//! What a subscriber can choose: arrival order, a limit on delay, and conflation.

use std::io::pipe;

use rustix::process::Signal;

use crate::support::{Capture, Sandbox, assert_accounts_for, eventually, feed};

#[test]
fn arrival_order_delivers_past_gaps_and_every_message_once() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --order arrival --inject-loss 10% --count 10000");
    let input = feed::numbered_lines(1..=10_000, 200);
    let mut publisher = sandbox.fanwire("pub t --wait-for 1").start();
    publisher.feed(input.as_str());

    let finished = subscriber.finish().exits(0);
    let mut lines: Vec<_> = finished.text().lines().collect();
    assert!(!lines.is_sorted(), "every message waited for those before it");
    lines.sort_unstable();
    assert!(lines.into_iter().eq(input.lines()), "a message is missing or repeated");
}

#[test]
fn a_gap_that_outlasts_max_delay_is_reported_lost_and_the_stage_is_named() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --json --max-delay 5ms --inject-loss 20%");
    // About one repair a second, so that nearly every gap outlasts the budget.
    let mut publisher = sandbox.fanwire("pub t --wait-for 1 --repair-limit 10kbit").start();
    publisher.feed(feed::numbered_lines(1..=500, 1000));
    subscriber.stdout.wait_for_number(500);
    subscriber.stderr.wait_for("the latency budget was breached: the stage `repair`");
    subscriber.signal(Signal::INT);

    let finished = subscriber.finish().exits(3);
    let lost = assert_accounts_for(&finished.json_lines(), 500);
    finished.says(&format!("lost {lost} messages in all"));
}

#[test]
fn latest_behind_a_blocked_pipe_gets_the_newest_and_is_told_the_rest() {
    const PUBLISHED: u64 = 20_000;
    let sandbox = Sandbox::new();
    let (unread, output) = pipe().unwrap();
    let subscriber = sandbox.fanwire("sub t --latest --json --until-end --queue 64KiB");
    let subscriber = subscriber.stdout(output).start().ready();
    // At this size the publisher holds the whole stream, so only conflation can lose anything.
    sandbox.write("input", feed::numbered_lines(1..=PUBLISHED, 100));
    sandbox.run("pub t --file input --wait-for 1").exits(0);

    let events = crate::support::json_lines(&Capture::of(Some(unread)).all());
    subscriber.finish().exits(3);
    let delivered = PUBLISHED - assert_accounts_for(&events, PUBLISHED);
    let newest = events.iter().rfind(|event| event["event"] == "message").unwrap();
    assert_eq!(newest["seq"], PUBLISHED);
    assert!(delivered <= 2, "{delivered} is more than one in the pipe and the newest");
}

#[test]
fn latest_hoards_nothing_for_a_slow_reader() {
    let sandbox = Sandbox::new();
    let (unread, output) = pipe().unwrap();
    let subscriber = sandbox.fanwire("sub t --latest --until-end").stdout(output).start().ready();
    let mut publisher = sandbox.fanwire("pub t --wait-for 1 --rate 1000").start();
    publisher.feed("first\n");
    eventually("the pipe holds a line", || rustix::io::ioctl_fionread(&unread).unwrap() > 0);
    // Each message comes alone, and together they would fit in any buffer.
    publisher.feed(feed::numbered_lines(1..=200, 3));
    publisher.close_input().finish().exits(0);

    let read = Capture::of(Some(unread)).all();
    subscriber.finish().exits(3).says("lost 199 messages in all");
    assert_eq!(String::from_utf8_lossy(&read), "first\n200\n");
}

#[test]
fn latest_is_refused_with_arrival_order() {
    let refused = Sandbox::new().run("sub t --latest --order arrival").exits(2);
    refused.says("latest").says("arrival").does_not_say("ready");
}
