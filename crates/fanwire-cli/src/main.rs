//! The `fanwire` command. [`commands`] has the subcommands, and [`common`] what they share.

#![forbid(unsafe_code)]

#[cfg(test)]
mod api_snapshots;
mod commands;
mod common;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::common::io::say;

fn main() -> ExitCode {
    match Command::parse().run() {
        Ok(outcome) => outcome.exit_code(),
        Err(failure) => {
            say!("{failure}");
            failure.exit_code()
        }
    }
}
