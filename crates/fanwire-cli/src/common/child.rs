//! Starting this executable again, as a server of `bench` or a subscriber of `demo`.

use std::env;
use std::process::Command;

use fanwire_bench::process;

use crate::common::Failure;
use crate::common::io::BlockingFile;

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
    // The parent reads standard output, so this catches a parent that ended before the call above.
    if BlockingFile::stdout().is_ok_and(|stdout| stdout.has_hung_up()) {
        return Err(Failure::error("the parent process has gone"));
    }
    Ok(())
}
