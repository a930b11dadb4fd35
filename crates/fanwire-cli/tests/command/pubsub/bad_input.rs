//! Bad input gets its cause and remedy, and costs nothing that came before it.

use std::fs::File;

use crate::support::{Sandbox, feed};

#[test]
fn a_truncated_file_delivers_its_whole_messages() {
    let sandbox = Sandbox::new();
    let whole = feed::itch_like(20_000);
    sandbox.write("feed", [whole.as_slice(), b"\0\x24abc"].concat());
    let subscriber = sandbox.sub("t --until-end --framing len16 --inject-loss 5%");
    (sandbox.run("pub t --wait-for 1 --file feed --framing len16 --stats stats").exits(1))
        .says(&format!("feed, message 20001, at byte {}", whole.len()))
        .says("truncated after 3 of the message's 36 bytes")
        .says("--framing");
    subscriber.finish().exits(3).says("aborted").wrote(whole);
    assert_eq!(sandbox.counter("stats", "messages_published"), 20_000);
}

#[test]
fn an_oversized_message_is_refused_from_its_prefix() {
    let sandbox = Sandbox::new();
    let subscriber = sandbox.sub("t --until-end");
    let mut publisher = sandbox.fanwire("pub t --wait-for 1 --framing len32").start();
    publisher.feed(b"\0\0\0\x02ok\x7f\0\0\0");
    (publisher.finish().exits(1))
        .says("standard input, message 2, at byte 6")
        .says(&format!("the limit is {}", fanwire::MAX_MESSAGE));
    subscriber.finish().exits(3).says("aborted").wrote("ok\n");
}

#[test]
fn input_that_cannot_be_read_is_an_error() {
    let sandbox = Sandbox::new();
    let write_only = File::create(sandbox.folder().join("input")).unwrap();
    let finished = sandbox.fanwire("pub t").stdin(write_only).run();
    finished.exits(1).says("message 1, at byte 0: reading failed");
}

#[test]
fn topic_and_files_are_checked_before_any_waiting() {
    let sandbox = Sandbox::new();
    sandbox.run("pub a..b hello --wait-for 1").exits(2).says("a..b");
    sandbox.run("pub a.* hello --wait-for 1").exits(2).says("a.*");
    sandbox.run("pub t --file missing --wait-for 1").exits(1).says("cannot read missing");
    sandbox.run("pub t --file . --wait-for 1").exits(1).says("it is a directory");
    sandbox.run("pub t hello --stats no/stats --wait-for 1").exits(1).says("cannot write no/stats");
}

#[test]
fn a_bad_pattern_is_refused() {
    Sandbox::new().run("sub good a.**.b").exits(2).says("a.**.b").does_not_say("ready\n");
}

#[test]
fn arguments_that_make_no_sense_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("pub t hello --file input").exits(2).says("--file");
    sandbox.run("pub t hello --rate 0").exits(2).says("at least 1");
    sandbox.run("sub t --timeout 5").exits(2).says("it has no unit");
    sandbox.run("sub t --show-topic --framing len16").exits(2).says("leave one out");
}

#[test]
fn a_message_too_long_for_len16_stops_the_output_after_a_whole_message() {
    let sandbox = Sandbox::new();
    sandbox.write("input", format!("ok\n{}\nafter\n", "x".repeat(65_536)));
    let subscriber = sandbox.sub("t --until-end --framing len16");
    let _publisher = sandbox.fanwire("pub t --wait-for 1 --file input").start();
    subscriber.finish().exits(1).wrote("\0\x02ok").says("message 2 of t").says("--framing len32");
}

#[test]
fn a_full_disk_is_an_error() {
    let sandbox = Sandbox::new();
    let full = File::options().write(true).open("/dev/full").unwrap();
    let subscriber = sandbox.fanwire("sub t --count 1").stdout(full).start().ready();
    sandbox.run("pub t hello --wait-for 1").exits(0);
    subscriber.finish().exits(1).says("cannot write to standard output");
}
