//! A private network for one test, and the steps that the tests share.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;
use std::time::Duration;

use fanwire_sys::{Batching, Interface, PollSet, ReceiveBatch, SocketOptions, UdpSocket};

pub const ALL_LEVELS: [Batching; 3] = [Batching::Offload, Batching::Mmsg, Batching::None];
pub const GROUP: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(239, 192, 1, 1), 7000);
/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(30);

/// Moves the calling thread, and the commands it runs, to a new network with only loopback.
pub fn enter() -> Interface {
    // SAFETY: the call takes no pointers, and changes only this thread's network namespace.
    let failed = unsafe { libc::unshare(libc::CLONE_NEWNET) } != 0;
    assert!(!failed, "{}; run this test under `scripts/netlab solo`", io::Error::last_os_error());
    // Loopback keeps packets in order only while their sender stays on one CPU.
    // SAFETY: the call takes no arguments.
    fanwire_sys::pin_to_cpu(unsafe { libc::sched_getcpu() } as usize).unwrap();
    run("ip link set lo up");
    Interface::loopback().unwrap()
}

pub fn run(line: &str) {
    let mut words = line.split(' ');
    let output = Command::new(words.next().unwrap()).args(words).output().expect(line);
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn options(interface: &Interface, batching: Batching) -> SocketOptions<'_> {
    SocketOptions {
        ingress: &fanwire_sys::Ingress::Any,
        bind: SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0),
        shared: false,
        interface,
        ttl: 1,
        receive_buffer: Some(1 << 20),
        send_buffer: None,
        batching,
    }
}

pub fn open(interface: &Interface, batching: Batching) -> UdpSocket {
    UdpSocket::open(&options(interface, batching)).unwrap()
}

/// A socket on the port of `GROUP` that has joined nothing.
pub fn on_group_port(interface: &Interface, batching: Batching) -> UdpSocket {
    let bind = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, GROUP.port());
    UdpSocket::open(&SocketOptions { bind, shared: true, ..options(interface, batching) }).unwrap()
}

pub fn member(interface: &Interface, batching: Batching) -> UdpSocket {
    let socket = on_group_port(interface, batching);
    socket.join(*GROUP.ip(), interface).unwrap();
    socket
}

pub fn address_of(socket: &UdpSocket) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::LOCALHOST, socket.local_port())
}

/// Packets of these sizes, with contents that show a swap or a wrong cut.
pub fn packets(sizes: &[usize]) -> Vec<Vec<u8>> {
    let packet = |(n, &size): (usize, &usize)| (0..size).map(|i| (n + i % 251) as u8).collect();
    sizes.iter().enumerate().map(packet).collect()
}

pub fn slices(packets: &[Vec<u8>]) -> Vec<&[u8]> {
    packets.iter().map(Vec::as_slice).collect()
}

#[track_caller]
pub fn send_all(socket: &mut UdpSocket, to: SocketAddrV4, packets: &[Vec<u8>]) {
    let sent = socket.send(Some(to), &slices(packets));
    assert!(sent.count == packets.len() && sent.error.is_none(), "{sent:?}");
}

#[track_caller]
pub fn await_readable(socket: &UdpSocket) {
    let mut set = PollSet::new();
    set.push(socket.as_fd());
    set.wait(Some(TIMEOUT)).unwrap();
    assert!(set.readable(0), "nothing arrived");
}

/// Receives until at least `count` datagrams have come.
#[track_caller]
pub fn collect(socket: &mut UdpSocket, slots: usize, count: usize) -> Vec<Vec<u8>> {
    let (mut batch, mut datagrams) = (ReceiveBatch::new(slots), Vec::new());
    while datagrams.len() < count {
        await_readable(socket);
        socket.receive(&mut batch, slots).unwrap();
        datagrams.extend(batch.datagrams().map(|(_, bytes)| bytes.to_vec()));
    }
    datagrams
}

/// Sends `receiver` the burst after which it takes bundles whole.
#[track_caller]
pub fn send_first_burst(sender: &mut UdpSocket, receiver: &mut UdpSocket) {
    let (burst, mut batch) = (packets(&[100; 8]), ReceiveBatch::new(8));
    // A busy kernel may hand the datagrams over a few at a time, which is no burst.
    for _ in 0..100 {
        send_all(sender, address_of(receiver), &burst);
        await_readable(receiver);
        match burst.len() - receiver.receive(&mut batch, 8).unwrap() {
            0 => return,
            rest => drop(collect(receiver, 8, rest)),
        }
    }
    panic!("no burst arrived at once");
}

/// Asserts that nothing sent so far reached `socket`: a marker sent now is the next to arrive.
#[track_caller]
pub fn assert_nothing_more(socket: &mut UdpSocket, marker_from: &mut UdpSocket) {
    let marker = [b"marker".to_vec()];
    send_all(marker_from, address_of(socket), &marker);
    assert_eq!(collect(socket, 8, 1), marker);
}

pub fn turn_on(socket: &UdpSocket, option: libc::c_int) {
    let (fd, on) = (socket.as_fd().as_raw_fd(), 1 as libc::c_int);
    // SAFETY: the kernel reads the four bytes of `on`.
    let result =
        unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, option, (&raw const on).cast(), 4) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}
