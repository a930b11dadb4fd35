//! How the event loop, the faults and the attacker reach a process, the packet path or the trace.

use fanwire_proto::Time;

use super::packet_path::PacketPath;
use super::{Event, Sim};
use crate::base::keys::NodeKey;
use crate::micros;
use crate::process::driver::Driver;

/// Gives the node a duty cycle soon after `at`, unless it has one by then.
pub(super) fn wake(sim: &mut Sim, node: NodeKey, at: Time) {
    let process = &mut sim.processes[node.0];
    let earliest = at.max(sim.now).max(process.paused_until) + micros(1);
    if process.next_cycle > earliest + process.spec.wake_latency {
        process.next_cycle = earliest + sim.rng.up_to(process.spec.wake_latency);
        sim.events.push(process.next_cycle, Event::DutyCycle(node));
    }
}

/// Ends a process. The kernel closes the links that it had open.
pub(super) fn exit(sim: &mut Sim, node: NodeKey) {
    sim.processes[node.0].running = false;
    sim.network.detach(node);
    for link in sim.links.of(node).map(|(link, _)| link).collect::<Vec<_>>() {
        sim.links.close(sim.now, (node, link), &mut sim.network);
    }
}

pub(super) fn driver(sim: &mut Sim, key: NodeKey) -> Driver<'_> {
    let Sim { network, links, rings, checkers, rng, totals, .. } = sim;
    let (now, process, tracer) = (sim.now, &mut sim.processes[key.0], sim.tracer);
    Driver { now, key, process, network, links, rings, checkers, rng, totals, tracer }
}

pub(super) fn packet_path(sim: &mut Sim) -> PacketPath<'_> {
    let Sim { events, network, processes, taps, checkers, totals, .. } = sim;
    let (now, tracer) = (sim.now, sim.tracer);
    PacketPath { now, events, network, processes, taps, checkers, totals, tracer }
}

pub(super) fn trace(sim: &Sim, line: impl FnOnce() -> String) {
    sim.tracer.log(sim.now, line);
}
