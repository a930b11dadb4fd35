//! The ways in which a run ends: counts, ends of streams, closed pipes and signals.

mod support;

use std::io::{BufRead, BufReader, PipeReader, pipe};
use std::os::unix::process::ExitStatusExt;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;
use support::{Process, Sandbox, eventually, feed};

/// A subscriber whose output is full, and a publisher with much more to send.
struct Jam {
    subscriber: Process,
    publisher: Process,
    _unread: PipeReader,
}

impl Jam {
    fn new(sandbox: &Sandbox, stats: &str) -> Self {
        let (unread, output) = pipe().unwrap();
        let subscriber = sandbox.fanwire(&format!("sub t --stats {stats}"));
        let subscriber = subscriber.stdout(output.try_clone().unwrap()).start().ready();
        sandbox.write("input", feed::numbered_lines(1..=32_000, 1000));
        let publisher = "pub t --file input --wait-for 1 --max-stall never --memory 4MiB";
        let publisher = sandbox.fanwire(&format!("{publisher} --stats pub.json")).start();
        eventually("the pipe is full", || {
            poll(&mut [PollFd::new(&output, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
        });
        Self { subscriber, publisher, _unread: unread }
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
    let written = support::Capture::of(Some(unread));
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
fn an_interrupted_publisher_closes_its_stream_though_its_input_is_open() {
    for signal in [Signal::INT, Signal::TERM] {
        let sandbox = Sandbox::new();
        let subscriber = sandbox.sub("t --until-end --json");
        let mut publisher = sandbox.fanwire("pub t --wait-for 1 --stats stats").start();
        publisher.feed("hello\n");
        subscriber.stdout.wait_for("hello");
        publisher.signal(signal);
        publisher.finish().exits(0);
        assert_eq!(subscriber.finish().exits(0).json_lines()[2]["reason"], "closed");
        assert_eq!(sandbox.counter("stats", "messages_published"), 1);
    }
}

#[test]
fn an_interrupt_ends_the_wait_for_subscribers() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end --json");
    let publisher = sandbox.fanwire("pub t hello --wait-for 2").start();
    subscriber.stdout.wait_for("start");
    publisher.signal(Signal::INT);
    publisher.finish().exits(0);
    assert_eq!(subscriber.finish().exits(0).json_lines()[1]["reason"], "closed");
}

#[test]
fn an_interrupt_ends_back_pressure() {
    let sandbox = Sandbox::new();
    let jam = Jam::new(&sandbox, "sub.json");
    let mut last = None;
    eventually("the publisher is held back", || {
        let published = sandbox.run("ls --json").json()["topics"][0]["published"].as_u64();
        published.is_some() && std::mem::replace(&mut last, published) == published
    });
    jam.publisher.signal(Signal::INT);
    jam.publisher.finish().exits(3).says("did not confirm");
    assert!(sandbox.counter("pub.json", "messages_published") < 32_000);
}

#[test]
fn an_interrupt_ends_the_linger() {
    let sandbox = Sandbox::new();
    let (stopped, witness) = (sandbox.sub("t"), sandbox.sub("t --until-end"));
    let patient = "--linger 1h --node-timeout 1h --max-stall never";
    let mut publisher = sandbox.fanwire(&format!("pub t --wait-for 2 {patient}")).start();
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
    let jam = Jam::new(&sandbox, "sub.json");
    jam.subscriber.signal(Signal::INT);
    jam.subscriber.finish().exits(0);
    assert_eq!(sandbox.counter("sub.json", "messages_lost"), 0);
    jam.publisher.finish().exits(0);
}

#[test]
fn a_second_signal_ends_a_run_that_cannot_end_cleanly() {
    let sandbox = Sandbox::new();
    // The counters cannot be written either, since they go to the full pipe.
    let mut jam = Jam::new(&sandbox, "/dev/stdout");
    eventually("it dies", || {
        jam.subscriber.signal(Signal::TERM);
        jam.subscriber.has_exited()
    });
    assert_eq!(jam.subscriber.finish().status.signal(), Some(Signal::TERM.as_raw()));
}
