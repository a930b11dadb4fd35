//! What each subscriber costs a publisher, and which of them stands out.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::Notice;
use crate::base::ids::NodeId;
use crate::base::reception::Reception;
use crate::base::time::Time;

/// Subscribers are compared over this long.
const PERIOD: Duration = Duration::from_millis(500);
/// The same subscriber is not named again for this long.
const QUIET: Duration = Duration::from_secs(30);
/// Fewer requests than this in a period say nothing about a link.
const FEW_REQUESTS: u64 = 20;

/// How one subscribing node is faring, as its publisher sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubscriberStats {
    /// The subscribing node.
    pub id: NodeId,
    /// Its own socket.
    pub address: SocketAddr,
    /// How the packets reach it.
    pub reception: Reception,
    /// The packets, sent or waiting to be, from the oldest that it has not confirmed.
    pub lag_packets: u64,
    /// Its requests for repair.
    pub naks: u64,
    /// Those of them that were refused, as over the budget or for packets no longer held.
    pub naks_refused: u64,
    /// The packets that it asked for, leaving out repeated requests.
    pub requested_packets: u64,
    /// The packets sent again at its request.
    pub repair_packets: u64,
    /// The time that its requests take to be answered, by its own measure.
    pub round_trip: Duration,
    /// The time for which a lane had packets to send, and waited for this subscriber's credit.
    pub held_back: Duration,
    /// The times that it was left behind.
    pub left_behind: u64,
}

#[derive(Debug)]
struct SubscriberRecord {
    stats: SubscriberStats,
    /// In this period: the packets that the subscriber newly asked for, and how long it alone held
    /// a lane back.
    asked: u64,
    held: Duration,
    quiet_until: Time,
}

#[derive(Debug, Default)]
pub(crate) struct SubscriberStatsTable {
    records: BTreeMap<NodeId, SubscriberRecord>,
    /// When the period began, and the data packets that had been sent by then.
    period: Option<(Time, u64)>,
}

impl SubscriberStatsTable {
    pub fn open(&mut self, id: NodeId, address: SocketAddr) {
        let (round_trip, held_back, held) = Default::default();
        let stats = SubscriberStats {
            id,
            address,
            reception: Reception::Absent,
            lag_packets: 0,
            naks: 0,
            naks_refused: 0,
            requested_packets: 0,
            repair_packets: 0,
            round_trip,
            held_back,
            left_behind: 0,
        };
        self.records.entry(id).or_insert(SubscriberRecord {
            stats,
            asked: 0,
            held,
            quiet_until: Time::ZERO,
        });
    }

    pub fn close(&mut self, id: NodeId) {
        self.records.remove(&id);
    }

    pub fn stats(&self) -> impl Iterator<Item = &SubscriberStats> {
        self.records.values().map(|record| &record.stats)
    }

    pub fn update(&mut self, id: NodeId, change: impl FnOnce(&mut SubscriberStats)) {
        if let Some(record) = self.records.get_mut(&id) {
            change(&mut record.stats);
        }
    }

    /// Notes packets that a subscriber has asked for, and time that it alone has cost. `sent` is
    /// the count of data packets so far, from which a new period starts.
    pub fn charge(&mut self, now: Time, sent: u64, id: NodeId, asked: u64, held: Duration) {
        if let Some(record) = self.records.get_mut(&id) {
            self.period.get_or_insert((now.earlier_by(held), sent));
            record.asked += asked;
            record.held += held;
        }
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.period.map_or(Time::NEVER, |(began, _)| began + PERIOD)
    }

    /// Ends the period, and names the subscriber that stood out in it, if one did.
    pub fn review(&mut self, now: Time, sent: u64) -> Option<Notice> {
        let (began, sent_before) = self.period.take()?;
        let (sent, elapsed) = ((sent - sent_before).max(1), (now - began).max(PERIOD));
        let others = (self.records.len() as u64).saturating_sub(1);
        let all_asked: u64 = self.records.values().map(|record| record.asked).sum();
        let all_held: Duration = self.records.values().map(|record| record.held).sum();
        let mut named = None;
        for record in self.records.values_mut() {
            let (asked, held) =
                (std::mem::take(&mut record.asked), std::mem::take(&mut record.held));
            if named.is_some() || now < record.quiet_until {
                continue;
            }
            let (subscriber, address) = (record.stats.id, record.stats.address);
            // Loss that all share is the publisher's own link, and no subscriber's fault.
            if asked >= FEW_REQUESTS.max(sent / 10) && asked * others >= 3 * (all_asked - asked) {
                let percent = (asked * 100 / sent.max(asked)).min(100);
                named = Some(Notice::Crybaby { subscriber, address, percent, name: String::new() });
            } else if others > 0 && held >= elapsed / 2 && held >= (all_held - held) * 10 {
                let percent = (held.div_duration_f64(elapsed) * 100.0).min(100.0) as u64;
                named = Some(Notice::Laggard { subscriber, address, percent, name: String::new() });
            } else {
                continue;
            }
            record.quiet_until = now + QUIET;
        }
        named
    }
}
