//! Text for people.

pub mod format;
pub mod table;
