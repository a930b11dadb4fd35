//! `--metrics` for the `mold` commands.

use std::net::SocketAddr;

use fanwire::{MetricsPort, MetricsServer};
use fanwire_mold::Monitor;

use crate::common::Failure;
use crate::common::io::say;

/// Serves the counters until the result is dropped.
pub fn serve(
    address: Option<SocketAddr>,
    monitor: &Monitor,
) -> Result<Option<MetricsServer>, Failure> {
    let Some(address) = address else { return Ok(None) };
    let monitor = monitor.clone();
    let scrape = move || Some(monitor.counters().iter().map(series).collect());
    let server =
        MetricsPort::bind(address).and_then(|port| port.serve(scrape)).map_err(|error| {
            Failure::error(format_args!("could not serve metrics at {address}: {error}"))
        })?;
    say!("serving metrics at http://{}/metrics", server.address());
    Ok(Some(server))
}

fn series((counter, value): (&str, u64)) -> String {
    let (name, help) = (format!("fanwire_mold_{counter}_total"), counter.replace('_', " "));
    format!("# HELP {name} MoldUDP64 {help}.\n# TYPE {name} counter\n{name} {value}\n")
}
