//! Over any interval, data and repairs each keep within their limit, 2 ms and one packet.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::wire::{Data, Frame};
use fanwire_proto::{LaneId, Route, Time};

use super::ledger::Ledger;
use crate::millis;
use crate::network::{Datagram, time_to_send};
use crate::sim::NodeKey;

const BURST: Duration = millis(2);

/// A lane's latest burst of new packets. Each goes to the group and to every unicast member.
#[derive(Debug, Default)]
struct Burst {
    at: Time,
    first: u64,
    end: u64,
    routes: Vec<Route>,
}

#[derive(Debug, Default)]
pub(super) struct Rates {
    bursts: BTreeMap<(NodeKey, LaneId), Burst>,
    /// When a flow at exactly the limit would have sent as much.
    paid_until: BTreeMap<(NodeKey, &'static str), Time>,
}

impl Rates {
    pub fn on_send(&mut self, datagram: &Datagram, data: &Data<'_>, ledger: &Ledger) {
        let Datagram { sent_at: now, from, route, .. } = *datagram;
        let config = &ledger.nodes[from.0].config;
        if data.frames.into_iter().next().is_some_and(is_order) {
            return;
        }
        let burst = self.bursts.entry((from, data.lane)).or_default();
        if burst.at != now {
            *burst = Burst { at: now, first: burst.end, end: burst.end, routes: Vec::new() };
        }
        let (flow, limit, copies) = if data.number >= burst.first {
            burst.end = burst.end.max(data.number + 1);
            if !burst.routes.contains(&route) {
                burst.routes.push(route);
            }
            (
                "data",
                config.data_limit,
                burst.routes.iter().map(|&route| members_at(route, ledger)).sum(),
            )
        } else {
            ("repair", Some(config.repair_limit), 1)
        };
        let Some(limit) = limit else { return };
        let paid_until = self.paid_until.entry((from, flow)).or_default();
        *paid_until = now.max(*paid_until) + time_to_send(datagram.bytes.len(), limit);
        let (ahead, most) =
            (*paid_until - now, BURST + time_to_send(config.datagram * copies, limit));
        assert!(ahead <= most, "{from:?} is {ahead:?} ahead of its {flow} limit; {most:?} at most");
    }
}

/// A node that has crashed may still be a member when its successor joins from the same port.
fn members_at(route: Route, ledger: &Ledger) -> usize {
    let Route::Unicast(address) = route else { return 1 };
    let nodes = ledger.nodes.iter();
    1 + nodes.filter(|node| node.crashed && node.config.port == address.port()).count()
}

/// Private lanes, which carry only orders, are outside both limits.
fn is_order(frame: Frame<'_>) -> bool {
    !matches!(frame, Frame::Run(_) | Frame::Fragment(_) | Frame::Bind { .. } | Frame::Cut { .. })
}
