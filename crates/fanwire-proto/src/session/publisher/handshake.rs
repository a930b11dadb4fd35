//! The publisher's half of the handshake, and the ways a member is let go (wire format,
//! "Sessions").

use std::time::Duration;

use super::Outbound;
use super::remote_subscriber::{RemoteSubscriber, Session};
use crate::base::budget::Shortage;
use crate::base::config::Pace;
use crate::base::ids::{BarrierId, LinkId, NodeId, SessionId, Version};
use crate::base::interests::Interest;
use crate::base::limits::MAX_PEERS;
use crate::base::mac::keyed_hash;
use crate::base::time::{Backoff, Time};
use crate::lane::tx::Lane;
use crate::lane::tx::flow_control::ReceiverState;
use crate::lane::tx::route::{DeliveryMode, ReceiverRoute};
use crate::telemetry::{LeftBehindCause, Notice, Telemetry};
use crate::transport::{PacketSource, Route, Via};
use crate::wire::{CAPABILITIES, Evicted, Packet, Retry, Subscribe, Welcome};

/// Answers that wait for the next turn. Beyond this they are dropped, and asked for again.
const MAX_REPLIES: usize = 4096;

impl Outbound {
    pub fn reply(&mut self, to: Route, packet: Packet<'static>) {
        if self.replies.len() < MAX_REPLIES {
            self.replies.push((to, packet));
        }
    }

    /// Whether the sender has shown that it receives at `from`. If not, it is told how to.
    pub fn check_cookie(
        &mut self,
        now: Time,
        from: PacketSource,
        node: NodeId,
        ask: &Subscribe<'_>,
    ) -> bool {
        let cookie = keyed_hash(self.secret, (from.address, from.via.link(), node)).max(1);
        if ask.cookie != cookie {
            let retry = Retry { challenge: ask.challenge, stamp: ask.stamp, cookie };
            self.reply(from.route(), Packet::Retry(retry));
            self.extend_hold(now);
        }
        ask.cookie == cookie
    }

    /// Gives a handshake that has begun the time to finish.
    pub fn extend_hold(&mut self, now: Time) {
        self.hold.iter_mut().for_each(|hold| hold.extend(now));
    }

    /// `heard` says whether the node's beacons come by multicast.
    pub fn on_subscribe(
        &mut self,
        now: Time,
        from: PacketSource,
        node: NodeId,
        ask: &Subscribe<'_>,
        heard: bool,
        telemetry: &mut Telemetry,
    ) {
        let newcomer = ask.abandoned == SessionId::NONE && !self.members.contains_key(&node);
        if self.ending && newcomer && !self.takes_latecomer(ask) {
            return;
        }
        if !self.lanes.has_ids_to_spare() && self.may_need_lanes(node, ask) {
            if !std::mem::replace(&mut self.told_of_last_lane, true) {
                telemetry.report(Notice::LanesUsedUp);
            }
            return self.keep_earlier_patterns(from, node, ask);
        }
        // New patterns draw a table of topics, whose packets cannot be refused once it is begun.
        if self.is_full_of_tables() && self.may_need_lanes(node, ask) {
            telemetry.report_shortage(now, node, Shortage::Patterns);
            return self.keep_earlier_patterns(from, node, ask);
        }
        let member = self
            .members
            .entry(node)
            .or_insert_with(|| RemoteSubscriber::new(ReceiverRoute::of(from), ask.challenge));
        let reach = ReceiverRoute::agree(&self.config, from, ask, heard);
        let relinked = match (member.reach.route, from.route()) {
            (Route::Link(old), Route::Link(new)) if new < old => return,
            (old, new) => old != new && from.via.link().is_some(),
        };
        let before = member.version;
        let taken =
            if ask.version > before { member.take_page(ask, &self.patterns) } else { Some(false) };
        let Some(changed) = taken else {
            telemetry.report_shortage(now, node, Shortage::Patterns);
            return self.keep_earlier_patterns(from, node, ask);
        };
        if !changed && (ask.version != before || ask.page != 0) {
            return;
        }
        // A session outlives a TCP connection, but its rings go with their link.
        let given_up = member.challenge != ask.challenge
            || (relinked && !matches!(from.via, Via::Tcp(_)))
            || member.session.as_ref().is_some_and(|session| session.id() <= ask.abandoned);
        let carries_on =
            member.interests.iter().any(|(_, want)| want.subscription.first_version() <= before);
        let wants_nothing = member.interests.is_empty();
        // One that could not map its first ring has not begun, and so has lost nothing.
        let false_start = ask.no_rings
            && member.reach.way == DeliveryMode::Ring
            && member.session.as_ref().is_some_and(|s| s.confirmed == BarrierId::default());
        if given_up || wants_nothing || reach.is_none() {
            let cause = (carries_on && !false_start).then_some(LeftBehindCause::Silent);
            self.dismiss(node, cause, telemetry);
        }

        let Some(member) = self.members.get_mut(&node) else { return };
        member.challenge = ask.challenge;
        member.recall = Backoff::STOPPED;
        member.declined = reach.is_none().then(|| member.declined.unwrap_or(false));
        let opens = member.session.is_none() && !wants_nothing && reach.is_some();
        if relinked && let Some(session) = &mut member.session {
            (member.reach.address, member.reach.route) = (from.address, from.route());
            let replays = self.history.iter_mut().flat_map(|history| history.lanes_of(node));
            let lanes = self.lanes.iter_mut().chain([&mut session.lane]).chain(replays);
            lanes.for_each(|lane| lane.relink(node, from.route()));
        }
        if let Some(reach) = reach.filter(|_| opens) {
            member.reach = reach;
            let mut lane = self.lanes.private(&self.config);
            let (direct, open) =
                (ReceiverRoute { way: DeliveryMode::Direct, ..reach }, 0..lane.initial_credit);
            lane.seat(ReceiverState::new(
                node,
                SessionId::of_control_lane(lane.id),
                direct,
                BarrierId::default(),
                open,
            ));
            member.session = Some(Session::new(lane));
            self.watch_due = self.watch_due.min(now);
        }
        let session = member.session.as_mut().map_or(SessionId::NONE, |session| {
            // A Subscribe that only checks the path must not keep the heartbeat timer at its start.
            if opens || changed || relinked || session.confirmed == BarrierId::default() {
                session.lane.hurry(now);
            }
            session.id()
        });
        let is_wanted = |name: &str| member.interests.matching(name).next().is_some();
        let declined = reach.is_none() && self.topics.iter_from(0).any(|(_, t)| is_wanted(&t.name));
        if declined && member.declined.replace(true) == Some(false) {
            let (address, own, other) = (from.address, self.config.transport, ask.transport);
            telemetry.report(Notice::no_transport(node, address, own, other));
        }
        if (opens || changed) && session != SessionId::NONE {
            self.topics.regroup(node, |topic| member.listener(node, topic));
            self.replan([node], telemetry);
            self.end_absence(node, telemetry);
        }
        self.members_due = Time::ZERO;
        self.reply(
            from.route(),
            Packet::Welcome(Welcome { declined, ..self.welcome(ask, session) }),
        );
    }

    fn welcome(&self, ask: &Subscribe<'_>, session: SessionId) -> Welcome {
        Welcome {
            challenge: ask.challenge,
            stamp: ask.stamp,
            version: ask.version,
            session,
            datagram: self.config.datagram as u16,
            max_stall: self.config.max_stall,
            unpaced: self.config.pace == Pace::Source,
            declined: false,
            capabilities: ask.capabilities & CAPABILITIES,
        }
    }

    /// Answers a request that is refused for now, so that a session does not seem unreachable.
    fn keep_earlier_patterns(&mut self, from: PacketSource, node: NodeId, ask: &Subscribe<'_>) {
        if let Some(RemoteSubscriber { version, session: Some(session), .. }) =
            self.members.get(&node)
        {
            let welcome = Welcome { version: *version, ..self.welcome(ask, session.id()) };
            self.reply(from.route(), Packet::Welcome(welcome));
        }
    }

    /// Tables go once they are confirmed. Other packets may be waiting for this very request.
    fn is_full_of_tables(&self) -> bool {
        let sessions = self.members.values().filter_map(|member| member.session.as_ref());
        let sizes = sessions
            .map(|session| &session.lane.window)
            .flat_map(|window| (window.low()..window.end()).map(|number| window.size(number)));
        self.pool.held() > self.config.memory && sizes.sum::<u64>() > self.config.memory as u64 / 4
    }

    /// Whether a request does more than to leave, or to repeat the one that its session began with.
    fn may_need_lanes(&self, node: NodeId, ask: &Subscribe<'_>) -> bool {
        let is_repeat = self.members.get(&node).is_some_and(|member| {
            (member.version, member.challenge) == (ask.version, ask.challenge)
                && member.session.as_ref().is_some_and(|session| session.id() > ask.abandoned)
        });
        !is_repeat && ask.patterns.iter().next().is_some()
    }

    /// Whether the node has a session, or wants or can have none.
    pub fn knows(&self, node: NodeId) -> bool {
        let member = self.members.get(&node);
        member
            .is_some_and(|m| m.session.is_some() || m.interests.is_empty() || m.declined.is_some())
    }

    /// Has the nodes that want a new topic and cannot have it ask again, so that they are told.
    pub(crate) fn recall_declined(&mut self, topic: &str) {
        let mut routes = Vec::new();
        for (&node, member) in &mut self.members {
            if member.declined == Some(false) && member.interests.matching(topic).next().is_some() {
                member.declined = None;
                routes.push((member.reach.route, node));
            }
        }
        routes.into_iter().for_each(|(route, node)| self.reset(route, node));
    }

    /// Tells a node that any session it believes in is over.
    pub fn reset(&mut self, to: Route, node: NodeId) {
        let evicted =
            Evicted { subscriber: node, session: SessionId::of_control_lane(self.lanes.last_id()) };
        self.reply(to, Packet::Evicted(evicted));
    }

    /// Ends a member's session. With a cause, a binding member counts as left behind.
    fn dismiss(&mut self, node: NodeId, cause: Option<LeftBehindCause>, telemetry: &mut Telemetry) {
        match cause {
            Some(cause) if self.is_binding_on_a_lane(node) => {
                self.report_left_behind(node, cause, telemetry);
            }
            Some(cause) => self.note_absence(node, cause),
            None => {}
        }
        let Some(session) = self.members.get_mut(&node).and_then(|m| m.session.take()) else {
            return;
        };
        session.lane.discard(&mut self.pool);
        self.history.iter_mut().for_each(|history| history.dismiss(node));
        for lane in self.lanes.iter_mut() {
            lane.seats_mut().retain(|seat| seat.node != node);
        }
        self.topics.regroup(node, |_| None);
        self.replan([], telemetry);
    }

    fn is_binding_on_a_lane(&self, node: NodeId) -> bool {
        let mut seats = self.lanes.iter().flat_map(|lane| lane.seats());
        let mut replays = self.history.iter().flat_map(|history| history.unconfirmed());
        seats.any(|seat| seat.node == node && seat.is_binding())
            || replays.any(|r| r == (node, true))
    }

    /// The member has lost nothing yet, but is owed the topics that are created in its absence.
    fn note_absence(&mut self, node: NodeId, cause: LeftBehindCause) {
        let member = self.members.get(&node).filter(|m| m.session.is_some() && !m.only_passive);
        let Some(member) = member else { return };
        if self.evicted_idle.len() >= MAX_PEERS {
            self.evicted_idle.pop_first();
        }
        self.evicted_idle.insert(node, (member.version, cause));
    }

    /// Counts a returning member as left behind if it has missed anything after all.
    fn end_absence(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        let Some((version, cause)) = self.evicted_idle.remove(&node) else { return };
        let Some(member) = self.members.get(&node) else { return };
        let is_owed =
            |want: Interest| !want.passive && want.subscription.first_version() <= version;
        let mut used = self.topics.iter_from(0).filter(|(_, topic)| topic.next > 1);
        if used.any(|(_, topic)| member.interests.matching(&topic.name).any(is_owed)) {
            self.report_left_behind(node, cause, telemetry);
        }
    }

    pub(crate) fn report_left_behind(
        &self,
        node: NodeId,
        cause: LeftBehindCause,
        telemetry: &mut Telemetry,
    ) {
        if let Some(member) = self.members.get(&node) {
            telemetry.counters.subscribers_left_behind += 1;
            telemetry.subscriber_stats.update(node, |stats| stats.left_behind += 1);
            telemetry.report(Notice::LeftBehind {
                subscriber: node,
                address: member.reach.address,
                cause,
            });
        }
    }

    /// Goes on without a member that is alive, and calls it back until it subscribes again.
    pub(crate) fn leave_behind(
        &mut self,
        node: NodeId,
        cause: LeftBehindCause,
        telemetry: &mut Telemetry,
    ) {
        self.dismiss(node, Some(cause), telemetry);
        if let Some(member) = self.members.get_mut(&node) {
            member.stalled = cause == LeftBehindCause::Stalled;
            member.recall = Backoff::starting_now(Duration::from_millis(1));
            self.members_due = Time::ZERO;
        }
    }

    /// The node has closed. Its record stays, so that a late request cannot revive it.
    pub fn on_leave(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        // A subscriber that simply leaves says so first. This one had given up on this node.
        let lacks =
            |lane: &Lane| lane.seats().iter().any(|s| s.node == node && s.lacks(lane.window.sent));
        let cause = self.lanes.iter().any(lacks).then_some(LeftBehindCause::Silent);
        self.dismiss(node, cause, telemetry);
        if let Some(member) = self.members.get_mut(&node) {
            member.version = Version(u64::MAX);
            member.interests = Default::default();
            member.recall = Backoff::STOPPED;
        }
    }

    /// A local link has ended, so its member has died or has given this node up.
    pub fn on_local_hangup(&mut self, link: LinkId, telemetry: &mut Telemetry) {
        let mut members = self.members.iter_mut();
        if let Some((&node, member)) = members.find(|(_, m)| m.reach.route == Route::Link(link)) {
            member.recall = Backoff::STOPPED;
            self.dismiss(node, Some(LeftBehindCause::HungUp), telemetry);
        }
    }

    pub fn on_silence(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        let may_be_waiting = |m: &RemoteSubscriber| m.session.is_some() || m.recall.is_running();
        self.unreachable.rechecks += u64::from(self.members.get(&node).is_some_and(may_be_waiting));
        self.dismiss(node, Some(LeftBehindCause::Silent), telemetry);
        telemetry.subscriber_stats.close(node);
        // With the record goes all that tells a stale request from a new one, so cookies expire.
        if self.members.remove(&node).is_some() {
            self.secret = self.secret.wrapping_add(1);
        }
    }
}
