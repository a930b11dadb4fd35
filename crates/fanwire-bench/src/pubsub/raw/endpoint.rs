//! The bare sockets of a client or a server.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;
use std::time::Duration;

use fanwire::Node;
use fanwire_proto::limits::IP_AND_UDP_HEADERS;
use fanwire_sys::{Batching, Interface, PollSet, ReceiveBatch, SocketOptions, UdpSocket};

use crate::pubsub::raw_setup::RawSetup;
use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{Error, Result, RunOptions, WaitMode};

/// The most that a node's `mtu = auto` allows.
const USUAL_MTU: usize = 1500;

/// With multicast, an endpoint sends to its direction's group, at the same port number as its own
/// socket.
pub(super) struct RawEndpoint<'a> {
    options: &'a RunOptions<'a>,
    setup: RawSetup,
    interface: Interface,
    own: UdpSocket,
    /// With multicast, datagrams arrive here and not at `own`.
    group_socket: Option<UdpSocket>,
    partner: Option<SocketAddrV4>,
    /// `None` stands for the address to which `own` is connected.
    targets: Vec<Option<SocketAddrV4>>,
    arrivals: PollSet,
    writable: PollSet,
}

impl<'a> RawEndpoint<'a> {
    /// Opens a port on the node's interface, for messages of `size` bytes.
    pub fn open(
        node: &Node,
        options: &'a RunOptions<'a>,
        setup: &RawSetup,
        size: usize,
    ) -> Result<RawEndpoint<'a>> {
        let interface = Interface::select_any(&node.interface().address().to_string())
            .map_err(|error| Error::raw("find the interface")(io::Error::other(error)))?;
        let mtu = setup.mtu.unwrap_or(USUAL_MTU).min(interface.mtu as usize);
        let limit = mtu.saturating_sub(IP_AND_UDP_HEADERS);
        if size > limit {
            return Err(Error::BeyondDatagram { size, limit, mtu });
        }
        let own = bind(SocketAddrV4::new(interface.address, 0), false, setup, &interface)?;
        let mut writable = PollSet::new();
        let index = writable.push(own.as_fd());
        writable.watch_write(index, true);
        Ok(RawEndpoint {
            options,
            setup: setup.clone(),
            interface,
            own,
            group_socket: None,
            partner: None,
            targets: Vec::new(),
            arrivals: PollSet::new(),
            writable,
        })
    }

    pub fn address(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.interface.address, self.own.local_port())
    }

    /// Receives from `partner` alone, which sends to `group` if there is one.
    pub fn listen(&mut self, partner: SocketAddrV4, group: Option<Ipv4Addr>) -> Result<()> {
        if let Some(group) = group {
            let address = SocketAddrV4::new(group, partner.port());
            let group_socket = bind(address, true, &self.setup, &self.interface)?;
            let joined = group_socket.join(group, &self.interface).map_err(io::Error::from);
            joined.map_err(Error::raw("join a group"))?;
            self.group_socket = Some(group_socket);
        }
        self.arrivals.push(self.group_socket.as_ref().unwrap_or(&self.own).as_fd());
        self.partner = Some(partner);
        Ok(())
    }

    /// Sends to `group` if there is one, and otherwise to each of `partners`.
    pub fn send_to(&mut self, partners: &[SocketAddrV4], group: Option<Ipv4Addr>) -> Result<()> {
        let group = group.map(|group| [SocketAddrV4::new(group, self.own.local_port())]);
        self.targets = match group.as_ref().map_or(partners, |group| group) {
            &[only] => {
                self.own.connect(only).map_err(Error::raw("reach the other half"))?;
                vec![None]
            }
            several => several.iter().copied().map(Some).collect(),
        };
        Ok(())
    }

    /// Waits only for room in this host's own buffers.
    #[inline]
    pub fn send(&mut self, datagrams: &[&[u8]]) -> Result<()> {
        for &target in &self.targets {
            let mut timer = WaitTimer::new(self.options);
            let mut rest = datagrams;
            loop {
                let sent = self.own.send(target, rest);
                rest = &rest[sent.count..];
                match sent.error {
                    _ if rest.is_empty() => break,
                    Some(error) if !is_port_unreachable(&error) => {
                        return Err(Error::raw("send")(error));
                    }
                    _ => timer.check()?,
                }
                if self.options.idle == WaitMode::Block {
                    self.writable.wait(Some(MAX_SLEEP)).map_err(Error::raw("wait"))?;
                }
            }
        }
        Ok(())
    }

    /// The partner's datagrams, as many as `batch` holds. Unless spinning, sleeps up to `wait`.
    #[inline]
    pub fn receive<'b>(
        &mut self,
        batch: &'b mut ReceiveBatch,
        wait: Duration,
    ) -> Result<impl Iterator<Item = &'b [u8]> + use<'b>> {
        if self.options.idle == WaitMode::Block && !wait.is_zero() {
            self.arrivals.wait(Some(wait.min(MAX_SLEEP))).map_err(Error::raw("wait"))?;
        }
        match self.group_socket.as_mut().unwrap_or(&mut self.own).receive(batch, usize::MAX) {
            Err(error) if !is_port_unreachable(&error) => return Err(Error::raw("receive")(error)),
            _ => {}
        }
        let partner = self.partner;
        Ok(batch
            .datagrams()
            .filter_map(move |(from, data)| (Some(from) == partner).then_some(data)))
    }
}

/// Whether the error only says that an earlier datagram found no listener. That is ignored, because
/// the nodes report a partner that has left.
fn is_port_unreachable(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ConnectionRefused
}

fn bind(
    bind: SocketAddrV4,
    shared: bool,
    setup: &RawSetup,
    interface: &Interface,
) -> Result<UdpSocket> {
    let batching = match setup.batching.as_str() {
        "none" => Batching::None,
        "mmsg" => Batching::Mmsg,
        _ => Batching::Offload,
    };
    let (ttl, receive_buffer, send_buffer) = (setup.ttl, setup.receive_buffer, None);
    let options = SocketOptions {
        bind,
        shared,
        interface,
        ingress: &fanwire_sys::Ingress::Any,
        ttl,
        receive_buffer,
        send_buffer,
        batching,
    };
    UdpSocket::open(&options).map_err(Error::raw("open a socket"))
}
