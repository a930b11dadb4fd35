//! Notices that an interface has gone, and sets the sockets up again when it is back.
//!
//! The kernel ties groups and the way out to an interface's index, and one that is made anew has
//! another. Nothing fails then: packets just stop coming.

use std::io;
use std::time::Duration;

use fanwire_proto::{Network, Time};
use fanwire_sys::Interface;

use super::Sockets;
use crate::Notice;

/// A look costs three system calls. An idle node looks only when it beacons.
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Attachments {
    /// For each network: its interface as last seen, and whether that has gone since.
    interfaces: Vec<(Interface, bool)>,
    due: Time,
}

impl Attachments {
    pub fn new(first: &Interface, second: Option<&Interface>) -> Self {
        let interfaces = [first].into_iter().chain(second).map(|it| (it.clone(), false)).collect();
        Self { interfaces, due: if first.loopback { Time::NEVER } else { Time::ZERO } }
    }
}

impl Sockets {
    #[inline]
    pub fn mind_interfaces(&mut self, now: Time) {
        if now >= self.attachments.due {
            self.look_at_interfaces(now);
        }
    }

    #[cold]
    fn look_at_interfaces(&mut self, now: Time) {
        self.attachments.due = now + LOOK_INTERVAL;
        let mut interfaces = std::mem::take(&mut self.attachments.interfaces);
        for (network, (interface, is_gone)) in Network::BOTH.into_iter().zip(&mut interfaces) {
            let address = interface.address.into();
            if !*is_gone && !interface.is_still_up(&self.own) {
                *is_gone = true;
                self.notice(Notice::InterfaceDown { name: interface.name.clone(), address });
            }
            // Other nodes know this one by its address, so that is what must come back.
            if *is_gone
                && let Ok(found) = Interface::select_any(&address.to_string())
                && self.attach(network, interface, &found).is_ok()
            {
                self.notice(Notice::InterfaceBack { name: found.name.clone(), address });
                (*interface, *is_gone) = (found, false);
            }
        }
        self.attachments.interfaces = interfaces;
    }

    /// It may be called again after a failure.
    fn attach(&mut self, network: Network, old: &Interface, new: &Interface) -> io::Result<()> {
        let (own, beacons, lanes_out, groups, multicasts) = match (network, &mut self.redundant) {
            (Network::B, Some(b)) => {
                b.own.send_unicast_on(new)?;
                (&b.own, &b.beacons, &b.lanes_out, &mut b.groups, &mut b.multicasts)
            }
            _ => {
                (&self.own, &self.beacons, &self.lanes_out, &mut self.groups, &mut self.multicasts)
            }
        };
        own.send_multicast_on(new)?;
        lanes_out.send_multicast_on(new)?;
        let group = *self.beacon_group.ip();
        // This fails only where there is no membership to drop.
        [old, new].into_iter().for_each(|interface| drop(beacons.leave(group, interface)));
        *multicasts = new.multicast;
        if new.multicast {
            beacons.join(group, new)?;
        }
        let moved = groups.move_to(new.clone());
        self.redundant.iter_mut().for_each(|b| b.number_new_sockets(&self.groups));
        moved
    }
}
