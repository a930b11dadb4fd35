//! Requests and live objects, beside a scenario's other work and under its faults.

use std::time::Duration;

use super::RandomScenario;
use super::setup::FaultProfile;
use crate::base::rng::Rng;
use crate::services::WALL_ORIGIN;
use crate::{millis, seconds};

/// The share of the seeds that use the services, unless they are calm.
const SHARE: f64 = 0.35;

/// The keys of the map that members compete for.
const KEYS: usize = 30;

pub(super) fn draw(seed: u64) -> Option<Rng> {
    let mut rng = Rng::new(seed ^ 0x5E41_71CE << 32);
    rng.chance(SHARE).then_some(rng)
}

impl RandomScenario {
    pub(super) fn use_services(&mut self) {
        // Every node that uses the services publishes, and a calm seed must have one publisher.
        let is_calm = self.setup.profile == FaultProfile::Calm;
        let (sim, Some(rng), false) = (&mut self.sim, &mut self.service_rng, is_calm) else {
            return;
        };
        let callable = sim.running().filter(|&node| sim.is_callable(node));
        let Some(node) = rng.pick_any(callable) else { return };
        // The longest updates overflow the log of a node with little memory.
        let length = |rng: &mut Rng| rng.pick(&[0, 8, 20, 20, 100, 100, 1500, 6000]);
        match rng.below(40) {
            0..12 => {
                let count = rng.pick(&[1, 1, 3, 12]);
                let write = |_| (rng.below(KEYS) as u64, rng.chance(0.75).then(|| length(rng)));
                sim.app(node).write_map((0..count).map(write));
                // A write that loses causes no event. A write to a key of its own never loses, and
                // so shows the checks that a member has the writes before it.
                if rng.chance(0.9) {
                    let own_key = KEYS as u64 + sim.elapsed().as_nanos() as u64;
                    sim.app(node).write_map([(own_key, Some(0))]);
                }
            }
            12..20 => {
                let count = rng.pick(&[0, 1, 3, 12]);
                sim.app(node).update_object((0..count).map(|_| length(rng)));
            }
            20..29 => {
                let (topic, timeout) =
                    (rng.pick(&["a", "a", "b.c"]), rng.pick(&[1, 30, 400, 3000]));
                for _ in 0..rng.pick(&[1, 1, 5]) {
                    sim.app(node).ask(topic, length(rng) * rng.pick(&[1, 1, 5]), millis(timeout));
                }
            }
            29..32 => sim.app(node).respond(rng.pick(&["a", "*", "b.*", "**"])),
            32 => sim.app(node).stop_responding(),
            33 => sim.app(node).unbind(),
            // An object takes a while to begin, and most of a scenario's pauses are short.
            34 => sim.run_for(rng.up_to(millis(400))),
            35 if rng.chance(0.2) => {
                let origins = [Duration::ZERO, WALL_ORIGIN - seconds(1), WALL_ORIGIN * 2];
                sim.app(node).set_wall_clock(rng.pick(&origins));
            }
            _ => {}
        }
    }
}
