//! Everything that a node holds of the operating system while it is open.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use fanwire_proto::{Node, NodeId, Notice, Sink, Time, notice};
use fanwire_sys::{Egress, Epoll, Interface, PollSet, Ready, Waker};

use super::interface_info::CurrentInterface;
use super::interface_monitor::InterfaceMonitor;
use super::interface_selection::SelectedInterface;
use super::poll_registry::PollRegistry;
use super::poller::{ReadContext, SocketPoller};
use super::random::random;
use super::seeds::SeedResolver;
use super::sockets::Sockets;
use crate::error::{Error, Result};
use crate::settings::Settings;

#[derive(Debug)]
pub(crate) struct NodeIo {
    pub sockets: Sockets,
    /// One for each network. The application's `Node` shares them.
    pub interface_infos: Arc<[CurrentInterface]>,
    monitor: InterfaceMonitor,
    poller: SocketPoller,
    registry: PollRegistry,
    seeds: SeedResolver,
    /// The notice that the receive buffer is smaller than was asked, until it has been taken.
    pub capped_buffer: Option<Notice>,
}

/// What a round of reading found.
pub(crate) struct ReadOutcome {
    /// A socket may have more datagrams.
    pub has_more: bool,
    /// Messages have lately come through rings alone.
    pub is_rings_only: bool,
}

impl NodeIo {
    /// `waker` ends a sleep on the node's descriptors.
    pub fn open(settings: &Settings, id: NodeId, waker: &Waker) -> Result<Self> {
        let mut seeds = SeedResolver::start(settings)?;
        let mut interfaces = vec![SelectedInterface::first(settings, &seeds)?];
        interfaces.extend(SelectedInterface::second(settings, &interfaces[0].interface)?);
        let is_host_only = interfaces[0].interface.loopback;
        if !is_host_only && settings.bootstrap_hosts().is_empty() {
            seeds.rely_on_beacons();
        }
        let monitor = InterfaceMonitor::new(interfaces);
        let confinement_error = || Error::io("keep this node to its interface");
        let ingress = monitor.ingress().map_err(confinement_error())?;
        let mut sockets = Sockets::open(settings, monitor.selected(), &ingress, id)?;
        monitor.start(&mut sockets).map_err(confinement_error())?;
        // The kernel reports twice what it granted, to cover its own bookkeeping.
        let (asked, granted) = (settings.receive_buffer, sockets.receive_buffer() / 2);
        Ok(Self {
            interface_infos: monitor.interfaces().map(CurrentInterface::new).collect(),
            poller: SocketPoller::new(is_host_only, settings.inject_loss, random()?),
            registry: PollRegistry::new(waker, &mut sockets),
            capped_buffer: (granted < asked).then(|| notice::receive_buffer_capped(asked, granted)),
            sockets,
            monitor,
            seeds,
        })
    }

    /// The node's interface on each of its networks.
    pub fn interfaces(&self) -> impl Iterator<Item = &Interface> {
        self.monitor.interfaces()
    }

    /// Reads sockets into the node. `ready` is the result of a wait, if there was one.
    #[inline]
    pub fn read(
        &mut self,
        now: Time,
        ready: Option<&PollSet>,
        node: &mut Node,
        sink: &mut dyn Sink,
    ) -> ReadOutcome {
        let cx = &mut ReadContext { now, sockets: &mut self.sockets, node, sink };
        let has_more = match ready {
            Some(ready) => self.poller.read_ready(ready, cx),
            None => self.poller.read_any(&mut self.registry.polled, cx),
        };
        let is_rings_only = ready.is_none() && !has_more && self.poller.is_rings_only(cx);
        ReadOutcome { has_more, is_rings_only }
    }

    /// Reads the sockets that an epoll set found ready. Returns whether a socket may have more.
    pub fn read_after_wake(
        &mut self,
        now: Time,
        ready: &[Ready],
        node: &mut Node,
        sink: &mut dyn Sink,
    ) -> bool {
        let cx = &mut ReadContext { now, sockets: &mut self.sockets, node, sink };
        self.poller.read_after_wake(ready, cx)
    }

    /// Whether nothing here needs the node to be run.
    #[inline]
    pub fn is_idle(&self, now: Time) -> bool {
        !self.sockets.may_have_room() && now < self.sockets.deadline()
    }

    /// Tells the node what has changed among its seeds and interfaces, and fires the sockets'
    /// timers. Returns whether the node's addresses have changed.
    #[inline]
    pub fn before_send(&mut self, now: Time, node: &mut Node) -> bool {
        if self.seeds.has_work(now) {
            self.seeds.apply(now, node);
            self.monitor.route_towards(self.seeds.targets());
        }
        self.sockets.before_send(now);
        let Some((address, redundant)) = self.monitor.poll(now, &mut self.sockets) else {
            return false;
        };
        node.set_interface(now, address, redundant);
        let infos = self.interface_infos.iter();
        infos.zip(self.monitor.interfaces()).for_each(|(info, interface)| info.set(interface));
        true
    }

    /// Watches the sockets that have opened or filled up, and tells the node what went wrong.
    #[inline]
    pub fn after_send(&mut self, now: Time, node: &mut Node) {
        self.registry.sync(&mut self.sockets);
        let errors = &mut self.sockets.send_errors;
        node.counters_mut().send_errors = errors.packets;
        if errors.take_refusal() {
            self.monitor.poll_soon();
        }
        if !self.sockets.notices.is_empty() {
            self.report_notices(now, node);
        }
    }

    #[cold]
    pub fn report_notices(&mut self, now: Time, node: &mut Node) {
        self.sockets
            .notices
            .drain(..)
            .for_each(|notice| node.telemetry_writer().notice(now, notice));
    }

    /// Any socket may end a sleep, so the next read polls them all.
    pub fn expect_sleep(&mut self) {
        self.poller.expect_sleep();
    }

    /// The time by which a sleep must end.
    pub fn deadline(&self) -> Time {
        self.sockets.deadline().min(self.monitor.deadline())
    }

    /// The descriptors to sleep on, with the waker first.
    pub fn descriptors(&self) -> &PollSet {
        &self.registry.polled
    }

    /// The one descriptor behind which all TCP and local connections wait.
    pub fn links_epoll(&self) -> Arc<Epoll> {
        self.sockets.links.epoll.clone()
    }

    pub fn has_links(&self) -> bool {
        self.sockets.links.any()
    }

    /// One descriptor for all the sockets.
    pub fn epoll(&mut self) -> io::Result<Arc<Epoll>> {
        self.registry.epoll(&mut self.sockets)
    }

    /// Moves the sockets into these epoll sets alone. Returns whether they are in any.
    pub fn set_epolls(&mut self, sets: &[Arc<Epoll>]) -> bool {
        self.registry.detach(&mut self.sockets);
        !sets.is_empty() && self.registry.attach(sets, &mut self.sockets).is_ok()
    }

    /// How a further socket of this node is to reach `to`, or `None` if it may not.
    #[cfg_attr(not(feature = "services"), expect(dead_code))]
    pub fn egress_towards(&self, to: IpAddr) -> Option<Egress> {
        self.sockets.may_reach(to).then(|| self.monitor.egress())
    }
}
