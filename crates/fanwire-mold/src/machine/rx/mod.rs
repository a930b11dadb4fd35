//! The receiver's side of the protocol. The [`Sequencer`] follows one session; it keeps messages in
//! a reorder buffer and the missing ones in a list of gaps. Nothing here uses `tx`.

mod config;
mod delivery;
mod gaps;
mod reorder;
mod sequencer;
mod server_selector;
mod store_search;

pub use config::{SequencerConfig, StartAt};
pub use delivery::Delivery;
pub use sequencer::{Path, Sequencer};
