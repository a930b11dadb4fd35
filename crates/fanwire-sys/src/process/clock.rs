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

/// A value that changes every 1 to 10 ms, and costs far less to read than the time.
#[inline]
pub fn clock_tick() -> u32 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_nsec as u32 ^ now.tv_sec as u32
}
