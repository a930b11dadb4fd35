//! Writes each harness's seeds into `DIRECTORY/NAME/`, for `scripts/fuzz`.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let directory = env::args_os().nth(1).ok_or_else(|| io::Error::other("name a directory"))?;
    for harness in fanwire_fuzz::ALL {
        let corpus = PathBuf::from(&directory).join(harness.name);
        fs::create_dir_all(&corpus)?;
        for (index, seed) in (harness.seeds)().into_iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), seed)?;
        }
    }
    Ok(())
}
