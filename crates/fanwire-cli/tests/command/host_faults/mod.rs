//! What the operating system does to a node: it steps the clock, refuses memory, or kills it.

mod clock;
mod crashes;
mod idle_cpu;
mod limits;
mod memory;
mod shim;
