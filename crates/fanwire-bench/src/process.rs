//! Child processes and cores, for the client and the servers of a run.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

pub use fanwire_sys::{die_with_parent, tighten_timers};

use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{Error, Result, RunOptions};

const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1);

/// Confines this thread, and the threads that it starts from now on, to one core.
pub fn pin(cpu: usize) -> Result<()> {
    other_cpus(cpu)?;
    fanwire_sys::pin_to_cpu(cpu).map_err(Error::system("move to the chosen core"))
}

/// The cores left for other processes when this one takes `cpu`, nearest first.
pub fn other_cpus(cpu: usize) -> Result<Vec<usize>> {
    let allowed = fanwire_sys::allowed_cpus().map_err(Error::system("list the cores"))?;
    others(cpu, allowed)
}

fn others(cpu: usize, mut allowed: Vec<usize>) -> Result<Vec<usize>> {
    if !allowed.contains(&cpu) {
        return Err(Error::NoSuchCpu { cpu, allowed });
    }
    allowed.retain(|&other| other != cpu);
    allowed.sort_by_key(|other| other.abs_diff(cpu));
    Ok(allowed)
}

/// A number that keeps this run apart from others on the host, as a domain or in a topic.
pub fn run_id() -> Result<u32> {
    let random = fanwire_sys::random_u64().map_err(Error::system("draw a random number"))?;
    // The top bit keeps the id clear of the small domains that people choose.
    Ok(random as u32 | 1 << 31)
}

/// A process that is killed when this is dropped.
#[derive(Debug)]
pub struct Child {
    process: process::Child,
    output: Receiver<String>,
}

impl Child {
    /// Starts `command`, and waits for the line `ready` on its standard error. Later lines are
    /// passed on. The child gets a process group of its own, so that Ctrl-C reaches only the
    /// parent, which then ends the run in order.
    pub fn start(command: &mut Command) -> Result<Child> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut process = command.spawn().map_err(Error::system("start a child process"))?;
        let stdout = BufReader::new(process.stdout.take().expect("it was piped above"));
        let mut stderr = BufReader::new(process.stderr.take().expect("it was piped above"));
        let (lines, output) = mpsc::channel();
        let mut child = Child { process, output };
        child.await_ready(&mut stderr)?;
        in_background(move || drop(io::copy(&mut stderr, &mut io::stderr())))?;
        in_background(move || {
            let _ = stdout.lines().map_while(io::Result::ok).try_for_each(|line| lines.send(line));
        })?;
        Ok(child)
    }

    fn await_ready(&mut self, stderr: &mut impl BufRead) -> Result<()> {
        let mut reason = "it gave no reason".to_owned();
        for line in stderr.lines().map_while(io::Result::ok) {
            if line == "ready" {
                return Ok(());
            }
            reason = line;
        }
        let exit_code = self.process.wait().ok().and_then(|status| status.code());
        Err(Error::ChildFailed { exit_code, reason })
    }

    /// The next line of the child's standard output; `None` once the child has ended.
    pub fn read_line(&mut self, options: &RunOptions<'_>) -> Result<Option<String>> {
        let mut timer = WaitTimer::new(options);
        loop {
            match self.output.recv_timeout(MAX_SLEEP) {
                Err(RecvTimeoutError::Timeout) => timer.check()?,
                line => return Ok(line.ok()),
            }
        }
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Gives the child `grace` to end by itself, and then kills it.
    pub fn finish(mut self, grace: Duration) {
        let began = Instant::now();
        while self.is_running() && began.elapsed() < grace {
            thread::sleep(EXIT_POLL_INTERVAL);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // These calls fail only if the child has gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn in_background(work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().spawn(work).map(drop).map_err(Error::system("start a thread"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn shell(script: &str) -> Result<Child> {
        Child::start(Command::new("sh").args(["-c", script]))
    }

    #[test]
    fn the_other_half_takes_the_nearest_other_core() {
        assert_eq!(others(5, vec![0, 2, 5, 6]).unwrap(), [6, 2, 0]);
        assert!(others(3, vec![3]).unwrap().is_empty());
        assert!(matches!(others(1, vec![3]), Err(Error::NoSuchCpu { cpu: 1, .. })));
    }

    #[test]
    fn a_child_that_fails_to_start_gives_its_reason() {
        let error = shell("echo no such interface >&2").unwrap_err();
        assert!(error.to_string().contains("no such interface"), "{error}");
    }

    #[test]
    fn dropping_a_child_ends_it() {
        let mut child = shell("echo ready >&2; echo $$; exec sleep 600").unwrap();
        let options =
            RunOptions { topic: "", idle: crate::WaitMode::Block, timeout: None, stop: || false };
        let entry = Path::new("/proc").join(child.read_line(&options).unwrap().unwrap());
        assert!(entry.exists());
        drop(child);
        assert!(!entry.exists());
    }
}
