//! The replays of one session.

use std::collections::BTreeMap;
use std::ops::Range;

use super::receiver::ReplayReceiver;
use crate::base::ids::{BarrierId, LaneId};
use crate::base::limits::MAX_PATTERNS;
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::delivery::{DeliveryContext, Stream, Streams, TopicListing};
use crate::lane::rx::{FeedbackContext, LaneContext, ReceiveWindow, RxPath, StatusHeader};
use crate::transport::Via;
use crate::wire::{Data, Heartbeat, Retained, Span};

/// No replay begins while this many wait for an answer, so that requests do not flood a socket.
const MAX_REQUESTING: usize = 16;

/// The most packets that wait in one replay's lane for room in its queue.
const MAX_STORED: u64 = 256;

/// A publisher has one replay for each subscription, and as many again may be closing.
const MAX_REPLAYS: usize = 2 * MAX_PATTERNS;

#[derive(Debug)]
pub(crate) struct ReplayReceivers {
    replays: BTreeMap<LaneId, ReplayReceiver>,
    /// The replays up to this lane have been offered all their topics, and may begin.
    fully_offered: LaneId,
    /// The earliest deadline of any replay. It is cached, as it is read after each live packet.
    due: Time,
    /// Some replay may be blocked. This is cached for the same reason.
    is_blocked: bool,
}

impl ReplayReceivers {
    pub fn new() -> Self {
        Self {
            replays: BTreeMap::new(),
            fully_offered: LaneId::NONE,
            due: Time::NEVER,
            is_blocked: false,
        }
    }

    /// The publisher offers one subscription the retained messages of one topic.
    pub fn on_offer(
        &mut self,
        offer: &Retained<'_>,
        (barrier, listing): (BarrierId, TopicListing),
        path: &RxPath,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) {
        if offer.lane <= self.fully_offered || self.replays.len() > MAX_REPLAYS {
            return;
        }
        // Each added pattern brings an offer, but only the first replay has pinned what is awaited.
        let stream = streams.table.get(offer.topic, offer.subscription);
        let is_repeat =
            stream.and_then(Stream::replay_lane).is_some_and(|it| self.replays.contains_key(&it));
        let awaited =
            if is_repeat { Vec::new() } else { accept_offer(offer, listing, streams, cx) };
        let spans = awaited.into_iter().map(|numbers| Span { topic: offer.topic, numbers });
        let new = || ReplayReceiver::new(offer.lane, offer.subscription, barrier, path);
        self.replays.entry(offer.lane).or_insert_with(new).fetcher.spans.extend(spans);
    }

    /// A barrier is complete in every order group, so its replays may begin. It may also have
    /// removed a subscription, so every replay is checked again.
    pub fn on_barrier_complete(&mut self, barrier: BarrierId) {
        if let Some((&last, _)) = self.replays.iter().rfind(|(_, it)| it.offered_at <= barrier) {
            self.fully_offered = self.fully_offered.max(last);
            (self.due, self.is_blocked) = (Time::ZERO, true);
        }
    }

    pub fn on_data(
        &mut self,
        data: &Data<'_>,
        via: Via,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) {
        let replay = self.replays.get_mut(&data.lane).filter(|replay| replay.fetcher.has_begun());
        let Some(replay) = replay else { return };
        // An answer may let another replay begin.
        let was_requesting = replay.fetcher.is_requesting();
        replay.on_data(data, via, streams, cx);
        self.due = if was_requesting { Time::ZERO } else { self.due.min(replay.deadline()) };
        self.is_blocked |= replay.is_blocked();
    }

    /// Returns whether the heartbeat was for a replay's lane.
    pub fn on_heartbeat(&mut self, heartbeat: &Heartbeat, cx: &mut LaneContext) -> bool {
        let Some(replay) = self.replays.get_mut(&heartbeat.lane) else { return false };
        replay.on_heartbeat(heartbeat, cx);
        self.due = self.due.min(replay.deadline());
        true
    }

    /// The publisher has closed a lane. If that is an unfinished replay's, the rest of it is lost.
    pub fn on_closed(&mut self, lane: LaneId, streams: &mut Streams, cx: &mut DeliveryContext) {
        let Some(replay) = self.replays.remove(&lane) else { return };
        if !replay.fetcher.is_complete() {
            streams.give_up_replays(|awaited_on| awaited_on == lane, cx);
        }
        replay.discard(cx.lane.pool);
        self.due = Time::ZERO;
    }

    /// Offers again the frames that were blocked.
    pub fn read_stored(&mut self, streams: &mut Streams, cx: &mut DeliveryContext) {
        if !std::mem::take(&mut self.is_blocked) {
            return;
        }
        for replay in self.replays.values_mut().filter(|replay| replay.fetcher.has_begun()) {
            replay.read_stored(streams, cx);
            self.due = self.due.min(replay.deadline());
            self.is_blocked |= replay.is_blocked();
        }
    }

    /// The publisher is gone, so no gap will be repaired.
    pub fn give_up_gaps(&mut self, cx: &mut LaneContext) {
        for replay in self.replays.values_mut() {
            replay.lane.give_up(u64::MAX, cx);
        }
        self.is_blocked = !self.replays.is_empty();
    }

    pub fn send_statuses_now(&mut self) {
        for replay in self.replays.values_mut() {
            replay.lane.status_timer.send_now();
            self.due = Time::ZERO;
        }
    }

    /// Sends the requests, NAKs and statuses that are due. All replays together get half of `live`,
    /// the window of one live lane.
    #[inline]
    pub fn send(&mut self, header: &StatusHeader, live: ReceiveWindow, cx: &mut FeedbackContext) {
        if cx.now < self.due {
            return;
        }
        let each = |packets: u64| (packets / 2 / self.replays.len().max(1) as u64).max(2);
        let (socket, memory) = (each(live.socket), each(live.memory).min(MAX_STORED));
        let window = ReceiveWindow { socket, memory, is_congestion_controlled: true, ..live };
        let mut requesting =
            self.replays.values().filter(|replay| replay.fetcher.is_requesting()).count();
        self.due = Time::NEVER;
        for (_, replay) in self.replays.range_mut(..=self.fully_offered) {
            if !replay.fetcher.has_begun() && requesting < MAX_REQUESTING {
                replay.fetcher.next_page();
                requesting += 1;
            }
            replay.send(header, window, cx);
            self.due = self.due.min(replay.deadline());
        }
    }

    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn discard(self, pool: &mut Pool) {
        self.replays.into_values().for_each(|replay| replay.discard(pool));
    }
}

/// Opens a new stream within the offered messages, or has a stream from an earlier session await
/// what it missed. Returns the sequence numbers to fetch.
fn accept_offer(
    offer: &Retained<'_>,
    listing: TopicListing,
    streams: &mut Streams,
    cx: &mut DeliveryContext,
) -> Vec<Range<u64>> {
    let &Retained { lane, subscription, topic, first, next, name } = offer;
    let subscriptions = &*cx.subscriptions;
    let interests = subscriptions.matching(name).into_iter();
    let own = interests.filter(|it| it.subscription == subscription);
    let Some(interest) = own.filter(|it| it.added <= listing.version).min() else {
        return Vec::new();
    };
    let first = first.max(next.saturating_sub(subscriptions.options(subscription).history));
    // A subscription whose position was forgotten may have had any of these messages already.
    let start = if interest.added <= streams.forgotten { next } else { first };
    streams.open((topic, name), interest, start, first..next, listing.applied, cx);
    let Some((stream, _)) = streams.get_mut(topic, subscription) else { return Vec::new() };
    stream.await_replay(lane, first..next, cx)
}
