//! Narrow paths. They excuse nothing, and all must catch up across them when the faults stop.

use super::Sim;
use crate::network::Hop;
use crate::network::mtu::MtuScope;

impl Sim {
    /// From now on, UDP there passes only in IP packets of up to `mtu` bytes. `None` lifts that.
    pub fn set_mtu(&mut self, place: MtuScope, mtu: Option<usize>) {
        self.trace(|| format!("the MTU is {mtu:?}: {place:?}"));
        match mtu {
            Some(mtu) => self.mtus.0.insert(place, mtu),
            None => self.mtus.0.remove(&place),
        };
    }

    pub(super) fn fits_path(&mut self, hop: &Hop) -> bool {
        let fits = self.mtus.pass(hop);
        self.totals.add("network: lost as too large", (!fits).into());
        self.totals.add("network: sent in segments", hop.datagram.whole.is_some().into());
        fits
    }
}
