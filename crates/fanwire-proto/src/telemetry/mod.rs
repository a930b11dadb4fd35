//! What a node records for people: counters, notices, delays by stage and each subscriber's
//! statistics. A new counter goes in `counters.rs`, and a new notice in `notice/`.
//!
//! It uses `base` and `wire`.

pub(crate) mod counters;
pub(crate) mod mtu_checks;
pub mod notice;
pub(crate) mod short_histories;
pub(crate) mod stage;
pub(crate) mod statistics;
pub(crate) mod subscriber_stats;

use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use self::counters::Counters;
use self::mtu_checks::MtuChecks;
use self::notice::{Incident, NoticeQueue};
pub(crate) use self::notice::{LeftBehindCause, Notice};
use self::short_histories::ShortHistories;
use self::stage::Stage;
use self::subscriber_stats::SubscriberStatsTable;
use crate::base::budget::Shortage;
use crate::base::ids::NodeId;
use crate::base::time::Time;

#[derive(Debug, Default)]
pub(crate) struct Telemetry {
    pub counters: Counters,
    pub subscriber_stats: SubscriberStatsTable,
    pub mtu_checks: MtuChecks,
    pub short_histories: ShortHistories,
    /// A stage that takes this long is in breach.
    pub budget: Option<Duration>,
    pub notices: NoticeQueue,
    /// When each stage's next breach may be reported.
    quiet_until: [Time; Stage::COUNT],
    /// The last shortage that was reported, and when the same may be reported again.
    last_shortage: Option<(Discriminant<Shortage>, Time)>,
}

impl Telemetry {
    pub fn new(budget: Option<Duration>) -> Self {
        Self { budget, ..Self::default() }
    }

    pub fn report(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Reports a kind of shortage at most once a second.
    #[cold]
    pub fn report_shortage(&mut self, now: Time, node: NodeId, shortage: Shortage) {
        let kind = discriminant(&shortage);
        if self.last_shortage.is_none_or(|(last, until)| last != kind || now >= until) {
            self.last_shortage = Some((kind, now + Duration::from_secs(1)));
            self.report(Notice::OutOfMemory {
                node,
                effect: shortage.to_string(),
                name: String::new(),
            });
        }
    }

    #[inline]
    pub fn delay(&mut self, now: Time, stage: Stage, delay: Duration) {
        let breach = self.budget.is_some_and(|budget| delay >= budget);
        self.delays(now, stage, delay, breach.into());
    }

    /// Notes the longest of several delays, and how many of them were breaches.
    #[inline]
    pub fn delays(&mut self, now: Time, stage: Stage, delay: Duration, breaches: u64) {
        let (longest, total) = stage.counters(&mut self.counters);
        *longest = (*longest).max(delay.as_nanos() as u64);
        *total += breaches;
        if breaches > 0 && now >= self.quiet_until[stage as usize] {
            self.quiet_until[stage as usize] = now + Duration::from_secs(1);
            self.report(Notice::BudgetBreached { stage, delay });
        }
    }

    /// Names the subscriber that has lately stood out, if one has.
    pub fn review(&mut self, now: Time) {
        if let Some(notice) = self.subscriber_stats.review(now, self.counters.data_packets_sent) {
            self.report(notice);
        }
    }

    /// Records the packets that a subscriber asked for, and the time that it alone held a lane
    /// back.
    pub fn charge(&mut self, now: Time, subscriber: NodeId, asked: u64, held: Duration) {
        self.subscriber_stats.charge(now, self.counters.data_packets_sent, subscriber, asked, held);
    }

    /// The oldest unread notice. Notices of short histories come last, stamped with the present
    /// time.
    pub fn next_incident(&mut self) -> Option<Incident> {
        let at = self.notices.now;
        let short_history = || Some(Incident { at, notice: self.short_histories.next_notice()? });
        self.notices.pop().or_else(short_history)
    }
}
