//! A kernel that gives less memory than a node asks for.

use rustix::process::Signal;

use super::shim::Shim;
use crate::support::procfs::{status, udp_sockets};
use crate::support::{Sandbox, eventually, feed};

const STOCK_RMEM_MAX: usize = 212_992;

fn lines(numbers: std::ops::RangeInclusive<u64>) -> String {
    feed::numbered_lines(numbers, 1000)
}

#[test]
fn at_the_stock_rmem_max_no_datagram_is_dropped_and_one_warning_gives_the_fix() {
    let sandbox = Sandbox::new();
    let shim = Shim::build(&sandbox);
    for transport in ["multicast", "unicast"] {
        let flags = format!("--transport {transport} --node-timeout 60s");
        let start = |command: &str| {
            shim.with_rmem_max(STOCK_RMEM_MAX, sandbox.fanwire(&format!("{command} {flags}")))
        };
        let subscriber = start("sub t --until-end").start().ready();
        let mut publisher = start("pub t --wait-for 1 --max-stall never").start();
        // Publish at full speed, and then more than the socket holds while nothing reads it.
        publisher.feed(lines(1..=10_000));
        subscriber.stdout.wait_until("all has come", |out| out.len() == 10_000 * 1001);
        subscriber.stop();
        publisher.feed(lines(10_001..=10_500));
        eventually("data waits", || udp_sockets(&subscriber).iter().any(|s| s.queued_bytes > 5000));
        subscriber.signal(Signal::CONT);
        subscriber.stdout.wait_until("the rest has come", |out| out.len() == 10_500 * 1001);
        assert_eq!(udp_sockets(&subscriber).iter().map(|socket| socket.drops).sum::<u64>(), 0);

        publisher.close_input().finish().exits(0).does_not_say("rmem_max");
        let subscriber = subscriber.finish().exits(0).wrote(lines(1..=10_500));
        let warned = subscriber.says("granted 212992 of the 4194304 bytes");
        assert_eq!(warned.stderr.matches("sysctl -w net.core.rmem_max=4194304").count(), 1);
    }
}

#[test]
fn with_no_shared_memory_shm_fails_with_the_size_needed_and_auto_falls_back() {
    let sandbox = Sandbox::new();
    let shim = Shim::build(&sandbox);
    let starved = |command| shim.with_shared_memory(0, sandbox.fanwire(command)).run();
    let refused = starved("pub t x --transport shm").exits(1).says("No space left");
    let mut words = refused.stderr.split(' ').skip_while(|word| *word != "memfd");
    assert!(words.nth(2).unwrap().parse::<usize>().unwrap() >= 16 << 20, "{}", refused.stderr);

    let subscriber = sandbox.sub("t --until-end");
    sandbox.write("input", lines(1..=1000));
    starved("pub t --file input --wait-for 1").exits(0).says("No space left");
    subscriber.finish().exits(0).wrote(lines(1..=1000)).says("cannot share memory");
}

#[test]
fn shared_memory_that_runs_out_in_mid_stream_makes_the_ring_smaller_and_loses_nothing() {
    const AVAILABLE: usize = 256 << 10;
    let sandbox = Sandbox::new();
    let shim = Shim::build(&sandbox);
    let subscriber = sandbox.sub("t --until-end --stats stats");
    let input = [lines(1..=2000), "x".repeat(1 << 20), "\n".into()].concat();
    let publisher = sandbox.fanwire("pub t --wait-for 1 --transport shm");
    let mut publisher = shim.with_shared_memory(AVAILABLE, publisher).start();
    publisher.feed(input.as_str());
    subscriber.stdout.wait_until("all has come", |out| out.len() == input.len());
    // Touching a page that the kernel has refused is what gives SIGBUS when there is none. The
    // reader has a page of its own.
    let touched = status(&publisher, "RssShmem") as usize * 1024;
    assert!((1..=AVAILABLE + 4096).contains(&touched), "{touched} bytes are in use");
    publisher.close_input().finish().exits(0);
    subscriber.finish().exits(0).wrote(&input);
    assert_eq!(sandbox.counter("stats", "delivered_shm"), 2001);
}
