//! Standard input, output and error. Results go to standard output, and everything else to
//! standard error. A reader that goes away, as `head` does, is never a failure.

mod blocking_file;
mod events;
mod input;
mod progress;
mod stderr;
mod stdout;

pub use blocking_file::{BlockingFile, open_input};
pub use events::{EventFormat, EventKind, EventPrinter, PrintedEvent};
pub use input::{Input, open_file_flag, unreadable};
pub use progress::{Progress, Totals};
pub(crate) use stderr::say;
pub use stderr::{print_line, say_ready};
pub use stdout::{Stdout, print, print_result};
