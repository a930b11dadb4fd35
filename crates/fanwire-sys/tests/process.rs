//! Facts about the thread, the process and the host.

use std::time::Duration;
use std::{fs, thread};

use fanwire_sys::*;

#[test]
fn pinning_confines_only_the_calling_thread() {
    let allowed = allowed_cpus().unwrap();
    let last = *allowed.last().unwrap();
    let pinned = thread::spawn(move || pin_to_cpu(last).and_then(|()| allowed_cpus()));
    assert_eq!(pinned.join().unwrap().unwrap(), [last]);
    assert_eq!(allowed_cpus().unwrap(), allowed);
}

#[test]
fn pinning_to_an_absent_cpu_lists_the_allowed_ones() {
    let complaint = pin_to_cpu(usize::MAX).unwrap_err().to_string();
    assert!(complaint.contains(&format!("{:?}", allowed_cpus().unwrap())), "{complaint}");
}

#[test]
fn timer_slack_and_the_death_signal_reach_the_kernel() {
    let settings = thread::spawn(|| {
        tighten_timers();
        die_with_parent();
        (rustix::thread::current_timer_slack(), rustix::process::parent_process_death_signal())
    });
    assert_eq!(settings.join().unwrap(), (Ok(1_000), Ok(Some(rustix::process::Signal::TERM))));
}

/// The clock is read without the C library, where no test can fake a step of the wall clock.
#[test]
fn the_clock_is_the_kernels_monotonic_one() {
    let by_libc = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call writes only `time`.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) }, 0);
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    };
    assert!([by_libc(), monotonic_ns(), by_libc()].is_sorted());
}

#[test]
fn the_clock_counts_nanoseconds() {
    let (outer, start) = (std::time::Instant::now(), monotonic_ns());
    thread::sleep(Duration::from_millis(1));
    let measured = u128::from(monotonic_ns() - start);
    assert!((1_000_000..=outer.elapsed().as_nanos()).contains(&measured));
}

#[test]
fn random_numbers_differ() {
    assert_ne!(random_u64().unwrap(), random_u64().unwrap());
}

#[test]
fn the_host_is_named_as_the_kernel_names_it() {
    assert_eq!(hostname(), fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim_end());
    assert_eq!(boot_id().unwrap().len(), 36);
}

// Every type can cross threads, or this does not compile.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Interface, InterfaceError, UdpSocket, JoinError, Sent, ReceiveBatch)>();
    shareable::<(GroupSockets, Waker, PollSet, Epoll, SpscWriter, SpscReader, SpscGauge)>();
};
