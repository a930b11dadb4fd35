//! Tells a member that has stepped over packets what they held (wire format, "Giving up").

use std::time::Duration;

use super::Outbound;
use super::barrier::Table;
use crate::base::ids::NodeId;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::wire::Frame;

/// The least time between two tables for one member, and what each topic adds to that. Tables
/// are outside the repair budget, so this keeps them to a few megabits a second.
const INTERVAL: Duration = Duration::from_millis(20);
const INTERVAL_PER_TOPIC: Duration = Duration::from_micros(100);

impl Outbound {
    /// Writes the tables that are due, each as a cut that stops no lane.
    pub(crate) fn write_tables(&mut self, now: Time, telemetry: &mut Telemetry) {
        self.tables_due = Time::NEVER;
        let mut due = Vec::new();
        for (&node, member) in &mut self.members {
            let Some(session) = member.session.as_mut().filter(|s| s.wants_table()) else {
                continue;
            };
            if now < session.next_table {
                self.tables_due = self.tables_due.min(session.next_table);
                continue;
            }
            session.skips_answered = session.skips;
            session.next_table = now + INTERVAL + INTERVAL_PER_TOPIC * self.topics.len() as u32;
            due.push(node);
        }
        // The last cut has a whole table already.
        if !self.ending {
            due.into_iter().for_each(|node| self.write_table(node, telemetry));
        }
    }

    pub(crate) fn write_table(&mut self, node: NodeId, telemetry: &mut Telemetry) {
        let mut orders = Vec::new();
        for lane in self.lanes.iter_mut() {
            let is_on =
                lane.seats().iter().any(|seat| seat.node == node && seat.departure.is_none());
            if let Some(packet) = lane.content_end().checked_sub(1).filter(|_| is_on) {
                orders.push(Frame::Await { lane: lane.id, packet });
                lane.flush();
            }
        }
        self.last_barrier.0 += 1;
        self.members_due = Time::ZERO;
        self.tell(node, orders, Table::Whole, telemetry);
    }
}
