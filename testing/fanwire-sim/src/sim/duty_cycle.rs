//! One turn of one node, in the reactor's order. A node is run only when its contract says that it
//! must be, so a wake-up that it forgets to ask for shows as a stall.

use std::cell::RefCell;

use fanwire_proto::wire::Packet;
use fanwire_proto::{Delivery, Node, NodeId, Route, Sink, StreamName, Time, Via};

use super::{Sim, Tamperer};
use crate::base::keys::{NodeKey, SubscriptionKey};
use crate::check::{Checkers, is_private};
use crate::network::links::LinkItem;
use crate::network::{Datagram, Hop, SendReason};
use crate::process::Process;
use crate::process::queues::QueueSink;
use crate::process::transport::{NO_MEMORY, SimTransport};
use crate::trace;

/// Turns in a row that may do nothing and still ask for another at once. A member takes 32 to
/// go through a full queue of pulls that need no answer.
const MAX_IDLE_SPINS: u32 = 40;

/// A lane whose links are all full goes through its backlog unseen, a batch in each turn.
const MAX_UNSEEN_TURNS: u32 = 1000;

impl Sim {
    pub(super) fn take_turn(&mut self, node: NodeKey) {
        let (now, process) = (self.now, &mut self.processes[node.0]);
        if !process.running || process.next_turn != now {
            return;
        }
        process.next_turn = Time::NEVER;
        if now < process.paused_until {
            return self.wake(node, now);
        }
        process.queues.values_mut().for_each(|queue| queue.read_until(now));
        if std::mem::take(&mut process.has_new_address) {
            let config = &process.spec.config;
            process.node.set_interface(now, config.interface, config.redundant);
        }
        let unread = self.with_sink(node, |node, sink| node.read_rings(now, sink));
        let mut active = self.read_sockets(node) | self.serve_links(node);
        let (more, fed) = self.run_node(node);
        self.run_program(node);
        let process = &mut self.processes[node.0];
        let fed = fed | process.close_if_drained(now);
        let fed = fed
            | process.outbox.drain(now, &mut process.node, &mut self.checkers, &mut self.totals);
        for datagram in std::mem::take(&mut process.sockets.sent) {
            self.transmit(datagram);
            active = true;
        }
        let refused = self.checkers.rates.end_turn(more);
        self.read_notices(node);

        let process = &mut self.processes[node.0];
        if let Some(unconfirmed) = process.node.closed() {
            self.checkers.on_stop(now, node, unconfirmed);
            self.totals.add("subscribers: unconfirmed at a close", unconfirmed.len() as u64);
            self.trace(|| format!("{node:?} stops, lacking {:?}", self.node(node).closed()));
            return self.exit(node);
        }
        if process.has_full_queue() {
            process.last_refusal = Some(now);
        }
        let again = more || unread || !process.node.prepare_sleep();
        if !again {
            self.rings.check_sleep(node);
        }
        let due = if again || fed { now } else { process.due(now).min(self.links.due(node)) };
        let eager = again || process.node.deadline() <= now;
        process.feeds.check_sleep(now, due, &mut process.node, &self.checkers);
        active |= self.follow_rings();
        let spins = &mut self.processes[node.0].idle_spins;
        *spins = if eager && !active { *spins + 1 } else { 0 };
        let most = if refused { MAX_UNSEEN_TURNS } else { MAX_IDLE_SPINS };
        assert!(*spins <= most, "a busy loop in {node:?}");
        self.wake(node, due);
    }

    /// The process ends, and the kernel closes what it had open.
    pub(super) fn exit(&mut self, node: NodeKey) {
        self.processes[node.0].running = false;
        self.network.detach(node);
        for link in self.links.of(node).map(|(link, _)| link).collect::<Vec<_>>() {
            self.links.close(self.now, (node, link), &mut self.network);
        }
    }

    /// Returns whether there was any packet.
    fn read_sockets(&mut self, node: NodeKey) -> bool {
        let (now, hops) = (self.now, self.processes[node.0].sockets.read(&mut self.rng));
        let sides: Vec<_> =
            hops.iter().map(|hop| self.processes[node.0].spec.side_of(hop)).collect();
        self.with_sink(node, |node, sink| {
            for (Hop { datagram, source, .. }, side) in hops.iter().zip(sides) {
                let is_unicast = matches!(datagram.route, Route::Unicast(_));
                let via = if is_unicast { Via::Unicast } else { Via::Multicast };
                node.handle_copy(now, side, *source, via, &datagram.bytes, sink);
            }
        });
        !hops.is_empty()
    }

    /// Returns whether any link had something. Nothing orders one against another.
    fn serve_links(&mut self, node: NodeKey) -> bool {
        let (now, mut any) = (self.now, false);
        let mut links: Vec<_> = self.links.of(node).map(|(id, e)| (id, e.via, e.source)).collect();
        while !links.is_empty() {
            let (link, via, source) = links.swap_remove(self.rng.below(links.len()));
            let freed = self.links.flush(now, (node, link), &mut self.network);
            self.processes[node.0].sockets.is_calm &= !freed;
            for item in self.links.read(now, (node, link), &self.network) {
                any = true;
                match item {
                    LinkItem::Packet(datagram) => {
                        let hop = Hop { datagram, to: node, source };
                        self.checkers.on_arrival(&hop);
                        self.with_sink(node, |node, sink| {
                            node.handle_datagram(now, source, via, &hop.datagram.bytes, sink);
                        });
                    }
                    LinkItem::Ring(..) if now < self.processes[node.0].sockets.no_memory_until => {
                        self.totals.count("rings: not mapped");
                        self.checkers.fault_history.lacked_ring(node);
                        self.processes[node.0].node.handle_ring(link, Err(NO_MEMORY.into()));
                    }
                    LinkItem::Ring(offer, reader) => {
                        self.processes[node.0].node.handle_ring(link, Ok((offer, reader)));
                    }
                    LinkItem::Hangup(error) => {
                        self.trace(|| format!("{node:?} finds {via:?} ended: {error}"));
                        self.with_sink(node, |node, sink| {
                            node.handle_hangup(now, via, error, sink)
                        });
                    }
                }
            }
        }
        any
    }

    /// Returns whether the node has more to send, and whether a feed was served.
    fn run_node(&mut self, node: NodeKey) -> (bool, bool) {
        let process = &mut self.processes[node.0];
        let may_rest = process.spec.caller_driven
            && process.sockets.is_calm
            && !process.called
            && process.feeds.is_empty()
            && process.program.as_ref().is_none_or(|p| p.services.is_idle(self.now))
            && self.checkers.oracle.is_open(node);
        if may_rest && process.node.is_idle(self.now) {
            self.totals.count("turns: cut short at rest");
            return (false, false);
        }
        process.called = false;
        let more = self.send(node);
        let Process { feeds, node: machines, .. } = &mut self.processes[node.0];
        if feeds.is_empty() {
            return (more, false);
        }
        let fed = feeds.serve(self.now, machines, &mut self.checkers, &mut self.totals);
        (self.send(node), fed)
    }

    /// Returns whether the node has more to send.
    fn send(&mut self, node: NodeKey) -> bool {
        let Self { now, network, links, rings, checkers, rng, totals, tamperer, .. } = self;
        let (now, process) = (*now, &mut self.processes[node.0]);
        let (sockets, repaired) =
            (&mut process.sockets, process.node.counters().repair_packets_sent);
        let (earlier, checkers) = (sockets.sent.len(), &RefCell::new(checkers));
        let watch = watcher(now, checkers, tamperer, self.tracing);
        let mut services = process.program.as_mut().map(|program| (&mut program.services, now));
        services.iter_mut().for_each(|(services, _)| services.run(now, &mut process.node));
        let sink = &mut QueueSink { queues: &mut process.queues, services, watch, refusals: 0 };
        sockets.is_calm = true;
        let wire =
            &mut SimTransport { now, node, sockets, network, links, rings, checkers, rng, totals };
        let more = process.node.run(now, wire, sink);
        totals.add("queues: found full", sink.refusals);
        let repairs = process.node.counters().repair_packets_sent - repaired;
        let keys = process.spec.config.keys.as_ref();
        sockets.segments.mark_wholes(&mut sockets.sent[earlier..], keys);
        mark_forwards(&mut sockets.sent[earlier..], process.node.id());
        mark_repairs(&mut sockets.sent[earlier..], repairs as usize);
        more
    }

    pub(super) fn with_sink<T>(
        &mut self,
        node: NodeKey,
        call: impl FnOnce(&mut Node, &mut dyn Sink) -> T,
    ) -> T {
        let (process, checkers) = (&mut self.processes[node.0], &RefCell::new(&mut self.checkers));
        let watch = watcher(self.now, checkers, &mut self.tamperer, self.tracing);
        let services = process.program.as_mut().map(|program| (&mut program.services, self.now));
        let sink = &mut QueueSink { queues: &mut process.queues, services, watch, refusals: 0 };
        let result = call(&mut process.node, sink);
        self.totals.add("queues: found full", sink.refusals);
        result
    }
}

/// Shows the checkers each delivery.
fn watcher(
    now: Time,
    checkers: &RefCell<&mut Checkers>,
    tamperer: &mut Option<Tamperer>,
    tracing: bool,
) -> impl FnMut(SubscriptionKey, StreamName<'_>, Delivery<'_>) {
    move |key, stream, delivery| {
        let checkers = &mut *checkers.borrow_mut();
        if tracing {
            let (source, what) = (checkers.oracle.key(stream.source), trace::delivery(&delivery));
            println!("{:>12} {key:?} gets {} of {source:?}: {what}", "", stream.topic);
        }
        for _ in 0..tamperer.as_mut().map_or(1, |copies| copies(&delivery)) {
            checkers.on_delivery(now, key, stream, delivery);
        }
    }
}

fn mark_forwards(sent: &mut [Datagram], own_id: NodeId) {
    for datagram in sent.iter_mut().filter(|datagram| datagram.reason == SendReason::Usual) {
        if Packet::decode(datagram.plain()).is_ok_and(|(header, _)| header.source != own_id) {
            datagram.reason = SendReason::Forward;
        }
    }
}

/// A repair looks like a member's own copy, but a run sends its repairs first. The checker of
/// rates sees to it that none of the rest has gone that way before.
fn mark_repairs(sent: &mut [Datagram], count: usize) {
    let is_shared = |datagram: &&mut Datagram| matches!(datagram.packet(), Some(Packet::Data(data)) if !is_private(&data));
    let originals = sent.iter_mut().filter(|datagram| datagram.reason == SendReason::Usual);
    originals.filter(is_shared).take(count).for_each(|d| d.reason = SendReason::Repair);
}
