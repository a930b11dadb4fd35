//! The calling thread, its process and its host.

use std::io;
use std::num::NonZeroU64;

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::rand::{GetRandomFlags, getrandom};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity, set_current_timer_slack};
use rustix::time::{ClockId, clock_gettime};

/// Confines the calling thread to one CPU.
pub fn pin_to_cpu(cpu: usize) -> io::Result<()> {
    let mut only = CpuSet::new();
    // Beyond the limit the set stays empty, which the kernel refuses like any absent CPU.
    if cpu < CpuSet::MAX_CPU {
        only.set(cpu);
    }
    match sched_setaffinity(None, &only) {
        Err(rustix::io::Errno::INVAL) => {
            let allowed = allowed_cpus()?;
            let message = format!("CPU {cpu} is absent or not allowed; choose one of {allowed:?}");
            Err(io::Error::new(io::ErrorKind::InvalidInput, message))
        }
        result => Ok(result?),
    }
}

/// The CPUs that the calling thread may run on, in rising order.
pub fn allowed_cpus() -> io::Result<Vec<usize>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect())
}

/// Asks that the calling thread's sleeps be stretched by 1 µs, not the usual 50. Best effort.
pub fn tighten_timers() {
    let _ = set_current_timer_slack(NonZeroU64::new(1_000));
}

/// Returns the heap's free pages to the system. Other C libraries than glibc do so by themselves.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's own locks, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
}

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
/// It errs low, by the time between two readings. A time namespace can shift it, even below zero.
pub fn suspended_ns() -> i64 {
    boottime_ns() as i64 - monotonic_ns() as i64
}

/// A value that changes every 1 to 10 ms, and costs far less to read than the time.
#[inline]
pub fn clock_tick() -> u32 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_nsec as u32 ^ now.tv_sec as u32
}

/// A number from the kernel's random generator.
pub fn random_u64() -> io::Result<u64> {
    let mut bytes = [0_u8; 8];
    // A request of up to 256 bytes is never answered in part.
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(u64::from_ne_bytes(bytes))
}

/// The host's name.
pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The identifier that the kernel drew at boot, if `/proc` shows it.
pub fn boot_id() -> Option<String> {
    let text = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(text.trim().to_owned())
}

/// Has this process sent `SIGTERM` when the *thread* that spawned it ends. Best effort: a parent
/// that ended before this call goes unnoticed.
pub fn die_with_parent() {
    let _ = set_parent_process_death_signal(Some(Signal::TERM));
}
