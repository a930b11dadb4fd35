//! `fanwire mold pub` and `sub` on loopback.

use std::io::{BufRead, BufReader, pipe};

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Launch, Process, Sandbox, assert_accounts_for, eventually, feed};

/// A sandbox with a group and a request port of its own.
pub struct Exchange {
    pub sandbox: Sandbox,
    group: String,
    port: u16,
}

impl Exchange {
    pub fn new() -> Self {
        let sandbox = Sandbox::new();
        let [_, a, b, c] = sandbox.domain.to_be_bytes();
        // Above the sandboxes' own ports, and below the ephemeral ones.
        let port = 30_000 + (sandbox.domain % 2700) as u16;
        Self { sandbox, group: format!("239.{a}.{b}.{c}:9900"), port }
    }

    pub fn mold(&self, verb: &str, flags: &str) -> Launch {
        self.sandbox.fanwire(&format!("mold {verb} --group {} {flags}", self.group))
    }

    /// A publisher that answers requests until the test drops it.
    pub fn publish(&self, flags: &str) -> Process {
        let own = format!("--request-port {} --session DAY1 --linger 1min", self.port);
        self.mold("pub", &format!("{own} {flags}")).start().ready()
    }

    fn asking(&self, flags: &str) -> Launch {
        self.mold("sub", &format!("--request localhost:{} {flags}", self.port))
    }

    fn with_lines(count: u64) -> (Self, String) {
        let (exchange, lines) = (Self::new(), feed::numbered_lines(1..=count, 30));
        exchange.sandbox.write("input", &lines);
        (exchange, lines)
    }
}

#[test]
fn a_file_is_copied_exactly_under_loss_with_counters_on_both_sides() {
    let (exchange, mut input) = (Exchange::new(), feed::itch_like(50_000));
    input.extend(feed::prefixed(2, [0, 1450, 0]));
    exchange.sandbox.write("input", &input);
    let receiver = exchange.asking("--framing len16 --inject-loss 10% --stats sub").start().ready();
    let publisher = exchange.publish("--framing len16 --file input --stats pub");
    receiver.finish().exits(0).wrote(&input);
    publisher.signal(Signal::TERM);
    publisher.finish().exits(0);

    let count = |file, name| exchange.sandbox.counter(file, name);
    assert_eq!(
        [count("pub", "messages_published"), count("sub", "messages_delivered")],
        [50_003; 2]
    );
    assert!(count("sub", "naks_sent") >= count("pub", "repair_packets_sent"));
    assert!(count("pub", "repair_packets_sent") > 0);
}

#[test]
fn a_late_receiver_gets_the_events_from_any_number() {
    let exchange = Exchange::new();
    exchange.sandbox.write("input", b"one\ntwo\n\xff\n");
    let _publisher = exchange.publish("--file input");
    exchange.asking("--count 2 --show-topic").run().exits(0).wrote("DAY1 one\nDAY1 two\n");

    let events = exchange.asking("--from 2 --json").run().exits(0).json_lines();
    let source = events[0]["source"].as_str().unwrap();
    assert!(source.starts_with("127.0.0.1:"), "{source}");
    let expected = [
        json!({"event": "start", "topic": "DAY1", "source": source, "seq": 2}),
        json!({"event": "message", "topic": "DAY1", "source": source, "seq": 2, "data": "two"}),
        json!({"event": "message", "topic": "DAY1", "source": source, "seq": 3, "data_base64": "/w=="}),
        json!({"event": "end", "topic": "DAY1", "source": source, "reason": "closed"}),
    ];
    assert_eq!(events, expected);
}

#[test]
fn with_no_server_each_loss_is_reported() {
    let (exchange, _) = Exchange::with_lines(10_000);
    let receiver = exchange.mold("sub", "--from 1 --json --inject-loss 20%").start().ready();
    let _publisher = exchange.publish("--file input");
    let finished = receiver.finish().exits(3).says("--request names a server");
    let lost = assert_accounts_for(&finished.json_lines(), 10_000);
    finished.says(&format!("lost {lost} messages in all"));
}

#[test]
fn a_dead_server_is_passed_over() {
    let (exchange, lines) = Exchange::with_lines(1000);
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let _publisher = exchange.publish("--file input");
    let servers =
        format!("--request {} --request 127.0.0.1:{}", silent.local_addr().unwrap(), exchange.port);
    exchange.mold("sub", &servers).run().exits(0).wrote(lines);
}

#[test]
fn a_feed_is_bridged_onto_a_topic() {
    let (exchange, input) = (Exchange::new(), feed::itch_like(20_000));
    exchange.sandbox.write("input", &input);
    let subscriber = exchange.sandbox.sub("itch --framing len16 --until-end");
    let (reader, writer) = pipe().unwrap();
    let bridge_in =
        exchange.asking("--framing len16 --inject-loss 5%").stdout(writer).start().ready();
    let bridge_out =
        exchange.sandbox.fanwire("pub itch --framing len16 --wait-for 1").stdin(reader).start();
    let _publisher = exchange.publish("--framing len16 --file input");
    bridge_in.finish().exits(0);
    bridge_out.finish().exits(0);
    subscriber.finish().exits(0).wrote(input);
}

#[test]
fn a_reader_that_leaves_ends_it_quietly() {
    let exchange = Exchange::new();
    let (reader, writer) = pipe().unwrap();
    let receiver = exchange.asking("").stdout(writer).start().ready();
    let mut publisher = exchange.publish("");
    publisher.feed("first\n");
    assert_eq!(BufReader::new(reader).lines().next().unwrap().unwrap(), "first");
    assert_eq!(receiver.finish().exits(0).stderr, "ready\n");
}

#[test]
fn an_interrupted_publisher_leaves_the_session_open_for_another_to_go_on_with() {
    let exchange = Exchange::new();
    let receiver = exchange.asking("--node-timeout 1min").start().ready();
    let mut publisher = exchange.publish("");
    publisher.feed("first\n");
    receiver.stdout.wait_for("first");
    publisher.signal(Signal::INT);
    publisher.finish().exits(3).says("--session DAY1 --first-seq 2");
    let _second = exchange.publish("second --first-seq 2");
    receiver.finish().exits(0).wrote("first\nsecond\n");
}

#[test]
fn an_interrupted_receiver_names_the_number_to_go_on_from() {
    let exchange = Exchange::new();
    let receiver = exchange.asking("").start().ready();
    let mut publisher = exchange.publish("");
    publisher.feed("first\n");
    receiver.stdout.wait_for("first");
    receiver.signal(Signal::HUP);
    receiver.finish().exits(3).says("--from 2").wrote("first\n");
}

#[test]
fn a_session_that_has_already_ended_is_no_success_and_the_next_is_followed() {
    let exchange = Exchange::new();
    let _over = exchange.publish("hello");
    exchange.asking("").run().exits(0).wrote("hello\n");
    for flags in ["--session DAY1", "--node-timeout 100ms", "--from 9 --node-timeout 100ms"] {
        exchange.mold("sub", flags).run().exits(3).says("DAY1 had already ended").wrote("");
    }
    let long_timeout = exchange.mold("sub", "--node-timeout 1min").start();
    long_timeout.stderr.wait_for("already ended");
    exchange.mold("pub", "again --session DAY2 --linger 0").run().exits(0);
    long_timeout.finish().exits(0).wrote("again\n");
}

#[test]
fn an_interrupt_ends_a_receiver_whose_output_is_blocked() {
    let (exchange, _) = Exchange::with_lines(50_000);
    let (reader, writer) = pipe().unwrap();
    let receiver = exchange.asking("--stats sub").stdout(writer).start().ready();
    let _publisher = exchange.publish("--file input");
    eventually("it writes", || rustix::io::ioctl_fionread(&reader).unwrap() > 0);
    receiver.signal(Signal::INT);
    receiver.finish().exits(3);
    assert!((1..50_000).contains(&exchange.sandbox.counter("sub", "messages_delivered")));
}

#[test]
fn a_killed_publisher_is_reported_with_the_number_to_go_on_from() {
    let exchange = Exchange::new();
    let mut publisher = exchange.publish("");
    let receiver = exchange.asking("--node-timeout 3s --json").start().ready();
    publisher.feed("first\n");
    receiver.stdout.wait_for("first");
    drop(publisher);
    let finished = receiver.finish().exits(3).says("--from 2");
    assert_eq!(finished.json_lines()[2]["reason"], "timeout");
}

#[test]
fn the_wrong_session_is_an_error_and_silence_a_timeout() {
    let exchange = Exchange::new();
    exchange.asking("--timeout 100ms").run().exits(4).says("this host only");
    let _publisher = exchange.publish("hello");
    let wrong = exchange.asking("--session DAY2 --node-timeout 100ms").run();
    wrong.exits(1).says("carries session DAY1, not DAY2").wrote("");
}

#[test]
fn a_message_over_the_limit_fails_both_sides_after_those_before_it() {
    let exchange = Exchange::new();
    exchange.sandbox.write("input", format!("fits\n{}\nnever\n", "x".repeat(1451)));
    let receiver = exchange.mold("sub", "--node-timeout 1s").start().ready();
    let publisher = exchange.mold("pub", "--file input --linger 0").run();
    publisher
        .exits(1)
        .says("input, message 2, at byte 5: its 1451 bytes are over the limit of 1450");
    receiver.finish().exits(3).says("--from 2").wrote("fits\n");
}

#[test]
fn both_commands_take_the_flags_of_a_network() {
    let (exchange, flags) = (Exchange::new(), "--interface lo --ttl 4 --mtu 1200");
    let _publisher = exchange.publish(&format!("{flags} hello"));
    exchange.asking(flags).run().exits(0).wrote("hello\n");
}

#[test]
fn a_request_port_in_use_is_an_error() {
    let exchange = Exchange::new();
    let _first = exchange.publish("hello");
    let second = exchange.mold("pub", &format!("--request-port {} hello", exchange.port)).run();
    second.exits(1).says("choose another port");
}

#[test]
fn wrong_arguments_exit_2_with_a_remedy() {
    let sandbox = Sandbox::new();
    for (arguments, remedy) in [
        ("sub --group 239.1.2.3", "and a port"),
        ("sub --group 127.0.0.1:9900", "224.0.0.0/4"),
        ("sub --group 239.1.2.3:9900 --group 239.1.2.3:9900", "another group or interface"),
        ("sub --group 239.1.2.3:9900 --request 10.77.0.1:9901", "until an `interface` is named"),
        ("sub --group 239.1.2.3:9900 --request 127.0.0.1", "its request port"),
        ("sub --group 239.1.2.3:9900 --from first", "or `live`"),
        ("sub --group 239.1.2.3:9900 --json --framing len16", "leave one out"),
        ("sub --group 239.1.2.3:9900 --interface nowhere0", "no interface matches"),
        ("pub --group 239.1.2.3:9900 --session ELEVEN_LONG", "1 to 10"),
        ("pub --group 239.1.2.3:9900 --rate 0", "at least 1"),
        ("pub --group 239.1.2.3:9900 --linger 5", "no unit"),
    ] {
        sandbox.run(&format!("mold {arguments}")).exits(2).says(remedy);
    }
}
