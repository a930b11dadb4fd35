//! The publishing half of a node.

mod ack_requests;
mod addresses;
mod barrier;
mod direct;
mod feedback;
mod handshake;
pub(crate) mod history_offer;
mod join_delay;
mod memory;
mod publish;
mod remote_subscriber;
mod sequence_snapshot;
mod stats;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::ack_requests::AckRequests;
pub use self::direct::DirectSend;
use self::join_delay::JoinDelay;
pub use self::publish::{Claim, PublishError, Readiness, TopicError, WhenFull};
use self::remote_subscriber::RemoteSubscriber;
use crate::base::budget::Budget;
use crate::base::config::{Config, Pace, Repair};
use crate::base::ids::{BarrierId, LaneId, NodeId, SessionId, Version};
use crate::base::pool::Pool;
pub(crate) use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::history::tx::History;
pub use crate::lane::tx::Backlog;
use crate::lane::tx::Lane;
use crate::lane::tx::flow_control::ReceiverState;
use crate::routing::data_lanes::Lanes;
use crate::routing::rate_limits::Limits;
use crate::routing::topics::Topics;
use crate::telemetry::{LeftBehindCause, Telemetry};
use crate::transport::PathLimits;
use crate::transport::{Route, TxContext};
use crate::wire::Unreachable;
use crate::wire::{Evicted, Header, List, ListWriter, ListedTopic, Packet};

/// The longest wait between two calls to a member that was left behind.
const RECALL_CEILING: Duration = Duration::from_millis(100);

/// As many of a topic's subscribers as fit the smallest packet beside the longest name.
const LISTED_SUBSCRIBERS: usize = 24;

#[derive(Debug)]
pub(crate) struct Outbound {
    config: Config,
    /// The key of the handshake's cookies.
    secret: u64,
    topics: Topics,
    lanes: Lanes,
    members: BTreeMap<NodeId, RemoteSubscriber>,
    /// Those that were let go while they wanted no topic, with their patterns' version then.
    evicted_idle: BTreeMap<NodeId, (Version, LeftBehindCause)>,
    pool: Pool,
    /// For the members' patterns.
    patterns: Budget,
    /// The allocator refused the packets of the last large message.
    allocation_failed: bool,
    limits: Limits,
    history: Option<Box<History>>,
    /// Under `repair = peers`.
    ack_requests: Option<Box<AckRequests>>,
    /// Holds a claimed message that does not fit one packet.
    staging: Vec<u8>,
    replies: Vec<(Route, Packet<'static>)>,
    last_barrier: BarrierId,
    hold: Option<JoinDelay>,
    /// No member has anything to send before this.
    members_due: Time,
    /// A control lane waits for room in a socket.
    members_lag: bool,
    watch_due: Time,
    pub unreachable: Unreachable,
    tables_due: Time,
    /// It has been reported that the lane ids have run out.
    told_of_last_lane: bool,
    ending: bool,
    /// The streams end before the application's input did.
    aborted: bool,
}

impl Outbound {
    pub fn new(config: &Config, budget: &Budget, header: Header, secret: u64) -> Self {
        Self {
            config: config.clone(),
            secret,
            topics: Topics::default(),
            lanes: Lanes::new(header, LaneId(config.initial_sequence.lanes)),
            members: BTreeMap::new(),
            evicted_idle: BTreeMap::new(),
            pool: Pool::new(config.memory / 2),
            patterns: budget.share(config.memory / 2),
            allocation_failed: false,
            limits: Limits::new(config),
            history: History::new(config),
            ack_requests: (config.repair == Repair::Peers).then(Box::default),
            staging: Vec::new(),
            replies: Vec::new(),
            last_barrier: BarrierId(config.initial_sequence.packets),
            hold: None,
            members_due: Time::NEVER,
            members_lag: false,
            watch_due: Time::NEVER,
            unreachable: Unreachable::default(),
            tables_due: Time::NEVER,
            told_of_last_lane: false,
            ending: false,
            aborted: false,
        }
    }

    pub fn is_holding(&self) -> bool {
        self.hold.is_some()
    }

    /// The members may have given this node up, and get time to join again.
    pub fn hold_again(&mut self, now: Time) {
        if !self.ending && !self.members.is_empty() {
            self.hold = JoinDelay::start(now, self.config.discovery_hold);
        }
    }

    pub fn written_to_rings(&self) -> (u64, u64) {
        self.lanes.written()
    }

    pub fn topic_count(&self) -> usize {
        self.topics.len()
    }

    #[inline]
    pub fn run_timers(&mut self, now: Time, search: Time, telemetry: &mut Telemetry) {
        self.hold.take_if(|hold| hold.end(search) <= now);
        if now >= self.watch_due {
            self.watch_for_stalls(now, telemetry);
        }
        if now >= self.tables_due {
            self.write_tables(now, telemetry);
        }
        if self.ack_requests.is_some() {
            self.renew_views(now);
        }
        if now >= telemetry.subscriber_stats.deadline() {
            telemetry.review(now);
        }
    }

    /// Answers, and the control lanes.
    #[inline]
    pub fn send_control(&mut self, now: Time, tx: &mut TxContext<'_>) {
        for (to, packet) in self.replies.drain(..) {
            tx.send(to, &packet);
        }
        if std::mem::take(&mut self.members_lag) || now >= self.members_due {
            self.serve_members(now, tx);
        }
    }

    fn serve_members(&mut self, now: Time, tx: &mut TxContext<'_>) {
        self.members_due = Time::NEVER;
        // A reader must arrive before the order to use it.
        self.lanes.iter_mut().for_each(|lane| lane.share_ring(tx));
        for (&node, member) in &mut self.members {
            if let Some(session) = &mut member.session {
                let lane = &mut session.lane;
                let free = &mut Limiter::new(None);
                let repairs = lane.send_repairs(now, free, tx);
                if repairs.more | lane.send_data(now, free, &mut self.pool, tx).more {
                    self.members_due = now;
                }
                self.members_lag |= lane.is_lagging();
                // The welcome may be lost, and a stale request is not repeated. The member then
                // believes in an earlier session, and ignores this one.
                if session.confirmed == BarrierId::default() && now >= lane.deadline() {
                    let earlier = Evicted { subscriber: node, session: SessionId(lane.id.0 - 1) };
                    tx.send(member.reach.route, &Packet::Evicted(earlier));
                }
                lane.send_heartbeat(now, tx);
            } else if member.recall.fire(now, RECALL_CEILING) {
                let evicted = Evicted {
                    subscriber: node,
                    session: SessionId::of_control_lane(self.lanes.last_id()),
                };
                tx.send(member.reach.route, &Packet::Evicted(evicted));
            }
            self.members_due = self.members_due.min(member.deadline());
        }
    }

    /// One batch of repairs and one of data for each lane. Returns whether more could go now.
    #[inline]
    pub fn send_lanes(&mut self, now: Time, tx: &mut TxContext<'_>) -> bool {
        let Limits { data, rings, repair, data_turn, ring_turn, repair_turn } = &mut self.limits;
        let mut more = false;
        self.lanes.take_turns(repair_turn, |lane| {
            let sent = lane.send_repairs(now, repair, tx);
            more |= sent.more;
            sent.any
        });
        for (is_ring, limiter, turn) in [(false, data, data_turn), (true, rings, ring_turn)] {
            self.lanes.take_turns(turn, |lane| {
                if lane.is_ring() != is_ring {
                    return false;
                }
                let sent = lane.send_data(now, limiter, &mut self.pool, tx);
                lane.send_heartbeat(now, tx);
                more |= sent.more;
                sent.any
            });
        }
        if self.ack_requests.is_some() {
            self.request_acks(now, tx);
        }
        more |= self.history.as_mut().is_some_and(|history| history.send(now, tx));
        more | (self.config.pace == Pace::Fastest && self.follow_the_faster_medium())
    }

    /// A topic's best member may be on any of its lanes, and the others must not hold it back.
    /// Returns whether that lets anything go.
    fn follow_the_faster_medium(&mut self) -> bool {
        let mut any = false;
        for audience in self.topics.audiences().iter().filter(|a| a.slots().nth(1).is_some()) {
            let keeps_up = |&slot: &_| self.lanes.get_mut(slot).is_some_and(Lane::keeps_up);
            let Some(leader) = audience.slots().find(keeps_up) else { continue };
            for slot in audience.slots().filter(|&slot| slot != leader) {
                any |= self.lanes.get_mut(slot).is_some_and(Lane::skip_slow);
            }
        }
        any
    }

    /// To be asked once after each turn.
    #[inline]
    pub fn take_deadline(&mut self, now: Time, search: Time) -> Time {
        let hold = self.hold.map_or(Time::NEVER, |hold| hold.end(search));
        let limits = self.limits.take_deadline(now);
        let own = self.members_due.min(self.watch_due).min(self.tables_due).min(hold).min(limits);
        let own =
            self.ack_requests.as_ref().map_or(own, |ack_requests| own.min(ack_requests.deadline()));
        let own = self.history.as_ref().map_or(own, |history| own.min(history.deadline()));
        self.lanes.iter().map(|lane| lane.deadline()).fold(own, Time::min)
    }

    /// The packets, sent or waiting to be, from the oldest that a member has not confirmed.
    pub fn lag(&self, node: NodeId) -> u64 {
        let lag_on = |lane: &Lane| {
            let seats = lane.seats().iter().filter(|seat| seat.node == node);
            seats.map(|s| lane.content_end().min(s.end()).saturating_sub(s.received)).sum::<u64>()
        };
        self.lanes.iter().map(lag_on).sum()
    }

    /// Has every lane build its new packets to fit its members' paths.
    pub fn resize_packets(&mut self, paths: &dyn PathLimits) {
        let sessions = self.members.values_mut().filter_map(|member| member.session.as_mut());
        let replays = self.history.iter_mut().flat_map(|history| history.lanes_mut());
        let lanes = self.lanes.iter_mut().chain(sessions.map(|s| &mut s.lane)).chain(replays);
        lanes.for_each(|lane| lane.resize_packets(paths));
    }

    /// Gives back the memory that has not been needed lately.
    pub fn reclaim(&mut self) {
        self.history.iter_mut().for_each(|history| history.reclaim());
        if self.pool.reclaim() {
            self.staging = Vec::new();
        }
    }

    /// Everything published has been sent once.
    pub fn is_drained(&self) -> bool {
        self.lanes.iter().all(|lane| lane.is_drained())
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(Lane::is_idle)
    }

    /// A member that the pace promises everything to is waiting for this node's repair budget,
    /// or for room in its link.
    pub fn owes_repairs(&self) -> bool {
        let waits = |lane: &Lane| {
            let lags = |seat: &ReceiverState| {
                lane.is_lagging() && seat.unicast && seat.sent < lane.window.sent.min(seat.end())
            };
            lane.seats().iter().any(|s| s.is_binding() && (s.requests.len() > 0 || lags(s)))
        };
        self.config.pace == Pace::Slowest && self.lanes.iter().any(waits)
    }

    /// Ends every stream, behind what has been published.
    pub fn end(&mut self, aborted: bool, telemetry: &mut Telemetry) {
        (self.ending, self.aborted) = (true, aborted);
        self.hold = None;
        let everyone = self.members.iter().filter(|(_, member)| member.session.is_some());
        self.replan(everyone.map(|(node, _)| *node).collect::<Vec<_>>(), telemetry);
        self.lanes.iter_mut().for_each(|lane| lane.awaiting_ack = true);
    }

    /// The members that lack something, the end included, and whether each is binding.
    pub fn unconfirmed(&self) -> BTreeMap<NodeId, bool> {
        let lacking = |lane: &Lane| {
            let seats = lane.seats().iter().filter(|seat| lane.owes(seat));
            seats.map(|seat| seat.node).collect::<Vec<_>>()
        };
        let private = self.members.values().filter_map(|member| member.session.as_ref());
        let lanes = self.lanes.iter().chain(private.map(|session| &session.lane));
        let mut nodes: BTreeSet<NodeId> = lanes.flat_map(lacking).collect();
        nodes.extend(self.members.iter().filter(|(_, m)| m.recall.is_running()).map(|(n, _)| n));
        let is_binding = |node: &NodeId| {
            let mut listeners = self.topics.audiences().iter().flat_map(|a| &a.listeners);
            self.members.get(node).is_some_and(|member| member.is_recalled_and_binding())
                || self.owes_direct(*node)
                || listeners.any(|listener| listener.node == *node && listener.binding)
        };
        let mut all: BTreeMap<_, _> = nodes.into_iter().map(|n| (n, is_binding(&n))).collect();
        for (node, binding) in self.history.iter().flat_map(|history| history.unconfirmed()) {
            *all.entry(node).or_default() |= binding;
        }
        all
    }

    /// Lists topics from an index on, and returns whether more remain.
    pub fn list_topics(&self, from: usize, list: &mut ListWriter<'_>) -> bool {
        let mut buffer = Vec::new();
        !self.topics.iter_from(from).all(|(id, topic)| {
            let audience = self.topics.get(id).1;
            let nodes = audience.listeners.iter().map(|listener| listener.node);
            list.push(&ListedTopic {
                name: &topic.name,
                published: topic.next - 1,
                group: self.lanes.of(audience).find_map(Lane::group_in_use),
                subscriber_count: audience.listeners.len() as u32,
                subscribers: List::of(nodes.take(LISTED_SUBSCRIBERS), &mut buffer),
            })
        })
    }
}
