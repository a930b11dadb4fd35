//! `fanwire pub` and `fanwire sub`.

mod bad_input;
mod delivery;
mod history;
pub mod loss;
mod mixed_traffic;
mod pacing;
mod policies;
mod terminal;
mod termination;
