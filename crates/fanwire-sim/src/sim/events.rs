//! The event loop. A node is run only when its contract says that it must be, so a wake-up that
//! it forgets to ask for shows as a stall.

use std::time::Duration;

use fanwire_proto::{Delivery, Incident, LeftBehindCause, Route, StreamName, Time, Via};

use super::{NodeKey, Sim, SubscriptionKey};
use crate::network::{Datagram, Hop};
use crate::process::Process;
use crate::queues::Intake;
use crate::sockets::{Outlet, Reception};
use crate::{micros, trace};

/// Turns in a row that may do nothing and still ask for another at once.
const MAX_IDLE_SPINS: u32 = 20;

#[derive(Debug)]
pub(super) enum Event {
    Arrival(Hop),
    Turn(NodeKey),
}

impl Sim {
    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        while let Some((at, event)) = self.agenda.take_by(end) {
            self.now = at;
            match event {
                Event::Arrival(hop) => self.arrive(&hop),
                Event::Turn(node) => self.take_turn(node),
            }
        }
        self.now = end;
    }

    /// Runs until `done`, which is asked less often as time passes. Returns whether it came
    /// within `limit`.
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

    /// Gives the node a turn soon after `at`, unless it has one by then.
    pub(super) fn wake(&mut self, node: NodeKey, at: Time) {
        let process = &mut self.processes[node.0];
        let earliest = at.max(self.now).max(process.paused_until) + micros(1);
        if process.next_turn > earliest + process.machine.sluggishness {
            process.next_turn = earliest + self.dice.up_to(process.machine.sluggishness);
            self.agenda.add(process.next_turn, Event::Turn(node));
        }
    }

    fn take_turn(&mut self, node: NodeKey) {
        let (now, process) = (self.now, &mut self.processes[node.0]);
        if !process.running || process.next_turn != now {
            return;
        }
        process.next_turn = Time::NEVER;
        if now < process.paused_until {
            return self.wake(node, now);
        }
        let (mut active, more, fed) = self.run_node(node);
        let process = &mut self.processes[node.0];
        let fed =
            fed | process.outbox.drain(now, &mut process.node, &mut self.checker, &mut self.totals);
        for (route, bytes) in std::mem::take(&mut process.sockets.sent) {
            self.transmit(Datagram { sent_at: now, from: node, route, bytes });
            active = true;
        }
        self.read_incidents(node);

        let process = &mut self.processes[node.0];
        if let Some(unconfirmed) = process.node.closed() {
            process.running = false;
            self.checker.on_stop(now, node, unconfirmed);
            self.totals.add("subscribers: unconfirmed at a close", unconfirmed.len() as u64);
            return self.note(|| format!("{node:?} stops, lacking {:?}", self.node(node).closed()));
        }
        let eager = more || process.node.deadline() <= now;
        process.idle_spins = if eager && !active { process.idle_spins + 1 } else { 0 };
        assert!(process.idle_spins <= MAX_IDLE_SPINS, "a busy loop in {node:?}");
        let due = if more || fed { now } else { process.due(now) };
        process.feeds.check_sleep(now, due, &mut process.node, &self.checker);
        self.wake(node, due);
    }

    /// Returns whether the node had any packets, whether it has more to send, and whether a feed
    /// was served.
    fn run_node(&mut self, node: NodeKey) -> (bool, bool, bool) {
        let hops = self.processes[node.0].sockets.read(&mut self.dice);
        let more = self.run_with(node, &hops);
        let Process { feeds, node: machines, .. } = &mut self.processes[node.0];
        if feeds.is_empty() {
            return (!hops.is_empty(), more, false);
        }
        let fed = feeds.serve(self.now, machines, &mut self.checker, &mut self.totals);
        (!hops.is_empty(), self.run_with(node, &[]), fed)
    }

    /// Returns whether the node has more to send.
    fn run_with(&mut self, node: NodeKey, hops: &[Hop]) -> bool {
        let Self { now, dice, network, checker, totals, tamperer, tracing, .. } = self;
        let (now, process) = (*now, &mut self.processes[node.0]);
        process.queues.values_mut().for_each(|queue| queue.read_until(now));
        let watch = |key: SubscriptionKey, stream: StreamName<'_>, delivery: Delivery<'_>| {
            if *tracing {
                let (source, what) =
                    (checker.ledger.key(stream.source), trace::delivery(&delivery));
                println!("{:>12} {key:?} gets {} of {source:?}: {what}", "", stream.topic);
            }
            for _ in 0..tamperer.as_mut().map_or(1, |copies| copies(&delivery)) {
                checker.on_delivery(now, key, stream, delivery);
            }
        };
        let sink = &mut Intake { queues: &mut process.queues, watch, refusals: 0 };
        for Hop { datagram, source, .. } in hops {
            let is_unicast = matches!(datagram.route, Route::Unicast(_));
            let via = if is_unicast { Via::Unicast } else { Via::Multicast };
            process.node.handle_datagram(now, *source, via, &datagram.bytes, sink);
        }
        let (sockets, weather) = (&mut process.sockets, &network.weather);
        let more = process.node.run(now, &mut Outlet { now, sockets, weather, dice, totals }, sink);
        totals.add("queues: found full", sink.refusals);
        more
    }

    fn read_incidents(&mut self, node: NodeKey) {
        while let Some(incident) = self.processes[node.0].node.next_incident() {
            self.note(|| format!("{node:?} reports {incident:?}"));
            if let Incident::LeftBehind { subscriber, .. } = incident {
                self.checker.ledger.nodes[node.0].gave_up_on.insert(subscriber);
            }
            self.totals.count(match incident {
                Incident::LeftBehind { cause, .. } => match cause {
                    LeftBehindCause::Stalled => "left behind: stalled",
                    LeftBehindCause::Silent => "left behind: silent",
                    LeftBehindCause::Overrun => "left behind: overrun",
                    LeftBehindCause::NotPolling => "left behind: not polling",
                    _ => "left behind: other",
                },
                Incident::Rejoining { .. } => "subscribers: rejoined",
                Incident::Crybaby { .. } => "subscribers: named as a crybaby",
                Incident::Laggard { .. } => "subscribers: named as a laggard",
                Incident::Breach { .. } => "budgets: breaches reported",
                _ => "transports: notices",
            });
            self.processes[node.0].incidents.push(incident);
        }
    }

    pub(super) fn transmit(&mut self, datagram: Datagram) {
        let Datagram { from, route, .. } = datagram;
        self.note(|| format!("{from:?} > {route:?} {}", trace::datagram(&datagram)));
        self.checker.on_send(&datagram);
        let listens = |hop: &Hop| {
            let process = &self.processes[hop.to.0];
            process.running
                && !matches!(route, Route::Group(group) if !process.sockets.has_joined(group))
        };
        let hops: Vec<Hop> = self.network.hops(&datagram).filter(listens).collect();
        let lost_at_sender = self.network.loses_at_sender();
        self.totals.add("network: lost at the sender", lost_at_sender.into());
        for mut hop in hops {
            self.checker.overflow.iter_mut().for_each(|overflow| overflow.watch(&hop));
            let passes = !lost_at_sender && self.interceptors.iter_mut().all(|pass| pass(&mut hop));
            match passes.then(|| self.network.carry(self.now, &hop, &mut self.totals)).flatten() {
                Some((at, held_back)) => self.dispatch(at, held_back, hop),
                None => self.lose(&hop, "is lost"),
            }
        }
        if let Some(recording) = &mut self.recording {
            recording.push(datagram);
        }
    }

    fn dispatch(&mut self, at: Time, held_back: bool, hop: Hop) {
        if held_back {
            self.lose(&hop, "is held back");
        }
        let echo = self.network.echo().map(|after| at + after);
        self.totals.add("network: duplicated", echo.is_some().into());
        self.network.last_arrival = self.network.last_arrival.max(echo.unwrap_or(at));
        if let Some(at) = echo {
            self.agenda.add(at, Event::Arrival(hop.clone()));
        }
        self.agenda.add(at, Event::Arrival(hop));
    }

    fn arrive(&mut self, hop: &Hop) {
        let process = &mut self.processes[hop.to.0];
        if !process.running {
            return;
        }
        match process.sockets.receive(self.now, hop) {
            Reception::Queued => {
                self.checker.accounts.arrived(hop, &self.checker.ledger);
                self.wake(hop.to, self.now);
            }
            Reception::NotJoined => {
                self.totals.count("sockets: arrived outside a join");
                self.lose(hop, "arrives outside a join");
            }
            Reception::Overflow => {
                self.totals.count("sockets: overflowed");
                self.lose(hop, "overflows the socket");
                if let Some(overflow) = &self.checker.overflow {
                    overflow.check(hop, self.processes[hop.to.0].sockets.queued());
                }
            }
        }
    }

    fn lose(&mut self, hop: &Hop, how: &str) {
        self.note(|| format!("  for {:?} {how}: {}", hop.to, trace::datagram(&hop.datagram)));
        self.checker.traffic.note_mishap(hop);
    }
}
