//! A non-blocking UDP socket, set up for multicast and for batches.
//!
//! A *bundle* is several datagrams of one size that cross the network stack as one packet, through
//! `UDP_SEGMENT` (GSO) and `UDP_GRO`.

mod batching;
mod mtu;
mod receive;
mod send;
mod send_only;
mod timestamps;

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use libc::{IPPROTO_IP, SOL_UDP, c_int};
use socket2::{Domain, Protocol, Socket, Type};

pub use self::batching::Batching;
pub use self::receive::ReceiveBatch;
use self::send::SendBatch;
pub use self::send::Sent;
pub use self::send_only::SendOnlySocket;
use self::timestamps::RxTimestamps;
use super::egress::{Egress, SourceAddress, SourceSelection};
use super::ingress::Ingress;
use crate::interface::Interface;
use crate::syscall::{set_option, to_in_addr};

/// What [`UdpSocket::open`] needs to know.
#[derive(Clone, Copy, Debug)]
pub struct SocketOptions<'a> {
    /// The local address; port 0 lets the kernel choose.
    pub bind: SocketAddrV4,
    /// Whether other sockets may bind the same port. All get each multicast; one gets a unicast.
    pub shared: bool,
    /// Where multicast leaves.
    pub interface: &'a Interface,
    /// Which packets the socket receives.
    pub ingress: &'a Ingress,
    /// The time to live of multicast packets.
    pub ttl: u8,
    /// Bytes to ask for, which the kernel silently caps at `net.core.rmem_max`.
    pub receive_buffer: Option<usize>,
    /// Bytes to ask for, which the kernel silently caps at `net.core.wmem_max`.
    pub send_buffer: Option<usize>,
    /// The highest level to try.
    pub batching: Batching,
}

/// Why a socket could not join a group.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// The socket is at its limit of groups; another socket may have room.
    #[error(
        "the socket can join no more groups; raise net.ipv4.igmp_max_memberships and \
         net.core.optmem_max"
    )]
    Full,
    /// Any other refusal.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        match error {
            JoinError::Full => io::Error::new(io::ErrorKind::QuotaExceeded, error),
            JoinError::Io(error) => error,
        }
    }
}

/// This many datagrams at once are a burst.
const BURST: usize = 8;

/// Whether `UDP_GRO` is on. The option makes every read slower, so it is turned on at the first
/// burst. It then stays on, as a bundle may be waiting at any moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Gro {
    Never,
    NotYet,
    On,
}

/// A non-blocking IPv4 UDP socket that never fragments and hears only the groups it joined.
#[derive(Debug)]
pub struct UdpSocket {
    socket: Socket,
    batching: Batching,
    gro: Gro,
    send_batch: SendBatch,
    /// `Some` once [`set_egress`](Self::set_egress) has been called.
    sources: Option<Box<SourceSelection>>,
    /// `Some` once [`send_unicast_on`](Self::send_unicast_on) has been called.
    fixed_source: Option<SourceAddress>,
    timestamps: RxTimestamps,
    local_port: u16,
    receive_buffer: usize,
}

impl UdpSocket {
    /// Opens and binds a socket.
    pub fn open(options: &SocketOptions<'_>) -> io::Result<Self> {
        let socket = Socket::new(Domain::IPV4, Type::DGRAM.nonblocking(), Some(Protocol::UDP))?;
        socket.set_reuse_address(options.shared)?;
        socket.set_multicast_all_v4(false)?;
        socket.set_multicast_loop_v4(true)?;
        socket.set_multicast_ttl_v4(options.ttl.into())?;
        let multicast_interface = membership(Ipv4Addr::UNSPECIFIED, options.interface);
        set_option(&socket, IPPROTO_IP, libc::IP_MULTICAST_IF, multicast_interface)?;
        set_option(&socket, IPPROTO_IP, libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DO)?;
        if let Some(bytes) = options.receive_buffer {
            socket.set_recv_buffer_size(bytes.min(c_int::MAX as usize))?;
        }
        if let Some(bytes) = options.send_buffer {
            socket.set_send_buffer_size(bytes.min(c_int::MAX as usize))?;
        }
        let batching = match options.batching {
            Batching::Offload => enable_offload(&socket),
            lower => lower,
        };
        options.ingress.apply(&socket)?;
        socket.bind(&options.bind.into())?;
        Ok(Self {
            batching,
            gro: if batching == Batching::Offload { Gro::NotYet } else { Gro::Never },
            send_batch: SendBatch::new(),
            sources: None,
            fixed_source: None,
            timestamps: RxTimestamps::new(),
            local_port: socket.local_addr()?.as_socket_ipv4().map_or(0, |local| local.port()),
            receive_buffer: socket.recv_buffer_size()?,
            socket,
        })
    }

    /// Opens a second socket on this socket's port, bound to one address, where this socket is
    /// bound to all. The new socket receives what is sent to its address. No other socket can share
    /// the port afterwards.
    pub fn open_beside(&self, options: &SocketOptions<'_>) -> io::Result<Self> {
        let bind = SocketAddrV4::new(*options.bind.ip(), self.local_port);
        self.socket.set_reuse_address(true)?;
        let opened = Self::open(&SocketOptions { bind, shared: true, ..*options });
        self.socket.set_reuse_address(false)?;
        opened.and_then(|opened| opened.socket.set_reuse_address(false).map(|()| opened))
    }

    /// Opens a socket for [`send_through`](Self::send_through) on this socket's port, which no
    /// other socket can share afterwards. Those that are open together need different `serial`s.
    pub fn open_send_only(&self, serial: u8) -> io::Result<SendOnlySocket> {
        SendOnlySocket::open(&self.socket, self.local_port, serial)
    }

    /// Changes which packets the socket receives. [`Ingress::Any`] leaves the filter as it is.
    pub fn set_ingress(&self, ingress: &Ingress) -> io::Result<()> {
        ingress.apply(self)
    }

    /// Makes a socket that is bound to all addresses answer each peer from the address that the
    /// peer sent to, and send to others by `egress`. Call this again when the host's addresses
    /// change.
    pub fn set_egress(&mut self, egress: Egress) -> io::Result<()> {
        let interfaces = Interface::all().map_err(io::Error::other)?;
        set_option::<c_int>(&self.socket, IPPROTO_IP, libc::IP_PKTINFO, 1)?;
        let addresses = interfaces.iter().map(|interface| interface.address).collect();
        self.sources.get_or_insert_default().set(egress, addresses);
        Ok(())
    }

    /// Changes where multicast leaves.
    pub fn send_multicast_on(&self, interface: &Interface) -> io::Result<()> {
        let multicast_interface = membership(Ipv4Addr::UNSPECIFIED, interface);
        set_option(self, IPPROTO_IP, libc::IP_MULTICAST_IF, multicast_interface)
    }

    /// Makes unicast leave by `interface`, even if a route through another interface is better.
    /// The socket must be bound to the interface's address.
    pub fn send_unicast_on(&mut self, interface: &Interface) -> io::Result<()> {
        self.fixed_source =
            Some(SourceAddress { address: interface.address, interface: interface.index });
        set_option(self, IPPROTO_IP, libc::IP_UNICAST_IF, interface.index.to_be())
    }

    /// The port that the socket is bound to.
    #[inline]
    pub fn local_port(&self) -> u16 {
        self.local_port
    }

    /// The receive buffer granted, in the kernel's accounting: twice the size asked for, and
    /// charged for each packet's whole kernel buffer (about 2.3 KB for a full Ethernet frame).
    #[inline]
    pub fn receive_buffer(&self) -> usize {
        self.receive_buffer
    }

    /// The level still in use after any fallbacks.
    #[inline]
    pub fn batching(&self) -> Batching {
        self.batching
    }

    /// Fixes the default destination, which saves a route look-up on each send. The socket then
    /// receives only from `peer`, and an ICMP error from there fails its next call.
    pub fn connect(&self, peer: SocketAddrV4) -> io::Result<()> {
        self.socket.connect(&peer.into())
    }

    /// Starts receiving what is sent to `group` on `interface`.
    pub fn join(&self, group: Ipv4Addr, interface: &Interface) -> Result<(), JoinError> {
        set_option(self, IPPROTO_IP, libc::IP_ADD_MEMBERSHIP, membership(group, interface)).map_err(
            |error| match error.raw_os_error() {
                Some(libc::ENOBUFS | libc::ENOMEM) => JoinError::Full,
                _ => JoinError::Io(error),
            },
        )
    }

    /// Undoes [`join`](Self::join). Datagrams already queued stay queued.
    pub fn leave(&self, group: Ipv4Addr, interface: &Interface) -> io::Result<()> {
        set_option(self, IPPROTO_IP, libc::IP_DROP_MEMBERSHIP, membership(group, interface))
    }

    /// How long ago the datagram that was read last reached this host. The first call turns the
    /// kernel's time stamps on. `None` if the wall clock may have stepped since.
    pub fn age_of_last_datagram(&mut self) -> Option<Duration> {
        const SIOCGSTAMPNS: libc::c_ulong = 0x8907;
        let mut stamp: [libc::c_long; 2] = [0; 2];
        // SAFETY: this request writes two `long`s, seconds and nanoseconds, and nothing else.
        if unsafe { libc::ioctl(self.as_fd().as_raw_fd(), SIOCGSTAMPNS as _, &mut stamp) } < 0 {
            return None;
        }
        let arrived = Duration::new(stamp[0].try_into().ok()?, stamp[1].try_into().ok()?);
        self.timestamps.age_of(arrived)
    }

    /// Sends as many of `packets` as the socket takes, in order, each as one datagram, to `to`
    /// or else to the connected peer.
    #[inline]
    pub fn send(&mut self, to: Option<SocketAddrV4>, packets: &[&[u8]]) -> Sent {
        let source = self.sources.as_ref().zip(to).and_then(|(sources, to)| sources.source_for(to));
        self.send_batch.send(self.socket.as_fd(), &mut self.batching, (source, to), packets)
    }

    /// As [`send`](Self::send), by the same address and interface, but charged to the send buffer
    /// of `other`.
    pub fn send_through(
        &mut self,
        other: &SendOnlySocket,
        to: SocketAddrV4,
        packets: &[&[u8]],
    ) -> Sent {
        let source = self.fixed_source.or_else(|| self.sources.as_ref()?.source_for(to));
        self.send_batch.send(other.as_fd(), &mut self.batching, (source, Some(to)), packets)
    }

    /// Replaces the contents of `batch` with what is waiting, and returns how many slots that
    /// filled: at most `slots`, and 0 when nothing waits. A slot may hold many datagrams.
    ///
    /// Asking for one slot is fastest for a lone datagram, as the kernel does not look for a
    /// second. After an error the batch is empty.
    #[inline]
    pub fn receive(&mut self, batch: &mut ReceiveBatch, slots: usize) -> io::Result<usize> {
        if slots == 1 && self.gro != Gro::On && self.sources.is_none() {
            return batch.fill_plain(self.socket.as_fd());
        }
        let filled = batch.fill(self.socket.as_fd(), &mut self.batching, slots)?;
        if let Some(sources) = &mut self.sources {
            batch
                .destinations()
                .for_each(|(from, local_address)| sources.record_destination(from, local_address));
        }
        if filled >= BURST && self.gro == Gro::NotYet {
            // Without the option the kernel splits bundles itself, so a refusal costs only speed.
            let accepted = set_option::<c_int>(&self.socket, SOL_UDP, libc::UDP_GRO, 1).is_ok();
            self.gro = if accepted { Gro::On } else { Gro::Never };
        }
        Ok(filled)
    }
}

impl AsFd for UdpSocket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn membership(group: Ipv4Addr, interface: &Interface) -> libc::ip_mreqn {
    libc::ip_mreqn {
        imr_multiaddr: to_in_addr(group),
        imr_address: to_in_addr(interface.address),
        imr_ifindex: interface.index as c_int,
    }
}

fn enable_offload(socket: &Socket) -> Batching {
    // A kernel that predates UDP_SEGMENT ignores the control message and would merge the packets
    // into one datagram. It does refuse the socket option.
    match set_option::<c_int>(socket, SOL_UDP, libc::UDP_SEGMENT, 0) {
        Ok(()) => Batching::Offload,
        Err(_) => Batching::Mmsg,
    }
}
