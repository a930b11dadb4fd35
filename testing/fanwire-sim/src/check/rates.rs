//! Over any interval, data, ring records, repairs and history each keep within their limit, 2 ms and one
//! packet.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fanwire_proto::wire::{Data, Frame};
use fanwire_proto::{LaneId, LinkId, Route, Time};

use super::oracle::Oracle;
use crate::base::keys::NodeKey;
use crate::millis;
use crate::network::conditions::time_to_send;
use crate::network::datagram::{Datagram, SendReason};

const BURST: Duration = millis(2);

/// Where a lane's new packets have gone.
#[derive(Debug, Default)]
struct Fanout {
    /// One past the highest packet that each route has had.
    ends: Vec<(Route, u64)>,
    /// The time of the latest burst, and the routes that it took.
    burst: (Time, Vec<Route>),
}

#[derive(Debug, Default)]
pub(crate) struct Rates {
    fanouts: BTreeMap<(NodeKey, LaneId), Fanout>,
    /// When a flow at exactly the limit would have sent as much.
    paid_until: BTreeMap<(NodeKey, &'static str), Time>,
    /// The links that have had all their copies. One that is new or has been full catches up at
    /// its own pace, with copies that were paid for when they were due.
    level: BTreeSet<LinkId>,
    /// Those that have been sent data in this turn, and those that have refused something.
    served: BTreeSet<LinkId>,
    refused: BTreeSet<LinkId>,
}

impl Rates {
    pub fn on_refusal(&mut self, link: LinkId) {
        self.refused.insert(link);
    }

    /// A node's turn is over, and it may have `more` to send. Returns whether a link was full.
    pub fn end_cycle(&mut self, more: bool) -> bool {
        let refused = !self.refused.is_empty();
        self.level.extend(std::mem::take(&mut self.served).into_iter().filter(|_| !more));
        while let Some(link) = self.refused.pop_first() {
            self.level.remove(&link);
        }
        refused
    }

    pub(super) fn on_send(&mut self, datagram: &Datagram, data: &Data<'_>, oracle: &Oracle) {
        let Datagram { sent_at: now, from, route, reason, .. } = *datagram;
        let (config, len) = (&oracle.nodes[from.0].config, datagram.bytes.len());
        let link = if let Route::Link(link) = route { Some(link) } else { None };
        self.served.extend(link);
        if is_control_lane(data) || reason == SendReason::Replay {
            return;
        }
        if reason == SendReason::Repair {
            return self.pay(now, (from, "repair"), config.repair_limit, len, config.datagram);
        }
        let Fanout { ends, burst } = self.fanouts.entry((from, data.lane)).or_default();
        let end =
            ends.extract_if(.., |(known, _)| *known == route).next().map_or(0, |(_, end)| end);
        ends.push((route, end.max(data.number + 1)));
        assert!(
            data.number >= end || members_at(route, oracle) > 1,
            "{from:?} sent a packet to {route:?} again, and not as a repair"
        );
        if std::mem::replace(&mut burst.0, now) != now {
            burst.1.clear();
        }
        if !burst.1.contains(&route) {
            burst.1.push(route);
        }
        let copies: usize = burst.1.iter().map(|&route| members_at(route, oracle)).sum();
        let is_timely = link.is_none_or(|link| self.level.contains(&link));
        if let Some(limit) = config.data_limit.filter(|_| is_timely) {
            self.pay(now, (from, "data"), limit, len, config.datagram * copies);
        }
    }

    /// First copies and repairs share one limit. On a link they may be paid for before they fit.
    pub(super) fn on_history(&mut self, datagram: &Datagram, oracle: &Oracle) {
        let Datagram { sent_at: now, from, route, reason, .. } = *datagram;
        let link = if let Route::Link(link) = route { Some(link) } else { None };
        self.served.extend(link);
        let (config, len) = (&oracle.nodes[from.0].config, datagram.bytes.len());
        if reason != SendReason::Replay && link.is_none_or(|link| self.level.contains(&link)) {
            self.pay(now, (from, "history"), config.history_limit, len, config.datagram);
        }
    }

    pub(super) fn on_forward(&mut self, datagram: &Datagram, oracle: &Oracle) {
        let Datagram { sent_at: now, from, .. } = *datagram;
        let (config, len) = (&oracle.nodes[from.0].config, datagram.bytes.len());
        self.pay(now, (from, "peer repair"), config.repair_limit, len, config.datagram);
    }

    pub(super) fn on_record(&mut self, now: Time, writer: NodeKey, len: usize, oracle: &Oracle) {
        let config = &oracle.nodes[writer.0].config;
        if let Some(limit) = config.data_limit {
            self.pay(now, (writer, "ring"), limit, len, config.datagram);
        }
    }

    /// The flow may run `over` by this many bytes.
    fn pay(
        &mut self,
        now: Time,
        key: (NodeKey, &'static str),
        limit: u64,
        len: usize,
        over: usize,
    ) {
        let paid_until = self.paid_until.entry(key).or_default();
        *paid_until = now.max(*paid_until) + time_to_send(len, limit);
        let ((from, flow), ahead, most) =
            (key, *paid_until - now, BURST + time_to_send(over, limit));
        assert!(ahead <= most, "{from:?} is {ahead:?} ahead of its {flow} limit; {most:?} at most");
    }
}

/// A node that has crashed may still be a member when its successor joins from the same port.
fn members_at(route: Route, oracle: &Oracle) -> usize {
    let Route::Unicast(address) = route else { return 1 };
    let nodes = oracle.nodes.iter();
    1 + nodes.filter(|node| node.crashed && node.ports.contains(&address.port())).count()
}

/// Private lanes, which carry only orders, are outside both limits.
pub(crate) fn is_control_lane(data: &Data<'_>) -> bool {
    data.frames.into_iter().next().is_some_and(|frame| {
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
