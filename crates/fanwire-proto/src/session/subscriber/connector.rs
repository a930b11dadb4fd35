//! Chooses the transport to one publisher, and keeps its link up if it needs one (wire format,
//! "Transports").

use std::net::SocketAddr;
use std::time::Duration;

use crate::base::config::{Config, Transport};
use crate::base::ids::{LinkId, NodeId};
use crate::base::time::{Backoff, Time};
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{Dial, DialError, Route, TransportKind, TxContext};

/// A broken connection is made again at once, and then at growing intervals.
const FIRST_REDIAL: Duration = Duration::from_millis(5);
const MAX_REDIAL: Duration = Duration::from_millis(250);

/// After this many unanswered links in a row, a local publisher is taken to refuse this process.
const MAX_FAILED_CONNECTS: u8 = 3;
/// A local publisher with no descriptor left neither accepts a connection nor closes it.
const LOCAL_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// What a TCP connection attempt counts against the anti-amplification limit.
const SYN_BYTES: usize = 60;

#[derive(Debug)]
pub(super) struct Connector {
    /// The setting `transport` of each node; `None` for `auto`.
    pub own_setting: Option<Transport>,
    pub publisher_setting: Option<Transport>,
    /// `Local` is tried first where it is allowed, until the publisher proves to be elsewhere.
    pub kind: TransportKind,
    tcp_port: u16,
    link: Option<LinkId>,
    dialled_at: Time,
    redial: Backoff,
    /// The publisher has answered over some link.
    ever_answered: bool,
    /// The publisher has answered over the present link.
    is_answered: bool,
    /// The links in a row that ended unanswered.
    failed_connects: u8,
    is_failure_reported: bool,
    /// The publisher's process was on this host, and has exited.
    pub has_vanished: bool,
}

impl Connector {
    pub fn new(config: &Config, publisher_setting: Option<Transport>, tcp_port: u16) -> Self {
        let own_setting = config.transport;
        // Settings that differ are left to the publisher, which knows whether they are compatible.
        let kind = match own_setting.or(publisher_setting) {
            transport if publisher_setting.is_some() && publisher_setting != transport => {
                TransportKind::Udp
            }
            None if !config.shares_memory => TransportKind::Udp,
            None | Some(Transport::Shm) => TransportKind::Local,
            Some(Transport::Tcp) => TransportKind::Tcp,
            Some(Transport::Multicast | Transport::Unicast) => TransportKind::Udp,
        };
        Self {
            own_setting,
            publisher_setting,
            kind,
            tcp_port,
            link: None,
            dialled_at: Time::ZERO,
            redial: Backoff::starting_now(FIRST_REDIAL),
            ever_answered: false,
            is_answered: false,
            failed_connects: 0,
            is_failure_reported: false,
            has_vanished: false,
        }
    }

    /// Whether both nodes leave the transport open, so that a failing one may be replaced.
    pub fn is_auto(&self) -> bool {
        self.own_setting.or(self.publisher_setting).is_none()
    }

    pub fn link(&self) -> Option<LinkId> {
        self.link
    }

    pub fn dialled_at(&self) -> Time {
        self.dialled_at
    }

    /// `None` while the transport needs a link and has none.
    pub fn route(&self, address: SocketAddr) -> Option<Route> {
        match self.kind {
            TransportKind::Udp => Some(Route::Unicast(address)),
            _ => self.link.map(Route::Link),
        }
    }

    /// The earliest time at which there can be a route.
    pub fn ready_at(&self) -> Time {
        if self.kind == TransportKind::Udp || self.link.is_some() {
            Time::ZERO
        } else {
            self.redial.due()
        }
    }

    /// Dials, if the transport needs a link and an attempt is due.
    pub fn connect(
        &mut self,
        now: Time,
        node: NodeId,
        address: SocketAddr,
        tx: &mut TxContext<'_>,
    ) {
        if self.kind == TransportKind::Local
            && self.is_auto()
            && !self.ever_answered
            && now - self.dialled_at >= LOCAL_ANSWER_TIMEOUT
            && let Some(link) = self.link.take()
        {
            tx.io.hang_up(link);
            let error = "it does not answer its local socket".into();
            tx.telemetry.report(Notice::NoSharedMemory { node, error, name: String::new() });
            self.kind = TransportKind::Udp;
        }
        if self.route(address).is_some() || !self.redial.fire(now, MAX_REDIAL) {
            return;
        }
        if self.kind == TransportKind::Tcp && !tx.can_send(address, SYN_BYTES) {
            return;
        }
        let address = SocketAddr::new(address.ip(), self.tcp_port);
        let to =
            if self.kind == TransportKind::Tcp { Dial::Tcp(address) } else { Dial::Local(node) };
        match (tx.io.dial(to), self.kind) {
            (Ok(link), _) => (self.link, self.dialled_at) = (Some(link), now),
            (Err(DialError::Failed(error)), TransportKind::Tcp) => {
                self.report_failure(node, address, error, tx.telemetry)
            }
            (Err(DialError::Failed(error)), _) => {
                tx.telemetry.report(Notice::NoSharedMemory { node, error, name: String::new() });
                self.kind = TransportKind::Udp;
            }
            (Err(DialError::NotHere), TransportKind::Local) if self.ever_answered => {
                self.has_vanished = true
            }
            (Err(DialError::NotHere), TransportKind::Local) => self.kind = TransportKind::Udp,
            (Err(_), _) => {}
        }
    }

    /// The publisher has answered over the link.
    pub fn on_welcome(&mut self, telemetry: &mut Telemetry) {
        if self.link.is_some() && !std::mem::replace(&mut self.is_answered, true) {
            telemetry.counters.reconnections +=
                u64::from(self.ever_answered && self.kind == TransportKind::Tcp);
            (self.ever_answered, self.is_failure_reported) = (true, false);
            self.redial = Backoff::starting_now(FIRST_REDIAL);
        }
    }

    /// The link has broken. There is no `error` if the publisher was known to be closing.
    pub fn on_hangup(
        &mut self,
        node: NodeId,
        address: SocketAddr,
        error: Option<&str>,
        telemetry: &mut Telemetry,
    ) {
        self.link = None;
        let address = SocketAddr::new(address.ip(), self.tcp_port);
        self.failed_connects = if std::mem::take(&mut self.is_answered) {
            0
        } else {
            self.failed_connects.saturating_add(1)
        };
        match (self.kind, error) {
            (TransportKind::Tcp, Some(error)) => {
                self.report_failure(node, address, error.into(), telemetry)
            }
            (TransportKind::Local, _) if self.failed_connects >= MAX_FAILED_CONNECTS => {
                if !std::mem::replace(&mut self.is_failure_reported, true) {
                    let error = "it hangs up on this process, and may be short of descriptors";
                    telemetry.report(Notice::NoSharedMemory {
                        node,
                        error: error.into(),
                        name: String::new(),
                    });
                }
                // If a setting demands shared memory, the connector goes on trying.
                if self.is_auto() {
                    self.kind = TransportKind::Udp;
                }
            }
            _ => {}
        }
    }

    fn report_failure(
        &mut self,
        publisher: NodeId,
        address: SocketAddr,
        error: String,
        telemetry: &mut Telemetry,
    ) {
        if !std::mem::replace(&mut self.is_failure_reported, true) {
            telemetry.report(Notice::NoConnection {
                publisher,
                address,
                error,
                name: String::new(),
            });
        }
    }

    /// Gives the link up, and returns it for closing.
    pub fn release(&mut self) -> Option<LinkId> {
        self.is_answered = false;
        self.link.take()
    }
}
