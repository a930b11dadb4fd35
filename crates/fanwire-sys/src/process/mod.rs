//! The calling thread, its process and its host: clocks, scheduling, signals and forks.
//!
//! It uses only `syscall`.

mod clock;
mod fork;
mod scheduling;
mod signals;

use std::io;

use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::rand::{GetRandomFlags, getrandom};

pub use self::clock::{boottime_ns, cycle_count, monotonic_ns, suspended_ns};
pub use self::fork::{ProcessBound, ProcessOrigin};
pub use self::scheduling::{
    allowed_cpus, confine_to_cpus, pin_to_cpu, raise_priority, run_in_real_time, tighten_timers,
};
pub use self::signals::{is_signal_ignored, spawn_thread};

/// Returns the heap's free pages to the system. C libraries other than glibc do so unasked.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes the allocator's own locks, and touches no memory that is in use.
    unsafe {
        libc::malloc_trim(0);
    }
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

/// Asks the kernel to send this process `SIGTERM` when the *thread* that spawned it ends. A parent
/// that ended before this call goes unnoticed.
pub fn die_with_parent() {
    let _ = set_parent_process_death_signal(Some(Signal::TERM));
}
