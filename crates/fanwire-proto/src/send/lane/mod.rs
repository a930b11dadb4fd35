//! The sending end of a lane: one numbered packet stream to one set of members.

mod data;
mod repairs;

use std::net::SocketAddr;
use std::ops::Range;

use self::data::Pacing;
use super::packer::{Packer, Store};
use super::pulse::Pulse;
use super::seats::{Seat, Summary, initial_credit};
use super::window::Window;
use crate::config::{Config, Pace};
use crate::ids::{CutId, LaneId, NodeId};
use crate::io::{Out, Route};
use crate::limits::{MAX_DATAGRAM, MAX_RETAINED};
use crate::pool::Pool;
use crate::time::Time;
use crate::wire::{Frame, Header, Heartbeat, Packet, Status};

/// The most packets in one segmented send on any kernel that has them.
const MAX_BATCH: usize = 64;

/// Unsent bytes beyond which publishers are told to wait.
const BACKLOG: usize = 384 << 10;

/// Under a data limit, the backlog is also no more than this share of a second.
const BACKLOGS_PER_SECOND: u64 = 100;

/// Bytes kept for members that do not set the pace.
const RETAINED: usize = 16 << 20;

/// How much of a lane is waiting to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backlog {
    Light,
    /// As light, but new since the last turn: if the node is not run, it should be told the time.
    Begun,
    /// A whole batch: the node should be run even if more follows.
    Batch,
    /// No more is accepted until some has left.
    Full,
}

/// What one turn of sending came to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sent {
    pub any: bool,
    /// More could go at once.
    pub more: bool,
}

#[derive(Debug)]
pub(super) struct Lane {
    pub id: LaneId,
    /// `None` for a private lane, whose packets count as control.
    pub group: Option<SocketAddr>,
    pub packer: Packer,
    pub window: Window,
    /// The publisher is waiting to hear from the members, whatever they have received.
    pub inquiring: bool,
    pub initial_credit: u64,
    seats: Vec<Seat>,
    /// `None` after a change to the seats.
    summary: Option<Summary>,
    pace: Pace,
    pacing: Pacing,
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
        let limited =
            config.data_limit.map(|rate| (rate / 8 / BACKLOGS_PER_SECOND).min(BACKLOG as u64));
        let backlog = limited.map_or(BACKLOG, |bytes| bytes as usize).max(config.min_batch);
        Self {
            id,
            group,
            packer: Packer::new(header, id, config.datagram),
            window: Window::default(),
            inquiring: false,
            initial_credit: initial_credit(config.datagram),
            seats: Vec::new(),
            summary: None,
            pace: if group.is_some() { config.pace } else { Pace::Slowest },
            pacing: Pacing::new(config, group.is_some()),
            pulse: Pulse::new(config.max_stall, group.is_some()),
            repair_turn: None,
            batch,
            backlog: packets(backlog) + 1,
            retained: packets(RETAINED.min(config.memory / 8)).min(MAX_RETAINED),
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
            _ if self.window.is_dated() => Backlog::Light,
            _ => Backlog::Begun,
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
        self.flush_now();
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
        self.pulse.due().min(self.pacing.batch_due)
    }

    fn routes(&self, summary: Summary) -> impl Iterator<Item = Route> {
        let group = self.group.filter(|_| summary.multicast_members > 0).map(Route::Group);
        let seats = if summary.any_unicast { &self.seats[..] } else { &[] };
        // A member may be back on the lane before it has confirmed that it left.
        let is_back = |old: &Seat| seats.iter().any(|s| s.node == old.node && s.since > old.since);
        let unicast =
            seats.iter().filter(move |s| s.unicast && !(s.departure.is_some() && is_back(s)));
        group.into_iter().chain(unicast.map(|seat| Route::Unicast(seat.address)))
    }

    pub fn send_heartbeat(&mut self, now: Time, out: &mut Out<'_>) {
        if self.inquiring {
            self.pulse.keep_running(now);
        }
        if now < self.pulse.due() {
            return;
        }
        let (summary, sent) = (self.summary(), self.window.sent);
        let waiting = self.inquiring || self.pacing.held_by.is_some();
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
