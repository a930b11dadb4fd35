//! Requests and live objects, beside a scenario's other work and under its faults.

use std::time::Duration;

use super::Scenario;
use super::setup::Climate;
use crate::dice::Dice;
use crate::services::WALL_ORIGIN;
use crate::{millis, seconds};

/// The share of the seeds that have them, calm ones apart.
const SHARE: f64 = 0.35;

pub(super) fn draw(seed: u64) -> Option<Dice> {
    let mut dice = Dice::new(seed ^ 0x5E41_71CE << 32);
    dice.chance(SHARE).then_some(dice)
}

impl Scenario {
    pub(super) fn use_services(&mut self) {
        // Each of their nodes publishes, and a calm seed has one publisher.
        let is_calm = self.setup.climate == Climate::Calm;
        let (sim, Some(dice), false) = (&mut self.sim, &mut self.service_dice, is_calm) else {
            return;
        };
        let callable = sim.running().filter(|&node| sim.is_callable(node));
        let Some(node) = dice.pick_any(callable) else { return };
        // The longest overflow the log of a node with little memory.
        let length = |dice: &mut Dice| dice.pick(&[0, 8, 20, 20, 100, 100, 1500, 6000]);
        match dice.below(40) {
            0..12 => {
                let count = dice.pick(&[1, 1, 3, 12]);
                let write = |_| (dice.below(30) as u64, dice.chance(0.75).then(|| length(dice)));
                sim.write_map(node, (0..count).map(write));
            }
            12..20 => {
                let count = dice.pick(&[0, 1, 3, 12]);
                sim.update_object(node, (0..count).map(|_| length(dice)));
            }
            20..29 => {
                let (topic, timeout) =
                    (dice.pick(&["a", "a", "b.c"]), dice.pick(&[1, 30, 400, 3000]));
                for _ in 0..dice.pick(&[1, 1, 5]) {
                    sim.ask(node, topic, length(dice) * dice.pick(&[1, 1, 5]), millis(timeout));
                }
            }
            29..32 => sim.respond(node, dice.pick(&["a", "*", "b.*", "**"])),
            32 => sim.stop_responding(node),
            33 => sim.unbind(node),
            // An object takes a while to begin, and most of a scenario's pauses are short.
            34 => sim.run_for(dice.up_to(millis(400))),
            35 if dice.chance(0.2) => {
                let origins = [Duration::ZERO, WALL_ORIGIN - seconds(1), WALL_ORIGIN * 2];
                sim.set_wall_clock(node, dice.pick(&origins));
            }
            _ => {}
        }
    }
}
