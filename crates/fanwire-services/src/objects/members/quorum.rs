//! Whether this member is in touch with a majority. In a minority it may be missing the writes of
//! the other side of a partition, and so is stale.

use std::time::Duration;

use fanwire_proto::{Backoff, Node, Time};

use super::crashes::{CrashProbe, MemberLifetime, max_concurrent};
use super::member::RemoteMember;
use super::table::MemberTable;
use crate::wire::Health;

const FIRST_PROBE_INTERVAL: Duration = Duration::from_millis(50);
const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Quorum {
    node_timeout: Duration,
    /// The most of the lost members that can all be alive.
    missing: u64,
    /// The members in touch that joined after the last loss, and less than `node-timeout` ago. They
    /// do not count yet, or a command that only looks at a map would make a minority current.
    newcomers: u64,
    /// Whether the other members count this member as such a newcomer.
    is_newcomer: bool,
    first_count_at: Option<Time>,
    majority_since: Option<Time>,
    probe_timer: Backoff,
}

impl Quorum {
    pub fn new(node_timeout: Duration) -> Self {
        Self {
            node_timeout,
            missing: 0,
            newcomers: 0,
            is_newcomer: true,
            first_count_at: None,
            majority_since: None,
            probe_timer: Backoff::starting_now(FIRST_PROBE_INTERVAL),
        }
    }

    pub fn on_member_lost(&mut self) {
        self.probe_timer = Backoff::starting_now(FIRST_PROBE_INTERVAL);
    }

    /// Whether this member is in a minority, by its own count or by another member's.
    pub fn is_lacking(&self, table: &MemberTable) -> bool {
        self.is_minority(table) || self.missing_by_others(table).is_some()
    }

    fn is_minority(&self, table: &MemberTable) -> bool {
        self.missing > (table.in_touch().count() as u64).saturating_sub(self.newcomers)
    }

    /// The highest count of missing members that another member reports, if it outnumbers the
    /// members that are in touch here.
    fn missing_by_others(&self, table: &MemberTable) -> Option<u64> {
        let in_touch = (table.in_touch().count() as u64).saturating_sub(self.is_newcomer.into());
        let reported = table.in_touch().filter_map(|member| Some(member.health?.missing));
        reported.max().filter(|&missing| missing > in_touch)
    }

    /// The value for [`Health::missing`].
    pub fn missing_to_report(&self, table: &MemberTable) -> u64 {
        if table.has_lost_updates() {
            return Health::HAS_LOST_UPDATES;
        }
        // The other members cannot tell which of the members in touch are newcomers, and count all.
        let own = self.missing + if self.is_minority(table) { self.newcomers } else { 0 };
        // A newcomer passes on what it has been told, since the next newcomer may import from it
        // before hearing from any other member.
        let relayed = self.missing_by_others(table).filter(|_| self.is_newcomer);
        own.max(relayed.unwrap_or(0))
    }

    /// In a minority, looks for signs that the lost members have crashed.
    pub fn probe_lost(
        &mut self,
        now: Time,
        node: &Node,
        table: &mut MemberTable,
        probes: &mut Vec<CrashProbe>,
    ) {
        if !self.is_minority(table) || !self.probe_timer.fire(now, MAX_PROBE_INTERVAL) {
            return;
        }
        table.members.retain(|_, member| {
            let lifetime = member.lifetime.filter(|it| member.is_lost() && !it.is_translated);
            let Some(MemberLifetime { probe, last, .. }) = lifetime else { return true };
            let is_replaced =
                node.peers().has_heard_another_at(probe.node, probe.address, now - last);
            probes.extend((!is_replaced).then_some(probe));
            !is_replaced
        });
    }

    /// Counts the members, and forgets the lost ones: soon in a majority, and otherwise after
    /// `retention`.
    pub fn update(&mut self, now: Time, table: &mut MemberTable, retention: Duration) {
        self.count_missing(table);
        self.count_newcomers(now, table);
        let majority_since = (!self.is_minority(table)).then(|| self.majority_since.unwrap_or(now));
        self.majority_since = majority_since;
        // A partition's members are all found lost within one time-out, so a majority that has
        // lasted for two is a real one.
        let grace = self.node_timeout * 2;
        table.members.retain(|_, member| {
            let Some(lost_at) = member.lost_at() else { return true };
            let is_outvoted = majority_since.is_some_and(|since| now - since.max(lost_at) >= grace);
            !is_outvoted && now - lost_at < retention.max(grace)
        });
        self.count_missing(table);
    }

    fn count_missing(&mut self, table: &MemberTable) {
        let lost = || table.members.values().filter(|member| member.is_lost());
        let all = table.members.values().filter_map(|member| member.lifetime);
        // An idle node is heard only once in each beacon interval.
        let slack = (self.node_timeout / 5).min(Duration::from_secs(1));
        self.missing = max_concurrent(lost().filter_map(|member| member.lifetime), all, slack)
            + lost().filter(|member| member.lifetime.is_none()).count() as u64;
    }

    fn count_newcomers(&mut self, now: Time, table: &MemberTable) {
        let last_loss = table.members.values().filter_map(RemoteMember::lost_at).max();
        let is_recent = |joined: Time| now - joined < self.node_timeout;
        let is_after_loss = |joined: Time| last_loss.is_some_and(|loss| joined > loss);
        let joins = table.in_touch().map(|member| member.lifetime.map_or(now, |it| it.first));
        self.newcomers = joins.filter(|&at| is_recent(at) && is_after_loss(at)).count() as u64;
        self.is_newcomer =
            last_loss.is_none() && is_recent(*self.first_count_at.get_or_insert(now));
    }
}
