//! The event loop, which moves packets and gives each node its duty cycles.

use std::time::Duration;

use fanwire_proto::notice::Incident;
use fanwire_proto::{Notice, Time};

use super::packet_path::PacketPath;
use super::{Event, Sim, attacker, notice_labels};
use crate::base::keys::NodeKey;
use crate::base::spans::Span;
use crate::check::Processes;
use crate::micros;
use crate::network::rings::Rings;
use crate::process::Process;
use crate::process::driver::Driver;

/// Duty cycles in a row that may do nothing and still ask for another at once. A subscriber takes
/// 32 to go through a full queue of peer NAKs that need no answer.
const MAX_IDLE_SPINS: u32 = 40;

/// The same while a link is full. A lane whose links are all full goes through its backlog without
/// sending, a batch in each cycle.
const MAX_SPINS_AT_FULL_LINKS: u32 = 1000;

impl Processes for (&[Process], &Rings) {
    fn is_unflushed(&self, node: NodeKey) -> bool {
        self.0[node.0].outbox.is_unflushed
    }

    fn uses_services(&self, node: NodeKey) -> bool {
        self.0[node.0].program.is_some()
    }

    fn reads_ring(&self, reader: NodeKey, writer: NodeKey) -> bool {
        self.1.is_reading(reader, writer)
    }
}

impl Sim {
    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        self.wake_ring_readers();
        self.wake_link_ends();
        while let Some((at, event)) = self.events.pop_until(end) {
            self.now = at;
            if at >= self.checkers.silence.due {
                self.checkers.sample_silence(at, &(&self.processes[..], &self.rings));
            }
            match event {
                Event::Departure(datagram) => self.packet_path().fan_out(&datagram),
                Event::Arrival(hop) => {
                    if self.packet_path().receive(&hop) {
                        self.wake(hop.to, at);
                        attacker::on_arrival(self, &hop);
                    }
                }
                Event::DutyCycle(node) => self.run_duty_cycle(node),
            }
            self.wake_link_ends();
        }
        self.now = end;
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

    /// Gives the node a duty cycle soon after `at`, unless it has one by then.
    pub(super) fn wake(&mut self, node: NodeKey, at: Time) {
        let process = &mut self.processes[node.0];
        let earliest = at.max(self.now).max(process.paused_until) + micros(1);
        if process.next_cycle > earliest + process.spec.wake_latency {
            process.next_cycle = earliest + self.rng.up_to(process.spec.wake_latency);
            self.events.push(process.next_cycle, Event::DutyCycle(node));
        }
    }

    /// Ends a process. The kernel closes the links that it had open.
    pub(super) fn exit(&mut self, node: NodeKey) {
        self.processes[node.0].running = false;
        self.network.detach(node);
        for link in self.links.of(node).map(|(link, _)| link).collect::<Vec<_>>() {
            self.links.close(self.now, (node, link), &mut self.network);
        }
    }

    pub(super) fn driver(&mut self, key: NodeKey) -> Driver<'_> {
        let Self { network, links, rings, checkers, rng, totals, .. } = self;
        let (now, process, tracer) = (self.now, &mut self.processes[key.0], self.tracer);
        Driver { now, key, process, network, links, rings, checkers, rng, totals, tracer }
    }

    pub(super) fn packet_path(&mut self) -> PacketPath<'_> {
        let Self { events, network, processes, taps, checkers, totals, .. } = self;
        let (now, tracer) = (self.now, self.tracer);
        PacketPath { now, events, network, processes, taps, checkers, totals, tracer }
    }

    fn run_duty_cycle(&mut self, node: NodeKey) {
        let (now, process) = (self.now, &mut self.processes[node.0]);
        if !process.running || process.next_cycle != now {
            return;
        }
        process.next_cycle = Time::NEVER;
        if now < process.paused_until {
            return self.wake(node, now);
        }
        let mut outcome = self.driver(node).poll();
        self.app(node).run();
        for datagram in self.driver(node).run_application(&mut outcome) {
            self.packet_path().send(datagram);
        }
        let found_link_full = self.checkers.rates.end_cycle(outcome.has_more);
        self.read_notices(node);
        if let Some(unconfirmed) = self.processes[node.0].node.closed() {
            self.trace(|| format!("{node:?} stops, lacking {unconfirmed:?}"));
            self.checkers.on_stop(now, node, unconfirmed);
            self.totals.add("subscribers: unconfirmed at a close", unconfirmed.len() as u64);
            return self.exit(node);
        }

        let wake_up = self.driver(node).prepare_sleep(outcome);
        let did_work = outcome.did_io | self.wake_ring_readers();
        let spins = &mut self.processes[node.0].idle_spins;
        *spins = if wake_up.is_eager && !did_work { *spins + 1 } else { 0 };
        let most = if found_link_full { MAX_SPINS_AT_FULL_LINKS } else { MAX_IDLE_SPINS };
        assert!(*spins <= most, "a busy loop in {node:?}");
        self.wake(node, wake_up.at);
    }

    fn wake_link_ends(&mut self) {
        while let Some((node, at)) = self.links.wakes.pop() {
            self.network.last_arrival = self.network.last_arrival.max(at);
            self.wake(node, at);
        }
    }

    /// Returns whether any record was written or read since the last call.
    fn wake_ring_readers(&mut self) -> bool {
        let activity = self.rings.take_activity();
        for (writer, record) in &activity.written {
            self.trace(|| format!("{writer:?} writes a record of {} bytes", record.len()));
            self.checkers.on_record(self.now, *writer, record);
        }
        for &reader in &activity.overruns {
            self.checkers.on_setback(reader, Span::at(self.now));
        }
        activity.woken.iter().for_each(|&reader| self.wake(reader, self.now));
        self.totals.add("rings: readers woken", activity.woken.len() as u64);
        self.totals.add("rings: overruns", activity.overruns.len() as u64);
        activity.read > 0 || !activity.written.is_empty()
    }

    fn read_notices(&mut self, node: NodeKey) {
        while let Some(Incident { notice, .. }) = self.processes[node.0].node.next_incident() {
            self.trace(|| format!("{node:?} reports {notice:?}"));
            if let Notice::LeftBehind { subscriber, .. } = notice {
                self.checkers.oracle.nodes[node.0].left_behind.insert(subscriber);
            }
            self.totals.count(notice_labels::label(&notice));
            self.processes[node.0].notices.push(notice);
        }
    }
}
