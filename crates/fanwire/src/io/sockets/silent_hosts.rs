//! Sends to the hosts that have not lately been heard from, so that they delay nobody else.
//!
//! A datagram for a host that is switched off waits about 3 s for ARP, and all that time it is
//! charged to the socket that sent it. So such datagrams leave by a socket of their own, on the
//! node's port. When that socket is full it is replaced, as a live seed may be among the dead.
//! The kernel keeps the old socket's datagrams, and bounds them for each host.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use fanwire_proto::Time;
use fanwire_proto::limits::MAX_PEERS;
use fanwire_sys::{SendOnlySocket, Sent, UdpSocket};

/// The kernel goes on sending to a host for at least 3 s after its last sign of life.
const HEARD_FOR: Duration = Duration::from_secs(2);

/// A host has the socket replaced at most this often. A stream to a silent host could otherwise
/// overrun a slow interface, which fills a socket too.
const REPLACEMENT_INTERVAL: Duration = Duration::from_millis(500);

/// Every peer on two networks.
const MAX_HOSTS: usize = 2 * MAX_PEERS;

/// Addresses that each stay for a time. A full table takes no new address.
#[derive(Debug, Default)]
struct ExpiringHosts(BTreeMap<Ipv4Addr, Time>);

impl ExpiringHosts {
    #[inline]
    fn contains(&self, now: Time, host: Ipv4Addr) -> bool {
        self.0.get(&host).is_some_and(|&until| now < until)
    }

    /// Returns whether there was room.
    fn insert(&mut self, host: Ipv4Addr, until: Time) -> bool {
        let has_room = self.0.len() < MAX_HOSTS || self.0.contains_key(&host);
        if has_room {
            self.0.insert(host, until);
        }
        has_room
    }

    fn reclaim(&mut self, now: Time) {
        self.0.retain(|_, &mut until| now < until);
    }
}

#[derive(Debug)]
pub(in crate::io) struct SilentHosts {
    /// When the present round of sending began.
    pub(super) now: Time,
    heard: ExpiringHosts,
    /// The last host that was heard, and when, which spares a burst a look-up for each packet.
    last_heard: (Ipv4Addr, Time),
    /// The hosts that have lately had the socket replaced.
    replacers: ExpiringHosts,
    /// Opened at the first need.
    socket: Option<SendOnlySocket>,
    serial: u8,
}

impl SilentHosts {
    pub(super) fn new() -> Self {
        Self {
            now: Time::ZERO,
            heard: ExpiringHosts::default(),
            last_heard: (Ipv4Addr::UNSPECIFIED, Time::ZERO),
            replacers: ExpiringHosts::default(),
            socket: None,
            serial: 0,
        }
    }

    #[inline]
    pub fn record_heard(&mut self, now: Time, host: Ipv4Addr) {
        if !host.is_loopback() && self.last_heard != (host, now) {
            self.last_heard = (host, now);
            self.heard.insert(host, now + HEARD_FOR);
        }
    }

    #[inline]
    pub(super) fn contains(&self, host: Ipv4Addr) -> bool {
        !host.is_loopback() && !self.heard.contains(self.now, host)
    }

    pub(super) fn has_socket(&self) -> bool {
        self.socket.is_some()
    }

    /// Sends as `unicast` would. `None` if there is no socket, which [`renew`](Self::renew) opens.
    pub(super) fn send(
        &self,
        unicast: &mut UdpSocket,
        to: SocketAddrV4,
        packets: &[&[u8]],
    ) -> Option<Sent> {
        self.socket.as_ref().map(|socket| unicast.send_through(socket, to, packets))
    }

    /// Opens an empty socket on the port of `owner`, unless `host` has lately had one opened.
    /// Returns whether it did.
    #[cold]
    pub(super) fn renew(&mut self, owner: &UdpSocket, host: Ipv4Addr) -> bool {
        if self.replacers.contains(self.now, host)
            || !self.replacers.insert(host, self.now + REPLACEMENT_INTERVAL)
        {
            return false;
        }
        self.serial = self.serial.wrapping_add(1);
        owner.open_send_only(self.serial).map(|socket| self.socket = Some(socket)).is_ok()
    }

    pub(super) fn reclaim(&mut self) {
        self.heard.reclaim(self.now);
        self.replacers.reclaim(self.now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_silent_until_it_is_heard_and_again_when_it_has_not_been_for_a_while() {
        let (mut silent, [host, other]) =
            (SilentHosts::new(), [1, 2].map(|n| [10, 0, 0, n].into()));
        assert!(silent.contains(host) && !silent.contains(Ipv4Addr::LOCALHOST));
        silent.record_heard(Time::ZERO, host);
        assert!(!silent.contains(host) && silent.contains(other));
        silent.now = Time::ZERO + HEARD_FOR;
        assert!(silent.contains(host));
    }

    #[test]
    fn a_full_table_keeps_its_hosts_and_takes_others_once_those_have_expired() {
        let (mut hosts, at) = (ExpiringHosts::default(), Time::from_nanos);
        let [known, new] = [0, u32::MAX].map(Ipv4Addr::from);
        assert!((0..MAX_HOSTS as u32).all(|host| hosts.insert(host.into(), at(1))));
        assert!(hosts.insert(known, at(2)) && !hosts.insert(new, at(2)));
        hosts.reclaim(at(1));
        assert!(hosts.contains(at(1), known) && hosts.insert(new, at(2)));
    }
}
