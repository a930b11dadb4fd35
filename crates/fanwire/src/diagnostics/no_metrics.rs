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

pub(crate) fn bind(settings: &Settings) -> Result<Option<Infallible>> {
    match settings.metrics {
        Some(_) => Err(settings.missing_feature("metrics").into()),
        None => Ok(None),
    }
}

pub(crate) fn serve(port: Infallible, _: Arc<Driver>, _: u32) -> Result<MetricsServer> {
    match port {}
}
