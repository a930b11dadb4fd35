//! Lower MTUs, in a third of the scenarios.

use super::RandomScenario;
use crate::base::rng::Rng;
use crate::network::mtu::MtuScope;

pub(super) fn draw(seed: u64) -> Option<Rng> {
    let mut rng = Rng::new(seed ^ 0x4D54_5500_0000_0000);
    rng.chance(0.33).then_some(rng)
}

impl RandomScenario {
    /// With this chance, lowers or restores the MTU somewhere.
    pub(super) fn change_mtu(&mut self, chance: f64) {
        let Some(rng) = &mut self.mtu_rng else { return };
        if !self.setup.profile.has_network_faults() || !rng.chance(chance) {
            return;
        }
        // Publishers send most of the large packets.
        let Some(&publisher) = rng.pick_any(self.publishers.iter()) else { return };
        let Some(node) = rng.pick_any(self.sim.running()) else { return };
        let scope = rng.pick(&[
            MtuScope::From(publisher),
            MtuScope::MulticastFrom(publisher),
            MtuScope::Between(publisher, node),
            MtuScope::From(node),
            MtuScope::To(node),
        ]);
        let any = rng.within(576..=1500);
        let mtu = rng.pick(&[Some(576), Some(1400), Some(1500), Some(any), None]);
        self.sim.faults().set_mtu(scope, mtu);
    }
}
