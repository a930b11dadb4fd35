//! The faults that a random scenario draws.

use super::RandomScenario;
use super::setup::FaultProfile;
use crate::base::keys::NodeKey;
use crate::millis;

impl RandomScenario {
    /// Injects one fault that may cause a loss or a time-out.
    pub(super) fn inject_fault(&mut self) {
        let running: Vec<NodeKey> = self.sim.running().collect();
        let Some(&node) = self.rng.pick_any(running.iter()) else { return };
        let leader = self.leader().filter(|_| self.setup.regional && self.rng.chance(0.5));
        let node = leader.unwrap_or(node);
        let longest = self.setup.timeout * self.rng.pick(&[1, 4, 40, 40, 100]) / 20;
        let length = self.rng.up_to(longest);
        match self.rng.below(10) {
            0..2 => {
                self.sim.faults().pause(node, length);
                self.flood();
            }
            2..4 => {
                if let Some(&(_, key)) = self.rng.pick_any(self.subscriptions.iter()) {
                    self.sim.faults().stop_polling(key, length);
                }
            }
            4..8 => {
                let (outward, inward, name) = self.rng.pick(&[
                    (true, true, "faults: partitions"),
                    (true, false, "faults: one-way partitions"),
                    (false, true, "faults: one-way partitions"),
                ]);
                self.sim.totals.count(name);
                for other in running.into_iter().filter(|&other| other != node) {
                    let parted = self.rng.chance(0.7);
                    if parted && outward {
                        self.sim.faults().partition_one_way(node, other, length);
                    }
                    if parted && inward {
                        self.sim.faults().partition_one_way(other, node, length);
                    }
                }
            }
            8.. if leader.is_some() => {
                self.sim.totals.count("faults: leaders crashed");
                self.flood();
                self.crash_and_replace(node);
            }
            8 => self.crash_and_replace(node),
            _ if self.rng.chance(0.3) => self.sim.faults().refuse_dials(node, length),
            _ => {
                self.sim.faults().deny_memory(node, length);
                (0..3).for_each(|_| self.any_node().into_iter().for_each(|n| self.subscribe(n)));
            }
        }
        // A fault shows its effect only as time passes, with messages in flight.
        if self.rng.chance(0.4) {
            (0..6).for_each(|_| self.act_as_application());
            self.sim.run_for(self.rng.up_to(length * 3 / 2));
        }
    }

    /// Stops multicast or breaks links, from which the transports must recover without loss.
    pub(super) fn disrupt_transport(&mut self) {
        let running: Vec<NodeKey> = self.sim.running().collect();
        let Some(&node) = self.rng.pick_any(running.iter()) else { return };
        let (breaks, outward) = (self.rng.chance(0.5), self.rng.chance(0.5));
        let outage = millis(self.rng.pick(&[20, 400, 400, 3000]));
        let is_rough = self.setup.profile == FaultProfile::Rough;
        let unnoticed =
            if is_rough && self.rng.chance(0.2) { self.setup.timeout * 2 } else { millis(10) };
        (0..self.rng.below(3)).for_each(|_| self.act_as_application());
        self.wait();
        for other in running {
            let (from, to) = if outward { (node, other) } else { (other, node) };
            let [one, other] = [from, to].map(|node| (node, self.rng.up_to(unnoticed)));
            match (self.rng.chance(0.8), breaks) {
                (true, true) => self.sim.faults().break_links(one, other),
                (true, false) => self.sim.faults().stop_multicast(from, to, outage),
                (false, _) => {}
            }
        }
        if !breaks {
            (0..6).for_each(|_| self.act_as_application());
            self.sim.run_for(self.rng.up_to(outage));
        }
    }

    fn crash_and_replace(&mut self, node: NodeKey) {
        self.sim.faults().crash(node);
        self.wait();
        match self.rng.below(3) {
            0 => {}
            1 => self.start_node(),
            _ => {
                let successor = self.sim.faults().restart(node);
                self.assign_workload(successor);
            }
        }
    }
}
