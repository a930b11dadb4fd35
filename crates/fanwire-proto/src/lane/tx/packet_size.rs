//! Fits a lane's new packets to its members' paths, and notices when they no longer fit (wire
//! format, "Path MTU").

use super::Lane;
use super::flow_control::ReceiverState;
use crate::base::ids::NodeId;
use crate::base::limits::MIN_DATAGRAM;
use crate::telemetry::mtu_checks::{MtuChecks, MtuTarget};
use crate::transport::PathLimits;
use crate::transport::Route;
use crate::wire::Nak;

/// A member's paths are probed once it has sent this many requests in a row for large packets,
/// with no sign in between that one arrived at the first try.
const SUSPICIOUS_NAKS: u32 = 4;

impl Lane {
    /// The size of the packets that it now builds, without their seal.
    pub fn packet_size(&self) -> usize {
        self.packer.target_size()
    }

    /// Has new packets built for the narrowest path that they will take.
    pub fn resize_packets(&mut self, paths: &dyn PathLimits) {
        let udp = |seat: &ReceiverState| {
            if let Route::Unicast(to) = seat.route { Some(to) } else { None }
        };
        let direct = self.seats.iter().filter(|seat| seat.unicast);
        let addresses = direct.filter_map(udp).chain(self.group_in_use());
        let narrowest = addresses.filter_map(|address| paths.limit(address)).min();
        let overhead = self.window.overhead as usize;
        let before = self.packer.target_size();
        self.packer.limit_size(narrowest.map(|limit| limit - overhead));
        if self.packer.target_size() < before {
            // The time that measuring took is not held against the members behind the narrow path.
            let group = self.group_in_use();
            for seat in &mut self.seats {
                let mut ways = udp(seat).into_iter().chain(group.filter(|_| seat.hears_group()));
                if ways.any(|address| paths.limit(address) == narrowest) {
                    seat.restart_stall_timer();
                }
            }
        }
        self.pacing.datagram = (self.packer.target_size() + overhead) as u64;
    }

    /// Looks at a request before it is taken.
    pub fn watch_for_black_hole(&mut self, node: NodeId, nak: &Nak<'_>, checks: &mut MtuChecks) {
        let Some(index) = self.seat_index(node, nak.barrier) else { return };
        let (seat, window) = (&mut self.seats[index], &self.window);
        let Route::Unicast(address) = seat.route else { return };
        let held = window.low()..window.sent;
        let size = |number| held.contains(&number).then(|| window.size(number));
        // A gap of any length may begin with a small packet that was lost by chance.
        let ends = nak.ranges.iter().flat_map(|gap| [gap.start, gap.end.saturating_sub(1)]);
        let largest = ends.filter_map(size).max().unwrap_or(0);
        if largest <= MIN_DATAGRAM as u64 {
            return;
        }
        // The packet before a new gap has arrived, and was never asked for.
        let known_end = seat.reported_end.max(seat.requests.asked_end());
        seat.reported_end = nak.ranges.iter().map(|gap| gap.end).fold(known_end, u64::max);
        let mut new_gaps = nak.ranges.iter().filter(|gap| gap.start > known_end);
        let one_arrived = new_gaps
            .any(|gap| size(gap.start - 1).map_or(!seat.has_skipped, |size| size >= largest));
        seat.large_naks = if one_arrived { 1 } else { seat.large_naks.saturating_add(1) };
        if seat.large_naks >= SUSPICIOUS_NAKS {
            checks.after_loss(MtuTarget { address, member: None });
            if let Some(address) = self.group.filter(|_| seat.hears_group()) {
                checks.after_loss(MtuTarget { address, member: Some(node) });
            }
        }
    }
}
