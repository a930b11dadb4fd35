//! A lane that carries topics, as routing and the publish path see it.

use std::net::SocketAddr;

use super::lane_core::LaneCore;
use super::network_lane::NetworkLane;
use super::pacer::{Backlog, Flush};
use super::packer::Packer;
use super::receiver::{ReceiverFlags, ReceiverState};
use super::receivers::Receivers;
use super::record_writer::RecordWriter;
use super::ring_lane::RingLane;
use super::route::ReceiverRoute;
use super::traffic::SendOutcome;
use crate::base::ids::{BarrierId, NodeId, SessionId, TopicId};
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::transport::TxContext;
use crate::transport::ring::RING_CREDIT;
use crate::wire::{Frame, Status};

/// A topic has a lane of each kind on which it has subscribers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LaneKind {
    Network,
    Ring,
}

#[derive(Debug)]
pub(crate) enum DataLane {
    Network(NetworkLane),
    Ring(RingLane),
}

impl DataLane {
    #[inline]
    pub fn kind(&self) -> LaneKind {
        match self {
            Self::Network(_) => LaneKind::Network,
            Self::Ring(_) => LaneKind::Ring,
        }
    }

    /// A ring's open record is not in the core. To count it, use the methods of this type.
    #[inline]
    pub fn core(&self) -> &LaneCore {
        match self {
            Self::Network(lane) => &lane.socket.core,
            Self::Ring(lane) => &lane.core,
        }
    }

    #[inline]
    pub fn core_mut(&mut self) -> &mut LaneCore {
        match self {
            Self::Network(lane) => &mut lane.socket.core,
            Self::Ring(lane) => &mut lane.core,
        }
    }

    pub fn receivers(&self) -> &Receivers {
        &self.core().receivers
    }

    #[inline]
    pub fn as_network(&self) -> Option<&NetworkLane> {
        if let Self::Network(lane) = self { Some(lane) } else { None }
    }

    #[inline]
    pub fn as_network_mut(&mut self) -> Option<&mut NetworkLane> {
        if let Self::Network(lane) = self { Some(lane) } else { None }
    }

    /// The lane's group, if that serves any receiver.
    pub fn group_in_use(&self) -> Option<SocketAddr> {
        self.as_network()?.socket.group_in_use()
    }

    /// The ring's writer, if it has a record open.
    #[inline]
    fn open_record(&self) -> Option<&RecordWriter> {
        let Self::Ring(lane) = self else { return None };
        lane.writer.records.as_ref().filter(|records| records.has_open_record())
    }

    /// The core, with any open record committed, so that what is added next comes after it.
    #[inline]
    fn committed_core(&mut self) -> &mut LaneCore {
        if let Self::Ring(lane) = self {
            lane.commit();
        }
        self.core_mut()
    }

    /// Adds a message to the open run, if it continues the run and fits.
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        match self {
            Self::Network(lane) => lane.socket.core.extend_run(topic, seq, data),
            Self::Ring(lane) => lane.extend_run(topic, seq, data),
        }
    }

    /// Adds a message that does not extend the open run.
    pub fn append(&mut self, topic: TopicId, seq: u64, data: &[u8], pool: &mut Pool) {
        match self {
            Self::Network(lane) => lane.socket.core.append(topic, seq, data, pool),
            Self::Ring(lane) => lane.append(topic, seq, data, pool),
        }
    }

    /// Adds a message of zeros, to be overwritten. Returns false if it would need fragments.
    pub fn reserve(&mut self, topic: TopicId, seq: u64, len: usize, pool: &mut Pool) -> bool {
        match self {
            Self::Network(lane) => lane.socket.core.reserve(topic, seq, len, pool),
            Self::Ring(lane) => lane.reserve(topic, seq, len, pool),
        }
    }

    /// The message that `reserve` added.
    pub fn reserved(&self, len: usize) -> &[u8] {
        match self.open_record() {
            Some(writer) => writer.last_message(len),
            None => self.core().packer.last_message(len),
        }
    }

    pub fn reserved_mut(&mut self, len: usize) -> &mut [u8] {
        match self.holder_of_last_message() {
            Ok(records) => records.last_message_mut(len),
            Err(packer) => packer.last_message_mut(len),
        }
    }

    /// Takes back the message that `reserve` added.
    pub fn retract(&mut self, len: usize) {
        match self.holder_of_last_message() {
            Ok(records) => records.retract(len),
            Err(packer) => packer.retract(len),
        }
    }

    fn holder_of_last_message(&mut self) -> Result<&mut RecordWriter, &mut Packer> {
        match self {
            Self::Network(lane) => Err(&mut lane.socket.core.packer),
            Self::Ring(RingLane { writer, core, .. }) => {
                writer.records.as_mut().filter(|it| it.has_open_record()).ok_or(&mut core.packer)
            }
        }
    }

    /// Adds a frame that is to leave at once, and returns the number of its packet.
    pub fn push_frame(&mut self, frame: Frame<'_>, pool: &mut Pool) -> u64 {
        self.committed_core().push_frame(frame, pool)
    }

    /// Ends the open packet, so that what is added next has a higher packet number.
    pub fn close_packet(&mut self) {
        let core = self.committed_core();
        core.packer.close_packet(&mut core.buffer);
    }

    /// Lets what is waiting leave, once its batch is large or old enough.
    #[inline]
    pub fn flush(&mut self) {
        self.committed_core().pacer.flush(Flush::WhenDue);
    }

    pub fn flush_now(&mut self) {
        self.committed_core().flush_now();
    }

    pub fn backlog(&self) -> Backlog {
        match self.core().backlog() {
            _ if matches!(self, Self::Ring(lane) if lane.writer.are_buffers_full()) => {
                Backlog::Full
            }
            // A record's wait is not measured, so the lane need not be told the time.
            Backlog::Begun if self.open_record().is_some() => Backlog::Light,
            backlog => backlog,
        }
    }

    /// Whether a publisher that can wait should not add a message of this length.
    pub fn is_full_for(&mut self, len: usize) -> bool {
        match self {
            Self::Network(lane) => lane.socket.core.backlog() == Backlog::Full,
            Self::Ring(lane) => lane.is_full_for(len),
        }
    }

    /// Whether a feed's next message would leave in the next send. If not, the node will be run
    /// when it would.
    pub fn admits_feed(&mut self, now: Time, limiter: &mut Limiter) -> bool {
        match self {
            _ if self.core().set_aside.is_full() => false,
            Self::Network(lane) => lane.admits_feed(now, limiter),
            Self::Ring(lane) => lane.admits_feed(now, limiter),
        }
    }

    /// One past the last packet or record that has any content.
    pub fn content_end(&self) -> u64 {
        self.core().content_end() + u64::from(self.open_record().is_some())
    }

    /// Whether everything has been sent once.
    pub fn is_drained(&self) -> bool {
        self.core().buffer.sent() == self.content_end()
    }

    /// Whether a duty cycle would find nothing new to do.
    #[inline]
    pub fn is_idle(&self) -> bool {
        match self {
            Self::Network(lane) => lane.socket.core.is_drained(),
            Self::Ring(lane) => lane.is_idle(),
        }
    }

    /// Whether a receiver would miss something if the node stopped now.
    pub fn owes(&self, receiver: &ReceiverState) -> bool {
        receiver.lacks(self.content_end())
            && !matches!(self, Self::Ring(lane) if lane.can_finish_alone(receiver))
    }

    /// Adds a receiver at a barrier. It is owed everything that is written from now on.
    pub fn add_receiver(
        &mut self,
        node: NodeId,
        session: SessionId,
        route: ReceiverRoute,
        barrier: BarrierId,
    ) -> &mut ReceiverState {
        let credit = self.as_network().map_or(RING_CREDIT, |lane| lane.initial_credit);
        self.close_packet();
        let first = self.core().buffer.end();
        let receiver = ReceiverState::new(node, session, route, barrier, first..first + credit);
        if let Self::Ring(lane) = self {
            lane.add_reader(&receiver);
        }
        self.core_mut().receivers.add(receiver)
    }

    /// `None` if the Status was ignored.
    pub fn on_status(&mut self, node: NodeId, status: &Status) -> Option<ReceiverFlags> {
        match self {
            Self::Network(lane) => lane.on_status(node, status),
            Self::Ring(lane) => lane.core.on_status(node, status),
        }
    }

    /// Sends one batch of new packets, and the heartbeats that are due.
    #[inline]
    pub fn send(
        &mut self,
        now: Time,
        limiter: &mut Limiter,
        pool: &mut Pool,
        tx: &mut TxContext<'_>,
    ) -> SendOutcome {
        match self {
            Self::Network(lane) => {
                let outcome = lane.socket.send_data(now, limiter, pool, tx);
                lane.send_heartbeats(now, tx);
                outcome
            }
            Self::Ring(lane) => {
                let outcome = lane.send_data(now, limiter, pool, tx);
                lane.send_heartbeats(now, tx);
                outcome
            }
        }
    }

    pub fn deadline(&self) -> Time {
        match self {
            Self::Network(lane) => lane.deadline(),
            Self::Ring(lane) => lane.core.deadline(),
        }
    }

    /// Under `fastest`: whether the lane's best receiver has room for more, and was not merely
    /// skipped.
    pub fn keeps_up(&mut self) -> bool {
        let core = self.core_mut();
        core.receivers.flow().limiting_receiver.is_some()
            && !core.is_back_pressured()
            && core.receivers.any_caught_up()
    }

    /// Under `fastest`: lets what waits for credit go, since a faster receiver is on another lane.
    /// Returns whether anything was waiting.
    pub fn skip_slow(&mut self) -> bool {
        let (end, core) = (self.content_end(), self.core_mut());
        core.is_back_pressured() && core.receivers.skip_slow(end)
    }
}
