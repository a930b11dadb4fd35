//! The sending end of a lane: one numbered packet stream to one set of members.

mod data;
mod fanout;
pub(crate) mod flow_control;
pub(crate) mod heartbeat;
pub(crate) mod nak_state;
pub(crate) mod packer;
mod packet_size;
mod probe;
mod region;
mod repairs;
mod replaying;
pub(crate) mod retransmit_buffer;
pub(crate) mod route;
mod shm_writer;
mod writing;

use std::net::SocketAddr;
use std::ops::Range;

use self::data::Pacing;
use self::flow_control::{FlowControlState, ReceiverState, initial_credit};
use self::heartbeat::HeartbeatTimer;
use self::packer::Packer;
use self::probe::Probe;
use self::region::TxRegion;
use self::retransmit_buffer::RetransmitBuffer;
use self::shm_writer::{PendingReader, ShmWriter};
use crate::base::config::{Config, Pace, Repair};
use crate::base::ids::{BarrierId, LaneId, NodeId};
use crate::base::keys::Keys;
use crate::base::limits::{MAX_DATAGRAM, MAX_RETAINED};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::transport::ring::{RING_CREDIT, RingSize};
use crate::transport::{Route, TxContext};
use crate::wire::{Header, Heartbeat, Packet, Status};

/// The most packets in one segmented send on any kernel that has them.
const MAX_BATCH: usize = 64;

/// Unsent bytes beyond which publishers are told to wait.
const BACKLOG: usize = 384 << 10;

/// Under a data limit, the backlog is also no more than this share of a second.
const BACKLOGS_PER_SECOND: u64 = 100;

/// Bytes kept for members that do not set the pace.
const RETAINED: usize = 16 << 20;

/// How much of a lane is waiting to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    Light,
    /// As light, but new since the last turn: if the node is not run, it should be told the time.
    Begun,
    /// A whole batch: the node should be run even if more follows.
    Batch,
    /// No more is accepted until some has left.
    Full,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiverFlags {
    pub binding: bool,
    /// `None` for a member that has not joined the group.
    pub deaf: Option<bool>,
}

/// What one turn of sending came to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sent {
    pub any: bool,
    /// More could go at once.
    pub more: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Private,
    /// Shared by members that are sent packets, with its group.
    Network(SocketAddr),
    Ring,
}

#[derive(Debug)]
pub(crate) struct Lane {
    pub id: LaneId,
    /// It carries messages. A control lane's packets count as control.
    pub shared: bool,
    pub group: Option<SocketAddr>,
    outlet: Option<Box<ShmWriter>>,
    region: Option<Box<TxRegion>>,
    packer: Packer,
    pub window: RetransmitBuffer,
    /// The publisher is waiting to hear from the members, whatever they have received.
    pub awaiting_ack: bool,
    /// The members are to be asked for a report now, however busy the lane is.
    pub status_requested: bool,
    pub initial_credit: u64,
    seats: Vec<ReceiverState>,
    /// `None` after a change to the seats.
    summary: Option<FlowControlState>,
    pace: Pace,
    /// Under `fastest`, packets below this wait for none of the members here.
    skip_slow: u64,
    pacing: Pacing,
    pulse: HeartbeatTimer,
    probe: Probe,
    /// A member with copies of its own may not have had them all.
    lagging: bool,
    /// The seat whose requests are served next; `None` when there are none.
    repair_turn: Option<usize>,
    batch: u64,
    backlog: u64,
    retained: u64,
}

impl Lane {
    pub fn new(id: LaneId, kind: Kind, header: Header, config: &Config) -> Self {
        let (shared, is_ring) = (kind != Kind::Private, kind == Kind::Ring);
        let in_place = config.data_limit.is_none() && config.min_batch == 0;
        let overhead = if config.keys.is_some() && !is_ring { Keys::DATA_OVERHEAD } else { 0 };
        let packets = |bytes: usize| (bytes / (config.datagram + overhead)) as u64;
        let batch = packets(MAX_DATAGRAM).min(MAX_BATCH as u64);
        let limited =
            config.data_limit.map(|rate| (rate / 8 / BACKLOGS_PER_SECOND).min(BACKLOG as u64));
        let backlog = limited.map_or(BACKLOG, |bytes| bytes as usize).max(config.min_batch);
        Self {
            id,
            shared,
            group: if let Kind::Network(group) = kind { Some(group) } else { None },
            outlet: is_ring
                .then(|| ShmWriter::new(RingSize::within(config.memory), in_place).into()),
            region: (config.repair == Repair::Peers && matches!(kind, Kind::Network(_)))
                .then(|| TxRegion::new(config).into()),
            packer: Packer::new(header, id, config.datagram, !is_ring),
            window: RetransmitBuffer::new(
                if shared { config.initial_sequence.packets } else { 0 },
                overhead,
            ),
            awaiting_ack: false,
            status_requested: false,
            initial_credit: if is_ring { RING_CREDIT } else { initial_credit(config.datagram) },
            seats: Vec::new(),
            summary: None,
            pace: if shared { config.pace } else { Pace::Slowest },
            skip_slow: 0,
            pacing: Pacing::new(config, overhead, shared),
            pulse: HeartbeatTimer::new(config.max_stall, shared),
            probe: Probe::IDLE,
            lagging: false,
            repair_turn: None,
            batch,
            backlog: packets(backlog) + 1,
            retained: packets(RETAINED.min(config.memory / 8)).min(MAX_RETAINED),
        }
    }

    #[inline]
    pub fn is_ring(&self) -> bool {
        self.outlet.is_some()
    }

    pub fn group_in_use(&self) -> Option<SocketAddr> {
        self.group.filter(|_| self.seats.iter().any(|seat| !seat.unicast))
    }

    /// The records that have been written to its ring, and their bytes.
    pub fn written(&self) -> (u64, u64) {
        self.outlet.as_ref().map_or((0, 0), |outlet| outlet.written)
    }

    pub fn is_lagging(&self) -> bool {
        self.lagging
    }

    /// The most buffer space that a message of this length can add.
    pub fn footprint(&self, len: usize) -> usize {
        self.packer.footprint(len)
    }

    pub fn seat(&mut self, seat: ReceiverState) {
        if let (Some(outlet), Route::Link(link)) = (&mut self.outlet, seat.route) {
            let (node, session, first) = (seat.node, seat.session, seat.received);
            outlet.newcomers.push(PendingReader { node, link, session, first });
        }
        self.seats_mut().push(seat);
    }

    pub fn relink(&mut self, node: NodeId, route: Route) {
        self.seats.iter_mut().filter(|seat| seat.node == node).for_each(|seat| seat.relink(route));
        self.lagging = !self.is_ring();
    }

    /// Whether a member would be short of something if the node stopped now. A reader keeps its
    /// ring, and can finish reading it alone.
    pub fn owes(&self, seat: &ReceiverState) -> bool {
        let ring = self.outlet.as_ref().and_then(|outlet| outlet.ring.as_ref());
        let can_finish =
            ring.is_some_and(|ring| self.is_drained() && seat.received >= ring.oldest());
        seat.lacks(self.content_end()) && !can_finish
    }

    pub fn seats(&self) -> &[ReceiverState] {
        &self.seats
    }

    pub fn seats_mut(&mut self) -> &mut Vec<ReceiverState> {
        self.summary = None;
        &mut self.seats
    }

    pub fn backlog(&self) -> Backlog {
        match self.window.unsent() {
            unsent if unsent >= self.backlog => Backlog::Full,
            unsent if unsent >= self.batch => Backlog::Batch,
            _ if self.window.is_dated() || self.has_open_record() => Backlog::Light,
            _ => Backlog::Begun,
        }
    }

    /// One past the last packet that has any content yet.
    pub fn content_end(&self) -> u64 {
        self.window.end() + u64::from(!self.packer.is_empty() || self.has_open_record())
    }

    #[inline]
    fn has_open_record(&self) -> bool {
        self.outlet.as_ref().is_some_and(|outlet| outlet.is_open())
    }

    pub fn is_drained(&self) -> bool {
        self.window.sent == self.content_end()
    }

    /// The seat that a member means when it has completed `barrier`.
    fn seat_index(&self, node: NodeId, barrier: BarrierId) -> Option<usize> {
        self.seats.iter().position(|seat| {
            seat.node == node
                && seat.since <= barrier
                && seat.departure.is_none_or(|d| barrier < d.barrier)
        })
    }

    /// Returns the seat as it was before, if the report is about one.
    pub fn on_status(&mut self, node: NodeId, status: &Status) -> Option<ReceiverFlags> {
        let sent = self.window.sent;
        let index = self.seat_index(node, status.barrier).filter(|_| status.received <= sent)?;
        let seat = &mut self.seats_mut()[index];
        let before =
            ReceiverFlags { binding: seat.is_binding(), deaf: seat.listens.then_some(seat.deaf) };
        if status.multicast_suspect && seat.listens {
            self.probe.on_doubt();
        }
        self.seats[index].update(status, sent);
        Some(before)
    }

    #[inline]
    fn summary(&mut self) -> FlowControlState {
        *self.summary.get_or_insert_with(|| {
            let mut summary = FlowControlState::of(&self.seats, self.pace);
            // A member that skips ahead becomes the best. The last best must still be in reach.
            if self.pace == Pace::Fastest && self.outlet.is_none() {
                let reach = summary.promised.saturating_add(self.retained.div_ceil(2));
                summary.credit = summary.credit.min(reach);
            }
            summary.skip_slow(self.skip_slow)
        })
    }

    /// Frees the packets that nobody needs, and all but `retained` of those that only members
    /// who do not set the pace need.
    fn trim(&mut self, retained: u64, pool: &mut Pool) {
        let (summary, sent) = (self.summary(), self.window.sent);
        let floor = summary.stable.max(summary.promised.min(sent.saturating_sub(retained)));
        // A ring is its own store.
        self.window.drop_below(if self.is_ring() { sent } else { floor.min(sent) }, pool);
    }

    /// Frees half of what the pace does not promise, to make room for new messages. Returns
    /// whether there was any.
    pub fn evict_oldest(&mut self, pool: &mut Pool) -> bool {
        let low = self.window.low();
        self.trim((self.window.sent - low) / 2, pool);
        self.window.low() > low
    }

    pub fn discard(mut self, pool: &mut Pool) {
        self.packer.seal(&mut self.window);
        self.window.drop_below(u64::MAX, pool);
    }

    pub fn deadline(&self) -> Time {
        self.pulse
            .due()
            .min(self.pacing.batch_due)
            .min(self.probe.due())
            .min(self.ack_request_due())
    }

    fn is_waiting(&self) -> bool {
        self.awaiting_ack || self.pacing.held_by.is_some()
    }

    #[inline]
    pub fn send_heartbeat(&mut self, now: Time, tx: &mut TxContext<'_>) {
        // Records are written between turns, so nothing else starts a ring's heartbeats.
        if self.awaiting_ack || (self.is_ring() && self.summary().stable < self.window.sent) {
            self.pulse.keep_running(now);
        }
        if now >= self.pulse.due() || self.status_requested {
            self.beat_everywhere(now, tx);
        }
        if now >= self.probe.due() {
            self.send_probes(now, tx);
        }
        if self.group.is_some() && self.pulse.due() != Time::NEVER {
            self.probe.arm(now, self.pulse.ceiling(), self.window.sent);
        }
    }

    fn beat_everywhere(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let (summary, sent, waiting) = (self.summary(), self.window.sent, self.is_waiting());
        let status_requested = std::mem::take(&mut self.status_requested);
        if !waiting && summary.stable >= sent {
            return self.pulse.stop();
        }
        let reply = self.pulse.beat(now, waiting) || status_requested;
        // A region is asked by a call, so that its members do not all answer.
        let by_call = reply && self.live_region().is_some();
        self.region.iter_mut().for_each(|region| region.is_urgent |= by_call);
        if let Some(group) = self.group.filter(|_| summary.multicast_members > 0) {
            self.beat(Route::Group(group), sent, reply && !by_call, tx);
        }
        for index in (0..self.seats.len()).filter(|&index| self.is_direct(index)) {
            let seat = &self.seats[index];
            self.beat(seat.route, if self.is_ring() { sent } else { seat.sent }, reply, tx);
        }
        // A deaf member with no copies of its own asks for what each heartbeat reveals.
        for seat in self.seats.iter().filter(|seat| seat.deaf && !seat.unicast) {
            self.beat(seat.route, sent, reply, tx);
        }
    }

    fn beat(&self, route: Route, sent: u64, reply: bool, tx: &mut TxContext<'_>) {
        let members = self.seats.iter().filter(|seat| !seat.unicast).count();
        let members = members.try_into().unwrap_or(u16::MAX);
        tx.send(route, &Packet::Heartbeat(Heartbeat { lane: self.id, sent, members, reply }));
        tx.telemetry.counters.heartbeats_sent += 1;
    }

    /// Makes the next heartbeat come soon.
    pub fn hurry(&mut self, now: Time) {
        self.pulse.restart(now);
    }
}

/// Returns the packets and the bytes that the socket took.
#[inline]
fn send_range(
    window: &RetransmitBuffer,
    range: Range<u64>,
    route: Route,
    tx: &mut TxContext<'_>,
) -> (u64, u64) {
    let mut send = |packets: &[&[u8]]| {
        let sent = &packets[..tx.io.send(route, packets)];
        (sent.len() as u64, sent.iter().map(|packet| packet.len() as u64 + window.overhead).sum())
    };
    match (range.end - range.start) as usize {
        0 => (0, 0),
        1 => send(&[&window[range.start].bytes]),
        count => {
            let mut packets: [&[u8]; MAX_BATCH] = [&[]; MAX_BATCH];
            for (slot, number) in packets.iter_mut().zip(range) {
                *slot = &window[number].bytes;
            }
            send(&packets[..count])
        }
    }
}
