//! What goes wrong. Each fault tells the checkers how much it excuses.

use std::time::Duration;

use fanwire_proto::{Delivery, Via};

use super::Sim;
use crate::base::keys::{NodeKey, SubscriptionKey};
use crate::network::conditions::NetworkConditions;
use crate::network::{Datagram, Hop, SendReason};
use crate::process::queues::Queue;

impl Sim {
    pub fn set_conditions(&mut self, conditions: NetworkConditions) {
        self.trace(|| format!("{conditions:?}"));
        self.checkers.fault_history.lossy |= conditions.loses_packets();
        self.network.conditions = conditions;
    }

    /// Gives the packets on their way to one node a delay, loss and bottleneck of their own.
    pub fn set_conditions_to(&mut self, to: NodeKey, conditions: NetworkConditions) {
        self.trace(|| format!("the link to {to:?} has {conditions:?}"));
        self.checkers.fault_history.lossy |= conditions.loses_packets();
        self.network.set_conditions_to(to, conditions);
    }

    /// Nothing passes from `from` to `to` for a while. The way back stays open.
    pub fn partition_one_way(&mut self, from: NodeKey, to: NodeKey, length: Duration) {
        self.trace(|| format!("{from:?} cannot reach {to:?} for {length:?}"));
        self.checkers.fault_history.parted(from, to, length);
        self.network.partition(from, to, self.now + length);
    }

    pub fn partition(&mut self, one: NodeKey, other: NodeKey, length: Duration) {
        self.partition_one_way(one, other, length);
        self.partition_one_way(other, one, length);
    }

    /// No multicast passes from `from` to `to` for a while, though unicast does.
    pub fn stop_multicast(&mut self, from: NodeKey, to: NodeKey, length: Duration) {
        self.trace(|| format!("{to:?} hears no multicast from {from:?} for {length:?}"));
        self.network.stop_multicast(from, to, self.now + length);
    }

    /// Breaks the TCP links between two nodes, with all that is under way. Each of the two finds
    /// that out after its own delay.
    pub fn break_links(&mut self, one: (NodeKey, Duration), other: (NodeKey, Duration)) {
        let between = self.links.of(one.0).filter(|(_, end)| end.far.0 == other.0);
        let tcp = between.filter(|(_, end)| matches!(end.via, Via::Tcp(_)));
        for (link, far, dialled) in tcp.map(|(id, e)| (id, e.far, e.dialled)).collect::<Vec<_>>() {
            self.trace(|| format!("{link:?} breaks, between {one:?} and {other:?}"));
            self.totals.count("faults: links broken");
            // The outage lasts until the one that dialled can dial again.
            self.checkers.fault_history.parted(
                one.0,
                other.0,
                if dialled { one.1 } else { other.1 },
            );
            self.links.sever(self.now, (one.0, link), self.now + one.1);
            self.links.sever(self.now, far, self.now + other.1);
        }
    }

    /// The node accepts no connection for a while.
    pub fn refuse_dials(&mut self, node: NodeKey, length: Duration) {
        self.trace(|| format!("{node:?} accepts nothing for {length:?}"));
        self.checkers.fault_history.paused(node, length);
        self.network.refuse_dials(node, self.now + length);
    }

    /// The node can open, share and map no ring for a while.
    pub fn deny_memory(&mut self, node: NodeKey, length: Duration) {
        self.trace(|| format!("{node:?} gets no shared memory for {length:?}"));
        self.processes[node.0].sockets.no_memory_until = self.now + length;
    }

    /// The whole process stands still, while its sockets fill.
    pub fn pause(&mut self, node: NodeKey, length: Duration) {
        self.trace(|| format!("{node:?} is paused for {length:?}"));
        self.totals.count("faults: pauses");
        self.checkers.fault_history.paused(node, length);
        let process = &mut self.processes[node.0];
        process.paused_until = process.paused_until.max(self.now + length);
    }

    /// The application leaves one queue alone, while its node runs on.
    pub fn stop_polling(&mut self, key: SubscriptionKey, length: Duration) {
        self.trace(|| format!("{key:?} is not polled for {length:?}"));
        self.totals.count("faults: queues left unpolled");
        self.checkers.fault_history.unpolled(key, length);
        let subscription = &self.checkers.oracle.subscriptions[key.0];
        if let Some(queue) = self.processes[subscription.node.0].queues.get_mut(&subscription.id) {
            queue.read_until(self.now);
            queue.stop_until(self.now + length);
        }
    }

    pub fn crash(&mut self, node: NodeKey) {
        self.trace(|| format!("{node:?} crashes"));
        self.totals.count("faults: crashes");
        self.checkers.on_departure(node);
        self.checkers.oracle.nodes[node.0].crashed = true;
        self.exit(node);
    }

    /// Starts a new node at the address of one that is gone.
    pub fn restart(&mut self, node: NodeKey) -> NodeKey {
        self.totals.count("faults: restarts at the same address");
        self.start(self.processes[node.0].spec.clone())
    }

    /// Ends the weather, partitions and pauses, and makes every application keep up.
    /// Interceptors stay.
    pub fn heal(&mut self) {
        self.trace(|| "the faults stop".into());
        self.network.heal();
        self.attacker = None;
        for node in self.running().collect::<Vec<_>>() {
            let process = &mut self.processes[node.0];
            (process.paused_until, process.sockets.no_memory_until) = (self.now, self.now);
            process.queues.values_mut().for_each(Queue::heal);
            self.wake(node, self.now);
        }
    }

    /// Shows `pass` every packet on its way to each node. It may alter the packet, and returns
    /// whether it goes on. This excuses nothing.
    pub fn intercept(&mut self, pass: impl FnMut(&mut Hop) -> bool + 'static) {
        self.interceptors.push(Box::new(pass));
    }

    /// Sends a recorded datagram again, as a network does that has held a copy for long.
    pub fn replay(&mut self, datagram: &Datagram) {
        self.transmit(Datagram {
            sent_at: self.now,
            reason: SendReason::Replay,
            ..datagram.clone()
        });
    }

    pub fn stop_intercepting(&mut self) {
        self.interceptors.clear();
    }

    /// Drops the next `count` packets that `is_victim` picks.
    pub fn drop_next(&mut self, mut count: usize, is_victim: impl Fn(&Hop) -> bool + 'static) {
        self.intercept(move |hop| {
            let dropped = count > 0 && is_victim(hop);
            count -= usize::from(dropped);
            !dropped
        });
    }

    /// Excuses losses and time-outs between two nodes, for what an interceptor does to them.
    pub fn excuse(&mut self, one: NodeKey, other: NodeKey) {
        self.checkers.fault_history.parted(one, other, Duration::MAX);
        self.checkers.silence.unrepairable.extend([(one, other), (other, one)]);
    }

    /// For forged packets, under which the protocol promises only not to panic or spin.
    pub fn stop_checking(&mut self) {
        self.checkers.off = true;
    }

    /// Holds a node to other limits than its own, to test the checkers.
    pub fn expect_limits(&mut self, node: NodeKey, data: Option<u64>, repair: u64) {
        let config = &mut self.checkers.oracle.nodes[node.0].config;
        (config.data_limit, config.repair_limit) = (data, repair);
    }

    /// Shows the checkers each delivery as many times as `copies` says, to test them.
    pub fn tamper(&mut self, copies: impl FnMut(&Delivery<'_>) -> usize + 'static) {
        self.tamperer = Some(Box::new(copies));
    }
}
