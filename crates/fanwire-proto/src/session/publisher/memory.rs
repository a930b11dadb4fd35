//! The publishing half's memory, and large messages that the allocator may refuse.

use super::{Outbound, PublishError};
use crate::base::ids::TopicId;
use crate::base::pool::Pool;
use crate::telemetry::Telemetry;

impl Outbound {
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    pub fn pool_mut(&mut self) -> &mut Pool {
        &mut self.pool
    }

    /// The bytes of the packets in which retained messages are on their way.
    #[inline]
    pub fn history_packets(&self) -> usize {
        self.history.as_ref().map_or(0, |history| history.packet_bytes())
    }

    /// Allocates the packets of a large message in advance, so that none of it is written unless
    /// all of it can be.
    pub(crate) fn preallocate(&mut self, topic: TopicId, len: usize) -> Result<(), PublishError> {
        // The packets of earlier messages may be all that is in the way.
        let is_drained = self.is_drained();
        if is_drained || !self.allocation_failed {
            self.allocation_failed = !self.try_preallocate(topic, len);
        }
        match self.allocation_failed {
            false => Ok(()),
            true if is_drained => Err(PublishError::NoMemory),
            true => Err(PublishError::Busy),
        }
    }

    fn try_preallocate(&mut self, topic: TopicId, len: usize) -> bool {
        let (mut bytes, mut size) = (0, self.config.datagram);
        for slot in self.topics.get(topic).1.slots() {
            let Some(lane) = self.lanes.get_mut(slot) else { continue };
            let footprint = lane.footprint(len);
            size = size.min(lane.packet_size());
            if !lane.window.try_reserve(footprint / size + 1) {
                return false;
            }
            bytes += footprint;
        }
        self.pool.try_preallocate(bytes, size)
    }

    /// Uses up a topic's next number without a message, and tells its subscribers of the loss.
    pub fn skip_message(&mut self, topic: TopicId, telemetry: &mut Telemetry) {
        self.history.iter_mut().for_each(|history| history.skip(topic));
        let (next, audience) = self.topics.route(topic);
        *next += 1;
        for node in Vec::from_iter(audience.listeners.iter().map(|listener| listener.node)) {
            self.write_table(node, telemetry);
        }
    }
}
