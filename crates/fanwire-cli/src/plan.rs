//! `fanwire plan`.

use crate::outcome::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome, Failure> {
    Err(Failure::usage("`plan` is not in this release"))
}
