//! Queues a lane's NAKs, and serves its receivers round-robin (wire format, "Retransmission").

use std::net::SocketAddr;

use super::lane_core::LaneCore;
use super::nak_queue::{NakQueue, RetransmitMode};
use super::traffic::{LaneRole, SendOutcome, Volume};
use crate::base::ids::NodeId;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::transport::{Route, TxContext};
use crate::wire::Nak;

/// One receiver is served at most this share of a batch, and of the repair limit, at a time.
const SHARES_PER_BATCH: u64 = 4;

/// What became of a NAK.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NakOutcome {
    /// No packet below this can be sent to the receiver any more.
    pub gone: u64,
    /// The NAK asked for such a packet.
    pub overrun: bool,
    /// The receiver is binding.
    pub binding: bool,
    /// The packets that it had not asked for before, leaving out any that it missed through a
    /// multicast failure or while it was set aside.
    pub new_packets: u64,
    /// How many packets the lane has sent since the first of those.
    pub age: u64,
    /// About how many bytes of repairs are now queued for the receiver.
    pub queued_bytes: u64,
}

/// The requests themselves are in each receiver's [`NakQueue`].
#[derive(Debug, Default)]
pub(super) struct RepairQueue {
    /// The index of the receiver that is served next; `None` when no request is queued.
    next_receiver: Option<usize>,
}

impl RepairQueue {
    /// Queues a NAK of the receiver at `index`.
    pub fn push(
        &mut self,
        now: Time,
        index: usize,
        nak: &Nak<'_>,
        core: &mut LaneCore,
    ) -> NakOutcome {
        let (receiver, buffer) =
            (&mut core.receivers.as_mut_keeping_flow()[index], &mut core.buffer);
        receiver.naks.on_nak(now, nak.round_trip);
        let requester = receiver.hears_group().then_some(receiver.node);
        let gone = buffer.oldest().max(receiver.cursor.dropped_end);
        let mut outcome = NakOutcome { gone, binding: receiver.is_binding(), ..Default::default() };
        // Only ascending ranges count, which bounds the work that one NAK can cause.
        let mut floor = receiver.received();
        for range in nak.ranges.iter() {
            let range = range.start.max(floor)..range.end.min(buffer.sent()).min(receiver.end());
            if range.is_empty() {
                continue;
            }
            floor = range.end;
            let new = receiver.naks.count_new(&range);
            let is_blameless =
                receiver.is_set_aside || receiver.lost_to_multicast_failure(range.start);
            if new > 0 && !nak.for_region && !is_blameless {
                outcome.new_packets += new;
                outcome.age = outcome.age.max(buffer.sent() - (range.end - new));
            }
            outcome.overrun |= range.start < gone;
            let held = range.start.max(gone)..range.end;
            if !held.is_empty() {
                let packet_bytes = buffer.wire_size(held.start);
                receiver.naks.push(held, requester, nak.for_region, buffer);
                outcome.queued_bytes = receiver.naks.len() * packet_bytes;
                self.next_receiver.get_or_insert(index);
            }
        }
        outcome
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.next_receiver.is_none()
    }

    /// Sends one batch of repairs.
    pub fn send(
        &mut self,
        now: Time,
        core: &mut LaneCore,
        group: Option<SocketAddr>,
        limiter: &mut Limiter,
        tx: &mut TxContext<'_>,
    ) -> SendOutcome {
        let (receivers, buffer) = (core.receivers.as_mut_keeping_flow(), &mut core.buffer);
        let batch = core.pacer.batch_packets;
        let (mut index, mut total, mut idle_receivers) = (self.next_receiver.unwrap_or(0), 0, 0);
        while idle_receivers < receivers.len() {
            index %= receivers.len();
            self.next_receiver = Some(index);
            let receiver = &mut receivers[index];
            let floor = receiver.received().max(buffer.oldest());
            let (share, unicast_only) = (batch.div_ceil(SHARES_PER_BATCH), !receiver.hears_group());
            let Some((range, mode)) = receiver.naks.front(floor, share, unicast_only, buffer)
            else {
                (index, idle_receivers) = (index + 1, idle_receivers + 1);
                continue;
            };
            let route = match (mode, group) {
                (RetransmitMode::AlreadySent, _) => {
                    receiver.naks.pop(now, range, mode, buffer);
                    continue;
                }
                (RetransmitMode::Multicast, Some(group)) => Route::Group(group),
                _ => receiver.route,
            };
            let range =
                buffer.prefix(range, limiter.available_bytes(now).div_ceil(SHARES_PER_BATCH));
            if range.is_empty() {
                limiter.want();
            }
            if range.is_empty() || total >= batch {
                return SendOutcome {
                    any: total > 0,
                    more: !range.is_empty(),
                    ..SendOutcome::default()
                };
            }
            let sent = buffer.transmit(range.clone(), route, tx);
            let sent_end = range.start + sent.packets;
            limiter.spend(now, sent.bytes);
            receiver.naks.pop(now, range.start..sent_end, mode, buffer);
            count_repairs(core.role, receiver.node, route, sent, tx.telemetry);
            total += sent.packets;
            match route {
                // A full link must not keep the others waiting. Its receiver asks again.
                Route::Link(_) if sent.packets == 0 => receiver.naks = NakQueue::default(),
                Route::Link(_) => {}
                _ if sent_end < range.end => {
                    return SendOutcome { any: total > 0, more: false, ..SendOutcome::default() };
                }
                _ => {}
            }
            (index, idle_receivers) = (index + 1, 0);
        }
        self.next_receiver = None;
        SendOutcome { any: total > 0, more: false, ..SendOutcome::default() }
    }
}

/// Only data lanes count their repairs apart from their other packets.
fn count_repairs(
    role: LaneRole,
    requester: NodeId,
    route: Route,
    sent: Volume,
    telemetry: &mut Telemetry,
) {
    let counters = &mut telemetry.counters;
    if role != LaneRole::Data {
        return role.count(sent, counters);
    }
    counters.repair_packets_sent += sent.packets;
    counters.repair_bytes_sent += sent.bytes;
    if matches!(route, Route::Group(_)) {
        counters.multicast_repair_packets_sent += sent.packets;
    }
    telemetry.subscriber_stats.update(requester, |stats| stats.repair_packets += sent.packets);
}
