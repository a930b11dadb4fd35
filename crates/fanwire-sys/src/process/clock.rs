//! The kernel's clocks.

use rustix::time::{ClockId, clock_gettime};

/// Nanoseconds on `CLOCK_MONOTONIC`, comparable between the processes of one host.
#[inline]
pub fn monotonic_ns() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Nanoseconds on `CLOCK_BOOTTIME`, which goes on while the machine is suspended.
pub fn boottime_ns() -> u64 {
    let now = clock_gettime(ClockId::Boottime);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The nanoseconds for which the machine has been suspended, which `CLOCK_MONOTONIC` leaves out.
/// The result is too low by the time between the two clock readings. A time namespace can shift it,
/// even below zero.
pub fn suspended_ns() -> i64 {
    boottime_ns() as i64 - monotonic_ns() as i64
}

/// A count that rises by one to five a nanosecond, and costs less to read than the time. It may
/// jump when the thread changes cores.
#[inline(always)]
pub fn cycle_count() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    monotonic_ns()
}
