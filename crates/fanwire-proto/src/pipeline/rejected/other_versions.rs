//! Nodes that speak another wire version.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{PacketSource, Via};
use crate::wire::{KeyHint, other_version};

const REMEMBERED_FOR: Duration = Duration::from_secs(5);
const ANSWER_INTERVAL: Duration = Duration::from_secs(1);

/// A node that speaks another version of the wire format, by its own unproven word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OtherVersion {
    pub node: NodeId,
    pub address: SocketAddr,
    pub version: u8,
}

#[derive(Debug, Default)]
pub(crate) struct OtherVersions {
    reported: BTreeSet<u8>,
    latest: Option<(OtherVersion, Time)>,
    answer_due: Time,
}

impl OtherVersions {
    /// Reads a datagram that was rejected. Returns whether to answer it with a Key hint, whose
    /// header shows its sender this node's version.
    pub fn on_heard(
        &mut self,
        now: Time,
        (from, datagram): (PacketSource, &[u8]),
        domain: u32,
        telemetry: &mut Telemetry,
    ) -> bool {
        let heard = other_version(datagram).filter(|(_, header)| header.domain == domain);
        let Some((version, header)) = heard else { return false };
        let (node, address) = (header.source, from.address);
        self.latest = Some((OtherVersion { node, address, version }, now));
        if self.reported.insert(version) {
            telemetry.report(Notice::OtherVersion { node, address, version });
        }
        // A hint is too short to be answered, so two versions cannot keep each other talking.
        let answers =
            from.via == Via::Unicast && datagram.len() > KeyHint::LEN && now >= self.answer_due;
        if answers {
            self.answer_due = now + ANSWER_INTERVAL;
        }
        answers
    }

    pub fn latest(&self, now: Time) -> Option<OtherVersion> {
        self.latest.filter(|(_, heard)| now - *heard < REMEMBERED_FOR).map(|(other, _)| other)
    }
}
