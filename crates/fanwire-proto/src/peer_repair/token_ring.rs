//! One member's part in the token rings of a set of members, whichever publishers they follow.
//!
//! A token of one level waits at each member for the result of that member's ring below, and sets
//! that ring off if it is idle. So any member can stand in for a leader. A call sets off all the
//! rings at once, so that in the usual case nobody waits.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::hop::{Hops, Lap};
use super::view::Roll;
use crate::base::time::Time;
use crate::session::subscriber::RoundTrip;
use crate::wire::{Call, LapName, Receipt, Tally, Token, Verdict, ViewName};

/// A lap is given up after this long, and four times what laps usually take.
const LEAST_LAP_PATIENCE: Duration = Duration::from_millis(10);

/// When calls stop before all is stable, the publisher may have died. A few more laps then tell
/// every member how far the stream went.
const LAST_LAPS: u8 = 4;
const LAST_LAP_INTERVAL: Duration = Duration::from_millis(100);

/// A lane has a tally in the tokens for this long after it was last asked about.
const ENROLMENT: Duration = Duration::from_secs(1);
const MAX_ENROLLED: usize = 256;

/// The laps of one ring that may be under way at once. A lap of the upper rings can take longer
/// than the time between two calls, and credit would go stale if they did not overlap.
pub(crate) const MAX_LAPS: u8 = 4;

/// The node that a circle runs on.
pub(crate) trait Member {
    /// Adds this node's own figures to a tally, or names it as absent.
    fn contribute(&mut self, place: u16, tally: &mut Tally);
    /// A tally has been round the whole region.
    fn answer(&mut self, tally: &Tally);
    fn send_token(&mut self, to: SocketAddr, lap: LapName, tallies: &[Tally]);
    fn send_receipt(&mut self, to: SocketAddr, receipt: Receipt);
    /// Whether the publisher has yet to say that all of this view's packets are stable.
    fn is_unsettled(&mut self, view: ViewName) -> bool;
    fn count_skip(&mut self);
}

#[derive(Clone, Copy, Debug)]
struct Enrolled {
    view: ViewName,
    asked: Time,
    /// The most that any token has said to exist. It goes down with the next laps.
    seen: u64,
}

#[derive(Debug, Default)]
struct Level {
    /// The tokens that wait for the ring below.
    waiting: Vec<Lap>,
    /// The origin and stamp of the last token taken, since a lost receipt brings it again.
    last_taken: (u16, u64),
    /// A lap of this node's own is to begin, once there is room for one more.
    wanted: bool,
    /// Those that are under way, the stamp of the latest, and when they are given up.
    under_way: u8,
    latest: u64,
    expiry: Option<Time>,
    lap_time: RoundTrip,
    result: Vec<Tally>,
    /// No token above has taken the result yet.
    fresh: bool,
    /// A token above has come here since the last call, so the next will probably too.
    stands_in: bool,
}

#[derive(Debug)]
pub(crate) struct Circle {
    roll: Arc<Roll>,
    levels: Vec<Level>,
    hops: Hops,
    /// The lanes that its tokens are about, the one that was last asked about first.
    enrolled: Vec<Enrolled>,
    /// As many tallies as a token holds.
    capacity: usize,
    last_stamp: u64,
    last_laps: (u8, Time),
    /// Something has happened since it was last run.
    dirty: bool,
    /// And since it was last tidied.
    pub in_use: bool,
}

impl Circle {
    pub fn new(roll: Arc<Roll>, round_trip: Duration, capacity: usize) -> Self {
        Self {
            levels: (0..roll.layout.levels()).map(|_| Level::default()).collect(),
            roll,
            hops: Hops::new(round_trip),
            enrolled: Vec::new(),
            capacity,
            last_stamp: 0,
            last_laps: (0, Time::NEVER),
            dirty: false,
            in_use: true,
        }
    }

    pub fn roll(&self) -> &Roll {
        &self.roll
    }

    pub fn suspects(&self, place: u16) -> bool {
        self.hops.suspects(place)
    }

    fn enrol(&mut self, now: Time, view: ViewName, seen: u64) {
        let earlier = self.withdraw(view);
        self.enrolled.truncate(MAX_ENROLLED - 1);
        self.enrolled.insert(0, Enrolled { view, asked: now, seen: seen.max(earlier) });
    }

    /// Returns how much of the lane had been seen.
    fn withdraw(&mut self, view: ViewName) -> u64 {
        let lane = |view: ViewName| (view.publisher, view.lane);
        let found = self.enrolled.extract_if(.., |enrolled| lane(enrolled.view) == lane(view));
        found.map(|enrolled| enrolled.seen).max().unwrap_or(0)
    }

    pub fn on_call(&mut self, now: Time, view: ViewName, call: &Call) {
        self.in_use = true;
        if !call.reply && call.stable >= call.sent {
            self.withdraw(view);
            return;
        }
        // A lap that another publisher has just set off answers this one too.
        let can_share = !call.waiting && self.enrolled.iter().skip(1).any(|lane| lane.view == view);
        self.withdraw(view);
        self.enrol(now, view, call.sent);
        if !call.reply {
            return;
        }
        let (place, layout) = (self.roll.place, &self.roll.layout);
        for (index, level) in self.levels.iter_mut().enumerate() {
            let leads = match index + 1 == layout.levels() {
                true => call.leader == place,
                false => layout.ring_around(index, place).start == place || call.leader == place,
            };
            let is_shared = can_share && level.under_way > 0;
            if (leads | std::mem::take(&mut level.stands_in)) && !is_shared {
                // What an idle ring last found is older than this call.
                level.fresh &= level.under_way > 0;
                (level.wanted, self.dirty) = (true, true);
            }
        }
        let due = if call.leader == place { now + LAST_LAP_INTERVAL } else { Time::NEVER };
        self.last_laps = (LAST_LAPS, due);
    }

    /// Returns whether the token belongs here.
    pub fn on_token(&mut self, now: Time, from: u16, token: &Token<'_>) -> bool {
        let (name, index) = (token.lap, usize::from(token.lap.level));
        let (place, layout) = (self.roll.place, self.roll.layout);
        let is_in_ring = |member| layout.ring_around(index, place).contains(member);
        if index >= layout.levels() || !is_in_ring(&name.origin) || !is_in_ring(&from) {
            return false;
        }
        self.hops.clear(from);
        let last = std::mem::replace(&mut self.levels[index].last_taken, (name.origin, name.stamp));
        if last.0 == name.origin && last.1 >= name.stamp {
            self.levels[index].last_taken = last;
            return true;
        }
        (self.dirty, self.in_use) = (true, true);
        let mut tallies = self.hops.spare.pop().unwrap_or_default();
        tallies.clear();
        tallies.extend(token.tallies.iter());
        // It may have been meant for a dead member whose address this node has taken over.
        for passed in layout.units_between(index, from, place) {
            tallies.iter_mut().for_each(|tally| tally.absent.insert(passed.clone()));
        }
        if name.origin == place {
            self.end_lap(now, Lap { name, tallies });
            return true;
        }
        if index > 0 {
            tallies.iter().rev().for_each(|tally| self.enrol(now, tally.view, tally.seen));
            self.levels[..index].iter_mut().for_each(|below| below.stands_in = true);
        }
        let waiting = &mut self.levels[index].waiting;
        if waiting.len() >= MAX_LAPS.into() {
            self.hops.spare.push(waiting.remove(0).tallies);
        }
        waiting.push(Lap { name, tallies });
        true
    }

    /// Returns the answer to a knock.
    pub fn on_receipt(&mut self, now: Time, from: u16, receipt: &Receipt) -> Option<Receipt> {
        if receipt.verdict == Verdict::Knock {
            return Some(Receipt { verdict: Verdict::Taken, ..*receipt });
        }
        self.hops.on_receipt(now, from, receipt);
        None
    }

    /// A lap that was given up still counts when it comes back: its figures are as true.
    fn end_lap(&mut self, now: Time, lap: Lap) {
        for lane in &mut self.enrolled {
            let tallies = lap.tallies.iter().filter(|tally| tally.view == lane.view);
            lane.seen = tallies.fold(lane.seen, |seen, tally| seen.max(tally.seen));
        }
        let level = &mut self.levels[usize::from(lap.name.level)];
        level.lap_time.sample(now - Time::from_nanos(lap.name.stamp.saturating_mul(1000)));
        let is_latest = lap.name.stamp >= level.latest;
        level.under_way = if is_latest { 0 } else { level.under_way.saturating_sub(1) };
        (level.expiry, level.fresh) = (level.expiry.filter(|_| level.under_way > 0), true);
        self.hops.spare.push(std::mem::replace(&mut level.result, lap.tallies));
    }

    pub fn run(&mut self, now: Time, member: &mut impl Member) {
        self.dirty = false;
        if now >= self.last_laps.1 {
            let left = self.last_laps.0.saturating_sub(1);
            self.last_laps = (left, if left > 0 { now + LAST_LAP_INTERVAL } else { Time::NEVER });
            if self.enrolled.iter().any(|lane| member.is_unsettled(lane.view)) {
                self.levels
                    .iter_mut()
                    .for_each(|level| (level.wanted, level.fresh) = (true, false));
            }
        }
        let mut moved = true;
        while std::mem::take(&mut moved) {
            for index in 0..self.levels.len() {
                moved |= self.step(now, index, member);
            }
            if let Some(lap) = self.hops.send(now, &self.roll, member) {
                self.end_lap(now, lap);
                moved = true;
            }
        }
    }

    /// Returns whether the level below now has something to do.
    fn step(&mut self, now: Time, index: usize, member: &mut impl Member) -> bool {
        let (is_top, level) = (index + 1 == self.levels.len(), &mut self.levels[index]);
        // With no tallies, the token above names everyone here as absent.
        if level.expiry.take_if(|expiry| *expiry <= now).is_some() {
            level.result.clear();
            (level.under_way, level.fresh) = (0, true);
        }
        if is_top && std::mem::take(&mut level.fresh) {
            level.result.iter().for_each(|tally| member.answer(tally));
        }
        if level.under_way < MAX_LAPS && std::mem::take(&mut level.wanted) {
            self.begin_lap(now, index);
        }
        let (below, above) = self.levels.split_at_mut(index);
        let (mut below, waiting) = (below.last_mut(), &mut above[0].waiting);
        if waiting.is_empty() {
            return false;
        }
        if let Some(below) = &mut below
            && !std::mem::take(&mut below.fresh)
        {
            return below.under_way == 0 && !std::mem::replace(&mut below.wanted, true);
        }
        for mut lap in waiting.drain(..) {
            for tally in &mut lap.tallies {
                let Some(below) = &below else {
                    member.contribute(self.roll.place, tally);
                    continue;
                };
                match below.result.iter().find(|result| result.view == tally.view) {
                    Some(result) => tally.merge(result),
                    None => tally
                        .absent
                        .insert(self.roll.layout.ring_around(index - 1, self.roll.place)),
                }
            }
            self.hops.pass(now, lap, &self.roll);
        }
        false
    }

    fn begin_lap(&mut self, now: Time, index: usize) {
        self.enrolled.retain(|enrolled| now - enrolled.asked < ENROLMENT);
        let mut tallies = self.hops.spare.pop().unwrap_or_default();
        let blank = |lane: &Enrolled| Tally { seen: lane.seen, ..Tally::blank(lane.view) };
        tallies.clear();
        tallies.extend(self.enrolled.iter().take(self.capacity).map(blank));
        self.last_stamp = (now.as_nanos() / 1000).max(self.last_stamp + 1);
        let (circle, origin, stamp) = (self.roll.digest, self.roll.place, self.last_stamp);
        let level = &mut self.levels[index];
        let usual = level.lap_time.get().max(self.hops.round_trip.get() * 4 * (index as u32 + 1));
        level.expiry = Some(now + LEAST_LAP_PATIENCE + usual * 4);
        (level.under_way, level.latest) = (level.under_way + 1, stamp);
        level
            .waiting
            .push(Lap { name: LapName { circle, level: index as u8, origin, stamp }, tallies });
    }

    pub fn deadline(&self) -> Time {
        let expiries = self.levels.iter().filter_map(|level| level.expiry);
        let due = expiries.fold(self.hops.deadline().min(self.last_laps.1), Time::min);
        if self.dirty { Time::ZERO } else { due }
    }
}
