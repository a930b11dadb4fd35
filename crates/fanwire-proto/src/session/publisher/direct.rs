//! Messages for one subscriber, which go on its control lane (wire format, "Direct messages"). They
//! need no topic, group or ring, so nothing of them outlasts the session.

use super::tx_session::TxSession;
use crate::base::ids::SessionId;
use crate::base::time::Time;
use crate::lane::tx::Backlog;
use crate::routing::Router;
use crate::wire::{DirectFragment, Frame};

/// How far one direct message has been written.
#[derive(Clone, Copy, Debug, Default)]
pub struct DirectSend {
    session: Option<SessionId>,
    pub offset: usize,
    /// Nothing more is written until then, which leaves the topics their half of the data limit.
    pub paused_until: Time,
    /// A closing node does not wait for the message to be acknowledged.
    pub is_expendable: bool,
}

impl DirectSend {
    /// Writes only as much of the message as will leave soon, so that control frames are not kept
    /// waiting behind it. Returns whether it wrote anything.
    pub(super) fn write(
        &mut self,
        now: Time,
        message: &[u8],
        session: &mut TxSession,
        router: &mut Router,
    ) -> bool {
        // The subscriber has dropped any part that went with an earlier session.
        if self.session.replace(session.id()) != Some(session.id()) {
            self.offset = 0;
        }
        let (start, topics_are_waiting) = (self.offset, !router.lanes.is_drained());
        let limiter = router.limits.network();
        let max_len = session.lane.socket.core.packer.packet_size() - DirectFragment::OVERHEAD;
        while self.offset < message.len()
            && self.paused_until <= now
            && session.lane.socket.core.backlog() < Backlog::Batch
        {
            if limiter.available_bytes(now) == 0 {
                limiter.want();
                break;
            }
            let bytes = &message[self.offset..message.len().min(self.offset + max_len)];
            let fragment = DirectFragment { total: message.len(), offset: self.offset, bytes };
            let packet = session.lane.push(Frame::Direct(fragment), &mut router.pool);
            if !self.is_expendable {
                session.direct_end = packet + 1;
            }
            self.offset += bytes.len();
            let cost = (bytes.len() + DirectFragment::OVERHEAD) as u64;
            limiter.spend(now, cost);
            if topics_are_waiting {
                self.paused_until = now + limiter.time_for(2 * cost);
            }
        }
        self.offset > start
    }
}
