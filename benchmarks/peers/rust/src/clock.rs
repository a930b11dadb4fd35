//! Clocks that `std` does not offer, in nanoseconds.

/// Unlike an `Instant`, this can be sent to another process of the host.
pub fn now() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// The user and system time of all this process's threads.
pub fn processor_time() -> u64 {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`, which outlives it.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
