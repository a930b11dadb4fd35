//! What a publisher knows of one subscribing node.

use std::collections::BTreeSet;

use crate::base::budget::{Budget, Charge, heap_size};
use crate::base::ids::{BarrierId, NodeId, SessionId, Version};
use crate::base::interests::Interests;
use crate::base::limits::MAX_PATTERNS;
use crate::base::time::{Backoff, Time};
use crate::lane::tx::Lane;
use crate::lane::tx::route::{DeliveryMode, ReceiverRoute};
use crate::routing::topics::{LaneKind, TopicSubscriber};
use crate::wire::Subscribe;

/// What a pattern takes in the index, beside its text.
const PATTERN_BYTES: usize = 160;

#[derive(Debug)]
pub(crate) struct RemoteSubscriber {
    pub reach: ReceiverRoute,
    pub challenge: u64,
    /// It has no transport in common with this node, and whether that has been reported.
    pub declined: Option<bool>,
    pub version: Version,
    pub interests: Interests,
    interests_charge: Option<Charge>,
    pub only_passive: bool,
    pub session: Option<Session>,
    /// Runs while it has been left behind and has not yet subscribed again.
    pub recall: Backoff,
    /// It has been counted as a subscriber.
    pub joined: bool,
    /// Its last session ended in a stall, and no cut has seated it since.
    pub stalled: bool,
    draft: Draft,
}

/// A member's control lane, and how far it has followed the cuts there.
#[derive(Debug)]
pub(crate) struct Session {
    pub lane: Lane,
    pub last_barrier: BarrierId,
    pub confirmed: BarrierId,
    /// The patterns of the latest cut, and the first cut that had them.
    pub honoured: (Version, BarrierId),
    /// The member is known to have started every subscription up to this one.
    pub started: Version,
    /// It has been counted as left behind, though its session goes on.
    pub loss_reported: bool,
    /// The member's count of skips, and how many of them a table has covered.
    pub skips: u64,
    pub skips_answered: u64,
    pub next_table: Time,
    /// One past the last packet with part of a direct message.
    pub direct_end: u64,
}

/// The pages of a new set of patterns, as they arrive.
#[derive(Debug, Default)]
struct Draft {
    version: Version,
    interests: Interests,
    charge: Option<Charge>,
    pages: BTreeSet<u16>,
}

impl RemoteSubscriber {
    pub fn new(reach: ReceiverRoute, challenge: u64) -> Self {
        Self {
            reach,
            challenge,
            declined: None,
            version: Version::default(),
            interests: Interests::default(),
            interests_charge: None,
            only_passive: true,
            session: None,
            recall: Backoff::STOPPED,
            joined: false,
            stalled: false,
            draft: Draft::default(),
        }
    }

    /// Takes a page of newer patterns, and returns whether that completed them. `None` if the
    /// budget has no room: the member repeats its pages until it is welcomed.
    pub fn take_page(&mut self, page: &Subscribe<'_>, budget: &Budget) -> Option<bool> {
        let draft = &mut self.draft;
        if page.version > draft.version {
            *draft = Draft { version: page.version, ..Draft::default() };
        }
        if page.version < draft.version || !draft.pages.insert(page.page) {
            return Some(false);
        }
        let bytes =
            page.patterns.iter().map(|pattern| PATTERN_BYTES + heap_size(pattern.text.len()));
        let charge = draft.charge.get_or_insert_with(|| budget.empty_charge());
        if !charge.try_set(charge.bytes() + bytes.sum::<usize>()) {
            *draft = Draft { version: page.version, ..Draft::default() };
            return None;
        }
        for pattern in page.patterns.iter().take(MAX_PATTERNS - draft.interests.len()) {
            draft.interests.insert(pattern.text, pattern.want);
        }
        if draft.pages.len() < page.pages.into() {
            return Some(false);
        }
        Draft { interests: self.interests, charge: self.interests_charge, .. } =
            std::mem::take(draft);
        self.only_passive = self.interests.iter().all(|(_, want)| want.passive);
        self.version = page.version;
        Some(true)
    }

    /// `None` if it does not want the topic.
    pub fn listener(&self, node: NodeId, topic: &str) -> Option<TopicSubscriber> {
        self.session.as_ref()?;
        let binding = self.interests.matching(topic).map(|want| !want.passive).max()?;
        let medium =
            if self.reach.way == DeliveryMode::Ring { LaneKind::Ring } else { LaneKind::Network };
        Some(TopicSubscriber { node, medium, binding })
    }

    /// The subscriptions that are sure to get the topic's next message.
    pub fn subscriptions_to(&self, topic: &str) -> usize {
        let Some(session) = &self.session else { return 0 };
        let mut wants: Vec<_> = self.interests.matching(topic).collect();
        wants.retain(|want| want.subscription.first_version() <= session.started);
        wants.sort_unstable();
        wants.dedup();
        wants.len()
    }

    /// It was left behind, and is still to learn exactly what it lost.
    pub fn is_recalled_and_binding(&self) -> bool {
        self.recall.is_running() && !self.only_passive
    }

    pub fn deadline(&self) -> Time {
        self.session.as_ref().map_or(self.recall.due(), |session| session.lane.deadline())
    }
}

impl Session {
    pub fn id(&self) -> SessionId {
        SessionId::of_control_lane(self.lane.id)
    }

    pub fn new(lane: Lane) -> Self {
        Self {
            lane,
            last_barrier: BarrierId::default(),
            confirmed: BarrierId::default(),
            honoured: Default::default(),
            started: Version::default(),
            loss_reported: false,
            skips: 0,
            skips_answered: 0,
            next_table: Time::ZERO,
            direct_end: 0,
        }
    }

    /// A table waits for the cuts before it, so at most one is ever under way.
    pub fn wants_table(&self) -> bool {
        self.skips > self.skips_answered && self.confirmed == self.last_barrier
    }

    /// Notes the last cut that the member has completed, and returns whether that is news.
    pub fn confirm(&mut self, barrier: BarrierId) -> bool {
        if barrier <= self.confirmed || barrier > self.last_barrier {
            return false;
        }
        self.confirmed = barrier;
        self.lane.awaiting_ack = barrier < self.last_barrier;
        if barrier >= self.honoured.1 {
            self.started = self.honoured.0;
        }
        true
    }
}
