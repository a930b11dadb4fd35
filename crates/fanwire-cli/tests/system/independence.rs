//! A subscriber, a responder or a seed that has stopped harms no other. The nodes' time-outs are
//! beyond the test's own, so a node that waited for the one that has stopped would fail the test.

use std::io::{Read, pipe};
use std::process::{Command, Stdio};
use std::time::Duration;

use fanwire::{Node, Settings};
use rustix::process::Signal;

use crate::lab::Lab;
use crate::support::procfs::{bytes_written, datagrams_sent_by_host, status};
use crate::support::{Process, TIMEOUT, eventually, feed};

lab_tests! {
    a_killed_subscriber_holds_no_other_back: 3 hosts, subscriber_is_killed;
    a_stopped_subscriber_holds_no_other_back_and_loses_nothing_over_multicast: 3 hosts, |lab| subscriber_returns(lab, "multicast");
    a_stopped_subscriber_holds_no_other_back_and_loses_nothing_over_unicast: 3 hosts, |lab| subscriber_returns(lab, "unicast");
    a_stopped_subscriber_holds_no_other_back_and_loses_nothing_over_tcp: 3 hosts, |lab| subscriber_returns(lab, "tcp");
    a_stopped_subscriber_holds_no_other_back_and_loses_nothing_over_shared_memory: 1 hosts, |lab| subscriber_returns(lab, "shm");
    a_stopped_subscriber_costs_a_flat_out_publisher_its_backlog_over_multicast: 3 hosts, |lab| memory_is_bounded(lab, "multicast");
    a_stopped_subscriber_costs_a_flat_out_publisher_its_backlog_over_shared_memory: 1 hosts, |lab| memory_is_bounded(lab, "shm");
    every_request_is_answered_beside_a_killed_responder: 2 hosts, responder_is_killed;
    a_live_seed_is_found_and_served_among_many_that_are_switched_off: 2 hosts, seeds_are_switched_off;
    a_file_waits_for_its_only_subscriber_beyond_max_stall: 2 hosts, reader_pauses;
}

const PATIENT: &str = "--node-timeout 10min";

/// With `LINE` bytes each, more than any window or ring holds, and less than the backlog does.
const LAST: u64 = 25_000;
const LINE: usize = 1000;

fn lines(numbers: std::ops::RangeInclusive<u64>) -> String {
    feed::numbered_lines(numbers, LINE - 1)
}

/// Two subscribers: beside the publisher for shared memory, and otherwise on hosts of their own.
fn subscribers(lab: &Lab, transport: &str, output: fn() -> Stdio) -> [Process; 2] {
    let sub = format!("sub t --until-end --interface eth0 --transport {transport} {PATIENT}");
    let hosts = if transport == "shm" { [1, 1] } else { [2, 3] };
    hosts.map(|host| lab.on(host, &sub).stdout(output()).start().ready())
}

fn publish_flags(transport: &str) -> String {
    format!("t --wait-for 2 --max-stall never --transport {transport} {PATIENT}")
}

fn await_line(subscriber: &Process, number: u64) {
    let has_come = |output: &[u8]| output.len() >= number as usize * LINE;
    subscriber.stdout.wait_until(&format!("line {number}"), has_come);
}

/// Returns the publisher and the two subscribers, once the first has had all that the second has
/// been away for.
fn stream_past(lab: &Lab, transport: &str, leave: impl FnOnce(&Process)) -> [Process; 3] {
    let [healthy, absent] = subscribers(lab, transport, Stdio::piped);
    let mut publisher = lab.publish(&publish_flags(transport));
    publisher.feed(lines(1..=10));
    await_line(&absent, 10);
    leave(&absent);
    publisher.feed(lines(11..=LAST));
    await_line(&healthy, LAST);
    assert!(healthy.stdout.so_far() == lines(1..=LAST).as_bytes(), "over {transport}");
    [publisher, healthy, absent]
}

fn subscriber_is_killed(lab: &Lab) {
    for transport in ["multicast", "unicast", "tcp", "shm"] {
        stream_past(lab, transport, |absent| absent.signal(Signal::KILL));
    }
}

fn subscriber_returns(lab: &Lab, transport: &str) {
    let [mut publisher, healthy, absent] = stream_past(lab, transport, Process::stop);
    absent.signal(Signal::CONT);
    publisher.feed(lines(LAST + 1..=LAST + 5000));
    await_line(&absent, LAST + 5000);
    publisher.close_input().finish().exits(0);
    for subscriber in [healthy, absent] {
        subscriber.finish().exits(0).wrote(lines(1..=LAST + 5000));
    }
}

fn memory_is_bounded(lab: &Lab, transport: &str) {
    const BACKLOG: u64 = 64 << 20;
    /// The whole of an idle process, the packets' bookkeeping, and what the other subscriber needs.
    const OVERHEAD: u64 = 24 << 20;
    let [healthy, stopped] = subscribers(lab, transport, Stdio::null);
    let (input, endless) = pipe().unwrap();
    let _yes = lab.sandbox.launch(Command::new("yes"), &"x".repeat(LINE)).stdout(endless).start();
    let publish = format!("pub --interface eth0 {}", publish_flags(transport));
    let publisher = lab.on(1, &publish).stdin(input).start();
    eventually("the stream runs", || bytes_written(&stopped) > 1 << 20);
    stopped.stop();

    let when_stopped = bytes_written(&stopped);
    eventually("the backlog fills", || bytes_written(&healthy) > when_stopped + BACKLOG / 2);
    let (mut written, mut unchanged) = (0, 0);
    eventually("the stream is held back", || {
        let before = std::mem::replace(&mut written, bytes_written(&healthy));
        unchanged = if written == before { unchanged + 1 } else { 0 };
        unchanged == 100
    });
    let peak = status(&publisher, "VmHWM") << 10;
    assert!(peak <= BACKLOG + OVERHEAD, "the publisher reached {} MiB", peak >> 20);

    stopped.signal(Signal::CONT);
    eventually("both go on", || [&healthy, &stopped].iter().all(|it| bytes_written(it) > written));
    assert!(!String::from_utf8_lossy(&stopped.stderr.so_far()).contains("lost "));
}

fn responder_is_killed(lab: &Lab) {
    let reply = format!("reply q ok --interface eth0 {PATIENT}");
    let [_healthy, victim] =
        [1, 2].map(|host| lab.on(host, &reply).stdout(Stdio::null()).start().ready());
    lab.run("ip", "address add 10.77.0.250/24 dev switch");
    let settings = Settings::new().set("interface", "switch").unwrap();
    let settings = settings.node_timeout(10 * TIMEOUT).max_stall(None).linger(Duration::ZERO);
    let asker = Node::open(settings).unwrap();
    asker.wait_for_responders("q", 2, TIMEOUT).unwrap();
    victim.signal(Signal::KILL);
    // Together these are more than the victim's window.
    for _ in 0..1000 {
        assert_eq!(asker.request("q", &[0; 10_000], TIMEOUT).unwrap().data, b"ok");
    }
}

fn seeds_are_switched_off(lab: &Lab) {
    lab.drop_multicast(1);
    // ARP never gives up, so a socket that these seeds had filled would stay full.
    lab.ip(1, "ntable change name arp_cache dev eth0 retrans 600000");
    let hosts = (100..131).chain([2]).chain(131..162);
    let peers = Vec::from_iter(hosts.map(|host| format!("10.77.0.{host}:7700"))).join(",");
    let input = lines(1..=2000);
    lab.sandbox.write("input", &input);
    let publisher = lab.publish(&format!("t --file input --wait-for 1 --peer {peers}"));
    eventually("more wait than a socket holds", || datagrams_sent_by_host(&publisher) > 2000);
    lab.sub(2, "t --until-end --port 7700").finish().exits(0).wrote(&input);
    publisher.finish().exits(0);
}

fn reader_pauses(lab: &Lab) {
    let input = lines(1..=LAST);
    lab.sandbox.write("input", &input);
    // The file is larger than all that the two nodes can hold.
    let start = |topic: &str, flags: &str| {
        let (unread, output) = pipe().unwrap();
        let sub = format!("sub {topic} --until-end --interface eth0 --memory 16MiB");
        let subscriber = lab.on(2, &sub).stdout(output).start().ready();
        let publish = format!("{topic} --file input --wait-for 1 --memory 16MiB {flags}");
        (lab.publish(&publish), subscriber, unread)
    };
    let (publisher, subscriber, mut unread) = start("waits", "");
    // A publisher that is told to give up, a little later than the default, shows when that is past.
    let (impatient, _left_behind, _never_read) = start("gives-up", "--max-stall 12s");
    impatient.stderr.wait_for("left behind");

    let mut output = String::new();
    unread.read_to_string(&mut output).unwrap();
    assert!(output == input, "{} of {} bytes came", output.len(), input.len());
    publisher.finish().exits(0);
    subscriber.finish().exits(0);
}
