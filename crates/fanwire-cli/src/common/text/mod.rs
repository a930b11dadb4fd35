//! Text for people: numbers, labelled lines and tables. These modules do no I/O.
//!
//! Names from the network or from a file pass through [`escape`] before they are shown. [`Page`]
//! and [`table`] do so themselves.

mod escape;
mod format;
mod page;
mod table;

pub use escape::{escape, escape_keeping_layout};
pub use fanwire::units::counted;
pub use format::{
    bit_rate, bytes, compact, compact_rate, decimal, grouped, list_some, nanoseconds, percent,
    quantity, rate, time, time_unit,
};
pub use page::{Page, wrap};
pub use table::{Column, ColumnKind, Line, Style, plain_table, table};
