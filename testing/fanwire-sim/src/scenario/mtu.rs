//! Narrow paths, in some scenarios.

use super::Scenario;
use super::setup::Climate;
use crate::dice::Dice;
use crate::mtu::Narrowing;

/// Dice of their own, for a third of the seeds.
pub(super) fn draw(seed: u64) -> Option<Dice> {
    let mut dice = Dice::new(seed ^ 0x4D54_5500_0000_0000);
    dice.chance(0.33).then_some(dice)
}

impl Scenario {
    /// With this chance, lowers or restores the MTU somewhere.
    pub(super) fn change_mtu(&mut self, chance: f64) {
        let Some(dice) = &mut self.mtu_dice else { return };
        if self.setup.climate == Climate::Calm || !dice.chance(chance) {
            return;
        }
        // Publishers send most of the large packets.
        let Some(&publisher) = dice.pick_any(self.publishers.iter()) else { return };
        let Some(node) = dice.pick_any(self.sim.running()) else { return };
        let place = dice.pick(&[
            Narrowing::From(publisher),
            Narrowing::MulticastFrom(publisher),
            Narrowing::Between(publisher, node),
            Narrowing::From(node),
            Narrowing::To(node),
        ]);
        let any = dice.within(576..=1500);
        let mtu = dice.pick(&[Some(576), Some(1400), Some(1500), Some(any), None]);
        self.sim.set_mtu(place, mtu);
    }
}
