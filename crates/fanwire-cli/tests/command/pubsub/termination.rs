//! The ways in which a run ends: counts, ends of streams, closed pipes and signals.

use std::io::{BufRead, BufReader, PipeReader, pipe};
use std::os::unix::process::ExitStatusExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use crate::support::{Capture, Process, Sandbox, eventually, feed};

/// A subscriber whose output is full, and a publisher with much more to send.
struct BlockedPipeline {
    subscriber: Process,
    publisher: Process,
    unread: PipeReader,
}

impl BlockedPipeline {
    fn new(sandbox: &Sandbox, stats: &str) -> Self {
        let (unread, output) = pipe().unwrap();
        let subscriber = sandbox.fanwire(&format!("sub t --backlog 0 --stats {stats}"));
        let subscriber = subscriber.stdout(output.try_clone().unwrap()).start().ready();
        sandbox.write("input", feed::numbered_lines(1..=32_000, 1000));
        let publisher = "pub t --file input --wait-for 1 --max-stall never --memory 4MiB";
        let publisher = sandbox.fanwire(&format!("{publisher} --stats pub.json")).start();
        eventually("the pipe is full", || {
            poll(&mut [PollFd::new(&output, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
        });
        Self { subscriber, publisher, unread }
    }
}

#[test]
fn count_stops_in_mid_stream_and_the_publisher_goes_on() {
    let sandbox = Sandbox::new();
    sandbox.write("input", feed::numbered_lines(1..=200_000, 100));
    let subscriber = sandbox.sub("t --count 1.5k");
    sandbox.run("pub t --wait-for 1 --file input").exits(0);
    subscriber.finish().exits(0).wrote(feed::numbered_lines(1..=1500, 100));
}

#[test]
fn until_end_waits_for_every_publisher_seen() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("* --until-end");
    let mut long_lived = sandbox.fanwire("pub a --wait-for 1").start();
    long_lived.feed("first\n");
    subscriber.stdout.wait_for("first\n");
    sandbox.run("pub b second --wait-for 1").exits(0);
    long_lived.feed("third\n");
    long_lived.close_input().finish().exits(0);
    subscriber.finish().exits(0).wrote("first\nsecond\nthird\n");
}

#[test]
fn until_end_goes_on_to_a_start_that_is_queued_behind_an_end() {
    let sandbox = Sandbox::new();
    let (unread, output) = pipe().unwrap();
    let subscriber = sandbox.fanwire("sub * --until-end").stdout(output).start().ready();
    // More than the pipe holds, so that what follows it waits in the queue.
    let blocker = feed::numbered_lines(1..=200, 1000);
    sandbox.write("blocker", &blocker);
    sandbox.run("pub a --file blocker --wait-for 1").exits(0);
    sandbox.run("pub b later --wait-for 1").exits(0);
    let written = crate::support::Capture::of(Some(unread));
    subscriber.finish().exits(0);
    assert!(written.all() == format!("{blocker}later\n").as_bytes());
}

#[test]
fn silence_is_a_timeout() {
    let sandbox = Sandbox::new();
    let finished = sandbox.run("sub t --timeout 100ms --stats stats");
    finished.exits(4).says("no publisher of t").says("this host only");
    assert_eq!(sandbox.counter("stats", "messages_delivered"), 0);
}

#[test]
fn a_reader_that_leaves_ends_the_subscriber_quietly() {
    for lines in [1, 100_000] {
        let sandbox = Sandbox::new();
        sandbox.write("input", feed::numbered_lines(1..=lines, 10));
        let (reader, output) = pipe().unwrap();
        let subscriber = sandbox.fanwire("sub t --receive-buffer 64KiB").stdout(output);
        let subscriber = subscriber.start().ready();
        let publisher = sandbox.fanwire("pub t --wait-for 1 --file input").start();
        let head = std::thread::spawn(|| BufReader::new(reader).lines().next());
        assert_eq!(subscriber.finish().exits(0).stderr, "ready\n");
        assert_eq!(head.join().unwrap().unwrap().unwrap(), "0000000001");
        publisher.finish().exits(0);
    }
}

#[test]
fn a_reader_that_leaves_ends_a_watch_whose_view_does_not_change() {
    let sandbox = Sandbox::new();
    let (reader, output) = pipe().unwrap();
    let watch = sandbox.fanwire("ls --watch t").stdout(output).start().ready();
    let head = std::thread::spawn(|| BufReader::new(reader).lines().next());
    watch.finish().exits(0);
    assert!(head.join().unwrap().unwrap().unwrap().starts_with("view "));
}

#[test]
fn a_signal_while_the_input_is_open_aborts_the_stream() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let sandbox = Sandbox::new();
        let subscriber = sandbox.sub("t --until-end --json");
        let mut publisher = sandbox.fanwire("pub t --wait-for 1 --stats stats").start();
        publisher.feed("hello\n");
        subscriber.stdout.wait_for("hello");
        publisher.signal(signal);
        publisher.finish().exits(3).says("aborted t after 1 message");
        let events = subscriber.finish().exits(3).says("aborted").json_lines();
        assert_eq!(events[2]["reason"], "aborted");
        assert_eq!(sandbox.counter("stats", "messages_published"), 1);
    }
}

#[test]
fn a_file_that_is_truncated_while_it_is_read_aborts_the_stream() {
    let sandbox = Sandbox::new();
    sandbox.write("input", "one\ntwo\n");
    // The file is open, and is not read until there is a subscriber.
    let publisher = sandbox.fanwire("pub t --file input --wait-for 1 --interface lo").start();
    publisher.stderr.wait_for("using interface");
    sandbox.write("input", "one\ntw");
    let subscriber = sandbox.fanwire("sub t --until-end").start();
    publisher.finish().exits(1).says("truncated while");
    subscriber.finish().exits(3).wrote("one\n").says("aborted");
}

#[test]
fn an_end_of_input_that_comes_with_a_signal_is_not_believed() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let mut publisher = sandbox.fanwire("pub t --wait-for 1").start();
    publisher.feed("hello\n");
    subscriber.stdout.wait_for("hello");
    publisher.signal(Signal::INT);
    publisher.close_input().finish().exits(3);
    subscriber.finish().exits(3).says("aborted");
}

#[test]
fn a_signal_in_the_middle_of_a_file_is_no_success_for_either_side() {
    let sandbox = Sandbox::new();
    sandbox.write("input", feed::numbered_lines(1..=100_000, 10));
    let subscriber = sandbox.sub("t --until-end");
    let publisher = sandbox.fanwire("pub t --file input --rate 200 --wait-for 1 --stats stats");
    let publisher = publisher.start();
    subscriber.stdout.wait_for("0000000003\n");
    publisher.signal(Signal::TERM);
    publisher.finish().exits(3);
    let published = sandbox.counter("stats", "messages_published");
    subscriber.finish().exits(3).says("aborted").wrote(feed::numbered_lines(1..=published, 10));
}

#[test]
fn a_hang_up_that_was_ignored_stays_ignored() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let mut publisher = sandbox.through("nohup", "pub t --wait-for 1").start();
    publisher.feed("one\n");
    subscriber.stdout.wait_for("one");
    publisher.signal(Signal::HUP);
    publisher.feed("two\n");
    publisher.close_input().finish().exits(0);
    subscriber.finish().exits(0).wrote("one\ntwo\n");
}

#[test]
fn a_wait_for_subscribers_that_is_not_met_aborts_the_stream() {
    for (flags, code) in [("", 3), ("--timeout 3s", 4)] {
        let sandbox = Sandbox::new();
        let subscriber = sandbox.sub("t --until-end --json");
        let publisher = sandbox.fanwire(&format!("pub t hello --wait-for 2 {flags}")).start();
        subscriber.stdout.wait_for("start");
        if flags.is_empty() {
            publisher.signal(Signal::INT);
        }
        publisher.finish().exits(code).says("waiting for 2 subscribers to t; 1 joined");
        assert_eq!(subscriber.finish().exits(3).json_lines()[1]["reason"], "aborted");
    }
}

#[test]
fn a_signal_before_the_count_or_the_end_is_no_success() {
    for (flags, code) in [("", 0), ("--count 2", 3), ("--until-end", 3)] {
        let sandbox = Sandbox::new();
        let subscriber = sandbox.sub(&format!("t {flags}"));
        let mut publisher = sandbox.fanwire("pub t --wait-for 1").start();
        publisher.feed("one\n");
        subscriber.stdout.wait_for("one");
        subscriber.signal(Signal::HUP);
        subscriber.finish().exits(code).wrote("one\n");
        publisher.close_input().finish().exits(0);
    }
}

#[test]
fn a_signalled_subscriber_writes_what_it_has_confirmed_or_exits_3() {
    // More than a pipe holds, and then more than the queue holds too.
    for (transport, queue) in [("shm", "4MiB"), ("unicast", "4MiB"), ("unicast", "64KiB")] {
        for is_read in [true, false] {
            let (sandbox, input) = (Sandbox::new(), feed::numbered_lines(1..=150, 1000));
            sandbox.write("input", &input);
            let (unread, output) = pipe().unwrap();
            let subscriber = sandbox.fanwire(&format!("sub t --queue {queue}")).stdout(output);
            let subscriber = subscriber.start().ready();
            let publisher = format!("pub t --file input --wait-for 1 --transport {transport}");
            sandbox.run(&publisher).exits(0);
            subscriber.signal(Signal::TERM);
            if is_read {
                let written = crate::support::Capture::of(Some(unread));
                let code = subscriber.finish().status.code();
                assert_eq!(code, Some(if written.all() == input.as_bytes() { 0 } else { 3 }));
            } else {
                subscriber.finish().exits(3).says("before the output had taken every message");
            }
        }
    }
}

#[test]
fn an_interrupted_listing_or_count_of_samples_is_no_success() {
    for command in ["ls --listen 1h", "top --count 1000"] {
        let sandbox = Sandbox::new();
        let process = sandbox.fanwire(&format!("{command} --interface lo")).start();
        process.stderr.wait_for("using interface");
        process.signal(Signal::TERM);
        process.finish().exits(3).says("interrupted");
    }
}

#[test]
fn an_interrupt_ends_back_pressure() {
    let sandbox = Sandbox::new();
    let blocked = BlockedPipeline::new(&sandbox, "sub.json");
    let mut last = None;
    eventually("the publisher is held back", || {
        let published = sandbox.run("ls --json").json()["topics"][0]["published"].as_u64();
        published.is_some() && std::mem::replace(&mut last, published) == published
    });
    blocked.publisher.signal(Signal::INT);
    let publisher = blocked.publisher.finish().exits(3).says("before the end of the input");
    let published = sandbox.counter("pub.json", "messages_published");
    assert!(published < 32_000);
    // A subscriber need not confirm what it can still read from the ring.
    if !publisher.stderr.contains("did not confirm") {
        let expected = feed::numbered_lines(1..=published, 1000);
        let output = Capture::of(Some(blocked.unread));
        output.wait_until("every line", |bytes| bytes == expected.as_bytes());
    }
}

#[test]
fn an_interrupt_ends_the_linger() {
    let sandbox = Sandbox::new();
    let (stopped, witness) = (sandbox.sub("t"), sandbox.sub("t --until-end"));
    let long_timeout = "--linger 1h --node-timeout 1h --max-stall never";
    let mut publisher = sandbox.fanwire(&format!("pub t --wait-for 2 {long_timeout}")).start();
    publisher.feed("one\n");
    stopped.stdout.wait_for("one");
    stopped.stop();
    publisher.feed("two\n");
    let publisher = publisher.close_input();
    witness.finish().exits(0).wrote("one\ntwo\n");
    publisher.signal(Signal::INT);
    publisher.finish().exits(3).says("did not confirm");
}

#[test]
fn an_interrupted_subscriber_writes_its_stats() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --stats stats");
    sandbox.run("pub t hello --wait-for 1").exits(0);
    subscriber.stdout.wait_for("hello\n");
    subscriber.signal(Signal::TERM);
    subscriber.finish().exits(0);
    assert_eq!(sandbox.counter("stats", "messages_delivered"), 1);
}

#[test]
fn an_interrupt_ends_a_subscriber_whose_output_is_full_and_frees_the_publisher() {
    let sandbox = Sandbox::new();
    let blocked = BlockedPipeline::new(&sandbox, "sub.json");
    blocked.subscriber.signal(Signal::INT);
    blocked.subscriber.finish().exits(3).says("before the output had taken every message");
    assert!(sandbox.counter("sub.json", "messages_delivered") > 0);
    blocked.publisher.finish().exits(0);
}

#[test]
fn a_second_signal_ends_a_run_that_cannot_end_cleanly() {
    let sandbox = Sandbox::new();
    // The counters cannot be written either, since they go to the full pipe.
    let mut blocked = BlockedPipeline::new(&sandbox, "/dev/stdout");
    eventually("it dies", || {
        blocked.subscriber.signal(Signal::TERM);
        blocked.subscriber.has_exited()
    });
    assert_eq!(blocked.subscriber.finish().status.signal(), Some(Signal::TERM.as_raw()));
}
