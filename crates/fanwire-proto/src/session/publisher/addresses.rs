//! Where a publisher's subscribers are, and which of them it may no longer reach.

use std::net::{IpAddr, SocketAddr};

use super::Outbound;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::discovery::Move;
use crate::telemetry::Telemetry;
use crate::transport::Route;

impl Outbound {
    /// Where a subscriber is sent its datagrams; `None` if it has a link, or is no subscriber.
    pub fn address_of(&self, node: NodeId) -> Option<SocketAddr> {
        let Route::Unicast(address) = self.members.get(&node)?.reach.route else { return None };
        Some(address)
    }

    /// The network may have subscribers that have not heard of this node.
    pub fn set_interface(&mut self, now: Time, interface: IpAddr) {
        self.config.interface = interface;
        self.unreachable.rechecks += 1;
        self.hold_again(now);
    }

    /// The session goes on where it was. A heartbeat shows the subscriber what went to the old
    /// address, and that is repaired.
    pub fn follow(&mut self, now: Time, moved: Move, telemetry: &mut Telemetry) {
        let (node, route) = (moved.node, Route::Unicast(moved.to));
        let is_there = |route| route == Route::Unicast(moved.from);
        let Some(member) = self.members.get_mut(&node).filter(|m| is_there(m.reach.route)) else {
            return;
        };
        (member.reach.address, member.reach.route) = (moved.to, route);
        let private = member.session.iter_mut().map(|session| &mut session.lane);
        let replays = self.history.iter_mut().flat_map(|history| history.lanes_of(node));
        for lane in self.lanes.iter_mut().chain(private).chain(replays) {
            lane.seats_mut().iter_mut().filter(|s| s.node == node).for_each(|s| s.route = route);
            lane.hurry(now);
        }
        self.ack_requests.iter_mut().for_each(|ack_requests| ack_requests.views_are_stale = true);
        self.members_due = Time::ZERO;
        telemetry.subscriber_stats.update(node, |stats| stats.address = moved.to);
    }
}
