//! The way of a UDP datagram from its sender, through the network, into each receiver's socket.

use fanwire_proto::{Route, Time};

use super::Event;
use crate::base::event_queue::EventQueue;
use crate::base::totals::Totals;
use crate::check::Checkers;
use crate::network::SimNetwork;
use crate::network::conditions::{DropCause, Transit};
use crate::network::datagram::{Datagram, Hop, Lan};
use crate::process::Process;
use crate::trace::{self, Tracer};

/// May alter a hop, and returns whether the hop goes on.
type Interceptor = Box<dyn FnMut(&mut Hop) -> bool>;

/// Where a scripted scenario sees and changes the traffic.
#[derive(Default)]
pub(super) struct Taps {
    pub interceptors: Vec<Interceptor>,
    pub recording: Option<Vec<Datagram>>,
}

/// The parts of the simulator that a packet passes, at one instant.
pub(super) struct PacketPath<'a> {
    pub now: Time,
    pub events: &'a mut EventQueue<Event>,
    pub network: &'a mut SimNetwork,
    pub processes: &'a mut [Process],
    pub taps: &'a mut Taps,
    pub checkers: &'a mut Checkers,
    pub totals: &'a mut Totals,
    pub tracer: Tracer,
}

impl PacketPath<'_> {
    /// A packet for a link is only checked and recorded here, as the link already carries it.
    pub fn send(&mut self, datagram: Datagram) {
        let Datagram { from, route, .. } = datagram;
        self.tracer
            .log(self.now, || format!("{from:?} > {route:?} {}", trace::datagram(&datagram)));
        self.checkers.on_send(&datagram);
        if !matches!(route, Route::Link(_)) {
            match self.network.pass_uplink(self.now, &datagram) {
                Some(at) => self.events.push(at, Event::Departure(datagram.clone())),
                None => self.fan_out(&datagram),
            }
        }
        if let Some(recording) = &mut self.taps.recording {
            recording.push(datagram);
        }
    }

    /// Sends a copy towards each node that listens on the datagram's route.
    pub fn fan_out(&mut self, datagram: &Datagram) {
        if let Route::Group(group) = datagram.route {
            self.checkers.on_multicast(self.now, group);
        }
        let listens = |hop: &Hop| {
            let Process { running, io, .. } = &self.processes[hop.to.0];
            *running && !matches!(datagram.route, Route::Group(g) if !io.sockets.has_joined(g))
        };
        let hops: Vec<Hop> = self.network.hops(datagram).filter(listens).collect();
        let is_lost = self.network.drops_at_sender(hops.first().map_or(Lan::First, Hop::lan));
        self.totals.add("network: lost at the sender", is_lost.into());
        for mut hop in hops {
            self.checkers.overflow.iter_mut().for_each(|overflow| overflow.on_hop(&hop));
            match if is_lost { Err(DropCause::AtSender) } else { self.carry(&mut hop) } {
                Ok(transit) => self.schedule_arrival(hop, transit),
                Err(cause) => self.on_drop(&hop, cause),
            }
        }
    }

    /// Returns whether the hop is now in its receiver's socket.
    pub fn receive(&mut self, hop: &Hop) -> bool {
        let Process { running: true, io, spec, .. } = &mut self.processes[hop.to.0] else {
            return false;
        };
        let result = io.sockets.receive(self.now, hop, spec.network_of(hop));
        if let (Err(DropCause::SocketOverflow), Some(overflow)) = (result, &self.checkers.overflow)
        {
            overflow.check(hop, io.sockets.queued());
        }
        match result {
            Ok(()) => self.checkers.on_arrival(self.now, hop),
            Err(cause) => self.on_drop(hop, cause),
        }
        result.is_ok()
    }

    fn carry(&mut self, hop: &mut Hop) -> Result<Transit, DropCause> {
        self.totals.add("network: sent in segments", hop.datagram.reassembled.is_some().into());
        if !self.network.mtus.fits(hop) {
            return Err(DropCause::TooLarge);
        }
        if !self.taps.interceptors.iter_mut().all(|passes| passes(hop)) {
            return Err(DropCause::Intercepted);
        }
        self.network.carry(self.now, hop)
    }

    fn schedule_arrival(&mut self, hop: Hop, transit: Transit) {
        let Transit { arrival, is_held_back } = transit;
        self.checkers.on_transit(self.now, &hop, transit);
        if is_held_back {
            self.trace(&hop, "is held back");
            self.totals.count("network: held back");
        } else {
            self.totals.count("network: carried in order");
        }
        let duplicate = self.network.duplicate_delay().map(|delay| arrival + delay);
        self.network.last_arrival = self.network.last_arrival.max(duplicate.unwrap_or(arrival));
        if let Some(at) = duplicate {
            self.totals.count("network: duplicated");
            self.events.push(at, Event::Arrival(hop.clone()));
        }
        self.events.push(arrival, Event::Arrival(hop));
    }

    fn on_drop(&mut self, hop: &Hop, cause: DropCause) {
        self.trace(hop, format_args!("is dropped ({cause:?})"));
        if let Some(label) = cause.label() {
            self.totals.count(label);
        }
        self.checkers.on_drop(self.now, hop, cause);
    }

    fn trace(&self, hop: &Hop, what: impl std::fmt::Display) {
        let line = || format!("  for {:?} {what}: {}", hop.to, trace::datagram(&hop.datagram));
        self.tracer.log(self.now, line);
    }
}
