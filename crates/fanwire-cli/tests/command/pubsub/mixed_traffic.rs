//! Names of nodes, the policy of a topic, and a reader that pauses.

use std::io::{PipeReader, Read};

use rustix::process::Signal;

use crate::support::{Process, Sandbox, eventually, feed};

/// A subscriber whose output nobody reads yet, and that keeps no backlog.
fn paused_sub(sandbox: &Sandbox, arguments: &str) -> (Process, PipeReader) {
    let (reader, writer) = std::io::pipe().unwrap();
    let launch = sandbox.fanwire(&format!("sub {arguments} --until-end --backlog 0"));
    (launch.stdout(writer).start().ready(), reader)
}

/// Writes the file `input`, which is larger than every queue and window together.
fn write_input(sandbox: &Sandbox) -> Vec<u8> {
    let input = Vec::from(feed::numbered_lines(1..=40_000, 1000));
    sandbox.write("input", &input);
    input
}

#[test]
fn pub_waits_for_a_sole_paused_reader_as_a_pipe_does_unless_max_stall_is_given() {
    let sandbox = Sandbox::new();
    let input = write_input(&sandbox);
    let (subscriber, mut output) = paused_sub(&sandbox, "patient");
    let _other = paused_sub(&sandbox, "hasty");
    let mut patient = sandbox.fanwire("pub patient --file input --wait-for 1").start();
    // This outlasts the 10 s after which a library's publisher goes on.
    let hasty = sandbox.run("pub hasty --file input --wait-for 1 --max-stall 12s --linger 100ms");
    hasty.exits(3).says("left behind");

    assert!(!patient.has_exited());
    let mut copy = Vec::new();
    output.read_to_end(&mut copy).unwrap();
    assert!(copy == input, "{} of {} bytes arrived", copy.len(), input.len());
    patient.finish().exits(0);
    subscriber.finish().exits(0);
}

#[test]
fn a_sections_max_stall_counts_as_given_and_the_notice_has_the_subscribers_name() {
    let sandbox = Sandbox::new();
    write_input(&sandbox);
    sandbox.write("a.toml", "[[topic]]\npattern = \"t\"\nmax-stall = \"200ms\"");
    let _paused = paused_sub(&sandbox, "t --name archive");
    let published = sandbox.run("pub t --file input --wait-for 1 --config a.toml --linger 100ms");
    published.exits(3).says("(archive)").says("left behind");
}

#[test]
fn a_reader_that_paced_by_does_not_name_holds_nobody_back() {
    let sandbox = Sandbox::new();
    let input = write_input(&sandbox);
    let risk = sandbox.sub("t --until-end --name risk-1");
    let _paused = paused_sub(&sandbox, "t --name screen");
    let flags = "--paced-by risk-* --paced-by audit --max-stall never";
    let publisher = sandbox.fanwire(&format!("pub t --file input --wait-for 2 {flags}")).start();
    risk.finish().exits(0).wrote(input);
    publisher.finish();
}

#[test]
fn a_section_applies_to_the_topic_and_a_flag_wins_over_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "[[topic]]\npattern = \"kept.**\"\nretain = 1");
    let arguments = "hello --config a.toml --linger 1h";
    let publisher = sandbox.fanwire(&format!("pub kept.a {arguments} --retain-bytes 1MiB")).start();
    publisher.stderr.wait_for("staying 1h");
    sandbox.run("sub kept.a --history 1 --count 1").exits(0).wrote("hello\n");
    publisher.signal(Signal::INT);
    publisher.finish().exits(0);

    sandbox.run(&format!("pub kept.a {arguments} --retain 0")).exits(0).does_not_say("staying");
    sandbox.run(&format!("pub other {arguments}")).exits(0).does_not_say("staying");
    let unused = sandbox.run(&format!("pub other {arguments} --history-limit 1Mbit"));
    unused.exits(2).says("--history-limit has no effect without retain");
}

#[test]
fn settings_that_contradict_each_other_are_both_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "[[topic]]\npattern = \"t\"\npace = \"source\"");
    let paced = sandbox.run("pub t a --config a.toml --paced-by risk");
    paced.exits(2).says("paced-by cannot be \"risk\"").says("source (from a.toml, line 3)");
    sandbox.run("sub t --backlog 1GiB --memory 1GiB").exits(2).says("backlog").says("to 4GiB");
}

#[test]
fn ls_and_top_show_a_nodes_name() {
    let sandbox = Sandbox::new();
    let _named = sandbox.fanwire("sub t").env("FANWIRE_NAME", "risk engine").start().ready();
    let _publisher = sandbox.fanwire("pub t --name gateway").start();
    for command in ["ls", "top --count 1"] {
        eventually("both nodes are listed by name", || {
            let listed = sandbox.run(command);
            listed.text().contains("risk engine") && listed.text().contains("gateway")
        });
    }
    sandbox.fanwire("sub t --name").arg("a\u{1b}b").run().exits(2).says("no control characters");
}
