//! Narrows down whom a packet may reach, so that a unicast costs no more among a thousand nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use fanwire_proto::Route;

use super::Lan;
use super::node_spec::NodeSpec;

/// Lists of stations, each in order.
#[derive(Debug, Default)]
pub(super) struct Addresses {
    all: Vec<usize>,
    by_address: BTreeMap<IpAddr, Vec<usize>>,
}

impl Addresses {
    pub fn add(&mut self, station: usize, spec: &NodeSpec) {
        self.all.push(station);
        self.list(station, spec);
    }

    /// Lists a station under the addresses that it has now. Its earlier ones reach nobody.
    pub fn list(&mut self, station: usize, spec: &NodeSpec) {
        let advertised = spec.config.advertise.map(|address| address.ip());
        for ip in Lan::BOTH.map(|net| spec.host_address(net)).into_iter().chain(advertised) {
            let stations = self.by_address.entry(ip).or_default();
            if let Err(index) = stations.binary_search(&station) {
                stations.insert(index, station);
            }
        }
    }

    pub fn candidates(&self, route: Route) -> &[usize] {
        match route {
            Route::Unicast(to) if !to.ip().is_loopback() => {
                self.by_address.get(&to.ip()).map_or(&[], Vec::as_slice)
            }
            _ => &self.all,
        }
    }
}
