//! A wall clock that steps.

use std::process::Command;
use std::time::UNIX_EPOCH;

use super::shim::Shim;
use crate::support::{Launch, Sandbox, feed};

const HOUR: i64 = 3600;

/// How far ahead a program under the shim finds the clock, at the least.
fn lead_seen(shim: &Shim) -> i64 {
    let mut date = Command::new("date");
    date.arg("+%s");
    let seen: i64 = shim.with_clock(Launch::new(date)).run().text().trim().parse().unwrap();
    seen - UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

#[test]
fn a_step_of_the_wall_clock_by_an_hour_either_way_changes_nothing() {
    let sandbox = Sandbox::new();
    let shim = Shim::build(&sandbox);
    shim.set_clock_ahead(HOUR);
    assert!(lead_seen(&shim) > HOUR / 2, "the shim does not work");

    let lines = |numbers| feed::numbered_lines(numbers, 100);
    for transport in ["multicast", "unicast", "tcp", "shm"] {
        shim.set_clock_ahead(0);
        // A step of an hour would trip each of these limits, and no busy machine does.
        let limits = format!("--transport {transport} --node-timeout 10min --max-delay 10min");
        let start = |flags: &str| shim.with_clock(sandbox.fanwire(&format!("{flags} {limits}")));
        let loss = if transport.ends_with("cast") { "--inject-loss 5%" } else { "" };
        let subscriber = start(&format!("sub t --count 1000 --timeout 10min --stats sub {loss}"));
        let subscriber = subscriber.start().ready();
        let publisher = start("pub t --wait-for 1 --rate 10k --max-stall 10min --stats pub");
        let mut publisher = publisher.start();
        for (step, lead) in (0..).zip([0, HOUR, 0, -HOUR, 0]) {
            publisher.feed(lines(step * 200 + 1..=step * 200 + 100));
            shim.set_clock_ahead(lead);
            publisher.feed(lines(step * 200 + 101..=step * 200 + 200));
            subscriber.stdout.wait_for(&lines(step * 200 + 200..=step * 200 + 200));
        }
        subscriber.finish().exits(0).wrote(lines(1..=1000)).does_not_say("breached");
        publisher.close_input().finish().exits(0).does_not_say("breached");
        for stats in ["sub", "pub"].map(|file| sandbox.stats(file)) {
            let mut delays = stats.as_object().unwrap().iter().filter(|(k, _)| k.ends_with("_ns"));
            assert!(delays.all(|(_, nanos)| nanos.as_u64() < Some(600_000_000_000)), "{stats}");
        }
    }
}
