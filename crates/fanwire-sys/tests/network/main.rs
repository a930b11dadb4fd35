//! Sockets and interfaces against the real kernel. Run under `scripts/netlab solo`, which gives
//! each test the right to make a network namespace of its own.

mod fallbacks;
mod groups;
mod ingress;
mod interfaces;
mod lab;
mod sockets;
