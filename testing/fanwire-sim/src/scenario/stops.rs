//! Subscribers that are paused, killed or left unread beside mixed traffic, on a clean network.

use super::RandomScenario;
use crate::base::keys::{NodeKey, TopicKey};
use crate::millis;

/// Together more than a subscriber's credit and the unsent packets of its lane.
const BULK: [usize; 90] = [10_000; 90];

impl RandomScenario {
    /// Stops one subscriber, and goes on publishing on its topics and on the others.
    pub(super) fn stop_subscriber(&mut self) {
        let (sim, rng) = (&mut self.sim, &mut self.rng);
        let oracle = &sim.checkers.oracle;
        let streams = oracle.open_subscriptions().flat_map(|(key, subscription)| {
            subscription.streams.keys().map(move |&topic| (subscription.node, key, topic))
        });
        let has_other_publisher = |&(node, _, topic): &(NodeKey, _, TopicKey)| {
            let publisher = oracle.topics[topic.0].node;
            publisher != node && sim.is_callable(publisher)
        };
        let Some((node, key, topic)) = rng.pick_any(streams.filter(has_other_publisher)) else {
            return;
        };
        let publisher = oracle.topics[topic.0].node;
        let longest = self.setup.timeout * rng.pick(&[1, 1, 4]) / 2;
        let length = millis(250) + rng.up_to(longest);
        match rng.below(5) {
            0..2 => sim.faults().pause(node, length),
            2..4 => sim.faults().stop_polling(key, length),
            _ => sim.faults().crash(node),
        }
        if self.bulk_left > 0 && rng.chance(0.7) {
            self.bulk_left -= 1;
            sim.publish(topic, BULK);
        }
        for _ in 0..rng.within(3..=8) {
            for &(_, topic) in self.topics.iter().filter(|(owner, _)| *owner == publisher) {
                if self.sim.is_callable(publisher) && self.rng.chance(0.5) {
                    self.sim.publish(topic, [100]);
                }
            }
            if self.rng.chance(0.3) {
                self.act_as_application();
            }
            self.change_patterns();
            self.sim.run_for(self.rng.up_to(millis(150)));
        }
    }
}
