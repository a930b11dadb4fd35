//! Phrases that several sections of the report use.

use std::fmt::Display;

use fanwire_capture::KindCount;

use crate::common::text::{list_some, nanoseconds, quantity};

/// How many kinds of packet, and how many gaps, a list names.
const NAMED_KINDS: usize = 10;
const NAMED_GAPS: usize = 5;

/// "a, b", or "a, b and 3 more".
pub fn some_of(shown: impl IntoIterator<Item: Display>, total: u64) -> String {
    list_some(shown, total, ", ")
}

/// "ESP (12 packets), ARP (1 packet)".
pub fn by_kind(counts: &[KindCount]) -> String {
    let describe =
        |count: &KindCount| format!("{} ({})", count.kind, quantity(count.packets, "packet"));
    some_of(counts.iter().take(NAMED_KINDS).map(describe), counts.len() as u64)
}

/// "2 resets, 1 probe", leaving out the counts that are zero.
pub fn those_present(counts: &[(u64, &str)]) -> Option<String> {
    let present = counts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = present.map(|(count, noun)| quantity(*count, noun)).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// "31-50, 77 and 3 more".
pub fn gap_list(first_gaps: &[[u64; 2]], gaps: u64) -> String {
    let range = |[first, last]: &[u64; 2]| match first == last {
        true => first.to_string(),
        false => format!("{first}-{last}"),
    };
    some_of(first_gaps.iter().take(NAMED_GAPS).map(range), gaps)
}

/// "from 1.20 s, for 35.0 ms".
pub fn period(start_ns: u64, duration_ns: u64) -> String {
    match start_ns {
        0 => format!("for {}", nanoseconds(duration_ns)),
        _ => format!("from {}, for {}", nanoseconds(start_ns), nanoseconds(duration_ns)),
    }
}
