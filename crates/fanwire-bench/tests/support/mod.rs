//! A client and a server in one process, in a domain of their own.

use std::thread;
use std::time::Duration;

use fanwire::{Node, Settings};
use fanwire_bench::{Limit, RunOptions, WaitMode, Workload, process};

pub const BLOCKING: RunOptions<'static> = RunOptions {
    topic: "test",
    idle: WaitMode::Block,
    timeout: Some(Duration::from_secs(60)),
    stop: || false,
};

pub fn private(settings: &[(&str, &str)]) -> Settings {
    let base = Settings::new().domain(process::run_id().unwrap());
    settings.iter().fold(base, |all, (name, value)| all.set(name, value).unwrap())
}

pub fn counted(size: usize, count: u64) -> Workload {
    Workload {
        size,
        topics: 1,
        audiences: 1,
        rate: None,
        warmup: Duration::from_millis(10),
        limit: Limit::count(count),
    }
}

/// Runs each side on a node of its own, which closes when that side returns.
pub fn pair<L, F: Send>(
    settings: &Settings,
    client: impl FnOnce(&Node) -> L,
    server: impl FnOnce(&Node) -> F + Send,
) -> (L, F) {
    let open = || Node::open(settings.clone()).unwrap();
    thread::scope(|scope| {
        let serving = scope.spawn(|| server(&open()));
        let sent = client(&open());
        (sent, serving.join().unwrap())
    })
}
