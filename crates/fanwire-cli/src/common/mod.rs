//! What the subcommands share.

pub mod checks;
pub mod child;
pub(crate) mod interrupt;
pub(crate) mod io;
pub(crate) mod node;
pub(crate) mod outcome;
pub(crate) mod plot;
pub(crate) mod text;
