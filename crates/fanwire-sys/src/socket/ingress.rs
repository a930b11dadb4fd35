//! Socket filters that restrict which packets a socket receives.
//!
//! Binding to an address does not keep other networks out, as Linux takes a packet for any of its
//! addresses on any interface. Binding to a device would keep loopback out too.

use std::io;
use std::os::fd::AsFd;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_B, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter,
};

use crate::interface::{Interface, InterfaceError};
use crate::syscall::set_option;

/// Loopback has this index in every network namespace.
const LOOPBACK_INDEX: u32 = 1;

/// The offset of the destination in an IPv4 header. Multicast addresses are 224.0.0.0/4. Broadcast
/// lies above that range and must be dropped, as no group membership confines it.
const DESTINATION: i32 = 16;
const CLASS_MASK: u32 = 0xf0;
const MULTICAST_CLASS: u32 = 224;

const DROP: sock_filter = instruction(BPF_RET | BPF_K, 0, 0);
const ACCEPT: sock_filter = instruction(BPF_RET | BPF_K, u32::MAX, 0);

/// A comparison that fails skips `skip_if_false` instructions.
const fn instruction(code: u32, operand: u32, skip_if_false: u8) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: skip_if_false, k: operand }
}

/// Which packets a socket receives. The kernel drops the rest unanswered, a TCP handshake included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ingress {
    /// Whatever the socket's address and groups let in.
    Any,
    /// What arrives on the interfaces with these indexes.
    From(Vec<u32>),
    /// Multicast alone, which the socket's own groups confine to their interfaces.
    Multicast,
    /// Nothing, for a socket that only sends.
    Nothing,
}

impl Ingress {
    /// What arrives from this host, or from the networks of these interfaces. Another interface in
    /// the same subnet counts too, since Linux answers ARP for all its addresses on each.
    pub fn networks_of(named: &[&Interface]) -> Result<Self, InterfaceError> {
        let all = Interface::all()?;
        let is_beside = |one: &&Interface| {
            named.iter().any(|own| own.prefix == one.prefix && own.shares_network_with(one))
        };
        let interfaces = all.iter().filter(is_beside).chain(named.iter().copied());
        let mut indexes: Vec<_> = interfaces.map(|one| one.index).chain([LOOPBACK_INDEX]).collect();
        // An interface that is still awaited has no index.
        indexes.retain(|&index| index != 0);
        indexes.sort_unstable();
        indexes.dedup();
        Ok(Self::From(indexes))
    }

    pub(crate) fn apply(&self, socket: impl AsFd) -> io::Result<()> {
        let load = |width, at: i32| instruction(BPF_LD | width | BPF_ABS, at as u32, 0);
        let accept_if = |test, value| [instruction(BPF_JMP | test | BPF_K, value, 1), ACCEPT];
        let mut program = Vec::new();
        match self {
            Self::Any => return Ok(()),
            Self::From(indexes) => {
                program.push(load(BPF_W, libc::SKF_AD_OFF + libc::SKF_AD_IFINDEX));
                program.extend(indexes.iter().flat_map(|&index| accept_if(BPF_JEQ, index)));
            }
            Self::Multicast => {
                program.push(load(BPF_B, libc::SKF_NET_OFF + DESTINATION));
                program.push(instruction(BPF_ALU | BPF_AND | BPF_K, CLASS_MASK, 0));
                program.extend(accept_if(BPF_JEQ, MULTICAST_CLASS));
            }
            Self::Nothing => {}
        }
        program.push(DROP);
        // The kernel copies the program during the call.
        let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
        set_option(socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, filter)
    }
}
