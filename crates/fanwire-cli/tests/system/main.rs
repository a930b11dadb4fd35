//! What the operating system does to a node: its clock steps, it is short of memory, it is killed.

mod clock;
mod crashes;
mod idleness;
mod limits;
mod manual;
mod memory;
mod shim;
#[path = "../support/mod.rs"]
mod support;
