//! What the subcommands share. Nothing here uses [`crate::commands`].
//!
//! | Module | Job |
//! |---|---|
//! | [`outcome`] | How a command ends, and its exit code |
//! | [`interrupt`] | Ctrl-C, and work that it must be able to end |
//! | [`node`] | The flags of a node, and its life within a command |
//! | [`io`] | Standard input, output and error |
//! | [`text`], [`json`], [`plot`] | Results as text for people, as JSON and as SVG |
//! | [`parse`] | Parsers of flags' values |
//! | [`checks`] | The checks of `doctor` and `plan groups` |
//! | [`child`] | The child processes of `bench` and `demo` |

pub mod checks;
pub mod child;
pub mod interrupt;
pub mod io;
pub mod json;
pub mod node;
mod outcome;
pub mod parse;
pub mod plot;
pub mod text;

pub use outcome::{Failure, Outcome};
