//! The names under which the totals count what nodes report.

use fanwire_proto::{LeftBehindCause, Notice};

pub(super) fn label(notice: &Notice) -> &'static str {
    match notice {
        Notice::LeftBehind { cause, .. } => match cause {
            LeftBehindCause::Stalled => "left behind: stalled",
            LeftBehindCause::Silent => "left behind: silent",
            LeftBehindCause::Overrun => "left behind: overrun",
            LeftBehindCause::NotPolling => "left behind: not polling",
            LeftBehindCause::HungUp => "left behind: hung up",
            _ => "left behind: other",
        },
        Notice::Rejoining { .. } => "subscribers: rejoined",
        Notice::HistoryCutShort { .. } => "history: reported cut short",
        Notice::MoreHistoriesCutShort { .. } => "history: more reported cut short",
        Notice::Crybaby { .. } => "subscribers: named as a crybaby",
        Notice::Laggard { .. } => "subscribers: named as a laggard",
        Notice::LargePacketsLost { .. } => "subscribers: said to lose large packets",
        Notice::PacketsShrunk { .. } => "paths: packets shrunk",
        Notice::LanesUsedUp => "lanes: used up",
        Notice::TooManyNodes => "nodes: too many",
        Notice::OutOfMemory { .. } => "memory: reported short",
        Notice::BudgetBreached { .. } => "budgets: breaches reported",
        Notice::MulticastLost { .. } => "multicast: reported lost",
        Notice::MulticastBack { .. } => "multicast: reported back",
        Notice::MulticastUnheard { .. } => "multicast: reported unheard",
        Notice::PathDown { .. } => "paths: reported down",
        Notice::PathBack { .. } => "paths: reported back",
        Notice::NoTransport { .. } => "transports: none in common",
        Notice::OtherKey { .. } => "keys: another one reported",
        Notice::OtherVersion { .. } => "versions: another one reported",
        Notice::Unreachable { .. } => "publishers: heard but unreachable",
        Notice::NoSharedMemory { .. } => "transports: no shared memory",
        Notice::NoAnswer { .. } => "discovery: a registered node did not answer",
        Notice::NoConnection { .. } => "transports: no connection",
        _ => notice.kind(),
    }
}
