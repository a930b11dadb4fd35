//! Sends each new packet to the lane's group, and to every receiver that needs its own copy (wire
//! format, "Unicast and links").
//!
//! A packet counts as sent once the group has it. Each unicast receiver then catches up from its
//! own cursor, so that one full link delays nobody else.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use super::flow_control::FlowControlState;
use super::lane_core::LaneCore;
use super::receiver::ReceiverState;
use super::receivers::Receivers;
use super::retransmit_buffer::RetransmitBuffer;
use crate::base::ids::LaneId;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::stage::Stage;
use crate::transport::{Route, TxContext};
use crate::wire::{Packet, Refused};

/// A link that does not set the pace is moved on to new packets once it is this far behind.
const MAX_LINK_LAG: Duration = Duration::from_secs(1);

/// The result of sending the unicast receivers their copies.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CatchUp {
    /// Some copy has left.
    pub any: bool,
    /// Some copy waits for room in a link.
    pub is_link_full: bool,
    /// More copies could be sent at once.
    pub more: bool,
    /// What keeps UDP copies from leaving, and so holds the lane back. A full link does not.
    pub blocked_by: Option<Stage>,
}

#[derive(Debug)]
pub(super) struct Fanout {
    pub group: Option<SocketAddr>,
    /// A unicast receiver may not have been sent every packet that counts as sent.
    pub is_lagging: bool,
}

impl Fanout {
    /// The bytes that the rate limit allows on each of the lane's routes.
    #[inline]
    pub fn allowed_bytes(
        now: Time,
        receivers: &Receivers,
        flow: FlowControlState,
        limiter: &Limiter,
    ) -> u64 {
        let total = limiter.available_bytes(now);
        if !flow.any_unicast {
            return total;
        }
        total.div_ceil(receivers.with_copies().count() as u64 + u64::from(flow.any_multicast))
    }

    /// Sends new packets to the group, marks them as sent, and returns the bytes to charge to the
    /// rate limit. Those include the copies for links. UDP copies may have to wait for the socket,
    /// and are charged as they leave.
    #[inline]
    pub fn send_new(
        &mut self,
        packets: Range<u64>,
        core: &mut LaneCore,
        flow: FlowControlState,
        tx: &mut TxContext<'_>,
    ) -> u64 {
        let sent = match self.group.filter(|_| flow.any_multicast) {
            Some(group) => {
                let sent = core.buffer.transmit(packets, Route::Group(group), tx);
                core.role.count(sent, &mut tx.telemetry.counters);
                sent
            }
            None => core.buffer.volume(packets),
        };
        core.buffer.mark_sent(sent.packets);
        if !flow.any_unicast {
            return sent.bytes;
        }
        self.is_lagging = true;
        let links = core.receivers.with_copies().filter(|r| r.udp_address().is_none());
        sent.bytes * (links.count() as u64 + u64::from(flow.any_multicast))
    }

    /// Sends each unicast receiver one batch from its cursor on. With `is_allowed`, the rate limit
    /// has just allowed for these copies, and is not asked again.
    pub fn catch_up(
        &mut self,
        now: Time,
        is_allowed: bool,
        core: &mut LaneCore,
        limiter: &mut Limiter,
        tx: &mut TxContext<'_>,
    ) -> CatchUp {
        let (mut outcome, promised) = (CatchUp::default(), core.receivers.flow().promised);
        self.is_lagging = false;
        for index in 0..core.receivers.len() {
            if !core.receivers.gets_copies(index) {
                continue;
            }
            let (receiver, buffer) =
                (&mut core.receivers.as_mut_keeping_flow()[index], &core.buffer);
            let is_link = matches!(receiver.route, Route::Link(_));
            let due = packets_due(now, receiver, buffer, promised);
            let batch = due.start..due.end.min(due.start + core.pacer.batch_packets);
            let is_unlimited = is_link || (is_allowed && !receiver.is_set_aside);
            let bytes = if is_unlimited { u64::MAX } else { limiter.available_bytes(now) };
            let allowed = buffer.prefix(batch.clone(), bytes);
            let is_announced = announce_drop(core.id, receiver, tx);
            let sendable = if is_announced { allowed.clone() } else { batch.start..batch.start };
            let sent = buffer.transmit(sendable, receiver.route, tx);
            core.role.count(sent, &mut tx.telemetry.counters);
            receiver.cursor.next += sent.packets;

            let next = receiver.cursor.next;
            let (is_behind, is_blocked) = (next < due.end, next < batch.end);
            self.is_lagging |= is_behind || !is_announced || receiver.is_set_aside;
            outcome.more |= is_behind && !is_blocked;
            outcome.any |= sent.packets > 0;
            outcome.is_link_full |= is_link && is_blocked;
            if !is_link {
                limiter.spend(now, sent.bytes);
                if receiver.is_set_aside {
                    // It takes what the socket and the rate limit have left, and holds nobody back.
                    if is_blocked && next == allowed.end {
                        limiter.want();
                    }
                } else if next < allowed.end {
                    outcome.blocked_by = Some(Stage::SocketQueue);
                } else if is_blocked {
                    limiter.want();
                    outcome.blocked_by.get_or_insert(Stage::RateLimit);
                }
            }
        }
        outcome
    }
}

/// Moves a receiver's cursor past the packets that it has or can no longer have, and returns the
/// packets that remain to be sent to it.
fn packets_due(
    now: Time,
    receiver: &mut ReceiverState,
    buffer: &RetransmitBuffer,
    promised: u64,
) -> Range<u64> {
    // A receiver that is set aside catches up on its own credit. A link has its own flow control.
    let is_on_own_credit = receiver.is_set_aside && receiver.udp_address().is_some();
    let credit = if is_on_own_credit { receiver.credit() } else { u64::MAX };
    let end = buffer.sent().min(receiver.end()).min(credit);
    let next = receiver.cursor.next.max(receiver.received());
    receiver.cursor.next = next;
    if next < end && matches!(receiver.route, Route::Link(_)) {
        let is_overrun = next < buffer.oldest();
        let may_drop = next.max(buffer.oldest()) < promised || !receiver.is_binding();
        if may_drop && (is_overrun || receiver.cursor.lag(now, buffer.sent()) >= MAX_LINK_LAG) {
            receiver.cursor.drop_below(end);
        } else if is_overrun {
            // The receiver has become binding since the overrun, and is owed all that is left.
            receiver.cursor.drop_below(buffer.oldest().min(end));
        }
    }
    receiver.cursor.next = receiver.cursor.next.max(buffer.oldest());
    receiver.cursor.next.min(end)..end
}

/// Sends the Refused that must precede the packets after a drop. Returns false while it is owed.
fn announce_drop(lane: LaneId, receiver: &mut ReceiverState, tx: &mut TxContext<'_>) -> bool {
    if receiver.cursor.owes_refusal {
        let (session, gone) = (receiver.session, receiver.cursor.dropped_end);
        let refusal = Packet::Refused(Refused { session, lane, gone, pause: Duration::ZERO });
        receiver.cursor.owes_refusal = !tx.try_send(receiver.route, &refusal);
    }
    !receiver.cursor.owes_refusal
}
