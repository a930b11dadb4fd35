//! Reads packet captures and explains their TCP, MoldUDP64 and Fanwire traffic.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire analyze`.
//! The JSON of that command is [`Report`], serialized.
//!
//! ```no_run
//! use fanwire_capture::{Capture, Options, analyze};
//!
//! let capture = Capture::open(std::fs::File::open("feed.pcap")?)?;
//! for session in analyze(capture, &Options::default()).mold {
//!     println!("{}: {} gaps", session.session, session.gaps);
//! }
//! # Ok::<(), fanwire_capture::OpenError>(())
//! ```

#![forbid(unsafe_code)]

mod analysis;
mod error;
mod extract;
mod file;
mod flow;
mod groups;
mod lanes;
mod mold;
mod net;
mod options;
mod tcp;

pub use analysis::{CaptureTotals, Link, Report, analyze};
pub use error::{OpenError, ReadError};
pub use extract::{ChoiceError, Extracted, extract};
pub use file::{Capture, Format};
pub use flow::activity::{Activity, Silence};
pub use flow::repair::{Asker, Repairs, Times};
pub use flow::stream::CapturedStream;
pub use flow::timeline::{Intervals, Timeline};
pub use groups::{Burst, Group};
pub use lanes::{LaneReport, LaneTopic};
pub use mold::MoldSession;
pub use net::kinds::KindCount;
pub use options::Options;
pub use tcp::{DirectionStats, TcpConnection};
