//! Prometheus metrics, served by one thread that holds the reactor only to copy figures.

mod http;
mod server;
mod text;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fanwire_sys::LockGuard;

pub use self::server::{MetricsPort, MetricsServer};
use self::text::MetricsSnapshot;
use crate::error::{Error, Result};
use crate::runtime::driver::Driver;
use crate::runtime::reactor::Reactor;

/// How long a scrape tries for a caller-driven node, and how often.
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_micros(50);

pub(crate) fn bind(address: SocketAddr) -> Result<MetricsPort> {
    MetricsPort::bind(address).map_err(Error::io(format!("serve metrics at {address}")))
}

pub(crate) fn serve(port: MetricsPort, driver: Arc<Driver>, domain: u32) -> Result<MetricsServer> {
    let scrape = move || {
        let snapshot = MetricsSnapshot::copy(&mut *borrow(&driver)?, domain);
        Some(snapshot.into_text())
    };
    port.serve(scrape).map_err(Error::io("start the thread for metrics"))
}

/// A node's own thread gives way to a waiter. An application does not, and may hold the lock for
/// as long as it has a claim open; waiting in line would also cost it a system call at each release.
fn borrow(driver: &Driver) -> Option<LockGuard<'_, Reactor>> {
    if driver.threaded.is_some() {
        return driver.lock().ok();
    }
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        match driver.reactor.try_lock() {
            None => thread::sleep(RETRY),
            reactor => return reactor,
        }
    }
    None
}
