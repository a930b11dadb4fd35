//! Running the real command in tests.

// Each of the two test binaries uses its own part of this module.
#![allow(dead_code)]

pub mod feed;
mod process;
pub mod procfs;
pub mod pty;

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

#[allow(unused_imports)]
pub use process::{Capture, Finished, Launch, Process, json_lines};

pub const FANWIRE: &str = env!("CARGO_BIN_EXE_fanwire");

/// Only a failing test ever waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// A domain, ports and a folder of one test's own, on loopback.
pub struct Sandbox {
    pub domain: u32,
    beacon_port: u16,
    folder: TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        // A test binary makes fewer than 1,000 sandboxes.
        let domain = std::process::id() * 1000 + MADE.fetch_add(1, Ordering::Relaxed);
        // Below the ephemeral ports, from which nodes draw their control ports.
        let beacon_port = 10_000 + (domain % 10_000) as u16 * 2;
        Self { domain, beacon_port, folder: TempDir::new().unwrap() }
    }

    /// The command, to run in this sandbox's folder. `arguments` are split at spaces.
    pub fn fanwire(&self, arguments: &str) -> Launch {
        self.in_domain(Command::new(FANWIRE), arguments)
    }

    /// As [`fanwire`](Self::fanwire), run by a program such as `nohup`.
    pub fn through(&self, program: &str, arguments: &str) -> Launch {
        let mut command = Command::new(program);
        command.arg(FANWIRE);
        self.in_domain(command, arguments)
    }

    fn in_domain(&self, command: Command, arguments: &str) -> Launch {
        self.launch(command, arguments)
            .env("FANWIRE_DOMAIN", self.domain)
            .env("FANWIRE_BEACON_PORT", self.beacon_port)
            .env("FANWIRE_DATA_PORT", self.beacon_port + 1)
    }

    /// Starts `fanwire sub` and waits until it is listening.
    pub fn sub(&self, arguments: &str) -> Process {
        self.fanwire(&format!("sub {arguments}")).start().ready()
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.fanwire(arguments).run()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.folder().join(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder().join(name)).unwrap()
    }

    /// Runs `fanwire keygen` for each of these files.
    pub fn make_keys(&self, names: &[&str]) {
        for name in names {
            self.run(&format!("keygen {name}")).exits(0).wrote("");
        }
    }

    /// A file that `--stats` wrote.
    pub fn stats(&self, file: &str) -> Value {
        serde_json::from_str(&self.read(file)).unwrap()
    }

    /// A counter from a file that `--stats` wrote.
    pub fn counter(&self, file: &str, name: &str) -> u64 {
        let stats = self.stats(file);
        stats[name].as_u64().unwrap_or_else(|| panic!("no {name} in {stats}"))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Any command, to run in this sandbox's folder with no `FANWIRE_*` variable inherited.
    pub fn launch(&self, mut command: Command, arguments: &str) -> Launch {
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with("FANWIRE_") {
                command.env_remove(name);
            }
        }
        command.args(arguments.split_whitespace()).current_dir(self.folder());
        Launch::new(command)
    }
}

/// Waits for a state that gives no notice of its own.
#[track_caller]
pub fn eventually(what: &str, mut is_reached: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_reached() {
        assert!(began.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Checks the delivery promise on the `--json` events of one stream that was joined before its
/// first message: one start, and every number delivered or reported lost, once and in order.
/// Gives how many were lost.
#[track_caller]
pub fn assert_accounts_for(events: &[Value], published: u64) -> u64 {
    assert_eq!((&events[0]["event"], &events[0]["seq"]), (&"start".into(), &1.into()));
    let (mut next, mut lost) = (1, 0);
    for event in &events[1..] {
        match event["event"].as_str().unwrap() {
            "message" => {
                assert_eq!(event["seq"], next);
                let data = event["data"].as_str().unwrap();
                assert_eq!(data.trim_start_matches('0'), next.to_string());
                next += 1;
            }
            "loss" => {
                assert_eq!(event["first"], next);
                let after = event["last"].as_u64().unwrap() + 1;
                lost += after - next;
                next = after;
            }
            kind => assert_eq!(kind, "end"),
        }
    }
    assert_eq!(next - 1, published, "delivered + lost differs from published");
    lost
}
