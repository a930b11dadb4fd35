//! Faults of the host for one process alone, so that no test changes the machine.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Launch, Sandbox};

pub struct Shim {
    library: PathBuf,
    clock_path: PathBuf,
    clock: File,
}

impl Shim {
    pub fn build(sandbox: &Sandbox) -> Self {
        sandbox.write("shim.c", include_str!("shim.c"));
        let mut compiler = Command::new("cc");
        compiler.args("-Wall -Wextra -shared -fPIC -o shim.so shim.c".split(' '));
        compiler.current_dir(sandbox.folder());
        Launch::new(compiler).run().exits(0);
        let [library, clock_path] = ["shim.so", "clock"].map(|name| sandbox.folder().join(name));
        let shim = Self { library, clock: File::create(&clock_path).unwrap(), clock_path };
        shim.set_clock_ahead(0);
        shim
    }

    /// Steps the wall clock of the processes that were started [`with_clock`](Self::with_clock).
    pub fn set_clock_ahead(&self, seconds: i64) {
        self.clock.write_all_at(&seconds.to_ne_bytes(), 0).unwrap();
    }

    pub fn with_clock(&self, launch: Launch) -> Launch {
        self.preload(launch).env("SHIM_CLOCK_FILE", self.clock_path.display())
    }

    pub fn with_rmem_max(&self, bytes: usize, launch: Launch) -> Launch {
        self.preload(launch).env("SHIM_RMEM_MAX", bytes)
    }

    /// The kernel has no pages for a memfd beyond this many bytes.
    pub fn with_shared_memory(&self, bytes: usize, launch: Launch) -> Launch {
        self.preload(launch).env("SHIM_SHARED_BYTES", bytes)
    }

    fn preload(&self, launch: Launch) -> Launch {
        launch.env("LD_PRELOAD", self.library.display())
    }
}
