//! Where the calling thread runs, and how urgently.

use std::io;
use std::num::NonZeroU64;

use libc::{c_int, c_long};
use rustix::thread::{
    CpuSet, gettid, sched_getaffinity, sched_setaffinity, set_current_timer_slack,
};

use crate::syscall::retry;

/// Confines the calling thread to one CPU.
pub fn pin_to_cpu(cpu: usize) -> io::Result<()> {
    match confine_to_cpus(&[cpu]) {
        // A CPU beyond the limit leaves the set empty, which the kernel refuses like an absent CPU.
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
            let allowed = allowed_cpus()?;
            let message = format!("CPU {cpu} is absent or not allowed; choose one of {allowed:?}");
            Err(io::Error::new(io::ErrorKind::InvalidInput, message))
        }
        result => result,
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

/// Confines the calling thread, and those that it starts from now on, to some of its
/// [`allowed_cpus`].
pub fn confine_to_cpus(cpus: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| set.set(cpu));
    Ok(sched_setaffinity(None, &set)?)
}

/// Gives the calling thread a nice value of minus `steps`, from 1 to 20. An error's text includes
/// the remedy.
pub fn raise_priority(steps: u8) -> io::Result<()> {
    let steps = i32::from(steps);
    rustix::process::setpriority_process(Some(gettid()), -steps).map_err(|error| {
        let limit = 20 + steps;
        with_remedy(error.into(), format!("`ulimit -e {limit}` (LimitNICE={limit} under systemd)"))
    })
}

/// Puts the calling thread under `SCHED_FIFO` at `level`, from 1 to 99. Threads and processes that
/// it starts do not inherit the policy. An error's text includes the remedy.
pub fn run_in_real_time(level: u8) -> io::Result<()> {
    const THIS_THREAD: c_long = 0;
    let policy = c_long::from(libc::SCHED_FIFO | libc::SCHED_RESET_ON_FORK);
    let parameters = c_int::from(level);
    // SAFETY: the kernel's `sched_param` is one `int`, which it only reads, and which lives through
    // the call. musl's wrapper always fails, so the call is made directly.
    let set = || unsafe {
        libc::syscall(libc::SYS_sched_setscheduler, THIS_THREAD, policy, &raw const parameters)
    };
    retry(set).map(drop).map_err(|error| {
        let limit = format!(
            "`ulimit -r {level}` (LimitRTPRIO={level} under systemd); a container may also need \
             cpu.rt_runtime_us"
        );
        with_remedy(error, limit)
    })
}

fn with_remedy(error: io::Error, limit: String) -> io::Error {
    if error.kind() != io::ErrorKind::PermissionDenied {
        return error;
    }
    let remedy = format!("this process is not permitted; give it CAP_SYS_NICE, or {limit}");
    io::Error::new(error.kind(), remedy)
}
