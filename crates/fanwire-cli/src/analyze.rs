//! `fanwire analyze`.

use crate::outcome::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Outcome, Failure> {
    Err(Failure::usage("`analyze` is not in this release"))
}
