//! Detects that an interface has gone, come back or been given another address, and sets the
//! sockets up again.
//!
//! The kernel ties group memberships and outgoing multicast to an interface's index, and an
//! interface that is created again has a new index. No call fails then: packets just stop coming.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use fanwire_proto::{Network, Notice, Time, notice};
use fanwire_sys::{Egress, Ingress, Interface, InterfaceEvents};

use super::interface_selection::{InterfaceChoice, SelectedInterface};
use super::sockets::Sockets;

/// A poll costs one system call. An idle node that has its addresses polls only when it beacons.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A node's address on its first network, and on its second if it has one.
type Addresses = (IpAddr, Option<IpAddr>);

#[derive(Debug)]
pub(super) struct InterfaceMonitor {
    /// One for each network.
    selected: Vec<SelectedInterface>,
    /// `None` on loopback, and where a sandbox gives no events. The interfaces are then read at
    /// each poll.
    events: Option<InterfaceEvents>,
    /// The interfaces may differ from what the sockets are set up for.
    is_stale: bool,
    poll_due: Time,
}

fn down_notice(interface: &Interface) -> Notice {
    notice::interface_down(interface.name.clone(), interface.address.into())
}

impl InterfaceMonitor {
    pub fn new(selected: Vec<SelectedInterface>) -> Self {
        let SelectedInterface { choice, interface, .. } = &selected[0];
        let is_networked = !interface.loopback;
        let is_routed = matches!(choice, InterfaceChoice::Routed(_));
        let events = is_networked.then(|| InterfaceEvents::open(is_routed).ok()).flatten();
        let poll_due = if is_networked { Time::ZERO } else { Time::NEVER };
        // Something may have changed between the selection and the first event.
        Self { selected, events, is_stale: true, poll_due }
    }

    pub fn selected(&self) -> &[SelectedInterface] {
        &self.selected
    }

    pub fn interfaces(&self) -> impl Iterator<Item = &Interface> {
        self.selected.iter().map(|selected| &selected.interface)
    }

    /// Confines new sockets to the interfaces, and reports the interfaces that have no address.
    pub fn start(&self, sockets: &mut Sockets) -> io::Result<()> {
        let awaited = self.selected.iter().filter(|selected| !selected.is_up);
        sockets.notices.extend(awaited.map(|selected| down_notice(&selected.interface)));
        if self.selected[0].interface.loopback { Ok(()) } else { self.confine(sockets) }
    }

    /// Which interfaces may reach the node's own port. On loopback the bound address confines it.
    pub fn ingress(&self) -> io::Result<Ingress> {
        let first = &self.selected[0];
        if first.interface.loopback || !first.is_named() {
            return Ok(Ingress::Any);
        }
        Ingress::networks_of(&Vec::from_iter(self.interfaces())).map_err(io::Error::other)
    }

    /// Which interface and address the node's unicast leaves from.
    pub fn egress(&self) -> Egress {
        match &self.selected[..] {
            [only] if only.is_up && only.is_named() => Egress::Only(only.interface.clone()),
            // A peer that is on the second network alone is reached by the host's routes.
            [first, _] if first.is_up => Egress::Prefer(first.interface.clone()),
            _ => Egress::Routed,
        }
    }

    /// A node on two networks keeps the address of a network that is down, since its peers pair
    /// the two addresses.
    fn addresses(&self) -> Addresses {
        match &self.selected[..] {
            [first, second] => {
                (first.interface.address.into(), Some(second.interface.address.into()))
            }
            [only] if only.is_up => (only.interface.address.into(), None),
            _ => (Ipv4Addr::UNSPECIFIED.into(), None),
        }
    }

    /// When a sleeping node must wake to poll. Only a node that awaits an address has to.
    pub fn deadline(&self) -> Time {
        let is_waiting = self.selected.iter().any(|selected| !selected.is_up);
        if is_waiting { self.poll_due } else { Time::NEVER }
    }

    /// Brings the next poll forward. A failed send may mean that the node's address has gone.
    pub fn poll_soon(&mut self) {
        if self.events.is_some() {
            self.poll_due = Time::ZERO;
        }
    }

    /// Takes the present addresses of the seeds or of etcd, whose route may choose the interface.
    pub fn route_towards(&mut self, new: Vec<Ipv4Addr>) {
        if let InterfaceChoice::Routed(targets) = &mut self.selected[0].choice
            && !new.is_empty()
            && *targets != new
        {
            (*targets, self.is_stale) = (new, true);
        }
    }

    /// Returns the node's addresses, if they have changed.
    #[inline]
    pub fn poll(&mut self, now: Time, sockets: &mut Sockets) -> Option<Addresses> {
        (now >= self.poll_due).then(|| self.poll_now(now, sockets)).flatten()
    }

    #[cold]
    fn poll_now(&mut self, now: Time, sockets: &mut Sockets) -> Option<Addresses> {
        self.poll_due = now + POLL_INTERVAL;
        self.is_stale |= self.events.as_ref().is_none_or(InterfaceEvents::take);
        if !self.is_stale {
            return None;
        }
        let before = self.addresses();
        // A step can fail for want of a descriptor, or because more is changing. The next poll
        // then tries again.
        let mut has_failed = false;
        for &network in &Network::BOTH[..self.selected.len()] {
            has_failed |= self.refresh(network, sockets).is_err();
        }
        self.is_stale = self.confine(sockets).is_err() || has_failed;
        Some(self.addresses()).filter(|&after| after != before)
    }

    fn confine(&self, sockets: &mut Sockets) -> io::Result<()> {
        // With every named interface down, the host's routes would take unicast to other networks.
        sockets.is_cut_off = self.selected.iter().all(|one| !one.is_up && one.is_named());
        sockets.confine(&self.ingress()?, self.egress())
    }

    /// Reads one network's interface again, and moves that network's sockets if it has changed.
    fn refresh(&mut self, network: Network, sockets: &mut Sockets) -> io::Result<()> {
        let selected = &self.selected[network as usize];
        let (old, was_up) = (&selected.interface, selected.is_up);
        let found = selected.current_state().map_err(io::Error::other)?;
        match &found {
            Some(new) if was_up && new == old => return Ok(()),
            Some(new) => {
                sockets.move_to(network, old, new, &self.ingress()?)?;
                let (name, address) = (new.name.clone(), new.address.into());
                if new.address != old.address {
                    sockets.notices.push(notice::address_changed(name, address));
                } else if !was_up || new.index != old.index {
                    sockets.notices.push(notice::interface_back(name, address));
                }
            }
            None if was_up => sockets.notices.push(down_notice(old)),
            None => {}
        }
        sockets.network_mut(network).set_state(found.as_ref());
        let selected = &mut self.selected[network as usize];
        selected.is_up = found.is_some();
        if let Some(new) = found {
            selected.interface = new;
        }
        Ok(())
    }
}
