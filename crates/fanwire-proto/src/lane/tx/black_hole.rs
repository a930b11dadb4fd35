//! Notices from a receiver's NAKs that its path drops large packets (wire format, "Path MTU").

use super::retransmit_buffer::RetransmitBuffer;
use crate::base::limits::MIN_DATAGRAM;
use crate::wire::Nak;

/// A path is suspect after this many NAKs in a row for large packets, with no sign in between that
/// a large packet arrived at the first try.
const SUSPICIOUS_NAKS: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct BlackHoleDetector {
    large_naks: u32,
    /// The end of the furthest gap that the receiver has reported, even in a NAK that was ignored.
    reported_end: u64,
    /// The receiver has skipped packets, so one that it acknowledges may never have arrived.
    pub has_skipped: bool,
}

impl BlackHoleDetector {
    /// Returns whether the path should be probed. Earlier NAKs asked for no packet from
    /// `requested_end` on.
    pub fn on_nak(&mut self, nak: &Nak<'_>, requested_end: u64, buffer: &RetransmitBuffer) -> bool {
        let held = buffer.oldest()..buffer.sent();
        let size = |number| held.contains(&number).then(|| buffer.wire_size(number));
        // A gap of any length may begin with a small packet that was lost by chance.
        let edges = nak.ranges.iter().flat_map(|gap| [gap.start, gap.end.saturating_sub(1)]);
        let largest = edges.filter_map(size).max().unwrap_or(0);
        if largest <= MIN_DATAGRAM as u64 {
            return false;
        }
        self.reported_end = self.reported_end.max(requested_end);
        let mut large_one_arrived = false;
        for gap in nak.ranges.iter() {
            // The packet before a new gap has arrived, unless it ends the gap before.
            large_one_arrived |= gap.start > self.reported_end
                && size(gap.start - 1).map_or(!self.has_skipped, |size| size >= largest);
            self.reported_end = self.reported_end.max(gap.end);
        }
        self.large_naks = if large_one_arrived { 1 } else { self.large_naks.saturating_add(1) };
        self.large_naks >= SUSPICIOUS_NAKS
    }
}
