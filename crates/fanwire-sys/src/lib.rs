//! Fanwire's Linux layer: sockets, batching, waiting, queues and shared memory.
//!
//! All of the core's `unsafe` code is here, behind safe types. Sending, receiving, waiting and
//! the ring allocate nothing after set-up.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire`.

#![warn(missing_docs)]

#[cfg(not(target_os = "linux"))]
compile_error!("Fanwire runs on Linux only");

#[cfg(feature = "counting-allocator")]
mod counting_allocator;
mod credentials;
mod fork;
mod groups;
mod ingress;
mod interface;
mod lock;
pub mod nic;
mod port_probe;
mod process;
mod receive;
mod ring;
mod scheduling;
mod send;
mod shm;
mod signals;
mod socket;
mod stream;
mod syscall;
mod tcp_info;
mod wait;

#[cfg(feature = "counting-allocator")]
pub use counting_allocator::CountingAllocator;
pub use credentials::CredentialSocket;
pub use fork::{Origin, ProcessBound};
pub use groups::GroupSockets;
pub use ingress::Ingress;
pub use interface::{Interface, InterfaceError, InterfaceEvents};
pub use lock::{Lock, LockGuard, RawLock};
pub use port_probe::PortProbe;
pub use process::{
    allowed_cpus, boot_id, boottime_ns, clock_tick, die_with_parent, hostname, monotonic_ns,
    pin_to_cpu, random_u64, suspended_ns, tighten_timers, trim_heap,
};
pub use receive::ReceiveBatch;
pub use ring::{RingGauge, RingReader, RingWriter, record_ring};
pub use scheduling::{confine_to_cpus, raise_priority, run_in_real_time};
pub use send::Sent;
pub use shm::{Admission, Bell, Needs, SharedReader, SharedWriter, Start};
pub use signals::{is_signal_ignored, spawn_thread};
pub use socket::{Batching, Egress, JoinError, SocketOptions, UdpSocket};
pub use stream::{Listener, Passed, Stream, TcpOptions};
pub use tcp_info::tcp_segments;
pub use wait::{Epoll, PollSet, Ready, Waker};
