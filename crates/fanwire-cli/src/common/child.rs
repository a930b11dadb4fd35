//! Starting this executable again, as the other half of a run.

use std::env;
use std::process::Command;

use fanwire::Settings;
use fanwire_bench::process::{self, Child};

use super::io::stderr::say;
use super::io::stdio::BlockingFile;
use super::outcome::Failure;
use crate::commands::bench::failure;
use crate::commands::bench::flags::Flags;

/// This executable, with no settings but those that the caller gives it.
pub fn command() -> Result<Command, Failure> {
    let program = env::current_exe().map_err(|error| {
        Failure::error(format_args!("cannot find this program's file: {error}; mount /proc"))
    })?;
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"FANWIRE_") {
            command.env_remove(name);
        }
    }
    Ok(command)
}

/// In the child: ends this process with its parent, however that ends.
pub fn bind_to_parent() -> Result<(), Failure> {
    process::die_with_parent();
    // The parent reads standard output, so this catches one that went before the call above.
    if BlockingFile::stdout().is_ok_and(|stdout| stdout.has_hung_up()) {
        return Err(Failure::error("the parent process has gone"));
    }
    Ok(())
}

/// Call before pinning this process, because a child inherits its cores.
pub(crate) fn start_servers(
    mode: &str,
    count: usize,
    topic: &str,
    flags: &Flags,
    settings: &Settings,
) -> Result<Vec<Child>, Failure> {
    let spare_cpus = flags.cpu.map(process::other_cpus).transpose().map_err(failure)?;
    let cores = std::thread::available_parallelism().map_or(usize::MAX, usize::from);
    if flags.spin && cores <= count {
        say!(
            "{} processes will spin on {cores} of this host's cores, which measures the scheduler; \
             leave out --spin, or use --remote",
            count + 1
        );
    }
    let mut cpus = spare_cpus.iter().flatten().cycle();
    let start = |_| {
        let mut command = command()?;
        command.args(["bench", mode, "--child", &format!("--topic={topic}")]);
        command.args(flags.spin.then_some("--spin"));
        command.args(cpus.next().map(|cpu| format!("--cpu={cpu}")));
        // Two nodes of one host cannot share a port, and --spin chooses the reactor.
        let own = ["port", "advertise", "metrics"];
        let is_own = |name| own.contains(&name) || (flags.spin && name == "reactor");
        for name in Settings::catalog().iter().map(|setting| setting.name) {
            if settings.is_set(name) && !is_own(name) {
                // As a flag, a setting of a shared file that has no effect would be refused.
                let variable = format!("FANWIRE_{}", name.to_uppercase().replace('-', "_"));
                command.envs(settings.get(name)?.map(|value| (variable, value)));
            }
        }
        Child::start(&mut command).map_err(failure)
    };
    (0..count).map(start).collect()
}
