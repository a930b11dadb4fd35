//! Non-blocking byte streams: TCP, and Unix sockets that carry descriptors too.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, SocketAddrV4};
use std::num::NonZeroU32;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags,
};
use socket2::{Domain, SockAddr, Socket, TcpKeepalive, Type};

use super::egress::Egress;
use super::ingress::Ingress;

/// The most descriptors that one [`StreamSocket::send`] passes.
const MAX_PASSED: usize = 16;

/// The most descriptors that may arrive ahead of the bytes that refer to them.
const MAX_WAITING: usize = 1024;

const BACKLOG: i32 = 1024;

/// How both ends of a TCP connection are set up.
#[derive(Clone, Copy, Debug)]
pub struct TcpOptions {
    /// Send small segments at once.
    pub no_delay: bool,
    /// The kernel's send and receive buffers; `None` lets it tune them.
    pub buffer: Option<usize>,
    /// A connection that acknowledges nothing for this long is broken.
    pub timeout: Duration,
}

impl TcpOptions {
    /// The options are set before connecting or listening, as the buffer size fixes the window's
    /// scale. Accepted connections inherit them all.
    fn socket(&self) -> io::Result<Socket> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
        socket.set_tcp_nodelay(self.no_delay)?;
        if let Some(bytes) = self.buffer {
            socket.set_send_buffer_size(bytes)?;
            socket.set_recv_buffer_size(bytes)?;
        }
        // Without keep-alives, a side that only receives would never learn that the connection has
        // broken.
        let second = Duration::from_secs(1);
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(second).with_interval(second))?;
        socket.set_tcp_user_timeout(Some(self.timeout.clamp(second, second * 3600)))?;
        Ok(socket)
    }
}

/// A name in the abstract namespace, which leaves nothing behind and is private to the network
/// namespace.
fn local_socket(name: &str) -> io::Result<(Socket, SockAddr)> {
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    Ok((socket, SockAddr::unix(format!("\0{name}"))?))
}

/// A listening socket.
#[derive(Debug)]
pub struct Listener(Socket);

impl Listener {
    /// Listens for TCP from where `ingress` allows.
    pub fn tcp(
        address: SocketAddrV4,
        options: &TcpOptions,
        ingress: &Ingress,
    ) -> io::Result<Vec<Self>> {
        let open = |confine: &dyn Fn(&Socket) -> io::Result<()>| {
            let socket = options.socket()?;
            socket.set_reuse_address(true)?;
            confine(&socket)?;
            Self::listen(socket, &address.into())
        };
        match (open(&|socket| ingress.apply(socket)), ingress) {
            // New kernels ask for a privilege to filter TCP, and old ones to bind to a device.
            (Err(error), Ingress::From(indexes)) if error.raw_os_error() == Some(libc::EPERM) => {
                let on =
                    |index| open(&|socket| socket.bind_device_by_index_v4(NonZeroU32::new(index)));
                indexes.iter().copied().map(on).collect()
            }
            (filtered, _) => filtered.map(|listener| vec![listener]),
        }
    }

    /// Listens on this host. Anyone may connect, so ask [`StreamSocket::is_same_user`].
    pub fn local(name: &str) -> io::Result<Self> {
        let (socket, address) = local_socket(name)?;
        Self::listen(socket, &address)
    }

    fn listen(socket: Socket, address: &SockAddr) -> io::Result<Self> {
        socket.bind(address)?;
        socket.listen(BACKLOG)?;
        Ok(Self(socket))
    }

    /// Frees the port, even if a forked child holds the socket open.
    pub fn stop(self) {
        drop(self.0.shutdown(std::net::Shutdown::Both));
    }

    /// The next connection, if one waits.
    pub fn accept(&self) -> io::Result<Option<StreamSocket>> {
        match net::accept_with(&self.0, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
            Ok(accepted) => Ok(Some(StreamSocket(accepted.into()))),
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The descriptors that have come on a connection, in order.
#[derive(Debug, Default)]
pub struct PassedFds {
    queue: VecDeque<OwnedFd>,
    /// Some descriptors were dropped, so later ones cannot be matched to the bytes that refer to
    /// them.
    broken: bool,
}

impl Iterator for PassedFds {
    type Item = OwnedFd;

    fn next(&mut self) -> Option<OwnedFd> {
        self.queue.pop_front()
    }
}

/// A connection. No call on it blocks or raises a signal.
#[derive(Debug)]
pub struct StreamSocket(Socket);

impl StreamSocket {
    /// Starts to connect. Sends take nothing until that succeeds, and fail if it does not.
    pub fn tcp(to: SocketAddrV4, options: &TcpOptions, egress: &Egress) -> io::Result<Self> {
        let socket = options.socket()?;
        egress.bind(&socket, *to.ip())?;
        match socket.connect(&to.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(Self(socket)),
        }
    }

    /// Connects at once, or fails: with `ConnectionRefused` if nobody here has the name.
    pub fn local(name: &str) -> io::Result<Self> {
        let (socket, address) = local_socket(name)?;
        socket.connect(&address)?;
        Ok(Self(socket))
    }

    /// The other end of a TCP connection.
    pub fn peer(&self) -> Option<SocketAddr> {
        self.0.peer_addr().ok()?.as_socket()
    }

    /// Whether the other end of a local connection runs as this process's user.
    pub fn is_same_user(&self) -> bool {
        self.peer_credentials().is_some_and(|it| it.uid == rustix::process::geteuid().as_raw())
    }

    /// The process at the other end of a local connection, or 0 if this one cannot see it.
    pub fn peer_process(&self) -> u32 {
        self.peer_credentials().map_or(0, |peer| peer.pid as u32)
    }

    fn peer_credentials(&self) -> Option<libc::ucred> {
        let mut peer = libc::ucred { pid: 0, uid: libc::uid_t::MAX, gid: 0 };
        let mut len = size_of_val(&peer) as libc::socklen_t;
        let fd = std::os::fd::AsRawFd::as_raw_fd(&self.0);
        let into = (&raw mut peer).cast();
        // SAFETY: `into` has room for `len` bytes. rustix's wrapper assumes a non-zero pid, and
        // that of a peer in another PID namespace is 0.
        let failed =
            unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut len) };
        (failed == 0).then_some(peer)
    }

    /// Sends a prefix of `bytes` and returns its length, 0 if the socket is full. If any bytes are
    /// sent, the first few descriptors of `passed` go with them, and are closed here.
    pub fn send(&self, bytes: &[u8], passed: &mut Vec<OwnedFd>) -> io::Result<usize> {
        let count = passed.len().min(MAX_PASSED);
        let result = if count == 0 {
            net::send(&self.0, bytes, SendFlags::NOSIGNAL)
        } else {
            let descriptors: Vec<_> = passed[..count].iter().map(AsFd::as_fd).collect();
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_PASSED))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&descriptors));
            // If descriptors are left over, only one byte is sent, so that none of them falls
            // behind the bytes that refer to it.
            let bytes = if count < passed.len() { &bytes[..bytes.len().min(1)] } else { bytes };
            net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)
        };
        match result {
            Ok(0) | Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            Ok(sent) => {
                passed.drain(..count);
                Ok(sent)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Lets the other end read to the end of the stream, and hang up in turn.
    pub fn stop_sending(&self) {
        // This fails only if the connection has ended already.
        let _ = self.0.shutdown(std::net::Shutdown::Write);
    }

    /// Reads what is waiting and returns its length, 0 if nothing is. The end of the stream is
    /// the error `UnexpectedEof`. Descriptors that came with the bytes are added to `passed`.
    pub fn receive(&self, into: &mut [u8], passed: &mut PassedFds) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_PASSED))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let parts = &mut [IoSliceMut::new(into)];
        let result = net::recvmsg(&self.0, parts, &mut control, RecvFlags::CMSG_CLOEXEC);
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                passed.queue.extend(descriptors);
            }
        }
        let cut_short = result.as_ref().is_ok_and(|got| got.flags.contains(ReturnFlags::CTRUNC));
        passed.broken |= cut_short || passed.queue.len() > MAX_WAITING;
        if passed.broken {
            passed.queue.clear();
        }
        match result {
            Ok(received) if received.bytes == 0 => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(received) => Ok(received.bytes),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            Err(error) => Err(error.into()),
        }
    }
}

impl AsFd for StreamSocket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
