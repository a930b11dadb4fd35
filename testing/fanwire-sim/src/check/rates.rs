//! Over any interval, a node's data, ring records, repairs and history each keep within their rate
//! limit, plus 2 ms and one packet. So do the data and the ring records of each order group. No
//! packet goes the same way twice except as a repair.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanwire_proto::wire::{Data, Frame, Frames};
use fanwire_proto::{LaneId, LinkId, Route, Time};

use super::oracle::Oracle;
use crate::base::keys::{GroupKey, NodeKey};
use crate::millis;
use crate::network::conditions::time_to_send;
use crate::network::datagram::{Datagram, SendReason};

const BURST: Duration = millis(2);

/// What has a rate limit of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Flow {
    /// Of one order group, or of the whole node.
    Data(Option<GroupKey>),
    Ring(Option<GroupKey>),
    Repair,
    PeerRepair,
    History,
}

impl Flow {
    fn name(self) -> String {
        match self {
            Self::Data(Some(_)) | Self::Ring(Some(_)) => "order group's".into(),
            Self::Data(None) => "Data".into(),
            Self::Ring(None) => "Ring".into(),
            other => format!("{other:?}"),
        }
    }
}

/// Where the original packets of one lane have gone.
#[derive(Debug, Default)]
struct Fanout {
    /// One past the highest packet sent on a route. A route has an entry for each subscriber there.
    frontiers: Vec<(Route, u64)>,
    /// The time of the latest burst.
    burst_at: Time,
    burst_routes: Vec<Route>,
}

impl Fanout {
    /// Returns whether one of the route's `subscribers` has not been sent this packet before.
    fn advance(&mut self, route: Route, number: u64, subscribers: usize) -> bool {
        let on_route = self.frontiers.iter_mut().filter(|(known, _)| *known == route);
        let mut frontiers: Vec<_> = on_route.map(|(_, frontier)| frontier).collect();
        let has_room = frontiers.len() < subscribers;
        match frontiers.iter_mut().filter(|frontier| ***frontier <= number).max() {
            Some(frontier) => **frontier = number + 1,
            None if has_room => self.frontiers.push((route, number + 1)),
            None => return false,
        }
        true
    }

    /// The routes that the lane has sent on at this instant, including `route`.
    fn burst(&mut self, now: Time, route: Route) -> &[Route] {
        if std::mem::replace(&mut self.burst_at, now) != now {
            self.burst_routes.clear();
        }
        if !self.burst_routes.contains(&route) {
            self.burst_routes.push(route);
        }
        &self.burst_routes
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rates {
    fanouts: BTreeMap<(NodeKey, LaneId), Fanout>,
    /// When a flow at exactly its limit would have sent as much as this flow has.
    paid_until: BTreeMap<(NodeKey, Flow), Time>,
    /// The links that have no backlog. A link that is new or has been full catches up at its own
    /// speed, with packets that were charged to the limit when they were due.
    caught_up: BTreeSet<LinkId>,
    /// The links that have been sent data in this duty cycle.
    served: BTreeSet<LinkId>,
    /// The links that have been found full in this duty cycle.
    full: BTreeSet<LinkId>,
}

impl Rates {
    pub(super) fn on_link_full(&mut self, link: LinkId) {
        self.full.insert(link);
    }

    /// A node's duty cycle is over. Returns whether the node found a link full.
    pub fn end_cycle(&mut self, has_more: bool) -> bool {
        let (served, full) = (std::mem::take(&mut self.served), std::mem::take(&mut self.full));
        self.caught_up.extend(served.into_iter().filter(|_| !has_more));
        full.iter().for_each(|link| _ = self.caught_up.remove(link));
        !full.is_empty()
    }

    /// Returns whether the datagram is charged to a limit as it leaves.
    fn on_route(&mut self, route: Route) -> bool {
        let Route::Link(link) = route else { return true };
        self.served.insert(link);
        self.caught_up.contains(&link)
    }

    /// A packet of a control lane or a data lane.
    pub(super) fn on_send(&mut self, datagram: &Datagram, data: &Data<'_>, oracle: &Oracle) {
        let Datagram { sent_at: now, from, route, reason, .. } = *datagram;
        let (is_charged, len) = (self.on_route(route), datagram.bytes.len());
        match reason {
            _ if is_control_lane(data) => {}
            SendReason::Replay | SendReason::RedundantCopy => {}
            SendReason::Repair => self.charge(now, from, Flow::Repair, len, 1, oracle),
            SendReason::PeerRepair => self.charge(now, from, Flow::PeerRepair, len, 1, oracle),
            SendReason::Original => {
                let subscribers = |route| subscribers_at(now, from, route, oracle);
                let fanout = self.fanouts.entry((from, data.lane)).or_default();
                assert!(
                    fanout.advance(route, data.number, subscribers(route)),
                    "{from:?} sent a packet to {route:?} again, and not as a repair"
                );
                let copies = fanout.burst(now, route).iter().copied().map(subscribers).sum();
                for scope in scopes(from, data.frames, oracle).filter(|_| is_charged) {
                    self.charge(now, from, Flow::Data(scope), len, copies, oracle);
                }
            }
        }
    }

    /// A packet of a history's lane. Originals and repairs share one limit.
    pub(super) fn on_history(&mut self, datagram: &Datagram, oracle: &Oracle) {
        let Datagram { sent_at: now, from, route, reason, .. } = *datagram;
        if self.on_route(route) && reason != SendReason::Replay {
            self.charge(now, from, Flow::History, datagram.bytes.len(), 1, oracle);
        }
    }

    pub(super) fn on_record(&mut self, now: Time, writer: NodeKey, record: &[u8], oracle: &Oracle) {
        for scope in scopes(writer, Frames(record), oracle) {
            self.charge(now, writer, Flow::Ring(scope), record.len(), 1, oracle);
        }
    }

    /// Until when the repairs that a node has sent use up its `repair-limit`.
    pub(super) fn repairing_until(&self, node: NodeKey) -> Time {
        self.paid_until.get(&(node, Flow::Repair)).copied().unwrap_or_default()
    }

    /// Charges `len` bytes to a flow, which may be ahead of its limit by `copies` packets.
    fn charge(
        &mut self,
        now: Time,
        node: NodeKey,
        flow: Flow,
        len: usize,
        copies: usize,
        oracle: &Oracle,
    ) {
        let config = &oracle.nodes[node.0].config;
        let limit = match flow {
            Flow::Data(None) | Flow::Ring(None) => config.data_limit,
            Flow::Data(Some(group)) | Flow::Ring(Some(group)) => {
                oracle.groups[group.0].1.data_limit
            }
            Flow::Repair | Flow::PeerRepair => Some(config.repair_limit),
            Flow::History => Some(config.history_limit),
        };
        let Some(limit) = limit else { return };
        let paid_until = self.paid_until.entry((node, flow)).or_default();
        *paid_until = now.max(*paid_until) + time_to_send(len, limit);
        let (ahead, most) =
            (*paid_until - now, BURST + time_to_send(config.datagram * copies, limit));
        assert!(
            ahead <= most,
            "{node:?} is {ahead:?} ahead of its {} limit; {most:?} at most",
            flow.name()
        );
    }
}

/// The limits that frames count against: the node's, and that of their order group.
fn scopes(
    node: NodeKey,
    frames: Frames<'_>,
    oracle: &Oracle,
) -> impl Iterator<Item = Option<GroupKey>> + use<> {
    [None].into_iter().chain(oracle.group_of(node, frames).map(Some))
}

/// How many subscribers a publisher may have on a route. A node that has crashed stays a subscriber
/// until it is timed out, beside a successor at its address. The successor has the same NAT port
/// too, as a NAT's mapping outlives the process behind it.
fn subscribers_at(now: Time, publisher: NodeKey, route: Route, oracle: &Oracle) -> usize {
    let Route::Unicast(address) = route else { return 1 };
    let is_subscriber = |&node: &NodeKey| oracle.may_seem_alive(now, node, publisher);
    oracle.nodes_at(address, publisher).filter(is_subscriber).count().max(1)
}

/// Control lanes are outside every rate limit.
pub(crate) fn is_control_lane(data: &Data<'_>) -> bool {
    // Both kinds of lane carry Max stall frames.
    let mut frames = data.frames.into_iter();
    frames.find(|frame| !matches!(frame, Frame::MaxStall { .. })).is_some_and(|frame| {
        !matches!(
            frame,
            Frame::Run(_)
                | Frame::Fragment(_)
                | Frame::Bind { .. }
                | Frame::Barrier { .. }
                | Frame::RegionView(_)
        )
    })
}
