//! One subscription's history from one publisher: it asks page by page, and reads the lane.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::config::Transport;
use crate::base::ids::{LaneId, SubscriptionId};
use crate::base::rng::Rng;
use crate::base::time::{Backoff, Time};
use crate::delivery::Streams;
use crate::delivery::messages::Messages;
use crate::lane::rx::reassembly::{AssemblyResult, FragmentAssembler};
use crate::lane::rx::receive_window::ReceiveWindow;
use crate::lane::rx::status::StatusHeader;
use crate::lane::rx::{LaneReceiver, PathState, ReadResult};
use crate::session::subscriber::Context;
use crate::transport::TransportKind;
use crate::transport::{TxContext, Via};
use crate::wire::{Data, Fetch, Frame, Heartbeat, List, ListWriter, Packet, Span};

/// Room for the spans of a page in the smallest packet.
const PAGE_ROOM: usize = 440;

/// The longest wait between two copies of a request.
const REQUEST_CEILING: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Replay {
    lane: LaneReceiver,
    /// A copy, as its repairs wait for a budget and must not lengthen the live lanes' timers.
    path: PathState,
    pages: Pages,
}

/// What is asked for, and the reader of the answers.
#[derive(Debug)]
struct Pages {
    subscription: SubscriptionId,
    via: Transport,
    reassembly: FragmentAssembler,
    /// What is still to be asked for.
    spans: VecDeque<Span>,
    /// The current page: its number, 0 before the first, and its spans in their wire form.
    /// Without any, it says that the replay is done.
    number: u64,
    page: Vec<u8>,
    /// Runs until the page is answered.
    request: Backoff,
    retry: Duration,
    cancelled: bool,
}

impl Pages {
    fn turn(&mut self) {
        let mut list = ListWriter::new(&mut self.page, PAGE_ROOM);
        while self.spans.front().is_some_and(|span| list.push(span)) {
            self.spans.pop_front();
        }
        self.number += 1;
        self.request = Backoff::starting_now(self.retry);
    }

    /// A stream may give its history up, and what nobody awaits would only waste the budget.
    fn is_awaited(&self, streams: &Streams) -> bool {
        let is_awaited = |span: &Span| streams.awaits_history(self.subscription, span.topic);
        self.spans.iter().rev().any(is_awaited)
            || List::<Span>::from_encoded(&self.page).iter().any(|span| is_awaited(&span))
    }

    fn read(&mut self, frame: Frame<'_>, streams: &mut Streams, cx: &mut Context) -> ReadResult {
        let (subscription, via) = (self.subscription, self.via);
        let messages = match frame {
            Frame::Run(run) => Messages::Run(run),
            Frame::Fragment(part) => {
                match self.reassembly.add(cx.now, &part, cx.pool, &cx.budgets.all) {
                    // The next message, or the end of the page, reports a lost one.
                    AssemblyResult::NotYet | AssemblyResult::Lost => return ReadResult::Taken,
                    AssemblyResult::Wait => return ReadResult::Wait,
                    AssemblyResult::Whole(data) => {
                        Messages::One { topic: part.topic, seq: part.seq, data }
                    }
                }
            }
            Frame::Served => {
                for span in List::<Span>::from_encoded(&self.page).iter() {
                    streams.conclude_history(subscription, span, cx);
                }
                self.reassembly.finish(cx.pool);
                self.turn();
                return ReadResult::Taken;
            }
            _ => return ReadResult::Taken,
        };
        let reading = streams.deliver_history(subscription, messages, via, cx);
        if reading == ReadResult::Taken {
            self.reassembly.finish(cx.pool);
        }
        reading
    }
}

impl Replay {
    pub fn new(id: LaneId, subscription: SubscriptionId, path: &PathState) -> Self {
        let pages = Pages {
            subscription,
            via: if path.kind == TransportKind::Tcp { Transport::Tcp } else { Transport::Unicast },
            reassembly: FragmentAssembler::default(),
            spans: VecDeque::new(),
            number: 0,
            page: Vec::new(),
            request: Backoff::STOPPED,
            retry: path.round_trip.retry_after(1),
            cancelled: false,
        };
        Self { lane: LaneReceiver::private(id, path), path: *path, pages }
    }

    pub fn add(&mut self, spans: impl Iterator<Item = Span>) {
        self.pages.spans.extend(spans);
    }

    pub fn has_begun(&self) -> bool {
        self.pages.number > 0
    }

    pub fn begin(&mut self) {
        self.pages.turn();
    }

    pub fn is_asking(&self) -> bool {
        self.pages.request.is_running()
    }

    fn is_done(&self) -> bool {
        self.has_begun() && self.pages.page.is_empty()
    }

    /// It has read all that it asked for, and asked for all that it wanted.
    pub fn is_complete(&self) -> bool {
        self.is_done() && !self.pages.cancelled
    }

    /// It has a frame that the queue, or memory, has no room for.
    pub fn is_blocked(&self) -> bool {
        self.lane.held && !self.is_done()
    }

    pub fn on_data(&mut self, data: &Data<'_>, via: Via, streams: &mut Streams, cx: &mut Context) {
        cx.telemetry.counters.data_packets_received += 1;
        if self.is_done() || !self.lane.admit(data, via, &mut self.path, cx) {
            return;
        }
        // A page is asked for only when the one before has been read, so this answers it.
        self.pages.request = Backoff::STOPPED;
        self.lane
            .read_or_store(data, &self.path, cx, |frame, cx| self.pages.read(frame, streams, cx));
        self.read_stored(streams, cx);
    }

    pub fn on_heartbeat(&mut self, beat: &Heartbeat, cx: &mut Context) {
        self.lane.on_heartbeat(cx.now, beat, &self.path, cx.rng);
    }

    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut Context) {
        while !self.is_done() {
            self.lane.read_stored(cx, |frame, cx| self.pages.read(frame, streams, cx));
            if !self.lane.step_over_given_up(cx.pool) {
                break;
            }
            self.pages.reassembly.finish(cx.pool);
        }
        // A subscription that has gone wants none, nor does one whose node is closing.
        let is_wanted = cx.subscriptions.options(self.pages.subscription).history > 0;
        let is_wanted = is_wanted && self.pages.is_awaited(streams);
        if !is_wanted && !self.is_done() {
            self.pages.cancelled = true;
            self.pages.spans.clear();
            self.pages.turn();
        }
    }

    /// The publisher is gone, so nothing is waited for any more.
    pub fn draining(&mut self, cx: &mut Context) {
        self.lane.give_up(u64::MAX, cx);
    }

    pub fn urge_report(&mut self) {
        self.lane.status_timer.send_now();
    }

    pub fn send(
        &mut self,
        now: Time,
        reply: &StatusHeader,
        room: ReceiveWindow,
        scratch: (&mut Vec<u8>, &mut Rng),
        tx: &mut TxContext,
    ) {
        let done = self.is_done();
        if self.has_begun() && !done {
            let reply = &StatusHeader { round_trip: self.path.round_trip, ..*reply };
            self.lane.room = room;
            self.lane.send_nak(now, reply, scratch, tx);
            self.lane.send_status(now, reply, |status| status, tx);
        }
        if self.pages.request.fire(now, REQUEST_CEILING) {
            let fetch = Fetch {
                publisher: reply.publisher,
                session: reply.session,
                lane: self.lane.id,
                page: self.pages.number,
                last: self.pages.spans.is_empty(),
                done,
                spans: List::from_encoded(&self.pages.page),
            };
            tx.send(reply.route, &Packet::Fetch(fetch));
        }
    }

    pub fn deadline(&self) -> Time {
        let is_followed = self.has_begun() && !self.is_done();
        self.pages.request.due().min(if is_followed { self.lane.deadline() } else { Time::NEVER })
    }

    pub fn discard(mut self, cx: &mut Context) {
        self.pages.reassembly.finish(cx.pool);
        self.lane.discard(cx.pool);
    }
}
