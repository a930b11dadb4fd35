//! Processes that are killed at any point.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use crate::support::procfs::{descriptors, mapped_rings, status, udp_sockets};
use crate::support::{Process, Sandbox, eventually};

const TRANSPORTS: [&str; 4] = ["multicast", "unicast", "tcp", "shm"];

/// The process's threads, rings and descriptors. UDP sockets are left out, because a node keeps the
/// sockets that it has needed for groups, and uses them again.
fn resources(process: &Process) -> (u64, usize, usize) {
    let others = descriptors(process).len().saturating_sub(udp_sockets(process).len());
    (status(process, "Threads"), mapped_rings(process), others)
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// Each round starts a publisher and a subscriber on the ports of the last, and kills both.
#[test]
fn after_a_thousand_kills_at_any_point_a_restart_works_and_nothing_has_piled_up() {
    let sandbox = Sandbox::new();
    sandbox.write("endless", "x\n".repeat(1_000_000));
    let brief = "--node-timeout 1s";
    let listener = sandbox.sub(&format!("in out {brief}"));
    let feeder = format!("pub out --file endless --rate 1k --pace source {brief}");
    let feeder = sandbox.fanwire(&feeder).start();
    // The long-lived nodes have all their resources once a message has come to each.
    listener.stdout.wait_for("x");
    let survivors = [&listener, &feeder];
    let memory = survivors.map(|survivor| status(survivor, "RssAnon"));
    let held = survivors.map(resources);

    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..500 {
        let start = |arguments: &str| {
            let flags = format!("{arguments} --transport {}", TRANSPORTS[round % 4]);
            let launch = sandbox.fanwire(&flags);
            let folders = ["HOME", "TMPDIR", "XDG_RUNTIME_DIR"].into_iter();
            folders
                .fold(launch, |launch, name| launch.env(name, sandbox.folder().display()))
                .start()
        };
        let message = format!("round {round}\n");
        sandbox.write("input", message.repeat(1000));
        let mut victims = [
            start("pub in --file input --rate 2k --wait-for 1 --discovery-hold 0 --port 7700"),
            start("sub out --port 7701"),
        ];
        // In the other rounds, the processes die as they start, open their sockets, or shake hands.
        if round / 4 % 2 == 0 {
            listener.stdout.wait_for(&message);
            victims[1].stdout.wait_for("x");
        }
        thread::sleep(Duration::from_micros(random.u64(..8000)));
        assert!(!victims[1].has_exited(), "round {round}");
    }

    for (survivor, (before, held)) in survivors.into_iter().zip(memory.into_iter().zip(held)) {
        eventually("all that the dead had is freed", || resources(survivor) == held);
        let grown = status(survivor, "RssAnon").saturating_sub(before);
        println!("a survivor has {:?}, and has grown by {grown} KiB", resources(survivor));
        assert!(grown < 8 << 10, "it has grown by {grown} KiB");
    }
    let mut files = names_in(sandbox.folder());
    files.sort();
    assert_eq!(files, ["endless", "input"]);
    assert!(!names_in(Path::new("/dev/shm")).iter().any(|name| name.contains("fanwire")));
}
