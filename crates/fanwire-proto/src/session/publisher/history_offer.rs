//! Who is offered history, and for how long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Outbound;
use crate::base::ids::{BarrierId, NodeId, TopicId};
use crate::base::time::Time;
use crate::history::tx::replay::Replay;
use crate::lane::tx::flow_control::ReceiverState;
use crate::lane::tx::route::{DeliveryMode, ReceiverRoute};
use crate::transport::PacketSource;
use crate::wire::{Fetch, Frame, Packet, Refused, Retained, Subscribe};

/// A node may have thousands of replays, and says at once how much room each has.
const INITIAL_CREDIT: u64 = 2;

impl Outbound {
    /// Adds to a member's cut what is retained for the subscriptions that are new to its session.
    /// Returns whether there is any.
    pub(crate) fn offer_history(&mut self, node: NodeId) -> bool {
        let (Some(history), Some(member)) = (&mut self.history, self.members.get_mut(&node)) else {
            return false;
        };
        let Some(session) = member.session.as_mut().filter(|s| s.honoured.0 < member.version)
        else {
            return false;
        };
        let wants = member.interests.iter().map(|(_, want)| want).filter(|want| want.history);
        let current: BTreeSet<_> = wants.map(|want| want.subscription).collect();
        history.discard(|replay| replay.node == node && !current.contains(&replay.subscription));
        let known = session.honoured.0;
        if !history.open || current.last().is_none_or(|&newest| newest.first_version() <= known) {
            return false;
        }
        let mut replays = BTreeMap::new();
        for (topic, entry) in self.topics.iter_from(0) {
            let (numbers, name) = (history.store.retained(topic), &*entry.name);
            if numbers.is_empty() {
                continue;
            }
            let wants = member.interests.matching(name);
            for want in
                wants.filter(|want| want.history && want.subscription.first_version() > known)
            {
                let subscription = want.subscription;
                let replay = replays.entry(subscription).or_insert_with(|| {
                    let mut lane = self.lanes.private(&self.config);
                    let (reach, open) = (
                        ReceiverRoute { way: DeliveryMode::Direct, ..member.reach },
                        0..INITIAL_CREDIT,
                    );
                    lane.seat(ReceiverState::new(
                        node,
                        session.id(),
                        reach,
                        BarrierId::default(),
                        open,
                    ));
                    Replay::new(node, subscription, !want.passive, lane)
                });
                if replay.hold(topic, &mut history.store) {
                    let (lane, first, next) = (replay.lane.id, numbers.start, numbers.end);
                    let offer = Retained { lane, subscription, topic, first, next, name };
                    session.lane.push_frame(Frame::Retained(offer), &mut self.pool);
                }
            }
        }
        let any = !replays.is_empty();
        history.progress |= any;
        history.replays.extend(replays.into_values().map(|replay| (replay.lane.id, replay)));
        any
    }

    pub fn on_fetch(&mut self, from: PacketSource, node: NodeId, fetch: &Fetch<'_>) {
        let session = self.members.get(&node).and_then(|member| member.session.as_ref());
        let is_current = session.is_some_and(|session| session.id() == fetch.session);
        let Some(history) = self.history.as_mut().filter(|_| is_current) else { return };
        history.due = Time::ZERO;
        match history.replays.get_mut(&fetch.lane).filter(|replay| replay.node == node) {
            Some(replay) if !fetch.done => return replay.on_fetch(fetch),
            Some(_) => history.discard(|replay| replay.lane.id == fetch.lane),
            None => {}
        }
        let (session, lane) = (fetch.session, fetch.lane);
        let closed = Refused { session, lane, gone: 0, pause: Duration::ZERO };
        self.reply(from.route(), Packet::Refused(closed));
    }

    /// Whether a closing node has something for a node that it does not know.
    pub(crate) fn takes_latecomer(&self, ask: &Subscribe<'_>) -> bool {
        self.history.as_ref().is_some_and(|history| history.open && !history.store.is_empty())
            && ask.patterns.iter().any(|pattern| pattern.want.history)
    }

    /// For a closing node: until when it stays for latecomers, if it still does. That is one
    /// linger from when it was first `drained`.
    pub fn stay_for_latecomers(&mut self, now: Time, drained: bool) -> Option<Time> {
        let history = self.history.as_mut().filter(|history| !history.store.is_empty())?;
        if drained {
            history.stay.get_or_insert(now + history.linger);
        }
        let until = history.stay.unwrap_or(Time::NEVER);
        history.open = now < until;
        history.open.then_some(until)
    }

    /// Whether history is on its way that a closing node should not yet give up on.
    pub fn take_history_progress(&mut self) -> bool {
        let history = self.history.as_mut();
        history.is_some_and(|history| std::mem::take(&mut history.progress) || history.over_budget)
    }

    /// `None` if nothing is retained. Otherwise, whether the topic's history has yet to fill.
    pub fn history_has_room(&self, topic: TopicId) -> Option<bool> {
        self.history.as_ref().map(|history| history.store.has_room(topic))
    }
}
