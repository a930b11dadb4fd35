//! What a round costs this process: CPU time and resident memory.

use std::fs;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A process's resident bytes at each end of a round; `None` without `/proc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resident {
    pub start: Option<u64>,
    pub end: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time, over all threads.
    pub cpu: Duration,
    pub resident: Resident,
}

impl Usage {
    /// `None` if there was no message.
    pub fn cpu_ns_per_message(&self, messages: u64) -> Option<f64> {
        (messages > 0).then(|| self.cpu.as_nanos() as f64 / messages as f64)
    }
}

#[derive(Debug)]
pub(crate) struct UsageMeter {
    resident: Option<u64>,
    cpu: Duration,
}

impl UsageMeter {
    pub fn start() -> UsageMeter {
        UsageMeter { resident: resident_bytes(), cpu: cpu_time() }
    }

    pub fn read(&self) -> Usage {
        Usage {
            cpu: cpu_time().saturating_sub(self.cpu),
            resident: Resident { start: self.resident, end: resident_bytes() },
        }
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn the_work_and_the_memory_of_another_thread_count() {
        const BYTES: usize = 64 << 20;
        let meter = UsageMeter::start();
        let work = || (black_box(vec![1_u8; BYTES]), clock_gettime(ClockId::ThreadCPUTime));
        let (_held, spent) = std::thread::spawn(work).join().unwrap();
        let Usage { cpu, resident } = meter.read();
        assert!(cpu >= spent.try_into().unwrap());
        assert!(resident.end.unwrap() - resident.start.unwrap() > BYTES as u64 / 2);
    }
}
