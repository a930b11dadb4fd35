//! What a node needs of the network below it: routes, the I/O traits that the caller implements,
//! and the sending of control packets within the anti-amplification limit.
//!
//! It uses `base`, `wire` and `telemetry`.

mod amplification;
mod context;
mod io;
mod line_progress;
pub(crate) mod ring;

pub(crate) use self::amplification::AmplificationLimit;
pub(crate) use self::context::{NodeContext, TxContext};
pub use self::io::{Dial, DialError, Route, TransportIo, Via};
pub(crate) use self::io::{PacketSource, PathLimits, TransportKind};
pub(crate) use self::line_progress::{HighWater, LineProgress};
