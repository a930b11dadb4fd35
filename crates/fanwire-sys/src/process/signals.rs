//! Keeps the process's signals away from the library's threads.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, c_int, sigset_t};

/// These signals concern the running thread, and crash handlers and profilers need them there.
const NEVER_BLOCKED: [c_int; 8] =
    [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP];

/// Starts a thread that takes none of the process's signals. So the application's handlers never
/// run on it, and a signal that the application blocks later still reaches `sigwait` or `signalfd`.
pub fn spawn_thread<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let (mut blocked, mut before) = (MaybeUninit::<sigset_t>::zeroed(), MaybeUninit::zeroed());
    // A thread inherits its creator's mask, so blocking here leaves no gap while the thread starts.
    // SAFETY: both sets are zeroed, live through the calls, and are read only as signal sets.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for signal in NEVER_BLOCKED {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let thread = Builder::new().name(name.into()).spawn(body);
    // SAFETY: the call above, which cannot fail with these arguments, has filled in `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    thread
}

/// Whether the process ignores a signal, as it does `SIGHUP` under `nohup`.
pub fn is_signal_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only writes the current action, and zero is a valid
    // `sigaction`.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocked_here(signal: c_int) -> bool {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() >> (signal - 1) & 1 == 1
    }

    #[test]
    fn a_spawned_thread_blocks_the_signals_of_the_process_and_its_parent_does_not() {
        let blocked = || [libc::SIGTERM, libc::SIGUSR1, SIGSEGV].map(blocked_here);
        assert_eq!(spawn_thread("test", blocked).unwrap().join().unwrap(), [true, true, false]);
        assert_eq!(blocked(), [false; 3]);
    }
}
