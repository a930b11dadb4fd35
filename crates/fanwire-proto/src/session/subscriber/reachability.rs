//! Whether a publisher whose beacons are heard can also be reached, and where (wire format,
//! "Changes of address" and "Unreachable publishers").

use std::net::{IpAddr, SocketAddr};

use super::remote_publisher::{Presence, RemotePublisher};
use super::session::Session;
use super::{DiscoveredPublisher, Inbound, PendingSocketOps};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::discovery::Move;
use crate::telemetry::{Notice, Telemetry};
use crate::transport::TransportKind;

#[derive(Debug, Default)]
pub(crate) struct Reachability {
    /// The publisher's count of rechecks, as of its last beacon.
    rechecks: u64,
    /// The present outage has been reported.
    reported: bool,
    /// When the publisher may next be solicited.
    solicit_due: Time,
    /// The streams are to end, as the publisher has not answered for `node-timeout`.
    pub timed_out: bool,
}

impl Reachability {
    pub fn on_welcome(&mut self) {
        (self.reported, self.timed_out) = (false, false);
    }
}

impl RemotePublisher {
    /// Nothing has come of its address, so any later one is as good.
    pub fn is_unproven(&self) -> bool {
        let is_unanswered =
            !self.handshake.is_answered && self.connector.kind != TransportKind::Local;
        self.handshake.cookie == 0 || (is_unanswered && self.session.is_none())
    }

    /// Repeats the handshake if the publisher's beacon says that it may have lost this node.
    pub fn check_reachability(&mut self, met: &DiscoveredPublisher, own_id: NodeId) {
        let is_in_doubt =
            met.rechecks > self.reachability.rechecks || met.stalled.may_contain(own_id);
        self.reachability.rechecks = self.reachability.rechecks.max(met.rechecks);
        if is_in_doubt && self.session.is_some() && !self.handshake.is_running() {
            self.repeat_handshake();
            self.handshake.is_check = true;
        }
    }

    /// To be called whenever the handshake is due. If that goes unanswered, a translator may have
    /// changed the publisher's port, or forgotten the connection. So this connects again, and
    /// returns whether to solicit beacons, whose answers show the new port.
    pub fn watch_handshake(
        &mut self,
        now: Time,
        config: &Config,
        changes: &mut PendingSocketOps,
        telemetry: &mut Telemetry,
    ) -> bool {
        let progress = self.session.as_ref().map_or(0, Session::progress);
        let waited = self.handshake.unanswered_for(now, progress);
        let (state, interval) = (&mut self.reachability, config.beacon_interval());
        if !self.wanted.1 || state.reported {
            return false;
        }
        if waited >= config.node_timeout {
            telemetry.report(Notice::Unreachable { publisher: self.id, address: self.address });
            (state.reported, state.timed_out) = (true, true);
        }
        let solicits = self.handshake.is_answered && waited >= interval && now >= state.solicit_due;
        if solicits {
            state.solicit_due = now + interval;
            // A new connection has had no time to be answered.
            if now - self.connector.dialled_at() >= interval / 2 {
                self.reconnect(changes);
            }
        }
        solicits
    }

    fn repeat_handshake(&mut self) {
        if self.presence == Presence::Live && self.wanted.1 {
            self.handshake.restart();
        }
    }

    /// A TCP connection does not survive a change of address at either end, but the kernel would
    /// take `node-timeout` to say so.
    fn reconnect(&mut self, changes: &mut PendingSocketOps) {
        if self.connector.kind == TransportKind::Tcp && self.presence == Presence::Live {
            changes.hang_up(self.connector.release());
            self.repeat_handshake();
        }
    }
}

impl Inbound {
    /// Where a publisher is reached, once it has answered there.
    pub fn address_of(&self, node: NodeId) -> Option<SocketAddr> {
        self.publishers.get(&node).filter(|source| source.handshake.is_answered).map(|s| s.address)
    }

    pub fn awaits_answer(&self, node: NodeId) -> bool {
        self.publishers.get(&node).is_some_and(|source| source.handshake.is_running())
    }

    pub fn set_interface(&mut self, interface: IpAddr) {
        self.config.interface = interface;
        for source in self.publishers.values_mut().filter(|s| !s.address.ip().is_loopback()) {
            source.reconnect(&mut self.common.changes);
        }
        self.due = Time::ZERO;
    }

    pub fn follow(&mut self, moved: Move) {
        let source = self.publishers.get_mut(&moved.node).filter(|s| s.address == moved.from);
        let Some(source) = source else { return };
        source.address = moved.to;
        source.handshake.follow(moved.to);
        // A translator's new port for UDP leaves a connection as it is.
        if moved.from.ip() != moved.to.ip() {
            source.reconnect(&mut self.common.changes);
        }
        source.session.iter_mut().for_each(Session::urge_all_reports);
        self.due = Time::ZERO;
    }
}
