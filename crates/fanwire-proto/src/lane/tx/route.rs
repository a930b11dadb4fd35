//! Which way a member's packets go (wire format, "Transports").

use std::net::SocketAddr;

use crate::base::config::{Config, Transport};
use crate::transport::{PacketSource, Route, Via};
use crate::wire::Subscribe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryMode {
    /// It follows the groups. With `falls_back`, it is sent its own copies while it is deaf.
    Group {
        falls_back: bool,
    },
    /// It is sent its own copies.
    Direct,
    Ring,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiverRoute {
    pub address: SocketAddr,
    /// For everything that is meant for it alone.
    pub route: Route,
    pub way: DeliveryMode,
    /// Multicast is not known to reach it.
    pub deaf: bool,
}

impl ReceiverRoute {
    /// `None` if the two settings differ, or if the request did not come the way they demand.
    pub fn agree(
        config: &Config,
        from: PacketSource,
        ask: &Subscribe<'_>,
        heard: bool,
    ) -> Option<Self> {
        let transport = config.transport.or(ask.transport);
        if ask.transport.is_some_and(|asked| Some(asked) != transport) {
            return None;
        }
        // A node that was heard only through this host may multicast on another interface, or on
        // none yet. Nor does multicast pass between a private node and one that is not.
        let shares_groups = (ask.interface, ask.private) == (config.interface, config.private)
            && !config.interface.is_unspecified();
        let elsewhere = from.address.ip().is_loopback() && !shares_groups;
        let way = match (transport, from.via) {
            (None | Some(Transport::Shm), Via::Local(_)) if !ask.no_rings => DeliveryMode::Ring,
            (None | Some(Transport::Shm), Via::Local(_)) => DeliveryMode::Direct,
            (Some(Transport::Tcp), Via::Tcp(_)) => DeliveryMode::Direct,
            (Some(Transport::Unicast), Via::Unicast) => DeliveryMode::Direct,
            (None | Some(Transport::Multicast), Via::Unicast) if elsewhere => DeliveryMode::Direct,
            (None | Some(Transport::Multicast), Via::Unicast) => {
                DeliveryMode::Group { falls_back: transport.is_none() }
            }
            _ => return None,
        };
        let deaf = !heard && !ask.hears_multicast;
        Some(Self { address: from.address, route: from.route(), way, deaf })
    }

    /// For a member that has no session yet.
    pub fn of(from: PacketSource) -> Self {
        Self { address: from.address, route: from.route(), way: DeliveryMode::Direct, deaf: false }
    }

    /// Whether a new stay begins with copies of its own.
    pub fn is_direct(&self) -> bool {
        match self.way {
            DeliveryMode::Group { falls_back } => falls_back && self.deaf,
            DeliveryMode::Direct | DeliveryMode::Ring => true,
        }
    }
}
