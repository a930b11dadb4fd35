//! Standard input, output and error.

pub mod events;
pub(crate) mod input;
pub(crate) mod progress;
pub(crate) mod stderr;
pub(crate) mod stdio;
pub(crate) mod stdout;
