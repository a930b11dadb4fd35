//! The public API over real sockets on loopback. Most tests run on every transport, in both
//! reactor modes.

mod asynchronous;
mod back_pressure;
mod bad_input;
mod delivery;
mod event_loop;
mod feeds;
mod handover;
mod history;
mod independence;
mod joining;
mod lifetime;
mod loans;
mod memory;
mod objects;
mod patterns;
mod policies;
mod regions;
mod requests;
mod rings;
mod scheduling;
mod support;
mod topic_policies;
mod transports;
mod views;
mod wait_any;
