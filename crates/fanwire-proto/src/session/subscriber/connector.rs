//! How this node reaches one publisher: by UDP, or over a link that it keeps up (wire format,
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
const REDIAL_CEILING: Duration = Duration::from_millis(250);

/// After this many, a local publisher is taken to refuse this process.
const REBUFFS: u8 = 3;
/// A local publisher that cannot even accept a connection to close it leaves it unanswered.
const LOCAL_PATIENCE: Duration = Duration::from_secs(2);
/// What an attempt to connect is counted as, in bytes.
const SYN: usize = 60;

#[derive(Debug)]
pub(crate) struct Connector {
    /// This node's setting, and the publisher's.
    pub own: Option<Transport>,
    pub other: Option<Transport>,
    pub kind: TransportKind,
    tcp_port: u16,
    link: Option<LinkId>,
    dialled_at: Time,
    redial: Backoff,
    /// Some link has been answered, and whether the present one has.
    ever_answered: bool,
    answered: bool,
    /// The links in a row that ended unanswered.
    failed_connects: u8,
    /// The present trouble has been reported.
    reported: bool,
    /// The publisher's process was on this host, and is no more.
    pub vanished: bool,
}

impl Connector {
    pub fn new(config: &Config, other: Option<Transport>, tcp_port: u16) -> Self {
        let own = config.transport;
        // Settings that differ are left to the publisher, which knows whether that matters.
        let kind = match own.or(other) {
            transport if other.is_some() && other != transport => TransportKind::Udp,
            None if !config.shares_memory => TransportKind::Udp,
            None | Some(Transport::Shm) => TransportKind::Local,
            Some(Transport::Tcp) => TransportKind::Tcp,
            Some(Transport::Multicast | Transport::Unicast) => TransportKind::Udp,
        };
        Self {
            own,
            other,
            kind,
            tcp_port,
            link: None,
            dialled_at: Time::ZERO,
            redial: Backoff::starting_now(FIRST_REDIAL),
            ever_answered: false,
            answered: false,
            failed_connects: 0,
            reported: false,
            vanished: false,
        }
    }

    pub fn link(&self) -> Option<LinkId> {
        self.link
    }

    pub fn dialled_at(&self) -> Time {
        self.dialled_at
    }

    /// `None` while there is no link, and there has to be one.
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

    /// Makes the link, if one is lacking and its time has come.
    pub fn connect(
        &mut self,
        now: Time,
        node: NodeId,
        address: SocketAddr,
        tx: &mut TxContext<'_>,
    ) {
        if self.kind == TransportKind::Local
            && self.own.or(self.other).is_none()
            && !self.ever_answered
            && now - self.dialled_at >= LOCAL_PATIENCE
            && let Some(link) = self.link.take()
        {
            tx.io.hang_up(link);
            let error = "it does not answer its local socket".into();
            tx.telemetry.report(Notice::NoSharedMemory { node, error });
            self.kind = TransportKind::Udp;
        }
        if self.route(address).is_some() || !self.redial.fire(now, REDIAL_CEILING) {
            return;
        }
        if self.kind == TransportKind::Tcp && !tx.can_send(address, SYN) {
            return;
        }
        let address = SocketAddr::new(address.ip(), self.tcp_port);
        let to =
            if self.kind == TransportKind::Tcp { Dial::Tcp(address) } else { Dial::Local(node) };
        match (tx.io.dial(to), self.kind) {
            (Ok(link), _) => (self.link, self.dialled_at) = (Some(link), now),
            (Err(DialError::Failed(error)), TransportKind::Tcp) => {
                self.fail(node, address, error, tx.telemetry)
            }
            (Err(DialError::Failed(error)), _) => {
                tx.telemetry.report(Notice::NoSharedMemory { node, error });
                self.kind = TransportKind::Udp;
            }
            (Err(DialError::NotHere), TransportKind::Local) if self.ever_answered => {
                self.vanished = true
            }
            (Err(DialError::NotHere), TransportKind::Local) => self.kind = TransportKind::Udp,
            (Err(_), _) => {}
        }
    }

    /// The publisher has answered over the link.
    pub fn on_welcome(&mut self, telemetry: &mut Telemetry) {
        if self.link.is_some() && !std::mem::replace(&mut self.answered, true) {
            telemetry.counters.reconnections +=
                u64::from(self.ever_answered && self.kind == TransportKind::Tcp);
            (self.ever_answered, self.reported) = (true, false);
            self.redial = Backoff::starting_now(FIRST_REDIAL);
        }
    }

    /// There is no `error` if the publisher was known to be closing.
    pub fn on_hangup(
        &mut self,
        node: NodeId,
        address: SocketAddr,
        error: Option<&str>,
        telemetry: &mut Telemetry,
    ) {
        self.link = None;
        let address = SocketAddr::new(address.ip(), self.tcp_port);
        self.failed_connects = if std::mem::take(&mut self.answered) {
            0
        } else {
            self.failed_connects.saturating_add(1)
        };
        match (self.kind, error) {
            (TransportKind::Tcp, Some(error)) => self.fail(node, address, error.into(), telemetry),
            (TransportKind::Local, _) if self.failed_connects >= REBUFFS => {
                if !std::mem::replace(&mut self.reported, true) {
                    let error = "it hangs up on this process, and may be short of descriptors";
                    telemetry.report(Notice::NoSharedMemory { node, error: error.into() });
                }
                // With no other transport to take, it goes on trying.
                if self.own.or(self.other).is_none() {
                    self.kind = TransportKind::Udp;
                }
            }
            _ => {}
        }
    }

    fn fail(
        &mut self,
        publisher: NodeId,
        address: SocketAddr,
        error: String,
        telemetry: &mut Telemetry,
    ) {
        if !std::mem::replace(&mut self.reported, true) {
            telemetry.report(Notice::NoConnection { publisher, address, error });
        }
    }

    /// Gives the link up, and returns it for closing.
    pub fn release(&mut self) -> Option<LinkId> {
        self.answered = false;
        self.link.take()
    }
}
