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

mod activity;
mod analysis;
mod error;
mod extract;
mod file;
mod groups;
mod lanes;
mod mold;
mod net;
mod plot;
mod repair;
mod sequence;
mod tcp;
mod timeline;

pub use activity::{Activity, Silence};
pub use analysis::{Link, Options, Report, Totals, analyze};
pub use error::{Flaw, OpenError};
pub use extract::{ChoiceError, Extracted, Stream, extract};
pub use file::{Capture, Format};
pub use groups::{Burst, Group};
pub use lanes::{Lane, LaneTopic};
pub use mold::MoldSession;
pub use net::kinds::KindCount;
pub use plot::{Plot, plot};
pub use repair::{Asker, Repairs, Times};
pub use tcp::{Connection, Direction};
pub use timeline::{Intervals, Timeline};
