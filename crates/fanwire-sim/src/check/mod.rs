//! The checkers that watch every step. Each panics with the rule that was broken.

mod excuses;
mod honours;
mod ledger;
mod overflow;
mod promise;
mod traffic;

use std::collections::BTreeSet;

use fanwire_proto::wire::Packet;
use fanwire_proto::{NodeId, Time};

pub(crate) use self::excuses::Excuses;
use self::honours::Honours;
use self::ledger::Ledger;
pub use self::ledger::Stream;
use self::overflow::Overflow;
use self::traffic::Traffic;
use crate::network::Datagram;
use crate::sim::{NodeKey, TopicKey};

#[derive(Debug, Default)]
pub(crate) struct Checker {
    pub ledger: Ledger,
    pub excuses: Excuses,
    pub traffic: Traffic,
    pub overflow: Option<Overflow>,
    pub off: bool,
    honours: Honours,
    /// A subscribing node that lost messages which this publisher had promised it.
    shortchanged: BTreeSet<(NodeKey, NodeKey)>,
}

impl Checker {
    pub fn on_send(&mut self, datagram: &Datagram) {
        if self.off {
            return;
        }
        let (from, len) = (datagram.from, datagram.bytes.len());
        let most = self.ledger.nodes[from.0].config.datagram;
        assert!(len <= most, "{from:?} sent a datagram of {len} bytes, and may send {most}");
        let (_, packet) = Packet::decode(&datagram.bytes)
            .unwrap_or_else(|why| panic!("{from:?} sent what would be rejected: {why:?}"));
        self.honours.watch(from, &packet, &self.ledger);
        self.traffic.on_send(datagram, &packet, self.ledger.nodes.len() as u64);
    }

    /// A publisher may count only those that are held to start in time.
    pub fn check_subscriber_count(&self, topic: TopicKey, counted: usize) {
        let record = &self.ledger.topics[topic.0];
        let is_sure = |key: &&_| self.honours.latest_start(**key, topic, &self.ledger).is_some();
        let sure = record.matching.iter().filter(is_sure).take(counted).count();
        assert!(
            self.off || counted <= sure,
            "{:?} counts {counted} subscribers to {}, of which {sure} are sure to get it",
            record.node,
            record.name
        );
    }

    pub fn on_stop(&mut self, now: Time, node: NodeKey, unconfirmed: &[NodeId]) {
        let record = &mut self.ledger.nodes[node.0];
        let lingered = record.closing_since.is_some_and(|at| now - at >= record.config.linger);
        assert!(unconfirmed.is_empty() || lingered, "{node:?} gave up before its linger ran out");
        record.unconfirmed = Some(unconfirmed.to_vec());
    }

    /// A publisher that closed normally knows of everyone who lost what it had promised.
    pub fn check_losses_were_counted(&self) {
        for &(publisher, subscriber) in &self.shortchanged {
            let (record, id) =
                (&self.ledger.nodes[publisher.0], self.ledger.nodes[subscriber.0].id);
            let Some(unconfirmed) = &record.unconfirmed else { continue };
            assert!(
                unconfirmed.contains(&id) || record.gave_up_on.contains(&id),
                "{subscriber:?} lost messages, and {publisher:?} closed without counting it"
            );
        }
    }
}
