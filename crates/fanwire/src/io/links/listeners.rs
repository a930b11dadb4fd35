//! Accepts connections, and refuses them when the process is short of descriptors.
//!
//! A connection that is left in the backlog looks like a slow publisher to its subscriber. A
//! connection that is closed makes the subscriber take another transport, or say why it cannot.

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use fanwire_proto::{Notice, Time, notice};
use fanwire_sys::{Epoll, Ingress, Listener, StreamSocket, TcpOptions};

/// The local listener's epoll token, which is higher than any link's. The TCP listeners' tokens
/// follow it.
pub(crate) const LOCAL: u64 = 1 << 63;

/// A listener that cannot accept stays readable, so it is left alone for this long.
const PAUSE: Duration = Duration::from_secs(1);

/// A failure this long after the last one is reported again.
const NEW_OUTAGE: Duration = Duration::from_secs(5);

/// The descriptors that a local connection must leave free: one for its doorbell, two for handing
/// over a ring, and the rest for new rings.
const HEADROOM: usize = 6;

/// The listeners on the node's own port, and what they were opened with.
#[derive(Debug)]
pub(crate) struct TcpPort {
    address: SocketAddrV4,
    /// The interfaces that connections are taken from; `None` if the port has to be opened again.
    ingress: Option<Ingress>,
    /// The listeners, until they move to `Listeners::all`.
    listeners: Vec<Listener>,
}

impl TcpPort {
    pub fn open(
        address: SocketAddrV4,
        options: &TcpOptions,
        ingress: &Ingress,
    ) -> io::Result<Self> {
        let listeners = Listener::tcp(address, options, ingress)?;
        Ok(Self { address, ingress: Some(ingress.clone()), listeners })
    }
}

#[derive(Debug)]
pub(crate) struct Listeners {
    all: Vec<(u64, Listener)>,
    tcp: Option<TcpPort>,
    /// Closed when there is no other descriptor, so that a connection can still be accepted.
    spare: Option<OwnedFd>,
    /// Local subscribers can be served by UDP, so they need not take the last descriptors.
    has_fallback: bool,
    /// When the listeners are watched again, after a failure to accept.
    paused_until: Option<Time>,
    last_failure: Option<Time>,
    notice: Option<Notice>,
}

/// What came of accepting.
pub(crate) enum Accepted {
    Stream(StreamSocket),
    Refused,
    Nothing,
}

fn duplicate(epoll: &Epoll) -> io::Result<OwnedFd> {
    epoll.as_fd().try_clone_to_owned()
}

impl Listeners {
    pub fn new(
        (tcp, local): (Option<TcpPort>, Option<Listener>),
        has_fallback: bool,
        epoll: &Epoll,
    ) -> io::Result<Self> {
        let spare = (tcp.is_some() || local.is_some()).then(|| duplicate(epoll)).transpose()?;
        local.iter().try_for_each(|listener| epoll.add(listener.as_fd(), LOCAL))?;
        let all = local.into_iter().map(|listener| (LOCAL, listener)).collect();
        let (paused_until, last_failure, notice) = Default::default();
        let mut listeners =
            Self { all, tcp: None, spare, has_fallback, paused_until, last_failure, notice };
        tcp.into_iter().try_for_each(|port| listeners.watch(port, epoll))?;
        Ok(listeners)
    }

    fn watch(&mut self, mut port: TcpPort, epoll: &Epoll) -> io::Result<()> {
        for (token, listener) in (LOCAL + 1..).zip(port.listeners.drain(..)) {
            epoll.add(listener.as_fd(), token)?;
            self.all.push((token, listener));
        }
        self.tcp = Some(port);
        Ok(())
    }

    /// Opens the TCP port again, if `ingress` names other interfaces than those it was opened for.
    pub fn confine(
        &mut self,
        ingress: &Ingress,
        options: &TcpOptions,
        epoll: &Epoll,
    ) -> io::Result<()> {
        let Some(port) = self.tcp.as_mut().filter(|port| port.ingress.as_ref() != Some(ingress))
        else {
            return Ok(());
        };
        port.ingress = None;
        for (_, listener) in self.all.extract_if(.., |(token, _)| *token != LOCAL) {
            // A forked child may hold the socket open, and so keep it in the set.
            epoll.remove(listener.as_fd());
            listener.stop();
        }
        let port = TcpPort::open(port.address, options, ingress)?;
        self.watch(port, epoll)
    }

    pub fn accept(&mut self, now: Time, token: u64, epoll: &Epoll) -> Accepted {
        let Some(index) = self.all.iter().position(|(own, _)| *own == token) else {
            return Accepted::Nothing;
        };
        let (mut error, mut refused) = match self.all[index].1.accept() {
            Ok(None) => return Accepted::Nothing,
            Ok(Some(stream)) => {
                let headroom = if token == LOCAL && self.has_fallback { HEADROOM } else { 0 };
                match fanwire_sys::check_spare_descriptors(epoll.as_fd(), headroom) {
                    Ok(()) => return Accepted::Stream(stream),
                    Err(error) => (error, Some(stream)),
                }
            }
            Err(error) => (error, None),
        };
        if refused.is_none() {
            self.spare = None;
            match self.all[index].1.accept() {
                Ok(stream) => refused = stream,
                Err(again) => {
                    error = again;
                    self.pause(now, epoll);
                }
            }
        }
        // With no descriptor free, `accept` fails even if nobody is waiting.
        if refused.is_some() || self.paused_until.is_some() {
            self.record_failure(now, &error);
        }
        // The refused connection closes here, which frees a descriptor for the spare.
        let accepted = refused.map_or(Accepted::Nothing, |_closed| Accepted::Refused);
        self.spare = self.spare.take().or_else(|| duplicate(epoll).ok());
        accepted
    }

    fn pause(&mut self, now: Time, epoll: &Epoll) {
        self.all.iter().for_each(|(_, listener)| epoll.remove(listener.as_fd()));
        self.paused_until = Some(now + PAUSE);
    }

    /// Watches the listeners again if their pause is over. No timer is needed, as the node wakes
    /// often enough to send its beacons.
    #[inline]
    pub fn end_pause(&mut self, now: Time, epoll: &Epoll) {
        if self.paused_until.take_if(|until| now >= *until).is_some() {
            for (token, listener) in &self.all {
                drop(epoll.add(listener.as_fd(), *token));
            }
        }
    }

    pub fn record_failure(&mut self, now: Time, error: &io::Error) {
        if self.last_failure.replace(now).is_none_or(|last| now - last >= NEW_OUTAGE) {
            self.notice = Some(notice::accept_failed(error.to_string()));
        }
    }

    pub fn take_notice(&mut self) -> Option<Notice> {
        self.notice.take()
    }
}
