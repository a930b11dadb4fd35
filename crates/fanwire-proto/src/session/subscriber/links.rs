//! What comes to the subscribing half other than as packets: rings, and the ends of links.

use std::collections::BTreeMap;

use super::remote_publisher::RemotePublisher;
use super::{Inbound, RxContext};
use crate::base::ids::{LinkId, NodeId};
use crate::transport::ring::{RingOffer, RingReader};

fn source_on(
    publishers: &mut BTreeMap<NodeId, RemotePublisher>,
    link: LinkId,
) -> Option<&mut RemotePublisher> {
    publishers.values_mut().find(|source| source.connector.link() == Some(link))
}

impl Inbound {
    pub fn on_hangup(&mut self, link: LinkId, error: &str, rx: RxContext<'_>) {
        let Some(source) = source_on(&mut self.publishers, link) else { return };
        source.on_hangup(error, &mut self.common.context(rx));
        self.due = self.due.min(source.deadline());
    }

    pub fn on_ring(
        &mut self,
        link: LinkId,
        ring: Result<(RingOffer, Box<dyn RingReader>), String>,
    ) {
        match (source_on(&mut self.publishers, link), ring) {
            (Some(source), Ok((offer, reader))) => source.on_ring(offer, reader),
            (Some(source), Err(error)) => source.ring_error = Some(error),
            (None, _) => {}
        }
    }

    #[inline]
    pub fn has_rings(&self) -> bool {
        !self.local.is_empty()
    }

    /// Returns whether a ring may have more.
    #[inline]
    pub fn read_rings(&mut self, rx: RxContext<'_>) -> bool {
        let (cx, mut more) = (&mut self.common.context(rx), false);
        for node in &self.local {
            let Some(source) = self.publishers.get_mut(node) else { continue };
            let Some((session, streams)) = source.live_session() else { continue };
            let read = session.read_rings(streams, cx);
            if read.any {
                source.check_rings(cx);
                self.due = self.due.min(source.deadline());
                self.blocked |= source.is_blocked();
            }
            more |= read.more;
        }
        more
    }

    /// Returns false if a ring has something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.local.iter().all(|node| {
            let session = self.publishers.get_mut(node).and_then(RemotePublisher::live_session);
            session.is_none_or(|(session, _)| session.prepare_sleep())
        })
    }
}
