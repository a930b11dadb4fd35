//! `fanwire keygen`: make a key for `--key-file`.

use std::path::PathBuf;

use crate::common::io::say;
use crate::common::{Failure, Outcome};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The file to create, which only its owner can read; one that exists is left alone
    file: PathBuf,
}

pub fn run(Args { file }: Args) -> Result<Outcome, Failure> {
    if file.as_os_str() == "-" {
        return Err(Failure::usage("a key is never written to standard output; name a file"));
    }
    let (id, file) = (fanwire::generate_key(&file)?, file.display());
    say!("wrote the key {id:08x} to {file}; copy it privately to each host, and use --key-file");
    Ok(Outcome::Done)
}
