//! Notices that an interface has gone, come back or been given another address, and sets the
//! sockets up again.
//!
//! The kernel ties groups and the way out to an interface's index, and one that is made anew has
//! another. Nothing fails then: packets just stop coming.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use fanwire_proto::notice;
use fanwire_proto::{Network, Time};
use fanwire_sys::{Egress, Ingress, Interface, InterfaceEvents};

use super::opening::SocketFactory;
use super::{ConnectedGroup, Sockets};
use crate::io::interfaces::{InterfaceChoice, SelectedInterface};

/// A look costs one system call. An idle node that has its addresses looks only when it beacons.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct InterfaceMonitor {
    /// One for each network.
    pub attachments: Vec<SelectedInterface>,
    factory: SocketFactory,
    /// `None` on loopback, and where a sandbox gives no events. The interfaces are then read at
    /// each look.
    events: Option<InterfaceEvents>,
    /// The interfaces may differ from what the sockets are set up for.
    is_stale: bool,
    due: Time,
}

impl InterfaceMonitor {
    pub fn new(attachments: Vec<SelectedInterface>, factory: SocketFactory) -> Self {
        let SelectedInterface { choice, interface, .. } = &attachments[0];
        let (is_networked, is_routed) =
            (!interface.loopback, matches!(choice, InterfaceChoice::Routed(_)));
        let events = is_networked.then(|| InterfaceEvents::open(is_routed).ok()).flatten();
        let due = if is_networked { Time::ZERO } else { Time::NEVER };
        // Something may have changed between the choice and the first event.
        Self { attachments, factory, events, is_stale: true, due }
    }

    /// Who may reach the node's own port. Loopback is confined by its address.
    pub fn ingress(&self) -> io::Result<Ingress> {
        let first = &self.attachments[0];
        if first.interface.loopback || !matches!(first.choice, InterfaceChoice::Named(_)) {
            return Ok(Ingress::Any);
        }
        let interfaces: Vec<_> = self.attachments.iter().map(|one| &one.interface).collect();
        Ingress::networks_of(&interfaces).map_err(io::Error::other)
    }

    pub fn egress(&self) -> Egress {
        match &self.attachments[..] {
            [SelectedInterface { choice: InterfaceChoice::Named(_), interface, is_up: true }] => {
                Egress::Only(interface.clone())
            }
            // A peer that is on the second network alone is reached by the host's routes.
            [SelectedInterface { interface, is_up: true, .. }, _] => {
                Egress::Prefer(interface.clone())
            }
            _ => Egress::Routed,
        }
    }

    /// Whether the host's routes would take unicast to a network that was not named.
    pub fn is_cut_off(&self) -> bool {
        self.attachments
            .iter()
            .all(|one| !one.is_up && matches!(one.choice, InterfaceChoice::Named(_)))
    }

    /// A node on two networks keeps the address of one that is down, by which its peers pair the
    /// two.
    fn addresses(&self) -> (IpAddr, Option<IpAddr>) {
        match &self.attachments[..] {
            [first, second] => {
                (first.interface.address.into(), Some(second.interface.address.into()))
            }
            [only] if only.is_up => (only.interface.address.into(), None),
            _ => (Ipv4Addr::UNSPECIFIED.into(), None),
        }
    }

    /// A send has failed, as it does from an address that has gone.
    pub fn look_soon(&mut self) {
        if self.events.is_some() {
            self.due = Time::ZERO;
        }
    }
}

impl Sockets {
    /// Returns the node's addresses, if they have changed.
    #[inline]
    pub fn mind_interfaces(&mut self, now: Time) -> Option<(IpAddr, Option<IpAddr>)> {
        (now >= self.monitor.due).then(|| self.look_at_interfaces(now)).flatten()
    }

    /// A node that waits for an address does not leave that to its next beacon.
    pub(crate) fn next_look(&self) -> Time {
        let waits = self.monitor.attachments.iter().any(|one| !one.is_up);
        if waits { self.monitor.due } else { Time::NEVER }
    }

    pub fn interfaces(&self) -> impl Iterator<Item = &Interface> {
        self.monitor.attachments.iter().map(|one| &one.interface)
    }

    /// The addresses of the peers or of etcd may have changed, and the route to them with that.
    pub fn route_towards(&mut self, new: Vec<Ipv4Addr>) {
        if let InterfaceChoice::Routed(targets) = &mut self.monitor.attachments[0].choice
            && !new.is_empty()
            && *targets != new
        {
            (*targets, self.monitor.is_stale) = (new, true);
        }
    }

    #[cold]
    fn look_at_interfaces(&mut self, now: Time) -> Option<(IpAddr, Option<IpAddr>)> {
        let monitor = &mut self.monitor;
        monitor.due = now + LOOK_INTERVAL;
        monitor.is_stale |= monitor.events.as_ref().is_none_or(InterfaceEvents::take);
        if !monitor.is_stale {
            return None;
        }
        let (before, count) = (monitor.addresses(), monitor.attachments.len());
        // A failure, for want of a descriptor or as more is changing, is tried again.
        let failures = Network::BOTH[..count].iter().filter(|&&one| self.follow(one).is_err());
        self.monitor.is_stale = (failures.count() > 0) | self.confine().is_err();
        Some(self.monitor.addresses()).filter(|&after| after != before)
    }

    pub(crate) fn confine(&mut self) -> io::Result<()> {
        self.is_cut_off = self.monitor.is_cut_off();
        let (ingress, egress) = (self.monitor.ingress()?, self.monitor.egress());
        self.own.set_ingress(&ingress)?;
        self.redundant.iter().try_for_each(|b| b.own.set_ingress(&ingress))?;
        self.own.set_egress(egress.clone())?;
        self.links.confine(&ingress, egress)
    }

    /// The way out for another socket of this node; `None` if there is none to that address.
    pub fn egress_towards(&self, to: IpAddr) -> Option<Egress> {
        (!self.is_cut_off || to.is_loopback()).then(|| self.monitor.egress())
    }

    fn follow(&mut self, network: Network) -> io::Result<()> {
        let attachment = &self.monitor.attachments[network as usize];
        let (old, was_up) = (attachment.interface.clone(), attachment.is_up);
        let found = attachment.look().map_err(io::Error::other)?;
        match &found {
            Some(new) if was_up && *new == old => return Ok(()),
            Some(new) => {
                self.attach(network, &old, new)?;
                let (name, address) = (new.name.clone(), new.address.into());
                if new.address != old.address {
                    self.notice(notice::address_changed(name, address));
                } else if !was_up || new.index != old.index {
                    self.notice(notice::interface_back(name, address));
                }
            }
            None if was_up => self.notice_down(&old),
            None => {}
        }
        let attachment = &mut self.monitor.attachments[network as usize];
        (attachment.is_up, attachment.interface) = (found.is_some(), found.unwrap_or(old));
        let multicasts = attachment.is_up && attachment.interface.multicast;
        match (network, &mut self.redundant) {
            (Network::B, Some(b)) => (b.is_up, b.multicasts) = (attachment.is_up, multicasts),
            _ => self.multicasts = multicasts,
        }
        Ok(())
    }

    pub(crate) fn notice_down(&mut self, interface: &Interface) {
        let (name, address) = (interface.name.clone(), interface.address.into());
        self.notice(notice::interface_down(name, address));
    }

    /// It may be called again after a failure.
    fn attach(&mut self, network: Network, old: &Interface, new: &Interface) -> io::Result<()> {
        let (factory, has_moved) = (&self.monitor.factory, new.address != old.address);
        let (own, beacons, lanes_out, connected_group, groups) =
            match (network, &mut self.redundant) {
                (Network::B, Some(b)) => {
                    if has_moved && b.own_address != new.address {
                        b.own =
                            factory.open_second_own(new, &self.own, &self.monitor.ingress()?)?;
                        (b.own_address, self.has_new_sockets) = (new.address, true);
                    }
                    b.own.send_unicast_on(new)?;
                    (&b.own, &b.beacons, &mut b.lanes_out, &mut b.connected_group, &mut b.groups)
                }
                _ => (
                    &self.own,
                    &self.beacons,
                    &mut self.lanes_out,
                    &mut self.connected_group,
                    &mut self.groups,
                ),
            };
        // A socket keeps the address that it was bound or connected from.
        if has_moved {
            (*lanes_out, *connected_group) =
                (factory.open_lanes_out(new)?, ConnectedGroup::default());
            self.has_new_sockets = true;
        }
        own.send_multicast_on(new)?;
        lanes_out.send_multicast_on(new)?;
        if old.index == new.index && old.has_address() && old.multicast == new.multicast {
            return Ok(());
        }
        let group = *self.beacon_group.ip();
        for interface in [old, new].into_iter().filter(|interface| interface.index != 0) {
            // This fails only where there is no membership to drop.
            drop(beacons.leave(group, interface));
        }
        if new.multicast {
            beacons.join(group, new)?;
        }
        let moved = groups.move_to(new.clone());
        self.redundant.iter_mut().for_each(|b| b.number_new_sockets(&self.groups));
        moved
    }
}
