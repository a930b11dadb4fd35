//! Sends the Hold packets with which subscriptions hold back their topics (wire format, "Holds").

use std::collections::BTreeMap;

use super::remote_publisher::RemotePublisher;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::delivery::FullQueues;
use crate::lane::rx::StatusHeader;
use crate::transport::TxContext;
use crate::wire::{Hold, List, Packet};

/// As many as fit the smallest packet.
const SUBSCRIPTIONS_PER_PACKET: usize = 20;

#[cold]
pub(super) fn send_holds(
    now: Time,
    full_queues: &mut FullQueues,
    publishers: &BTreeMap<NodeId, RemotePublisher>,
    tx: &mut TxContext<'_>,
) {
    let mut buffer = Vec::new();
    while let Some((publisher, held)) = full_queues.take_unsent_holds() {
        let header = publishers.get(&publisher).and_then(RemotePublisher::status_header);
        let Some(StatusHeader { route, session, .. }) = header else { continue };
        for chunk in held.chunks(SUBSCRIPTIONS_PER_PACKET) {
            let (stamp, subscriptions) =
                (now.as_nanos(), List::of(chunk.iter().copied(), &mut buffer));
            tx.send(route, &Packet::Hold(Hold { publisher, session, stamp, subscriptions }));
        }
    }
}
