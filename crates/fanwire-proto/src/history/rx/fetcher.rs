//! Requests one subscription's history a page at a time, and reads the answers into its streams.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::config::Transport;
use crate::base::ids::{LaneId, SubscriptionId};
use crate::base::time::{Backoff, Time};
use crate::delivery::{DeliveryContext, Messages, Stream, Streams};
use crate::lane::rx::{
    AssemblyResult, FeedbackContext, FragmentAssembler, ReadResult, RxPath, StatusHeader,
};
use crate::transport::TransportKind;
use crate::wire::{Fetch, Frame, List, ListWriter, Packet, Span};

/// The bytes of spans that fit a Fetch packet on any path.
const MAX_PAGE_BYTES: usize = 440;

/// The longest wait between two copies of a Fetch packet.
const MAX_RETRY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(super) struct PageFetcher {
    lane: LaneId,
    subscription: SubscriptionId,
    transport: Transport,
    pub assembler: FragmentAssembler,
    /// The spans that are in no page yet.
    pub spans: VecDeque<Span>,
    /// The number of the current page, or 0 before the first.
    page_number: u64,
    /// The encoded spans of the current page. An empty page tells the publisher to close the lane.
    page: Vec<u8>,
    /// Repeats the Fetch packet until the page is answered.
    request: Backoff,
    first_retry: Duration,
    is_cancelled: bool,
}

impl PageFetcher {
    pub fn new(lane: LaneId, subscription: SubscriptionId, path: &RxPath) -> Self {
        let is_tcp = path.kind == TransportKind::Tcp;
        Self {
            lane,
            subscription,
            transport: if is_tcp { Transport::Tcp } else { Transport::Unicast },
            assembler: FragmentAssembler::default(),
            spans: VecDeque::new(),
            page_number: 0,
            page: Vec::new(),
            request: Backoff::STOPPED,
            first_retry: path.round_trip.retry_after(1),
            is_cancelled: false,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.page_number > 0
    }

    /// Whether the current page has yet to be answered.
    pub fn is_requesting(&self) -> bool {
        self.request.is_running()
    }

    /// Whether the lane is to close, as every page has been read or the rest is not wanted.
    pub fn is_done(&self) -> bool {
        self.has_begun() && self.page.is_empty()
    }

    /// Whether every page has been read.
    pub fn is_complete(&self) -> bool {
        self.is_done() && !self.is_cancelled
    }

    /// Fills the next page from `spans`, and begins to request it.
    pub fn next_page(&mut self) {
        if !self.has_begun() {
            // Order groups take their offers at different times, but the publisher unpins each
            // topic once a later one is fetched.
            self.spans.make_contiguous().sort_by_key(|span| span.topic);
        }
        let mut list = ListWriter::new(&mut self.page, MAX_PAGE_BYTES);
        while self.spans.front().is_some_and(|span| list.push(span)) {
            self.spans.pop_front();
        }
        self.page_number += 1;
        self.request = Backoff::starting_now(self.first_retry);
    }

    pub fn on_page_answered(&mut self) {
        self.request = Backoff::STOPPED;
    }

    /// Cancels the rest of the replay if no stream awaits it, as it would only use up the
    /// publisher's budget. A stream gives up its replay when it runs out of memory, and a
    /// subscription wants no history once it is removed or its node is closing.
    pub fn cancel_if_unwanted(&mut self, streams: &Streams, cx: &DeliveryContext) {
        let is_awaited = |span: &Span| {
            let stream = streams.table.get(span.topic, self.subscription);
            stream.and_then(Stream::replay_lane) == Some(self.lane)
        };
        let is_wanted = cx.subscriptions.options(self.subscription).history > 0
            && (self.spans.iter().rev().any(is_awaited)
                || List::<Span>::from_encoded(&self.page).iter().any(|span| is_awaited(&span)));
        if !is_wanted && !self.is_done() {
            self.is_cancelled = true;
            self.spans.clear();
            self.next_page();
        }
    }

    /// Reads one frame of the replay lane.
    pub fn read(
        &mut self,
        frame: Frame<'_>,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> ReadResult {
        let messages = match frame {
            Frame::Run(run) => Messages::Run(run),
            Frame::Fragment(fragment) => {
                match self.assembler.add(cx.lane.now, &fragment, cx.lane.pool, &cx.budgets.all) {
                    // A lost message is reported at the next message, or at the end of the page.
                    AssemblyResult::Incomplete | AssemblyResult::Lost => {
                        return ReadResult::Consumed;
                    }
                    AssemblyResult::Blocked => return ReadResult::Blocked,
                    AssemblyResult::Complete(data) => Messages::Large {
                        topic: fragment.topic,
                        seq: fragment.seq,
                        data,
                        buffer: None,
                    },
                }
            }
            Frame::Served => {
                self.on_page_end(streams, cx);
                return ReadResult::Consumed;
            }
            _ => return ReadResult::Consumed,
        };
        // A stream whose pattern was removed and added again awaits another replay.
        if let Some((stream, origin)) = streams.get_mut(messages.topic(), self.subscription)
            && stream.replay_lane() == Some(self.lane)
            && !stream.deliver_replayed(origin, messages, self.transport, cx)
        {
            return ReadResult::Blocked;
        }
        streams.flush_topic(messages.topic(), cx);
        self.assembler.reset(cx.lane.pool);
        ReadResult::Consumed
    }

    /// The messages of the page that have not come by now have been evicted, and are lost.
    fn on_page_end(&mut self, streams: &mut Streams, cx: &mut DeliveryContext) {
        for span in List::<Span>::from_encoded(&self.page).iter() {
            if let Some((stream, _)) = streams.get_mut(span.topic, self.subscription)
                && stream.give_up_replay(span.numbers.end, |lane| lane == self.lane)
            {
                streams.flush_topic(span.topic, cx);
            }
        }
        self.assembler.reset(cx.lane.pool);
        self.next_page();
    }

    pub fn deadline(&self) -> Time {
        self.request.due()
    }

    /// Sends the Fetch packet if it is due.
    pub fn send(&mut self, header: &StatusHeader, cx: &mut FeedbackContext) {
        if self.request.fire(cx.now, MAX_RETRY) {
            let fetch = Fetch {
                publisher: header.publisher,
                session: header.session,
                lane: self.lane,
                page: self.page_number,
                last: self.spans.is_empty(),
                done: self.is_done(),
                spans: List::from_encoded(&self.page),
            };
            cx.tx.send(header.route, &Packet::Fetch(fetch));
        }
    }
}
