//! Diagnostics, on standard error.

use std::fmt;
use std::io::{self, Write as _};

use super::progress;
use crate::common::text::escape;

/// Prints a line on standard error, as plain text and clear of any progress bar. Unlike
/// `eprintln!`, it does not panic when nobody reads.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::common::io::print_line(format_args!("fanwire: {}", format_args!($($format)*)))
    };
}
pub(crate) use say;

/// Tells scripts that the command is listening.
pub fn say_ready() {
    print_line(format_args!("ready"));
}

pub fn print_line(text: fmt::Arguments<'_>) {
    // One write, so that lines of processes that share the terminal do not interleave.
    let line = format!("{}\n", escape(&text.to_string()));
    progress::suspended(|| {
        let _ = io::stderr().write_all(line.as_bytes());
    });
}
