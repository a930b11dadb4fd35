//! What a node costs when it has nothing to do.

use std::thread;
use std::time::{Duration, Instant};

use crate::support::procfs::processor_time;
use crate::support::{Process, Sandbox, eventually};

/// A publisher and a subscriber that have exchanged a message, in a domain of their own.
fn pair(sandbox: &Sandbox, flags: &str) -> [Process; 2] {
    let subscriber = sandbox.sub(&format!("t {flags}"));
    let mut publisher = sandbox.fanwire(&format!("pub t --wait-for 1 {flags}")).start();
    publisher.feed("hello\n");
    subscriber.stdout.wait_for("hello");
    [publisher, subscriber]
}

/// Processor time, unlike speed, hardly depends on what else the machine does.
#[test]
fn an_idle_node_uses_under_one_percent_of_a_core_unless_it_is_asked_to_spin() {
    let (mut sandboxes, mut idlers) = (Vec::new(), Vec::new());
    for transport in ["multicast", "unicast", "tcp", "shm"] {
        // A socket whose other end has gone is always ready, which invites a busy loop.
        for killed in [None, Some(0), Some(1)] {
            let sandbox = Sandbox::new();
            let nodes = pair(&sandbox, &format!("--transport {transport}")).into_iter().enumerate();
            for (side, node) in nodes.filter(|(side, _)| Some(*side) != killed) {
                idlers.push((format!("side {side} on {transport}, with {killed:?} killed"), node));
            }
            sandboxes.push(sandbox);
        }
    }
    let sandbox = Sandbox::new();
    idlers.push(("one with metrics".into(), sandbox.sub("t --metrics 127.0.0.1:0")));

    let began = Instant::now();
    let before: Vec<_> = idlers.iter().map(|(_, node)| processor_time(node)).collect();
    thread::sleep(Duration::from_secs(3));
    for ((name, node), before) in idlers.iter_mut().zip(before) {
        let share = (processor_time(node) - before).div_duration_f64(began.elapsed());
        println!("{name}: {:.2}%", share * 100.0);
        assert!(share < 0.01 && !node.has_exited(), "{name} used {share} of a core");
    }

    let spinner = sandbox.sub("t --idle spin");
    let before = processor_time(&spinner);
    eventually("it has spun", || processor_time(&spinner) > before + Duration::from_millis(200));
    assert!(began.elapsed() < Duration::from_secs(20), "that was no more than 1%");
}
