//! A process that reaches its limit on address space or on open files.

use std::io::{Write, pipe};

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::procfs::{descriptors, status};
use crate::support::{Launch, Process, Sandbox, feed, json_lines};

const MIB: u64 = 1 << 20;
const LARGE: usize = 30 << 20;

fn limit(process: &Process, resource: Resource, value: u64) {
    let limits = Rlimit { current: Some(value), maximum: Some(value) };
    prlimit(Pid::from_raw(process.id() as i32), resource, limits).unwrap();
}

/// Each further arena of glibc reserves address space, from which it would serve a large message.
fn with_one_arena(launch: Launch) -> Process {
    launch.env("MALLOC_ARENA_MAX", 1).start()
}

fn leave_address_space(process: &Process, bytes: u64) {
    limit(process, Resource::As, status(process, "VmSize") * 1024 + bytes);
}

fn leave_descriptors(process: &Process, count: usize) {
    limit(process, Resource::Nofile, (descriptors(process).len() + count) as u64);
}

fn large_line() -> String {
    "x".repeat(LARGE) + "\n"
}

fn kinds(json: &[u8]) -> Vec<String> {
    json_lines(json).iter().map(|event| event["event"].as_str().unwrap().into()).collect()
}

#[test]
fn a_message_that_a_subscriber_cannot_allocate_is_a_loss_and_the_next_one_comes() {
    let sandbox = Sandbox::new();
    // There is no room to reassemble the message, or none for the copy in the queue.
    for (transport, room) in [("unicast", 20), ("unicast", 50), ("shm", 20)] {
        let flags = format!("--transport {transport} --node-timeout 60s");
        let subscriber =
            with_one_arena(sandbox.fanwire(&format!("sub t --json --until-end {flags}"))).ready();
        // With more memory, the message would stay in the ring, and the subscriber need no room.
        let command = format!("pub t --wait-for 1 --memory 200MiB {flags}");
        let mut publisher = sandbox.fanwire(&command).start();
        publisher.feed("first\n");
        subscriber.stdout.wait_for("first");
        leave_address_space(&subscriber, room * MIB);
        publisher.feed(large_line());
        subscriber.stdout.wait_for("loss");
        publisher.feed("last\n");
        subscriber.stdout.wait_for("last\"}");
        publisher.close_input().finish().exits(3);
        let subscriber = subscriber.finish().exits(3).says("`memory`");
        assert_eq!(kinds(&subscriber.stdout), ["start", "message", "loss", "message", "end"]);
    }
}

#[test]
fn a_message_that_a_publisher_cannot_allocate_is_an_error_or_a_loss() {
    let sandbox = Sandbox::new();
    // There is no room to read the message, or none for its packets. A node that still holds its
    // first messages back has by then taken the message into its queue.
    for (room, hold, is_loss) in [(20, 0, false), (50, 0, false), (80, 5, true)] {
        let flags = "--transport unicast --node-timeout 60s";
        let subscriber = sandbox.sub(&format!("t --json --until-end {flags}"));
        let command = format!("pub t --wait-for 1 --discovery-hold {hold}s {flags}");
        let (stdin, mut input) = pipe().unwrap();
        let publisher = with_one_arena(sandbox.fanwire(&command).stdin(stdin));
        input.write_all(b"first\n").unwrap();
        subscriber.stdout.wait_for(if hold == 0 { "first" } else { "start" });
        leave_address_space(&publisher, room * MIB);
        // The publisher may exit before it has read all of this.
        drop(input.write_all(large_line().as_bytes()));
        publisher.stderr.wait_for("give the process more memory");
        drop(input);
        let publisher = publisher.finish();
        assert_eq!(publisher.stderr.contains("told that it is lost"), is_loss, "{room} MiB");
        publisher.exits(if is_loss { 3 } else { 1 });
        let told = kinds(&subscriber.finish().stdout);
        assert_eq!(told[2..], ["loss", "end"][usize::from(!is_loss)..], "{room} MiB");
    }
}

const MAP_FLAGS: &str = "--transport unicast --node-timeout 60s";

#[test]
fn a_write_that_its_member_cannot_allocate_is_an_error_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let member = sandbox.fanwire(&format!("map m watch {MAP_FLAGS}")).start().ready();
    // There is room to read the entry, but none for one of its later copies.
    for room in [50, 80, 110] {
        let (stdin, mut input) = pipe().unwrap();
        let writer =
            with_one_arena(sandbox.fanwire(&format!("map m load {MAP_FLAGS}")).stdin(stdin));
        writeln!(input, "room {room}").unwrap();
        member.stdout.wait_for(&format!("room\t{room}\n"));
        leave_address_space(&writer, room * MIB);
        drop(write!(input, "large {}", large_line()));
        writer.finish().exits(1).says("give the process more memory");
    }
    sandbox.run(&format!("map m dump {MAP_FLAGS}")).exits(0).wrote("room\t110\n");
}

#[test]
fn a_member_that_cannot_allocate_an_update_fails_with_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("input", format!("large {}", large_line()));
    // There is no room to reassemble the update, or none for the log's copy, or none for the map's.
    for room in [20, 50, 80] {
        let member = with_one_arena(sandbox.fanwire(&format!("map m watch {MAP_FLAGS}"))).ready();
        leave_address_space(&member, room * MIB);
        let _writer = sandbox.fanwire(&format!("map m load --file input {MAP_FLAGS}")).start();
        member.finish().exits(1).says("memory").wrote("");
    }
}

#[test]
fn a_publisher_at_its_descriptor_limit_serves_every_subscriber() {
    let (sandbox, lines) = (Sandbox::new(), feed::numbered_lines(2..=200, 10));
    for free in [0, 1, 3, 8, 12] {
        let first = sandbox.sub("t --until-end");
        let mut publisher = sandbox.fanwire("pub t --wait-for 1 --retain 1000").start();
        publisher.feed("1\n");
        first.stdout.wait_for("1\n");
        leave_descriptors(&publisher, free);
        let others = [(); 5].map(|()| sandbox.sub("t --until-end --history 1"));
        others.iter().for_each(|subscriber| subscriber.stdout.wait_for("1\n"));
        publisher.feed(lines.as_str());
        let publisher = publisher.close_input().finish().exits(0);
        assert_eq!(publisher.stderr.matches("could not accept").count(), 1, "{}", publisher.stderr);
        for subscriber in others.into_iter().chain([first]) {
            subscriber.finish().exits(0).wrote(format!("1\n{lines}"));
        }
    }
}

#[test]
fn a_subscriber_at_its_descriptor_limit_is_served() {
    let (sandbox, lines) = (Sandbox::new(), feed::numbered_lines(1..=200, 10));
    sandbox.write("input", &lines);
    for free in 0..5 {
        let subscriber = sandbox.sub("t --until-end");
        leave_descriptors(&subscriber, free);
        sandbox.run("pub t --file input --wait-for 1").exits(0);
        subscriber.finish().exits(0).wrote(&lines);
    }
}
