//! How packets reach a receiver (wire format, "Transports").

use std::net::SocketAddr;

use crate::base::config::{Config, Transport};
use crate::transport::{PacketSource, Route, Via};
use crate::wire::Subscribe;

/// How a receiver gets the packets of data lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryMode {
    /// It joins the lanes' groups. With `falls_back`, it gets unicast while multicast is down.
    Multicast {
        falls_back: bool,
    },
    /// It is sent its own copy of each packet, by UDP or over a link.
    Unicast,
    Ring,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReceiverRoute {
    pub address: SocketAddr,
    /// For every packet that is meant for this receiver alone.
    pub unicast: Route,
    pub mode: DeliveryMode,
    /// Multicast is not known to reach the receiver.
    pub multicast_down: bool,
}

impl ReceiverRoute {
    /// The route back to the sender of a packet.
    pub fn back_to(from: PacketSource) -> Self {
        let mode = DeliveryMode::Unicast;
        Self { address: from.address, unicast: from.route(), mode, multicast_down: false }
    }

    /// The route that suits the `transport` settings of both nodes. `None` if those conflict, or if
    /// the request came by another transport than they demand.
    pub fn negotiate(
        config: &Config,
        from: PacketSource,
        request: &Subscribe<'_>,
        heard_by_multicast: bool,
    ) -> Option<Self> {
        let transport = config.transport.or(request.transport);
        if request.transport.is_some_and(|requested| Some(requested) != transport) {
            return None;
        }
        // A node that was heard only through this host may multicast on another interface, or on
        // none yet. Nor does multicast pass between a private node and one that is not.
        let shares_groups = (request.interface, request.private)
            == (config.interface, config.private)
            && !config.interface.is_unspecified();
        let misses_groups = from.address.ip().is_loopback() && !shares_groups;
        let mode = match (transport, from.via) {
            (None | Some(Transport::Shm), Via::Local(_)) if !request.no_rings => DeliveryMode::Ring,
            (None | Some(Transport::Shm), Via::Local(_))
            | (Some(Transport::Tcp), Via::Tcp(_))
            | (Some(Transport::Unicast), Via::Unicast) => DeliveryMode::Unicast,
            (None | Some(Transport::Multicast), Via::Unicast) if misses_groups => {
                DeliveryMode::Unicast
            }
            (None | Some(Transport::Multicast), Via::Unicast) => {
                DeliveryMode::Multicast { falls_back: transport.is_none() }
            }
            _ => return None,
        };
        let multicast_down = !heard_by_multicast && !request.hears_multicast;
        Some(Self { mode, multicast_down, ..Self::back_to(from) })
    }

    pub fn falls_back(&self) -> bool {
        self.mode == DeliveryMode::Multicast { falls_back: true }
    }

    /// Whether the receiver starts out on a new lane without being served by its group.
    pub(super) fn starts_unicast(&self) -> bool {
        match self.mode {
            DeliveryMode::Multicast { falls_back } => falls_back && self.multicast_down,
            DeliveryMode::Unicast | DeliveryMode::Ring => true,
        }
    }
}
