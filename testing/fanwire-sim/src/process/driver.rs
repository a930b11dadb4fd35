//! The steps of one node's duty cycle, in the reactor's order. A node is run only when its contract
//! says that it must be, so a wake-up that it forgets to ask for shows as a stall.

use std::cell::RefCell;

use fanwire_proto::wire::Packet;
use fanwire_proto::{Delivery, Node, NodeId, Sink, StreamName, Time};

use super::Process;
use super::defects::{Defect, DeliveryTamperer};
use super::in_place::take_frame;
use super::queues::QueueSink;
use super::transport::{NO_MEMORY, SimTransport};
use crate::base::keys::{NodeKey, SubscriptionKey};
use crate::base::rng::Rng;
use crate::base::spans::Span;
use crate::base::totals::Totals;
use crate::check::{Checkers, Fault, is_control_lane};
use crate::millis;
use crate::network::SimNetwork;
use crate::network::datagram::{Datagram, Hop, SendReason};
use crate::network::links::{LinkItem, Links};
use crate::network::rings::Rings;
use crate::trace::{self, Tracer};

/// What the steps of one duty cycle have found so far.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CycleOutcome {
    /// A packet or another item was read or sent.
    pub did_io: bool,
    /// The node has more to send.
    pub has_more: bool,
    /// The node left records in its rings unread.
    pub has_unread: bool,
    /// The application has called the node since the node last ran.
    pub was_called: bool,
}

/// When a node wants its next duty cycle.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WakeUp {
    pub at: Time,
    /// The node itself, rather than its application or a socket, asks for a cycle at once.
    pub is_eager: bool,
}

/// One process, with the parts of the simulator that it can reach, at one instant.
pub(crate) struct Driver<'a> {
    pub now: Time,
    pub key: NodeKey,
    pub process: &'a mut Process,
    pub network: &'a mut SimNetwork,
    pub links: &'a mut Links,
    pub rings: &'a Rings,
    pub checkers: &'a mut Checkers,
    pub rng: &'a mut Rng,
    pub totals: &'a mut Totals,
    pub tracer: Tracer,
}

impl Driver<'_> {
    /// Reads the rings, sockets and links, and runs the node.
    pub fn poll(&mut self) -> CycleOutcome {
        let (now, process) = (self.now, &mut *self.process);
        process.queues.values_mut().for_each(|queue| queue.read_until(now));
        if std::mem::take(&mut process.has_new_address) {
            let config = &process.spec.config;
            process.node.set_interface(now, config.interface, config.redundant);
        }
        self.read_in_place();
        let has_unread = self.with_sink(|node, sink| node.read_rings(now, sink));
        let did_io = self.read_sockets() | self.serve_links();
        let mut outcome = CycleOutcome { did_io, has_more: false, has_unread, was_called: false };
        if self.may_skip_run() {
            self.totals.count("duty cycles: skipped as idle");
            return outcome;
        }
        self.process.called = false;
        outcome.has_more = self.run_node();
        if !self.process.feeds.is_empty() {
            let Process { feeds, node, .. } = self.process;
            outcome.was_called = feeds.serve(now, node, self.checkers, self.totals);
            outcome.has_more = self.run_node();
        }
        outcome
    }

    /// Lets the application close or publish, and returns all that the node has sent in this cycle.
    pub fn run_application(&mut self, outcome: &mut CycleOutcome) -> Vec<Datagram> {
        let (now, process) = (self.now, &mut *self.process);
        outcome.was_called |= process.close_if_drained(now);
        outcome.was_called |=
            process.outbox.drain(now, &mut process.node, self.checkers, self.totals);
        let mut sent = std::mem::take(&mut process.io.sent);
        if let Some(tamper) = &mut process.defects.sends {
            tamper(&mut sent);
        }
        outcome.did_io |= !sent.is_empty();
        sent
    }

    /// Ends the cycle, and checks that the node will not sleep through any work.
    pub fn prepare_sleep(&mut self, outcome: CycleOutcome) -> WakeUp {
        let (now, process) = (self.now, &mut *self.process);
        for queue in process.queues.values().filter(|queue| queue.room_at() != Time::NEVER) {
            let full = Span { start: now, end: queue.room_at().max(now) };
            self.checkers.fault_history.record(Fault::QueueFull(queue.key), full);
            self.checkers.oracle.subscriptions[queue.key.0].may_have_backlog = true;
        }
        process.node.direct_reads().end();
        let stays_awake = outcome.has_more
            || outcome.has_unread
            || process.defects.has(Defect::Spins)
            || !(process.defects.has(Defect::SkipsDoorbell) || process.node.prepare_sleep());
        if !stays_awake {
            self.rings.check_sleep(self.key);
            for queue in process.queues.values().filter(|queue| queue.room_at() == Time::NEVER) {
                self.checkers.oracle.subscriptions[queue.key.0].on_backlog_drained();
            }
        }
        let mut at = match stays_awake || outcome.was_called {
            true => now,
            false => process.due(now).min(self.links.due(self.key)),
        };
        if process.defects.has(Defect::Oversleeps) {
            at = at + millis(10);
        }
        let is_eager = stays_awake || process.node.deadline() <= now;
        process.feeds.check_sleep(now, at, &mut process.node, &self.checkers.oracle);
        WakeUp { at, is_eager }
    }

    /// Calls the node with a sink that fills its application's queues.
    pub fn with_sink<T>(&mut self, call: impl FnOnce(&mut Node, &mut dyn Sink) -> T) -> T {
        let Process { node, queues, program, defects, .. } = self.process;
        let checkers = &RefCell::new(&mut *self.checkers);
        let observe =
            observer(self.now, checkers, self.rings, &mut defects.deliveries, self.tracer);
        let services = program.as_mut().map(|program| (&mut program.services, self.now));
        let sink = &mut QueueSink { queues, services, observe, times_full: 0 };
        let result = call(node, sink);
        self.totals.add("queues: found full", sink.times_full);
        result
    }

    /// The application of a caller-driven node takes a few frames from each of its rings by itself.
    fn read_in_place(&mut self) {
        if !self.process.spec.caller_driven || self.rings.counts(self.key).readers == 0 {
            return;
        }
        for subscription in Vec::from_iter(self.process.queues.keys().copied()) {
            let mut rings = Vec::new();
            self.process.node.direct_reads().list(subscription, &mut rings);
            for ring in rings.into_iter().flat_map(|ring| [ring; 3]) {
                let Some(queue) = self.process.queues.get_mut(&subscription) else { break };
                queue.read_until(self.now);
                if queue.is_empty()
                    && self.with_sink(|node, sink| take_frame(node, (ring, subscription), sink))
                {
                    self.totals.count("rings: frames read in place");
                }
            }
        }
    }

    /// Returns whether there was any packet.
    fn read_sockets(&mut self) -> bool {
        let (now, hops) = (self.now, self.process.io.sockets.read(self.rng));
        for hop in &hops {
            let (network, Hop { datagram, source, .. }) = (self.process.spec.network_of(hop), hop);
            self.with_sink(|node, sink| {
                node.handle_datagram(now, network, *source, datagram.via(), &datagram.bytes, sink);
            });
        }
        !hops.is_empty()
    }

    /// Returns whether any link had an item. Nothing orders one link against another.
    fn serve_links(&mut self) -> bool {
        let (now, key, mut has_read) = (self.now, self.key, false);
        let mut links: Vec<_> = self.links.of(key).map(|(id, e)| (id, e.via, e.source)).collect();
        while !links.is_empty() {
            let (link, via, source) = links.swap_remove(self.rng.below(links.len()));
            self.process.io.may_have_room |= self.links.flush(now, (key, link), self.network);
            for item in self.links.read(now, (key, link), self.network) {
                has_read = true;
                match item {
                    LinkItem::Packet(datagram) => {
                        let hop = Hop { datagram, to: key, source };
                        self.checkers.on_arrival(now, &hop);
                        self.with_sink(|node, sink| {
                            node.handle_link_packet(now, source, via, &hop.datagram.bytes, sink);
                        });
                    }
                    LinkItem::Ring(..) if now < self.process.io.no_memory_until => {
                        self.totals.count("rings: not mapped");
                        self.checkers.fault_history.record(Fault::NoRing(key), Span::at(now));
                        self.process.node.handle_ring(link, Err(NO_MEMORY.into()));
                    }
                    LinkItem::Ring(offer, reader) => {
                        self.process.node.handle_ring(link, Ok((offer, reader)));
                    }
                    LinkItem::Hangup(error) => {
                        self.tracer.log(now, || format!("{key:?} finds {via:?} ended: {error}"));
                        self.with_sink(|node, sink| node.handle_hangup(now, via, error, sink));
                    }
                }
            }
        }
        has_read
    }

    /// Whether a caller-driven reactor would leave `Node::run` out of this cycle.
    fn may_skip_run(&mut self) -> bool {
        let process = &mut *self.process;
        process.spec.caller_driven
            && !process.io.may_have_room
            && !process.called
            && process.feeds.is_empty()
            && process.program.as_ref().is_none_or(|program| program.services.is_idle(self.now))
            && self.checkers.oracle.is_open(self.key)
            && process.node.is_idle(self.now)
    }

    /// Returns whether the node has more to send.
    fn run_node(&mut self) -> bool {
        let Self { now, key, tracer, .. } = *self;
        let Process { node, spec, io, queues, program, defects, .. } = self.process;
        let (sent_before, repairs_before) = (io.sent.len(), node.counters().repair_packets_sent);
        let mut services = program.as_mut().map(|program| (&mut program.services, now));
        services.iter_mut().for_each(|(services, _)| services.run(now, node));

        io.keeps_links = defects.has(Defect::KeepsLinks);
        let checkers = &RefCell::new(&mut *self.checkers);
        let observe = observer(now, checkers, self.rings, &mut defects.deliveries, tracer);
        let sink = &mut QueueSink { queues, services, observe, times_full: 0 };
        io.may_have_room = false;
        let transport = &mut SimTransport {
            now,
            node: key,
            io,
            network: self.network,
            links: self.links,
            rings: self.rings,
            checkers,
            rng: self.rng,
            totals: self.totals,
        };
        let has_more = node.run(now, transport, sink);
        self.totals.add("queues: found full", sink.times_full);

        let sent = &mut io.sent[sent_before..];
        io.segments.reassemble(sent, spec.config.keys.as_ref());
        mark_peer_repairs(sent, node.id());
        mark_repairs(sent, (node.counters().repair_packets_sent - repairs_before) as usize);
        has_more
    }
}

/// Shows the checkers each delivery.
fn observer(
    now: Time,
    checkers: &RefCell<&mut Checkers>,
    rings: &Rings,
    tamperer: &mut Option<DeliveryTamperer>,
    tracer: Tracer,
) -> impl FnMut(SubscriptionKey, StreamName<'_>, Delivery<'_>) {
    move |key, stream, delivery| {
        let checkers = &mut *checkers.borrow_mut();
        tracer.log(now, || {
            let (source, what) = (checkers.oracle.key(stream.source), trace::delivery(&delivery));
            format!("{key:?} gets {} of {source:?}: {what}", stream.topic)
        });
        if matches!(delivery, Delivery::Loss { .. }) {
            // The reader that reports this loss may have found its overrun in this very call.
            rings
                .overrun_nodes()
                .into_iter()
                .for_each(|node| checkers.on_setback(node, Span::at(now)));
        }
        let mut check = |delivery: Delivery<'_>| checkers.on_delivery(now, key, stream, delivery);
        match tamperer {
            Some(tamper) => tamper(delivery, &mut check),
            None => check(delivery),
        }
    }
}

fn originals(sent: &mut [Datagram]) -> impl Iterator<Item = &mut Datagram> {
    sent.iter_mut().filter(|datagram| datagram.reason == SendReason::Original)
}

/// A peer's repair keeps the header that its publisher gave it.
fn mark_peer_repairs(sent: &mut [Datagram], own_id: NodeId) {
    for datagram in originals(sent) {
        if Packet::decode(datagram.plain()).is_ok_and(|(header, _)| header.source != own_id) {
            datagram.reason = SendReason::PeerRepair;
        }
    }
}

/// A repair has the same bytes as a subscriber's unicast copy, but `Node::run` sends its repairs
/// first. If `count` is too low, the rate checker finds an original that was sent twice.
fn mark_repairs(sent: &mut [Datagram], count: usize) {
    let is_on_data_lane = |datagram: &&mut Datagram| match datagram.packet() {
        Some(Packet::Data(data)) => !is_control_lane(&data),
        _ => false,
    };
    for datagram in originals(sent).filter(is_on_data_lane).take(count) {
        datagram.reason = SendReason::Repair;
    }
}
