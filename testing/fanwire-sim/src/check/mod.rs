//! The checkers that watch every step. Each panics with the rule that was broken.
//!
//! They judge by three records, none of which a node can bend: the [`Oracle`] of what applications
//! did and were told, the [`FaultHistory`] of what the simulator did, and the packets on the wire.
//! [`Checkers`] passes each event to those that need it. This folder uses `base`, `network` and
//! `services`.

mod acked_subscriptions;
mod backlog;
mod bad_luck;
mod excuse;
mod fault_history;
mod fault_window;
mod history;
mod isolation;
mod loss_accounting;
mod loss_report;
mod nonces;
mod oracle;
mod order;
mod overflow;
pub(crate) mod payload;
mod processes;
mod promise;
mod rates;
mod silence;
mod subscription_record;
mod topic_record;
mod traffic;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::wire::{Frames, KeyHandshake, KeyHint, Packet, Run, Subscribe};
use fanwire_proto::{Delivery, LaneId, LinkId, NodeId, Route, StreamName, Time};

use self::acked_subscriptions::AckedSubscriptions;
use self::bad_luck::BadLuck;
use self::excuse::{Excuse, ExcuseFinder};
pub(crate) use self::fault_history::{Fault, FaultHistory, NodePair};
use self::fault_window::SessionFaults;
use self::history::HistoryOffers;
use self::isolation::{Evidence, Isolation};
use self::loss_accounting::LossAccounting;
pub use self::loss_report::LossReport;
use self::nonces::Nonces;
pub(crate) use self::oracle::Oracle;
use self::order::Order;
use self::overflow::Overflow;
pub(crate) use self::processes::Processes;
use self::promise::Promise;
use self::rates::Rates;
pub(crate) use self::rates::is_control_lane;
use self::silence::Silence;
pub use self::subscription_record::StreamRecord;
use self::traffic::Traffic;
use crate::base::keys::{NodeKey, SubscriptionKey, TopicKey};
use crate::base::spans::Span;
use crate::base::totals::Totals;
use crate::network::conditions::{DropCause, Transit};
use crate::network::datagram::{Datagram, Hop, SendReason};
use crate::services::ServiceOracle;

/// One in this many lossless deliveries is tested for whether its loss would have been excused.
const SAMPLE_INTERVAL: u64 = 64;

/// The longest that the Join frame for a group is under way on a path without faults.
const JOIN_IN_FLIGHT: Duration = Duration::from_millis(10);

/// Under less `memory` than this, large messages may wait for each other.
const SMALL_MEMORY: usize = 64 << 20;

/// A packet that takes longer has waited for a paused node, or has been in trouble.
const LONGEST_TRANSIT: Duration = Duration::from_millis(10);

#[derive(Debug, Default)]
pub(crate) struct Checkers {
    pub oracle: Oracle,
    pub service_oracle: ServiceOracle,
    pub fault_history: FaultHistory,
    pub traffic: Traffic,
    pub rates: Rates,
    /// Present in the runs in which no socket may overflow.
    pub overflow: Option<Overflow>,
    pub off: bool,
    /// If they are wanted: how long each delivery took, from the publication of its first message.
    pub delays: Option<Vec<Duration>>,
    acked: AckedSubscriptions,
    bad_luck: BadLuck,
    offers: HistoryOffers,
    loss_accounting: LossAccounting,
    nonces: Nonces,
    order: Order,
    silence: Silence,
    isolation: Isolation,
    /// When a datagram last set out for each group.
    last_multicast: BTreeMap<SocketAddr, Time>,
    messages_delivered: u64,
    lossless_deliveries: u64,
    losses: Totals,
}

/// Packets.
impl Checkers {
    pub fn on_send(&mut self, datagram: &Datagram) {
        let (from, len) = (datagram.from, datagram.bytes.len());
        if self.off {
            return;
        }
        if datagram.reason == SendReason::RedundantCopy {
            // A node that knows only another's address on network B sends it nothing but copies.
            return datagram
                .packet()
                .iter()
                .for_each(|it| self.acked.on_send(from, it, &self.oracle));
        }
        let most = self.oracle.nodes[from.0].config.datagram;
        assert!(len <= most, "{from:?} sent a datagram of {len} bytes, and may send {most}");
        // A datagram in segments is judged as a whole, with its last segment.
        match &datagram.reassembled {
            Some(bytes) => self.check_whole(&Datagram { bytes: bytes.clone(), ..datagram.clone() }),
            None if matches!(datagram.packet(), Some(Packet::Segment(_))) => {}
            None => self.check_whole(datagram),
        }
    }

    fn check_whole(&mut self, datagram: &Datagram) {
        let (&Datagram { from, sent_at, reason, .. }, oracle) = (datagram, &self.oracle);
        let (plain, nodes) = (datagram.plain(), oracle.nodes.len() as u64);
        self.nonces.on_send(datagram, &oracle.nodes[from.0].config);
        if KeyHandshake::decode(plain).is_some() || KeyHint::decode(plain).is_some() {
            return self.traffic.on_control(sent_at, nodes);
        }
        let (_, packet) = Packet::decode(plain)
            .unwrap_or_else(|why| panic!("{from:?} sent what would be rejected: {why:?}"));
        self.acked.on_send(from, &packet, oracle);
        let Packet::Data(data) = packet else {
            match packet {
                Packet::Subscribe(subscribe) => check_passivity(from, &subscribe, oracle),
                Packet::Status(status) => {
                    let publisher = oracle.key(status.publisher).into_iter();
                    for session in publisher.map(|it| (from, it)) {
                        self.silence.on_status_sent(session, &status);
                        if oracle.nodes[from.0].config.memory < SMALL_MEMORY
                            && self.silence.waits_to_reassemble(session, &status)
                        {
                            self.fault_history.record(Fault::NoRoom(from), Span::at(sent_at));
                        }
                    }
                }
                _ => {}
            }
            return self.traffic.on_control(sent_at, nodes);
        };
        self.traffic.on_data(datagram, &data, nodes);
        if reason != SendReason::PeerRepair && self.offers.carries_history(from, data.lane) {
            return self.rates.on_history(datagram, oracle);
        }
        self.rates.on_send(datagram, &data, oracle);
        if reason == SendReason::Repair {
            let paying =
                Span { start: sent_at, end: self.rates.repairing_until(from).max(sent_at) };
            self.fault_history.record(Fault::Repairing(from), paying);
        }
        if matches!(reason, SendReason::Original | SendReason::Repair) {
            self.offers.on_send(from, &data, oracle);
            self.silence.on_frames_sent(sent_at, from, data.lane, data.frames);
        }
    }

    pub fn on_record(&mut self, now: Time, writer: NodeKey, record: &[u8]) {
        self.traffic.on_record();
        if !self.off {
            self.rates.on_record(now, writer, record, &self.oracle);
            self.silence.on_frames_sent(now, writer, LaneId::NONE, Frames(record));
        }
    }

    /// The network will carry a hop.
    pub fn on_transit(&mut self, now: Time, hop: &Hop, transit: Transit) {
        BadLuck::on_transit(hop, transit.arrival, &self.oracle, &mut self.fault_history);
        if transit.is_held_back {
            self.traffic.on_drop(hop);
            self.on_setback(hop.to, Span { start: now, end: transit.arrival });
        }
    }

    pub fn on_drop(&mut self, now: Time, hop: &Hop, cause: DropCause) {
        self.traffic.on_drop(hop);
        self.on_setback(hop.to, Span::at(now));
        if matches!(hop.datagram.route, Route::Unicast(_)) {
            self.on_setback(hop.datagram.from, Span::at(now));
        }
        if !self.fault_history.held(Fault::Paused(hop.to), Span::at(now)) {
            for node in [hop.datagram.from, hop.to] {
                self.fault_history.record_trouble(node, Span::at(now));
            }
        }
        if cause.is_random() {
            self.bad_luck.on_drop(now, hop, &self.oracle, &mut self.fault_history);
        }
    }

    /// The hop is in its receiver's socket, or has been read from its link.
    pub fn on_arrival(&mut self, now: Time, hop: &Hop) {
        let (oracle, from) = (&mut self.oracle, hop.datagram.from);
        if oracle.nodes[from.0].gone_at.is_some() {
            let seems_alive = oracle.heard_from_gone(now, from, hop.to);
            self.fault_history.record(Fault::Setback(from), seems_alive);
        }
        match hop.datagram.route {
            Route::Link(_) => BadLuck::on_transit(hop, now, oracle, &mut self.fault_history),
            _ => self.bad_luck.on_attempt(now, hop, oracle, &mut self.fault_history),
        }
        self.overflow.iter_mut().for_each(|overflow| overflow.on_queued(hop));
        self.loss_accounting.on_arrival(hop, oracle);
        self.service_oracle.has_heard.insert((hop.to, from));
        if let Ok((header, Packet::Data(data))) = Packet::decode(hop.datagram.plain())
            && let Some(publisher) = oracle.key(header.source)
        {
            self.offers.on_arrival(publisher, hop.to, &data, oracle);
            self.silence.on_arrival((hop.to, publisher), Some(&data));
            if let Some(group) = oracle.group_of(publisher, data.frames) {
                let [one, other] = [from, hop.to].map(|node| oracle.nodes[node.0].wake_latency);
                let round_trip =
                    (now - hop.datagram.sent_at).min(LONGEST_TRANSIT) * 2 + one + other;
                let receiving = Fault::Receiving(hop.to, group);
                self.fault_history.record(receiving, Span::lasting(now, round_trip));
            }
        }
        self.silence.on_arrival((hop.to, from), None);
        let is_late = now - hop.datagram.sent_at > oracle.nodes[hop.to.0].config.node_timeout / 2;
        if is_late && !matches!(hop.datagram.route, Route::Link(_)) {
            self.silence.on_stale_copy((hop.to, from));
        }
    }

    /// An attacker hands a node an earlier hop, which the node may not have had before.
    pub fn on_replay(&mut self, hop: &Hop) {
        self.loss_accounting.on_arrival(hop, &self.oracle);
    }

    pub fn on_link_full(&mut self, now: Time, link: LinkId, receiver: Option<NodeKey>) {
        self.rates.on_link_full(link);
        receiver.into_iter().for_each(|node| self.on_setback(node, Span::at(now)));
    }

    pub fn on_multicast(&mut self, now: Time, group: SocketAddr) {
        self.last_multicast.insert(group, now);
    }

    /// A node that joins a busy group has missed the packets that left before its Join frame came.
    pub fn on_join(&mut self, now: Time, node: NodeKey, group: SocketAddr) {
        if self.last_multicast.get(&group).is_some_and(|&sent| now - sent <= JOIN_IN_FLIGHT) {
            self.on_setback(node, Span::at(now));
        }
    }

    pub fn on_setback(&mut self, node: NodeKey, span: Span) {
        self.fault_history.record(Fault::Setback(node), span);
    }
}

/// Applications.
impl Checkers {
    pub fn on_delivery(
        &mut self,
        now: Time,
        key: SubscriptionKey,
        name: StreamName<'_>,
        delivery: Delivery<'_>,
    ) {
        if self.off {
            return;
        }
        let topic = self.oracle.topic(name.source, name.topic);
        let topic = topic.unwrap_or_else(|| panic!("{key:?} got a topic nobody has: {name:?}"));
        if let Delivery::Start { seq } = delivery {
            let depth = history::depth(key, topic, &self.oracle).end;
            self.oracle.subscriptions[key.0].before_start(topic, seq, depth);
        }
        let known = self.oracle.subscriptions[key.0].take_stream(topic);
        let (oracle, faults) = (&self.oracle, &self.fault_history);
        let publisher = oracle.topics[topic.0].node;
        let subscriber = oracle.subscriptions[key.0].node;
        let session = SessionFaults { now, publisher, subscriber, oracle, faults };
        let excuses = ExcuseFinder { key, topic, session };
        let promise = Promise { excuses, acked: &self.acked, offers: &self.offers };
        let verdict = match known {
            None => promise.check_start(delivery).map(|stream| (stream, None)),
            Some(mut stream) => promise.check_next(&mut stream, delivery).map(|why| (stream, why)),
        };
        let (mut stream, excuse) =
            verdict.unwrap_or_else(|broken| panic!("{} {broken}", oracle.name(key, topic)));

        let messages = match delivery {
            Delivery::Run(run) => Some(run.seq..=run.end() - 1),
            Delivery::Message { seq, .. } => Some(seq..=seq),
            _ => None,
        };
        if let Some(seqs) = messages {
            self.messages_delivered += seqs.end() + 1 - seqs.start();
            self.order.on_messages(key, topic, seqs, oracle, &self.offers);
        }
        if let (Delivery::Loss { first, last }, Some(excuse)) = (delivery, excuse) {
            self.losses.add(excuse.label(), last + 1 - first);
            if excuses.is_lossless() && excuse != Excuse::HistoryMemory {
                self.loss_accounting.on_loss(now, publisher, key);
            }
        }
        if let Delivery::Run(Run { seq, .. })
        | Delivery::Message { seq, .. }
        | Delivery::Loss { first: seq, .. } = delivery
        {
            let published_at = oracle.topics[topic.0].time_of(seq);
            stream.longest_delay = stream.longest_delay.max(now - published_at);
            self.delays.iter_mut().for_each(|delays| delays.push(now - published_at));
            if excuse.is_none() && excuses.is_lossless() {
                self.lossless_deliveries += 1;
                if self.lossless_deliveries.is_multiple_of(SAMPLE_INTERVAL) {
                    let is_in_window = excuses.for_loss(published_at).is_some();
                    self.losses.count(loss_report::SAMPLED);
                    self.losses.add(loss_report::SAMPLED_IN_WINDOW, is_in_window.into());
                }
            }
        }
        self.oracle.subscriptions[key.0].put_stream(topic, stream);
    }

    /// Judges the waits, if a sample is due.
    pub fn sample(&mut self, now: Time, processes: &impl Processes) {
        if !self.off && now >= self.silence.due {
            self.silence.sample(now, &self.oracle, &self.fault_history, processes);
        }
        if !self.off && now >= self.isolation.due {
            let interval = self.isolation.next_interval(now);
            let nodes = (0..self.oracle.nodes.len()).map(NodeKey);
            for node in nodes.filter(|&node| processes.has_poor_path(node)) {
                self.fault_history.record_trouble(node, interval);
            }
            let (oracle, faults) = (&self.oracle, &self.fault_history);
            let offers = &self.offers;
            let evidence = Evidence { interval, oracle, faults, offers, processes };
            self.isolation.sample(&evidence);
        }
    }

    /// A publisher may count only the subscriptions that are sure to get its next message.
    pub fn check_subscriber_count(&self, topic: TopicKey, counted: usize) {
        let record = &self.oracle.topics[topic.0];
        let is_sure = |&&(key, added): &&(SubscriptionKey, _)| {
            let subscriber = self.oracle.subscriptions[key.0].node;
            self.acked.latest_start(subscriber, added, record).is_some()
        };
        let sure = record.wanted_by.iter().filter(is_sure).take(counted).count();
        assert!(
            self.off || counted <= sure,
            "{:?} counts {counted} subscribers to {}, of which {sure} are sure to get it",
            record.node,
            record.name
        );
    }

    /// Returns how many of the patterns the subscription had.
    pub fn on_patterns_removed(&mut self, key: SubscriptionKey, patterns: &[&str]) -> usize {
        self.loss_accounting.on_gone(|other| other == key, &self.oracle);
        self.traffic.on_call();
        self.oracle.remove_patterns(key, patterns)
    }

    pub fn on_unsubscribe(&mut self, key: SubscriptionKey) {
        self.loss_accounting.on_gone(|other| other == key, &self.oracle);
        self.oracle.subscriptions[key.0].removed = true;
        self.traffic.on_call();
    }

    /// The node's application begins to close it.
    pub fn on_close(&mut self, now: Time, node: NodeKey) {
        self.forget_losses_of(node);
        self.oracle.nodes[node.0].closing_since = Some(now);
        self.traffic.on_call();
    }

    pub fn on_crash(&mut self, now: Time, node: NodeKey) {
        self.forget_losses_of(node);
        self.oracle.nodes[node.0].crashed = true;
        self.on_exit(now, node);
    }

    /// The node has finished closing, and reports these subscribers as unconfirmed.
    pub fn on_stop(&mut self, now: Time, node: NodeKey, unconfirmed: &[NodeId]) {
        let record = &mut self.oracle.nodes[node.0];
        let linger = record.config.linger;
        let lingered = record.closing_since.is_some_and(|closed| {
            let handovers = record.unbound_at.iter().filter(|&&at| closed - at <= linger);
            handovers.chain([&closed]).any(|&since| now - since >= linger)
        });
        assert!(unconfirmed.is_empty() || lingered, "{node:?} gave up before its linger ran out");
        record.unconfirmed = Some(unconfirmed.to_vec());
        self.on_exit(now, node);
    }

    /// The node may hold its publishers back until they time it out.
    fn on_exit(&mut self, now: Time, node: NodeKey) {
        self.oracle.nodes[node.0].gone_at = Some(now);
        let timeouts = self.oracle.nodes.iter().map(|node| node.config.node_timeout);
        self.on_setback(node, Span::lasting(now, timeouts.max().unwrap_or_default()));
    }

    fn forget_losses_of(&mut self, node: NodeKey) {
        let oracle = &self.oracle;
        self.loss_accounting.on_gone(|key| oracle.subscriptions[key.0].node == node, oracle);
    }

    /// From now on nothing excuses a loss, not even a pace or a passive subscription.
    pub fn forbid_losses(&mut self, now: Time) {
        self.oracle.lossless_since = Some(now);
        self.fault_history = FaultHistory::default();
    }

    /// Every node has closed or crashed.
    pub fn on_end_of_run(&self) {
        self.loss_accounting.check(&self.oracle);
    }

    pub fn add_to(&self, totals: &mut Totals) {
        totals.add("nonces: checked", self.nonces.count());
        totals.add("nonces: met again, same bytes", self.nonces.repeats);
        totals.merge(&self.losses);
        totals.add(loss_report::DELIVERED, self.messages_delivered);
        self.order.add_to(totals);
        totals.merge(&self.isolation.totals);
        self.oracle.add_to(totals);
    }
}

/// Publishers are told which subscriptions they must not wait for.
fn check_passivity(node: NodeKey, subscribe: &Subscribe<'_>, oracle: &Oracle) {
    for subscription in oracle.subscriptions.iter().filter(|s| s.node == node) {
        let (id, passive) = (subscription.id, subscription.options.passive);
        let mut interests = subscribe.patterns.iter().map(|pattern| pattern.interest);
        assert!(
            interests.all(|interest| interest.subscription != id || interest.passive == passive),
            "{node:?} misstates whether {id:?} is passive"
        );
    }
}
