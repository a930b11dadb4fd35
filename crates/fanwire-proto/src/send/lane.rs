//! The sending end of a lane: one numbered packet stream to one set of members.

use std::net::SocketAddr;
use std::ops::Range;

use super::packer::{Packer, Store};
use super::pulse::Pulse;
use super::repair::Remedy;
use super::seats::{Seat, Summary, initial_credit};
use super::window::Window;
use crate::config::{Config, Pace};
use crate::ids::{CutId, LaneId, NodeId};
use crate::io::{Out, Route};
use crate::limits::MAX_DATAGRAM;
use crate::pool::Pool;
use crate::time::Time;
use crate::wire::{Frame, Header, Heartbeat, Nak, Packet, Status};

/// The most packets in one segmented send on any kernel that has them.
const MAX_BATCH: usize = 64;

/// Unsent bytes beyond which publishers are told to wait.
const BACKLOG: usize = 384 << 10;

/// Bytes kept for members that do not set the pace.
const RETAINED: usize = 16 << 20;

/// How much of a lane is waiting to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    Light,
    /// A whole batch: the node should be run even if more follows.
    Batch,
    /// No more is accepted until some has left.
    Full,
}

/// A member asked for a packet that is no longer held.
#[derive(Debug)]
pub(super) struct Overrun;

#[derive(Debug)]
pub(super) struct Lane {
    pub id: LaneId,
    /// `None` for a private lane, whose packets count as control.
    pub group: Option<SocketAddr>,
    pub packer: Packer,
    pub window: Window,
    /// The open packet may leave as it is.
    pub flush: bool,
    /// The publisher is waiting to hear from the members, whatever they have received.
    pub inquiring: bool,
    pub initial_credit: u64,
    seats: Vec<Seat>,
    /// `None` after a change to the seats.
    summary: Option<Summary>,
    pace: Pace,
    pulse: Pulse,
    /// The seat whose requests are served next; `None` when there are none.
    repair_turn: Option<usize>,
    batch: u64,
    backlog: u64,
    retained: u64,
}

impl Lane {
    pub fn new(id: LaneId, group: Option<SocketAddr>, header: Header, config: &Config) -> Self {
        let packets = |bytes: usize| (bytes / config.datagram) as u64;
        let batch = packets(MAX_DATAGRAM).min(MAX_BATCH as u64);
        Self {
            id,
            group,
            packer: Packer::new(header, id, config.datagram),
            window: Window::default(),
            flush: false,
            inquiring: false,
            initial_credit: initial_credit(config.datagram),
            seats: Vec::new(),
            summary: None,
            pace: if group.is_some() { config.pace } else { Pace::Slowest },
            pulse: Pulse::new(config.max_stall),
            repair_turn: None,
            batch,
            backlog: packets(BACKLOG),
            retained: packets(RETAINED.min(config.memory / 8)),
        }
    }

    pub fn seats(&self) -> &[Seat] {
        &self.seats
    }

    pub fn seats_mut(&mut self) -> &mut Vec<Seat> {
        self.summary = None;
        &mut self.seats
    }

    pub fn backlog(&self) -> Backlog {
        match self.window.unsent() {
            unsent if unsent >= self.backlog => Backlog::Full,
            unsent if unsent >= self.batch => Backlog::Batch,
            _ => Backlog::Light,
        }
    }

    /// One past the last packet that has any content yet.
    pub fn content_end(&self) -> u64 {
        self.window.end() + u64::from(!self.packer.is_empty())
    }

    pub fn is_drained(&self) -> bool {
        self.window.sent == self.content_end()
    }

    /// Adds a frame to leave at once, and returns the number of its packet.
    pub fn push_frame(&mut self, frame: Frame<'_>, pool: &mut Pool) -> u64 {
        let mut encoded = Vec::new();
        frame.encode(&mut encoded);
        self.packer.push_frame(&encoded, &mut Store { window: &mut self.window, pool });
        self.flush = true;
        self.window.end()
    }

    /// The seat that a member means when it has completed `cut`.
    fn seat_index(&self, node: NodeId, cut: CutId) -> Option<usize> {
        self.seats.iter().position(|seat| {
            seat.node == node && seat.since <= cut && seat.departure.is_none_or(|d| cut < d.cut)
        })
    }

    pub fn on_status(&mut self, node: NodeId, status: &Status) {
        if status.received <= self.window.sent
            && let Some(index) = self.seat_index(node, status.cut)
        {
            self.seats_mut()[index].update(status);
        }
    }

    pub fn on_nak(&mut self, now: Time, node: NodeId, nak: &Nak<'_>) -> Result<(), Overrun> {
        let Some(index) = self.seat_index(node, nak.cut) else { return Ok(()) };
        let seat = &mut self.seats[index];
        seat.requests.note_nak(now, nak.round_trip);
        let asker = (!seat.unicast).then_some(node);
        // Ranges ascend, which also bounds the work that one request can cause.
        let mut floor = seat.received;
        for range in nak.ranges.iter() {
            let range = range.start.max(floor)..range.end.min(self.window.sent).min(seat.end());
            if range.is_empty() {
                continue;
            }
            if range.start < self.window.low() {
                return Err(Overrun);
            }
            floor = range.end;
            seat.requests.add(range, asker, &mut self.window);
            self.repair_turn.get_or_insert(index);
        }
        Ok(())
    }

    #[inline]
    fn summary(&mut self) -> Summary {
        *self.summary.get_or_insert_with(|| Summary::of(&self.seats, self.pace))
    }

    /// Frees the packets that nobody needs, and all but `retained` of those that only members
    /// who do not set the pace need.
    fn trim(&mut self, retained: u64, pool: &mut Pool) {
        let (summary, sent) = (self.summary(), self.window.sent);
        let floor = summary.stable.max(summary.promised.min(sent.saturating_sub(retained)));
        self.window.drop_below(floor.min(sent), pool);
    }

    /// Frees half of what the pace does not promise, to make room for new messages. Returns
    /// whether there was any.
    pub fn squeeze(&mut self, pool: &mut Pool) -> bool {
        let low = self.window.low();
        self.trim((self.window.sent - low) / 2, pool);
        self.window.low() > low
    }

    pub fn discard(mut self, pool: &mut Pool) {
        self.packer.seal(&mut self.window);
        self.window.drop_below(u64::MAX, pool);
    }

    pub fn deadline(&self) -> Time {
        self.pulse.due()
    }

    /// Sends one batch of repairs, fairly among the members. Returns whether more could go now.
    pub fn send_repairs(&mut self, now: Time, out: &mut Out<'_>) -> bool {
        let Some(mut turn) = self.repair_turn else { return false };
        let (mut allowance, mut idle_seats) = (self.batch, 0);
        while idle_seats < self.seats.len() {
            turn %= self.seats.len();
            let seat = &mut self.seats[turn];
            turn += 1;
            let floor = seat.received.max(self.window.low());
            let Some((range, remedy)) =
                seat.requests.next(floor, allowance, seat.unicast, &self.window)
            else {
                idle_seats += 1;
                continue;
            };
            idle_seats = 0;
            let route = match (remedy, self.group) {
                (Remedy::AlreadySent, _) => {
                    seat.requests.served(now, range, remedy, &mut self.window);
                    continue;
                }
                (Remedy::Multicast, Some(group)) => Route::Group(group),
                _ => Route::Unicast(seat.address),
            };
            let (count, bytes) = send_range(&self.window, range.clone(), route, out);
            seat.requests.served(now, range.start..range.start + count, remedy, &mut self.window);
            count_repairs(self.group, route, count, bytes, out);
            allowance -= count;
            if allowance == 0 || range.start + count < range.end {
                self.repair_turn = Some(turn);
                return allowance == 0;
            }
        }
        self.repair_turn = None;
        false
    }

    /// Sends one batch of new packets. Returns whether more could go now.
    #[inline]
    pub fn send_data(&mut self, now: Time, pool: &mut Pool, out: &mut Out<'_>) -> bool {
        let summary = self.summary();
        let sent = self.window.sent;
        let reach = summary.credit.min(sent + self.batch);
        // The open packet stays open until it can really leave, so a backlog packs tightly.
        if self.flush && self.window.end() < reach {
            self.packer.seal(&mut self.window);
        }
        let end = self.window.end().min(reach);
        let mut more = false;
        if end > sent && (self.flush || end == reach) {
            self.window.sent += self.fan_out(sent..end, summary, out);
            more = self.window.sent == end && end < summary.credit.min(self.content_end());
            self.pulse.restart(now);
        }
        if self.is_drained() {
            self.flush = false;
        } else if self.window.sent >= summary.credit {
            self.pulse.keep_running(now);
        }
        self.trim(self.retained, pool);
        more
    }

    fn routes(&self, summary: Summary) -> impl Iterator<Item = Route> {
        let group = self.group.filter(|_| summary.multicast_members > 0).map(Route::Group);
        let seats = if summary.any_unicast { &self.seats[..] } else { &[] };
        let unicast = seats.iter().filter(|seat| seat.unicast);
        group.into_iter().chain(unicast.map(|seat| Route::Unicast(seat.address)))
    }

    /// The first route decides how many packets count as sent; what a later one misses is
    /// repaired like any loss.
    fn fan_out(&self, mut range: Range<u64>, summary: Summary, out: &mut Out<'_>) -> u64 {
        for (index, route) in self.routes(summary).enumerate() {
            let (count, bytes) = send_range(&self.window, range.clone(), route, out);
            if index == 0 {
                range.end = range.start + count;
            }
            let counters = &mut out.log.counters;
            if self.group.is_some() {
                counters.data_packets_sent += count;
                counters.data_bytes_sent += bytes;
            } else {
                counters.control_packets_sent += count;
            }
        }
        range.end - range.start
    }

    pub fn send_heartbeat(&mut self, now: Time, out: &mut Out<'_>) {
        if self.inquiring {
            self.pulse.keep_running(now);
        }
        if now < self.pulse.due() {
            return;
        }
        let (summary, sent) = (self.summary(), self.window.sent);
        let waiting = self.inquiring || (sent >= summary.credit && !self.is_drained());
        if !waiting && summary.stable >= sent {
            return self.pulse.stop();
        }
        let reply = self.pulse.beat(now, waiting);
        let heartbeat =
            Heartbeat { lane: self.id, sent, members: summary.multicast_members, reply };
        for route in self.routes(summary) {
            out.send(route, &Packet::Heartbeat(heartbeat));
            out.log.counters.heartbeats_sent += 1;
        }
    }

    /// Makes the next heartbeat come soon.
    pub fn hurry(&mut self, now: Time) {
        self.pulse.restart(now);
    }
}

/// Returns the packets and the bytes that the socket took.
#[inline]
fn send_range(window: &Window, range: Range<u64>, route: Route, out: &mut Out<'_>) -> (u64, u64) {
    let mut send = |packets: &[&[u8]]| {
        let sent = &packets[..out.wire.send(route, packets)];
        (sent.len() as u64, sent.iter().map(|packet| packet.len() as u64).sum())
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

fn count_repairs(group: Option<SocketAddr>, route: Route, count: u64, bytes: u64, out: &mut Out) {
    let counters = &mut out.log.counters;
    if group.is_none() {
        counters.control_packets_sent += count;
        return;
    }
    counters.repair_packets_sent += count;
    counters.repair_bytes_sent += bytes;
    if matches!(route, Route::Group(_)) {
        counters.multicast_repair_packets_sent += count;
    }
}
