//! Prometheus metrics, with the feature `metrics`. One thread serves them, and locks the reactor
//! only to copy the counters.

mod http;
mod server;
mod text;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

pub use self::server::{MetricsPort, MetricsServer};
use self::text::MetricsSnapshot;
use crate::error::{Error, Result};
use crate::runtime::driver::Driver;
use crate::runtime::driver::reactor_lock::ReactorGuard;
use crate::settings::Settings;

/// How long a scrape tries to lock a caller-driven node, and the pause between tries.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_micros(50);

/// Takes the port of the setting `metrics`, if that is set.
pub(crate) fn bind(settings: &Settings) -> Result<Option<MetricsPort>> {
    let bind = |at| MetricsPort::bind(at).map_err(Error::io(format!("serve metrics at {at}")));
    settings.metrics.map(bind).transpose()
}

pub(crate) fn serve(port: MetricsPort, driver: Arc<Driver>, domain: u32) -> Result<MetricsServer> {
    let scrape = move || {
        let snapshot = MetricsSnapshot::copy(&mut *lock_reactor(&driver)?, domain);
        Some(snapshot.into_text())
    };
    port.serve(scrape).map_err(Error::io("start the thread for metrics"))
}

/// A node's own thread yields the lock to a waiter, so the scrape can wait for it. An application
/// that drives the node does not, and holds the lock for as long as it has a claim open. A waiter
/// would also cost it a system call at each release. So there the scrape polls the lock.
fn lock_reactor(driver: &Driver) -> Option<ReactorGuard<'_>> {
    if driver.threaded.is_some() {
        return driver.lock().ok();
    }
    let began = Instant::now();
    while began.elapsed() < LOCK_TIMEOUT {
        match driver.reactor.try_lock() {
            None => thread::sleep(RETRY),
            reactor => return reactor,
        }
    }
    None
}
