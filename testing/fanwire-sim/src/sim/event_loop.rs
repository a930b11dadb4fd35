//! The event loop, which moves packets and gives each node its duty cycles.

use std::time::Duration;

use fanwire_proto::notice::Incident;
use fanwire_proto::{Notice, Time};

use super::access::{driver, exit, packet_path, trace, wake};
use super::{Event, Sim, attacker, notice_labels};
use crate::base::keys::{NodeKey, TopicKey};
use crate::base::spans::Span;
use crate::check::Processes;
use crate::micros;
use crate::network::SimNetwork;
use crate::network::rings::Rings;
use crate::process::Process;

/// Duty cycles in a row that may do nothing and still ask for another at once. A subscriber takes
/// 32 to go through a full queue of peer NAKs that need no answer.
const MAX_IDLE_SPINS: u32 = 40;

/// The same while a link is full. A lane whose links are all full goes through its backlog without
/// sending, a batch in each cycle.
const MAX_SPINS_AT_FULL_LINKS: u32 = 1000;

/// What the checkers may see of the simulator.
struct View<'a> {
    processes: &'a [Process],
    rings: &'a Rings,
    network: &'a SimNetwork,
}

impl Processes for View<'_> {
    fn is_unflushed(&self, node: NodeKey) -> bool {
        self.processes[node.0].outbox.is_unflushed
    }

    fn refused(&self, node: NodeKey) -> Option<(TopicKey, usize)> {
        self.processes[node.0].outbox.waiting.front().map(|(topic, message)| (*topic, message.len))
    }

    fn uses_services(&self, node: NodeKey) -> bool {
        self.processes[node.0].program.is_some()
    }

    fn reads_ring(&self, reader: NodeKey, writer: NodeKey) -> bool {
        self.rings.is_reading(reader, writer)
    }

    fn longest_round_trip(&self) -> Duration {
        self.network.longest_delay() * 2
    }

    fn has_poor_path(&self, node: NodeKey) -> bool {
        self.network.has_poor_path(node)
    }
}

impl Sim {
    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        wake_ring_readers(self);
        wake_link_ends(self);
        while let Some((at, event)) = self.events.pop_until(end) {
            self.now = at;
            sample_waits(self);
            match event {
                Event::Departure(datagram) => packet_path(self).fan_out(&datagram),
                Event::Arrival(hop) => {
                    if packet_path(self).receive(&hop) {
                        wake(self, hop.to, at);
                        attacker::on_arrival(self, &hop);
                    }
                }
                Event::DutyCycle(node) => run_duty_cycle(self, node),
            }
            wake_link_ends(self);
        }
        self.now = end;
        // The scenario may change what the checkers would see before the next event.
        sample_waits(self);
    }

    /// Runs until `done`, which is asked less often as time passes. Returns whether `done` came
    /// true within `limit`.
    #[must_use]
    pub fn run_until(&mut self, limit: Duration, mut done: impl FnMut(&Self) -> bool) -> bool {
        let began = self.now;
        while !done(self) {
            let spent = self.now - began;
            if spent >= limit {
                return false;
            }
            self.run_for((spent / 16).max(micros(20)).min(limit - spent));
        }
        true
    }
}

fn sample_waits(sim: &mut Sim) {
    let Sim { processes, rings, network, .. } = sim;
    sim.checkers.sample(sim.now, &View { processes, rings, network });
}

fn run_duty_cycle(sim: &mut Sim, node: NodeKey) {
    let (now, process) = (sim.now, &mut sim.processes[node.0]);
    if !process.running || process.next_cycle != now {
        return;
    }
    process.next_cycle = Time::NEVER;
    if now < process.paused_until {
        return wake(sim, node, now);
    }
    let mut outcome = driver(sim, node).poll();
    sim.app(node).run();
    for datagram in driver(sim, node).run_application(&mut outcome) {
        packet_path(sim).send(datagram);
    }
    let found_link_full = sim.checkers.rates.end_cycle(outcome.has_more);
    read_notices(sim, node);
    if let Some(unconfirmed) = sim.processes[node.0].node.closed() {
        trace(sim, || format!("{node:?} stops, lacking {unconfirmed:?}"));
        sim.checkers.on_stop(now, node, unconfirmed);
        sim.totals.add("subscribers: unconfirmed at a close", unconfirmed.len() as u64);
        return exit(sim, node);
    }

    let wake_up = driver(sim, node).prepare_sleep(outcome);
    let did_work = outcome.did_io | wake_ring_readers(sim);
    let spins = &mut sim.processes[node.0].idle_spins;
    *spins = if wake_up.is_eager && !did_work { *spins + 1 } else { 0 };
    let most = if found_link_full { MAX_SPINS_AT_FULL_LINKS } else { MAX_IDLE_SPINS };
    assert!(*spins <= most, "a busy loop in {node:?}");
    wake(sim, node, wake_up.at);
}

fn wake_link_ends(sim: &mut Sim) {
    while let Some((node, at)) = sim.links.wakes.pop() {
        sim.network.last_arrival = sim.network.last_arrival.max(at);
        wake(sim, node, at);
    }
}

/// Returns whether any record was written or read since the last call.
fn wake_ring_readers(sim: &mut Sim) -> bool {
    let activity = sim.rings.take_activity();
    for (writer, record) in &activity.written {
        trace(sim, || format!("{writer:?} writes a record of {} bytes", record.len()));
        sim.checkers.on_record(sim.now, *writer, record);
    }
    for &reader in &activity.overruns {
        sim.checkers.on_setback(reader, Span::at(sim.now));
    }
    activity.woken.iter().for_each(|&reader| wake(sim, reader, sim.now));
    sim.totals.add("rings: readers woken", activity.woken.len() as u64);
    sim.totals.add("rings: overruns", activity.overruns.len() as u64);
    activity.read > 0 || !activity.written.is_empty()
}

fn read_notices(sim: &mut Sim, node: NodeKey) {
    while let Some(Incident { notice, .. }) = sim.processes[node.0].node.next_incident() {
        trace(sim, || format!("{node:?} reports {notice:?}"));
        if let Notice::LeftBehind { subscriber, .. } = notice {
            sim.checkers.oracle.nodes[node.0].left_behind.insert(subscriber);
        }
        sim.totals.count(notice_labels::label(&notice));
        sim.processes[node.0].notices.push(notice);
    }
}
