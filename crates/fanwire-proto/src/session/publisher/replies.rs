//! Answers to packets, which wait for the next duty cycle.

use crate::transport::{Route, TxContext};
use crate::wire::Packet;

/// Further replies are dropped, and the other node asks again.
const MAX_REPLIES: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct ReplyQueue {
    queue: Vec<(Route, Packet<'static>)>,
}

impl ReplyQueue {
    pub fn push(&mut self, to: Route, packet: Packet<'static>) {
        if self.queue.len() < MAX_REPLIES {
            self.queue.push((to, packet));
        }
    }

    #[inline]
    pub(super) fn send(&mut self, tx: &mut TxContext<'_>) {
        for (to, packet) in self.queue.drain(..) {
            tx.send(to, &packet);
        }
    }
}
