//! The checkers that watch every step. Each panics with the rule that was broken.

mod acked_subscriptions;
mod fault_history;
mod history;
mod loss_accounting;
mod nonces;
mod oracle;
mod overflow;
pub(crate) mod payload;
mod promise;
mod rates;
mod silence;
mod traffic;

use std::time::Duration;

use fanwire_proto::wire::{KeyHandshake, KeyHint, Packet, Subscribe};
use fanwire_proto::{NodeId, Time};

use self::acked_subscriptions::AckedSubscriptions;
pub(crate) use self::fault_history::FaultHistory;
use self::history::History;
use self::loss_accounting::LossAccounting;
use self::nonces::Nonces;
pub(crate) use self::oracle::Oracle;
pub use self::oracle::StreamRecord;
use self::overflow::Overflow;
use self::rates::Rates;
pub(crate) use self::rates::is_control_lane;
use self::silence::Silence;
use self::traffic::Traffic;
use crate::base::keys::{NodeKey, TopicKey};
use crate::base::totals::Totals;
use crate::network::datagram::{Datagram, Hop, SendReason};
use crate::services::ServiceOracle;

#[derive(Debug, Default)]
pub(crate) struct Checkers {
    pub oracle: Oracle,
    pub fault_history: FaultHistory,
    pub loss_accounting: LossAccounting,
    pub traffic: Traffic,
    pub service_oracle: ServiceOracle,
    pub rates: Rates,
    pub history: History,
    pub nonces: Nonces,
    pub silence: Silence,
    pub overflow: Option<Overflow>,
    pub off: bool,
    /// If they are wanted: how long each delivery took, from the publication of its first message.
    pub delays: Option<Vec<Duration>>,
    acked: AckedSubscriptions,
}

impl Checkers {
    pub fn on_send(&mut self, datagram: &Datagram) {
        if datagram.reason == SendReason::RedundantCopy {
            return self.on_copy(datagram);
        }
        if self.off {
            return;
        }
        let (from, len) = (datagram.from, datagram.bytes.len());
        let most = self.oracle.nodes[from.0].config.datagram;
        assert!(len <= most, "{from:?} sent a datagram of {len} bytes, and may send {most}");
        // A datagram in segments is judged as a whole, with its last.
        let whole =
            datagram.reassembled.clone().map(|bytes| Datagram { bytes, ..datagram.clone() });
        let datagram = whole.as_ref().unwrap_or(datagram);
        if matches!(datagram.packet(), Some(Packet::Segment(_))) {
            return;
        }
        self.nonces.on_send(datagram, &self.oracle.nodes[from.0].config);
        let plain = datagram.plain();
        if KeyHandshake::decode(plain).is_some() || KeyHint::decode(plain).is_some() {
            return self.traffic.on_control(datagram.sent_at, self.oracle.nodes.len() as u64);
        }
        let (_, packet) = Packet::decode(plain)
            .unwrap_or_else(|why| panic!("{from:?} sent what would be rejected: {why:?}"));
        self.acked.watch(from, &packet, &self.oracle);
        self.traffic.on_send(datagram, &packet, self.oracle.nodes.len() as u64);
        self.silence.on_send(datagram, &packet, &self.oracle);
        match &packet {
            Packet::Data(_) if datagram.reason == SendReason::PeerRepair => {
                self.rates.on_forward(datagram, &self.oracle);
            }
            Packet::Data(data) if self.history.carries(from, data) => {
                self.rates.on_history(datagram, &self.oracle);
            }
            Packet::Data(data) => {
                self.history.watch(from, data, &self.oracle);
                self.rates.on_send(datagram, data, &self.oracle);
            }
            Packet::Subscribe(ask) => self.check_passivity(from, ask),
            _ => {}
        }
    }

    /// A node that knows only another's second address sends it nothing but copies.
    fn on_copy(&mut self, datagram: &Datagram) {
        if let Some(packet) = datagram.packet() {
            self.acked.watch(datagram.from, &packet, &self.oracle);
        }
    }

    /// The hop is in its socket, or has been read from its link.
    pub fn on_arrival(&mut self, hop: &Hop) {
        self.service_oracle.has_heard.insert((hop.to, hop.datagram.from));
        self.overflow.iter_mut().for_each(|overflow| overflow.on_queued(hop));
        self.loss_accounting.arrived(hop, &self.oracle);
        self.silence.on_arrival(hop, &self.oracle);
    }

    pub fn on_record(&mut self, now: Time, writer: NodeKey, len: usize) {
        self.traffic.on_record();
        if !self.off {
            self.rates.on_record(now, writer, len, &self.oracle);
        }
    }

    /// Publishers are told which subscriptions they must not wait for.
    fn check_passivity(&self, node: NodeKey, ask: &Subscribe<'_>) {
        for subscription in self.oracle.subscriptions.iter().filter(|s| s.node == node) {
            let (id, passive) = (subscription.id, subscription.options.passive);
            let mut wants = ask.patterns.iter().map(|pattern| pattern.interest);
            assert!(
                wants.all(|interest| interest.subscription != id || interest.passive == passive),
                "{node:?} misstates whether {id:?} is passive"
            );
        }
    }

    /// A publisher may count only those that are held to start in time.
    pub fn check_subscriber_count(&self, topic: TopicKey, counted: usize) {
        let record = &self.oracle.topics[topic.0];
        let is_sure = |key: &&_| self.acked.latest_start(**key, topic, &self.oracle).is_some();
        let sure = record.matching.iter().filter(is_sure).take(counted).count();
        assert!(
            self.off || counted <= sure,
            "{:?} counts {counted} subscribers to {}, of which {sure} are sure to get it",
            record.node,
            record.name
        );
    }

    /// The node crashes, or begins to close.
    pub fn on_departure(&mut self, node: NodeKey) {
        let oracle = &self.oracle;
        self.loss_accounting.withdrawn(|key| oracle.subscriptions[key.0].node == node, oracle);
    }

    pub fn add_to(&self, totals: &mut Totals) {
        totals.add("nonces: checked", self.nonces.count());
        totals.add("nonces: met again, same bytes", self.nonces.repeats);
        self.oracle.add_to(totals);
    }

    pub fn on_stop(&mut self, now: Time, node: NodeKey, unconfirmed: &[NodeId]) {
        let record = &mut self.oracle.nodes[node.0];
        let linger = record.config.linger;
        let lingered = record.closing_since.is_some_and(|closed| {
            let handovers = record.unbound_at.iter().filter(|&&at| closed - at <= linger);
            handovers.chain([&closed]).any(|&since| now - since >= linger)
        });
        assert!(unconfirmed.is_empty() || lingered, "{node:?} gave up before its linger ran out");
        record.unconfirmed = Some(unconfirmed.to_vec());
    }
}
