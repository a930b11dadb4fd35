//! Stands in for `metrics` in a build without that feature. No port can be bound.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use crate::error::Result;
use crate::runtime::driver::Driver;
use crate::settings::Settings;

#[derive(Debug)]
pub(crate) enum MetricsServer {}

impl MetricsServer {
    pub fn address(&self) -> SocketAddr {
        match *self {}
    }

    pub fn close(&self) {}
}

/// `Settings::validate` has refused the setting `metrics`.
pub(crate) fn bind(_: &Settings) -> Result<Option<Infallible>> {
    Ok(None)
}

pub(crate) fn serve(port: Infallible, _: Arc<Driver>, _: u32) -> Result<MetricsServer> {
    match port {}
}
