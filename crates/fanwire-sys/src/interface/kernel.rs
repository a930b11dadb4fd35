//! What the kernel says about the interfaces of the calling thread's network namespace.
//!
//! `/sys/class/net` is no use here: it shows the namespace of whoever mounted it.

use std::ffi::CStr;
use std::io::Read;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use libc::c_int;
use socket2::{Domain, Protocol, Socket, Type};

use crate::syscall::{from_sockaddr, retry};

/// An interface and its IPv4 addresses, the primary one first.
pub(super) struct Device {
    pub name: String,
    pub addresses: Vec<Address>,
}

pub(super) struct Address {
    pub ip: Ipv4Addr,
    pub prefix: u8,
    /// The interface's name, or that of an alias such as `eth0:1`.
    pub label: String,
}

pub(super) struct DeviceState {
    pub index: u32,
    pub mtu: u32,
    pub up: bool,
    pub loopback: bool,
    pub multicast: bool,
}

/// Every interface, even those that are down or have no address, so that errors can name them.
pub(super) fn devices() -> io::Result<Vec<Device>> {
    let mut list = ptr::null_mut();
    // SAFETY: the call writes one pointer to `list`.
    retry(|| unsafe { libc::getifaddrs(&mut list) }.into())?;
    let (mut devices, mut addresses) = (Vec::<Device>::new(), Vec::new());
    let mut next = list;
    // SAFETY: the entries are valid until they are freed below, and a null pointer ends them.
    while let Some(entry) = unsafe { next.as_ref() } {
        // SAFETY: an entry has a terminated name, and addresses that are valid or null.
        let (name, address, mask) = unsafe {
            (CStr::from_ptr(entry.ifa_name), ipv4(entry.ifa_addr), ipv4(entry.ifa_netmask))
        };
        let name = name.to_string_lossy().into_owned();
        let prefix = mask.map_or(32, |mask| mask.to_bits().leading_ones() as u8);
        match address {
            Some(ip) => addresses.push(Address { ip, prefix, label: name }),
            None if devices.iter().any(|device| device.name == name) => {}
            None => devices.push(Device { name, addresses: Vec::new() }),
        }
        next = entry.ifa_next;
    }
    // SAFETY: the list came from `getifaddrs`, and nothing borrowed from it is left.
    unsafe { libc::freeifaddrs(list) };
    // An IPv4 address is listed under its label, which begins with the name of its interface.
    for address in addresses {
        let owners = devices.iter_mut().filter(|device| address.label.starts_with(&device.name));
        if let Some(owner) = owners.max_by_key(|device| device.name.len()) {
            owner.addresses.push(address);
        }
    }
    Ok(devices)
}

/// # Safety
///
/// `address` must be null or point to a whole socket address of the family that it states.
unsafe fn ipv4(address: *const libc::sockaddr) -> Option<Ipv4Addr> {
    // SAFETY: the pointer is checked for null, and the family before the cast.
    unsafe {
        (!address.is_null() && c_int::from((*address).sa_family) == libc::AF_INET)
            .then(|| *from_sockaddr(&address.cast::<libc::sockaddr_in>().read_unaligned()).ip())
    }
}

/// An `ioctl` request that names an interface, and is otherwise zero.
pub(super) fn request_for(name: &str) -> libc::ifreq {
    // SAFETY: the structure holds only integers and raw pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (slot, byte) in request.ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(name.bytes()) {
        *slot = byte as _;
    }
    request
}

pub(super) fn state(name: &str) -> io::Result<DeviceState> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let query = |command: libc::c_ulong| {
        let mut request = request_for(name);
        // SAFETY: each of the three commands below reads and writes one `ifreq`.
        retry(|| unsafe { libc::ioctl(socket.as_raw_fd(), command as _, &mut request) }.into())?;
        io::Result::Ok(request.ifr_ifru)
    };
    let (index, mtu, flags) =
        (query(libc::SIOCGIFINDEX)?, query(libc::SIOCGIFMTU)?, query(libc::SIOCGIFFLAGS)?);
    // SAFETY: each union is read at the field that its command filled.
    let (index, mtu, flags) = unsafe { (index.ifru_ifindex, mtu.ifru_mtu, flags.ifru_flags) };
    let has = |flag| c_int::from(flags) & flag != 0;
    Ok(DeviceState {
        index: index as u32,
        mtu: mtu as u32,
        up: has(libc::IFF_UP),
        loopback: has(libc::IFF_LOOPBACK),
        multicast: has(libc::IFF_MULTICAST),
    })
}

/// Whether an interface is a port of a bridge or a bond. Only netlink tells (`rtnetlink(7)`).
pub(super) fn has_master(index: u32) -> bool {
    /// An `nlmsghdr` and an `ifinfomsg`, which is all of a request and the start of its answer.
    const HEADERS: usize = 32;
    let mut request = [0; HEADERS];
    request[..4].copy_from_slice(&(HEADERS as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&libc::RTM_GETLINK.to_ne_bytes());
    request[6..8].copy_from_slice(&(libc::NLM_F_REQUEST as u16).to_ne_bytes());
    request[20..24].copy_from_slice(&index.to_ne_bytes());
    let mut answer = [0; 4096];
    let route = Some(Protocol::from(libc::NETLINK_ROUTE));
    // The kernel has answered by the time that the send returns.
    let len = Socket::new(libc::AF_NETLINK.into(), Type::DGRAM.nonblocking(), route)
        .and_then(|mut socket| socket.send(&request).and_then(|_| socket.read(&mut answer)));
    let mut attributes = answer.get(HEADERS..len.unwrap_or(0)).unwrap_or_default();
    while let [a, b, c, d, ..] = *attributes {
        if u16::from_ne_bytes([c, d]) == libc::IFLA_MASTER {
            return true;
        }
        let len = usize::from(u16::from_ne_bytes([a, b])).max(4).next_multiple_of(4);
        attributes = attributes.get(len..).unwrap_or_default();
    }
    false
}
