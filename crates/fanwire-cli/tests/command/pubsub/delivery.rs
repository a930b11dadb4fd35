//! What goes into `pub` comes out of `sub`.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Sandbox, feed};

fn assert_copies(input: &[u8], framing: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("input", input);
    let subscribers = [(); 2].map(|()| sandbox.sub(&format!("t --until-end --framing {framing}")));
    sandbox.run(&format!("pub t --wait-for 2 --file input --framing {framing}")).exits(0).wrote("");
    for subscriber in subscribers {
        subscriber.finish().exits(0).wrote(input);
    }
}

#[test]
fn a_one_shot_message_reaches_a_running_subscriber_every_time() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --count 10");
    for number in 1..=10 {
        sandbox.run(&format!("pub t {number}")).exits(0).does_not_say("no subscriber");
    }
    subscriber.finish().exits(0).wrote(feed::numbered_lines(1..=10, 0));
}

#[test]
fn lines_are_copied_with_their_carriage_returns_and_empty_lines() {
    assert_copies(b"\xef\xbb\xbfone\r\n\n\r\n\xff\0two\n", "lines");
}

#[test]
fn a_length_prefixed_feed_is_copied_byte_for_byte() {
    assert_copies(&[feed::itch_like(100_000), feed::prefixed(2, [0, 65_535])].concat(), "len16");
}

#[test]
fn the_smallest_and_the_largest_message_are_copied() {
    assert_copies(&feed::prefixed(4, [0, fanwire::MAX_MESSAGE, 0, 1]), "len32");
}

#[test]
fn empty_input_starts_and_ends_a_stream() {
    assert_copies(b"", "lines");
}

#[test]
fn a_line_is_delivered_while_the_input_stays_open() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let mut publisher = sandbox.fanwire("pub t --wait-for 1").start();
    publisher.feed("first\nhalf a ");
    subscriber.stdout.wait_for("first\n");
    publisher.feed("line");
    publisher.close_input().finish().exits(0);
    subscriber.finish().exits(0).wrote("first\nhalf a line\n");
}

#[test]
fn input_that_the_parent_left_non_blocking_is_waited_for() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let (reader, mut writer) = std::io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&reader, true).unwrap();
    let publisher = sandbox.fanwire("pub t --wait-for 1").stdin(reader).start();
    for line in ["one\n", "two\n"] {
        writer.write_all(line.as_bytes()).unwrap();
        subscriber.stdout.wait_for(line);
    }
    drop(writer);
    publisher.finish().exits(0);
}

#[test]
fn json_gives_each_event_in_the_documented_form() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("a.* --until-end --json");
    sandbox.write("input", b"say \"hi\"\n\xff\xfe\n");
    sandbox.run("pub a.b --wait-for 1 --file input").exits(0);
    let events = subscriber.finish().exits(0).json_lines();
    let source = events[0]["source"].as_str().unwrap();
    assert!(source.len() == 16 && u64::from_str_radix(source, 16).is_ok(), "{source}");
    assert_eq!(
        events,
        [
            json!({"event":"start", "topic":"a.b", "source":source, "seq":1}),
            json!({"event":"message", "topic":"a.b", "source":source, "seq":1, "data":"say \"hi\""}),
            json!({"event":"message", "topic":"a.b", "source":source, "seq":2, "data_base64":"//4="}),
            json!({"event":"end", "topic":"a.b", "source":source, "reason":"closed"}),
        ]
    );
}

#[test]
fn an_argument_is_one_message_whatever_it_holds() {
    let sandbox = Sandbox::new();
    let (prefixed, lines) =
        (sandbox.sub("t --count 1 --framing len16"), sandbox.sub("t --count 1"));
    sandbox.fanwire("pub t --wait-for 2").arg(OsStr::from_bytes(b"a\n\xff")).run().exits(0);
    prefixed.finish().exits(0).wrote(b"\0\x03a\n\xff");
    lines.finish().exits(0).wrote(b"a\n\xff\n").says("holds a newline");
}

#[test]
fn overlapping_patterns_deliver_a_message_once_and_others_not_at_all() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("a.* a.** c --count 2 --show-topic");
    sandbox.run("pub a.b one --wait-for 1").exits(0);
    sandbox.run("pub b unwanted").exits(0).says("no subscriber");
    sandbox.run("pub c -2.5 --wait-for 1").exits(0);
    subscriber.finish().exits(0).wrote("a.b one\nc -2.5\n");
}

#[test]
fn a_rate_is_never_exceeded() {
    let sandbox = Sandbox::new();
    let input = feed::numbered_lines(1..=501, 0);
    sandbox.write("input", &input);
    let subscriber = sandbox.sub("t --until-end");
    let began = Instant::now();
    sandbox.run("pub t --wait-for 1 --file input --rate 1k").exits(0);
    assert!(began.elapsed() >= Duration::from_millis(500));
    subscriber.finish().exits(0).wrote(input);
}

#[test]
fn stats_count_what_was_sent_and_have_every_name_that_scripts_rely_on() {
    let sandbox = Sandbox::new();
    sandbox.write("input", feed::numbered_lines(1..=1000, 10));
    let subscriber = sandbox.sub("t --until-end --stats sub.json");
    sandbox.run("pub t --wait-for 1 --file input --stats pub.json").exits(0);
    subscriber.finish().exits(0);

    assert_eq!(sandbox.counter("pub.json", "messages_published"), 1000);
    assert_eq!(sandbox.counter("sub.json", "messages_delivered"), 1000);
    assert_eq!(sandbox.counter("sub.json", "delivered_shm"), 1000);
    assert!(sandbox.counter("pub.json", "data_bytes_sent") > 10_000);
    for name in ["data_packets_sent", "control_packets_received"] {
        assert!(sandbox.counter("pub.json", name) > 0, "{name}");
    }
    for name in [
        "messages_lost",
        "repair_packets_sent",
        "repair_bytes_sent",
        "peer_repair_packets_sent",
        "datagrams_rejected",
        "delivered_unicast",
        "delivered_tcp",
        "delivered_multicast",
    ] {
        assert_eq!(sandbox.counter("sub.json", name), 0, "{name}");
    }
    assert_eq!(sandbox.counter("pub.json", "naks_sent"), 0);
}
