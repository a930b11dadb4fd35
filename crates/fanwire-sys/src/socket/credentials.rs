//! Short messages between the processes of one host, each with the user who sent it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use libc::{SCM_CREDENTIALS, SOL_SOCKET, iovec, ucred};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::syscall::{ControlMessage, NO_FLAGS, descriptor, empty_header, read_control, retry};

/// Large, because messages that wait at a stopped process stay charged to their sender's buffer.
const SEND_BUFFER: usize = 1 << 20;

const CREDENTIALS: (i32, i32) = (SOL_SOCKET, SCM_CREDENTIALS);

fn abstract_name(name: &str) -> io::Result<SockAddr> {
    SockAddr::unix(format!("\0{name}"))
}

fn own_credentials() -> ucred {
    use rustix::process::{getegid, geteuid};
    ucred { pid: std::process::id() as _, uid: geteuid().as_raw(), gid: getegid().as_raw() }
}

/// A non-blocking Unix datagram socket in the abstract namespace. It needs no descriptor for each
/// peer, so it works when the process has none to spare.
#[derive(Debug)]
pub struct CredentialSocket(Socket);

impl CredentialSocket {
    /// Binds a name. Anyone on the host can send to the name, and can bind it once this socket is
    /// closed.
    pub fn bind(name: &str) -> io::Result<Self> {
        let socket = Socket::new(Domain::UNIX, Type::DGRAM.nonblocking(), None)?;
        socket.set_passcred(true)?;
        socket.set_send_buffer_size(SEND_BUFFER)?;
        socket.bind(&abstract_name(name)?)?;
        Ok(Self(socket))
    }

    /// Fails with `ConnectionRefused` if nobody has bound the name, and with `WouldBlock` if the
    /// receiver's queue is full, which a stock kernel says at ten messages.
    pub fn send(&self, name: &str, message: &[u8]) -> io::Result<()> {
        let address = abstract_name(name)?;
        let mut buffer =
            iovec { iov_base: message.as_ptr().cast_mut().cast(), iov_len: message.len() };
        // By default the kernel would report the real user, and not the effective user.
        let mut credentials = ControlMessage::new(CREDENTIALS, own_credentials());
        let mut header = empty_header().msg_hdr;
        (header.msg_name, header.msg_namelen) = (address.as_ptr().cast_mut().cast(), address.len());
        (header.msg_iov, header.msg_iovlen) = (&raw mut buffer, 1);
        header.msg_control = (&raw mut credentials).cast();
        header.msg_controllen = size_of_val(&credentials) as _;
        let fd = descriptor(self.as_fd());
        // SAFETY: the kernel only reads the header and what it points at, which outlives the call.
        retry(|| unsafe { libc::syscall(libc::SYS_sendmsg, fd, &header, NO_FLAGS) }).map(drop)
    }

    /// Reads one message, and returns its length and whether this process's user sent it.
    pub fn receive(&self, into: &mut [u8]) -> Option<(usize, bool)> {
        let mut buffer = iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        // The control buffer has room only for credentials, so the kernel closes any descriptor
        // that a sender passes.
        let mut credentials = ControlMessage::new(CREDENTIALS, own_credentials());
        let own_user = credentials.value.uid;
        let mut header = empty_header().msg_hdr;
        (header.msg_iov, header.msg_iovlen) = (&raw mut buffer, 1);
        header.msg_control = (&raw mut credentials).cast();
        header.msg_controllen = size_of_val(&credentials) as _;
        let (fd, message) = (descriptor(self.as_fd()), &raw mut header);
        // SAFETY: the kernel writes within the header, `into` and `credentials`, at these sizes.
        let len = retry(|| unsafe { libc::syscall(libc::SYS_recvmsg, fd, message, NO_FLAGS) });
        let len = len.ok()?;
        // SAFETY: the kernel has just filled the control buffer, and `ucred` holds only integers.
        let sender = unsafe { read_control::<ucred>(&header, CREDENTIALS) };
        Some((len, sender.is_some_and(|sender| sender.uid == own_user)))
    }
}

impl AsFd for CredentialSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
