//! The event loop, and packets on their way.

use std::time::Duration;

use fanwire_proto::notice::Incident;
use fanwire_proto::{LeftBehindCause, Notice, Route, Time};

use super::Sim;
use crate::base::keys::NodeKey;
use crate::network::sockets::Reception;
use crate::network::{Datagram, Hop, Lan, SendReason};
use crate::{micros, trace};

#[derive(Debug)]
pub(super) enum Event {
    /// A datagram has passed its sender's uplink. Only then does it queue at the switch.
    Departure(Datagram),
    Arrival(Hop),
    Turn(NodeKey),
}

impl Sim {
    pub fn run_for(&mut self, length: Duration) {
        let end = self.now + length;
        self.follow_rings();
        self.follow_links();
        while let Some((at, event)) = self.events.take_by(end) {
            self.now = at;
            if at >= self.checkers.silence.due {
                self.look_for_silence();
            }
            match event {
                Event::Departure(datagram) => self.spread(&datagram),
                Event::Arrival(hop) => self.arrive(&hop),
                Event::Turn(node) => self.take_turn(node),
            }
            self.follow_links();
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
        if process.next_turn > earliest + process.spec.wake_latency {
            process.next_turn = earliest + self.rng.up_to(process.spec.wake_latency);
            self.events.add(process.next_turn, Event::Turn(node));
        }
    }

    fn follow_links(&mut self) {
        while let Some((node, at)) = self.links.wakes.pop() {
            self.network.last_arrival = self.network.last_arrival.max(at);
            self.wake(node, at);
        }
    }

    /// Acts on what has happened in the rings, and returns whether anything has.
    pub(super) fn follow_rings(&mut self) -> bool {
        let news = self.rings.take_news();
        for &(writer, len) in &news.written {
            self.trace(|| format!("{writer:?} writes a record of {len} bytes"));
            self.checkers.on_record(self.now, writer, len);
        }
        news.woken.iter().for_each(|&reader| self.wake(reader, self.now));
        self.totals.add("rings: readers woken", news.woken.len() as u64);
        self.totals.add("rings: overruns", news.overruns);
        news.read > 0 || !news.written.is_empty()
    }

    pub(super) fn read_notices(&mut self, node: NodeKey) {
        while let Some(Incident { notice, .. }) = self.processes[node.0].node.next_incident() {
            self.trace(|| format!("{node:?} reports {notice:?}"));
            if let Notice::LeftBehind { subscriber, .. } = notice {
                self.checkers.oracle.nodes[node.0].gave_up_on.insert(subscriber);
            }
            self.totals.count(match notice {
                Notice::LeftBehind { cause, .. } => match cause {
                    LeftBehindCause::Stalled => "left behind: stalled",
                    LeftBehindCause::Silent => "left behind: silent",
                    LeftBehindCause::Overrun => "left behind: overrun",
                    LeftBehindCause::NotPolling => "left behind: not polling",
                    LeftBehindCause::HungUp => "left behind: hung up",
                    _ => "left behind: other",
                },
                Notice::Rejoining { .. } => "subscribers: rejoined",
                Notice::HistoryCutShort { .. } => "history: reported cut short",
                Notice::MoreHistoriesCutShort { .. } => "history: more reported cut short",
                Notice::Crybaby { .. } => "subscribers: named as a crybaby",
                Notice::Laggard { .. } => "subscribers: named as a laggard",
                Notice::LargePacketsLost { .. } => "subscribers: said to lose large packets",
                Notice::PacketsShrunk { .. } => "paths: packets shrunk",
                Notice::LanesUsedUp => "lanes: used up",
                Notice::TooManyNodes => "nodes: too many",
                Notice::OutOfMemory { .. } => "memory: reported short",
                Notice::BudgetBreached { .. } => "budgets: breaches reported",
                Notice::MulticastLost { .. } => "multicast: reported lost",
                Notice::MulticastBack { .. } => "multicast: reported back",
                Notice::MulticastUnheard { .. } => "multicast: reported unheard",
                Notice::PathDown { .. } => "paths: reported down",
                Notice::PathBack { .. } => "paths: reported back",
                Notice::NoTransport { .. } => "transports: none in common",
                Notice::OtherKey { .. } => "keys: another one reported",
                Notice::OtherVersion { .. } => "versions: another one reported",
                Notice::Unreachable { .. } => "publishers: heard but unreachable",
                Notice::NoSharedMemory { .. } => "transports: no shared memory",
                Notice::NoAnswer { .. } => "discovery: a registered node did not answer",
                Notice::NoConnection { .. } => "transports: no connection",
                _ => notice.kind(),
            });
            self.processes[node.0].notices.push(notice);
        }
    }

    pub(super) fn transmit(&mut self, datagram: Datagram) {
        let Datagram { from, route, .. } = datagram;
        self.trace(|| format!("{from:?} > {route:?} {}", trace::datagram(&datagram)));
        match datagram.reason {
            SendReason::Copy => self.checkers.on_copy(&datagram),
            _ => self.checkers.on_send(&datagram),
        }
        if !matches!(route, Route::Link(_)) {
            match self.network.depart(self.now, &datagram) {
                Some(at) => self.events.add(at, Event::Departure(datagram.clone())),
                None => self.spread(&datagram),
            }
        }
        if let Some(recording) = &mut self.recording {
            recording.push(datagram);
        }
    }

    fn spread(&mut self, datagram: &Datagram) {
        let route = datagram.route;
        let listens = |hop: &Hop| {
            let process = &self.processes[hop.to.0];
            process.running
                && !matches!(route, Route::Group(group) if !process.sockets.has_joined(group))
        };
        let hops: Vec<Hop> = self.network.hops(datagram).filter(listens).collect();
        let lost_at_sender =
            self.network.loses_at_sender(hops.first().map_or(Lan::First, Hop::net));
        self.totals.add("network: lost at the sender", lost_at_sender.into());
        for mut hop in hops {
            self.checkers.overflow.iter_mut().for_each(|overflow| overflow.watch(&hop));
            let passes = !lost_at_sender
                && self.fits_path(&hop)
                && self.interceptors.iter_mut().all(|pass| pass(&mut hop));
            match passes.then(|| self.network.carry(self.now, &hop, &mut self.totals)).flatten() {
                Some((at, held_back)) => self.dispatch(at, held_back, hop),
                None => self.lose(&hop, "is lost"),
            }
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
            self.events.add(at, Event::Arrival(hop.clone()));
        }
        self.events.add(at, Event::Arrival(hop));
    }

    fn arrive(&mut self, hop: &Hop) {
        let process = &mut self.processes[hop.to.0];
        if !process.running {
            return;
        }
        match process.sockets.receive(self.now, hop, process.spec.side_of(hop)) {
            Reception::Queued => {
                self.checkers.overflow.iter_mut().for_each(|overflow| overflow.note_queued(hop));
                self.checkers.on_arrival(hop);
                self.wake(hop.to, self.now);
                self.show_attacker(hop);
            }
            Reception::NotJoined => {
                self.totals.count("sockets: arrived outside a join");
                self.lose(hop, "arrives outside a join");
            }
            Reception::Overflow => {
                self.totals.count("sockets: overflowed");
                self.lose(hop, "overflows the socket");
                if let Some(overflow) = &self.checkers.overflow {
                    overflow.check(hop, self.processes[hop.to.0].sockets.queued());
                }
            }
        }
    }

    fn lose(&mut self, hop: &Hop, how: &str) {
        self.trace(|| format!("  for {:?} {how}: {}", hop.to, trace::datagram(&hop.datagram)));
        self.checkers.traffic.on_drop(hop);
    }
}
