//! What a member knows of the other members of its object.
//!
//! `table` tracks who is in touch, with a `peer_sync` for each that says what it has and this
//! member lacks. When a member goes, those updates move to `missing_updates`. `quorum` decides
//! whether too many members are missing, with the help of `crashes`. This folder reads the `store`,
//! and never changes it.

mod crashes;
mod member;
mod missing_updates;
mod peer_sync;
mod quorum;
mod table;

pub use self::crashes::CrashProbe;
pub(super) use self::peer_sync::PROPAGATION_TIMEOUT;
pub(super) use self::quorum::Quorum;
pub(super) use self::table::{BootstrapState, MemberTable};
