//! How messages are laid out in a file or a pipe.

mod kind;
mod reader;
#[cfg(test)]
mod tests;

pub use self::kind::{Framing, WriteError};
pub use self::reader::Reader;
