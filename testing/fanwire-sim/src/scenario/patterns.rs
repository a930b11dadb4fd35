//! Patterns that are added to live subscriptions and removed from them.

use super::RandomScenario;
use super::workload::draw_pattern;
use crate::base::rng::Rng;

#[derive(Debug)]
pub(super) struct PatternChanges {
    rng: Rng,
    /// The chance of a change at each step.
    chance: f64,
}

impl PatternChanges {
    pub fn draw(seed: u64) -> Self {
        let mut rng = Rng::new(seed ^ 0x9A77_E245 << 16);
        Self { chance: rng.pick(&[0.0, 0.05, 0.2]), rng }
    }
}

impl RandomScenario {
    pub(super) fn change_patterns(&mut self) {
        let (sim, PatternChanges { rng, chance }) = (&mut self.sim, &mut self.patterns);
        if !rng.chance(*chance) {
            return;
        }
        let callable = self.subscriptions.iter().filter(|(node, _)| sim.is_callable(*node));
        let Some(&(_, key)) = rng.pick_any(callable) else { return };
        let held = sim.checkers.oracle.subscriptions[key.0].patterns();
        let old: Vec<String> = held.filter(|_| rng.chance(0.6)).map(Into::into).collect();
        let new: Vec<String> = (0..rng.pick(&[1, 1, 3])).map(|_| draw_pattern(rng)).collect();
        let [old, new] = [&old, &new].map(|it| it.iter().map(String::as_str).collect::<Vec<_>>());
        // A removal may be undone, or made good by another pattern, before any publisher hears of it.
        let (first, removed, last) = match rng.below(6) {
            0..2 => (&new[..], &[][..], &[][..]),
            2 => (&[][..], &old[..], &[][..]),
            3 => (&[][..], &old[..], &old[..]),
            4 => (&new[..], &old[..], &[][..]),
            _ => (&new[..], &new[..], &[][..]),
        };
        sim.subscription(key).add_patterns(first);
        sim.subscription(key).remove_patterns(removed);
        sim.subscription(key).add_patterns(last);
        sim.totals.add("patterns: added", (first.len() + last.len()) as u64);
        sim.totals.add("patterns: removed", removed.len() as u64);
    }
}
