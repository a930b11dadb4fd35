//! Checks of hosts, saved reports and network paths, and capacity planning.
