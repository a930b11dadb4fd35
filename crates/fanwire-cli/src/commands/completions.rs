//! `fanwire completions`: write a shell's completion script.

use clap_complete::{Generator, Shell};

use crate::common::io::Stdout;
use crate::common::{Failure, Outcome};

#[derive(Debug, clap::Args)]
#[command(after_help = "For bash, add this to ~/.bashrc: source <(fanwire completions bash)")]
pub struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub fn run(Args { shell }: Args, command: clap::Command) -> Result<Outcome, Failure> {
    let mut command = command.bin_name("fanwire");
    command.build();
    let mut stdout = Stdout::open()?;
    stdout.write_with(|out| shell.try_generate(&command, out))?;
    stdout.flush()?;
    Ok(Outcome::Done)
}
