//! Losses, gathered into bursts with their times.

use std::net::SocketAddrV4;
use std::time::{Duration, SystemTime};

use humantime::format_rfc3339_millis;
use serde::Serialize;

use super::rounds::{Outcomes, ROUND_INTERVAL};
use super::{LEGS, Leg, Via};

/// This many losses in a row are an outage, and as many arrivals end a burst: half a second.
const OUTAGE_ROUNDS: u64 = 25;

/// The most bursts that are kept for the result. All bursts are logged.
const MAX_BURSTS: usize = 1000;

/// The index that follows those of the four legs, and stands for contact as a whole.
pub(super) const CONTACT: usize = LEGS.len();

/// A stretch of time in which one leg lost packets, or nothing came back at all.
#[derive(Clone, Debug)]
pub(super) struct LossBurst {
    pub(super) leg: Option<Leg>,
    pub(super) began: SystemTime,
    last_loss: SystemTime,
    lost: u64,
    /// How many of the losses fell in a round in which unicast passed in the same direction.
    beside_unicast: u64,
    pub(super) is_outage: bool,
    /// Whether the leg had worked before.
    pub(super) had_worked: bool,
    pub(super) has_ended: bool,
}

/// A burst of loss, as `doctor --probe --json` lists it under `losses`.
#[derive(Clone, Debug, Serialize)]
pub struct LossSummary {
    leg: &'static str,
    began: String,
    seconds: f64,
    lost: u64,
    outage: bool,
    unicast_passed: bool,
    ended: bool,
}

impl LossBurst {
    fn unicast_passed(&self) -> bool {
        2 * self.beside_unicast > self.lost
    }

    /// Whether multicast that had worked stopped, while unicast went on.
    pub(super) fn looks_like_snooping(&self) -> bool {
        self.is_outage && self.had_worked && self.unicast_passed()
    }

    pub(super) fn length(&self) -> Duration {
        self.last_loss.duration_since(self.began).unwrap_or_default() + ROUND_INTERVAL
    }

    pub(super) fn summary(&self) -> LossSummary {
        LossSummary {
            leg: self.leg.map_or("all", Leg::id),
            began: format_rfc3339_millis(self.began).to_string(),
            seconds: self.length().as_millis() as f64 / 1000.0,
            lost: self.lost,
            outage: self.is_outage,
            unicast_passed: self.unicast_passed(),
            ended: self.has_ended,
        }
    }

    fn line(&self, host: SocketAddrV4) -> String {
        let what = self.leg.map_or(format!("contact with {}", host.ip()), |leg| leg.describe(host));
        let (lost, length) = (self.lost, self.length());
        let (time, event) = match (self.is_outage, self.has_ended) {
            (true, true) => (self.last_loss, format!("is back, after {length:.1?}")),
            (true, false) if self.looks_like_snooping() => {
                (self.began, "stopped, and unicast still passes: suspect IGMP snooping".into())
            }
            (true, false) if self.had_worked => (self.began, "stopped".into()),
            (true, false) => (self.began, "does not pass".into()),
            (false, _) => (self.began, format!("lost {lost} in {length:.1?}")),
        };
        format!("{} {what} {event}", format_rfc3339_millis(time))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct LegStats {
    pub arrived: u64,
    pub lost: u64,
    burst: Option<LossBurst>,
    arrivals_in_a_row: u64,
    losses_in_a_row: u64,
}

#[derive(Debug, Default)]
pub(super) struct LossTracker {
    /// The four legs, and then contact as a whole.
    pub legs: [LegStats; 5],
    ended: Vec<LossBurst>,
}

impl LossTracker {
    /// Counts a round, and returns the lines to log.
    pub fn record(
        &mut self,
        host: SocketAddrV4,
        time: SystemTime,
        outcomes: Outcomes,
    ) -> Vec<String> {
        // The first reply after a silence reports on the last rounds, which still belong to that
        // silence.
        let is_silent = self.legs[CONTACT].losses_in_a_row > 0 && !outcomes.contains(&Some(true));
        let outcomes = if is_silent { [None; 4] } else { outcomes };
        let contact = Some(outcomes != [None; 4]);
        let legs = LEGS.map(|leg| (Some(leg), outcomes[leg.index()]));
        let mut lines = Vec::new();
        for (stats, (leg, outcome)) in
            self.legs.iter_mut().zip(legs.into_iter().chain([(None, contact)]))
        {
            let unicast = leg.filter(|leg| leg.via == Via::Multicast);
            let unicast =
                unicast.and_then(|leg| outcomes[Leg { via: Via::Unicast, ..leg }.index()]);
            let event = match outcome {
                Some(true) => stats.on_arrival(),
                Some(false) => stats.on_loss(leg, time, unicast == Some(true)),
                None => None,
            };
            let Some(burst) = event else { continue };
            lines.push(burst.line(host));
            if burst.has_ended {
                Self::keep(&mut self.ended, burst);
            }
        }
        lines
    }

    /// Stores a burst that has ended. When there is no more room, an outage replaces the latest
    /// burst that was not an outage.
    fn keep(ended: &mut Vec<LossBurst>, burst: LossBurst) {
        if ended.len() == MAX_BURSTS
            && let Some(lesser) = ended.iter().rposition(|old| burst.is_outage && !old.is_outage)
        {
            ended.remove(lesser);
        }
        if ended.len() < MAX_BURSTS {
            ended.push(burst);
        }
    }

    pub fn of(&self, via: Via, is_out: bool) -> &LegStats {
        &self.legs[Leg { via, is_out }.index()]
    }

    /// The lines for the bursts that are still going on. Outages are left out, as they were logged
    /// when they began.
    pub fn unlogged(&self, host: SocketAddrV4) -> impl Iterator<Item = String> {
        let open = self.legs.iter().filter_map(|stats| stats.burst.as_ref());
        open.filter(|burst| !burst.is_outage).map(move |burst| burst.line(host))
    }

    /// Every burst, ended or not, in the order of their beginnings.
    pub fn all(&self) -> Vec<LossBurst> {
        let open = self.legs.iter().filter_map(|stats| stats.burst.as_ref());
        let mut all: Vec<_> = self.ended.iter().chain(open).cloned().collect();
        all.sort_by_key(|burst| burst.began);
        all
    }
}

impl LegStats {
    /// Returns the burst that this arrival ends, if any. An outage ends with the first arrival.
    fn on_arrival(&mut self) -> Option<LossBurst> {
        self.arrived += 1;
        (self.arrivals_in_a_row, self.losses_in_a_row) = (self.arrivals_in_a_row + 1, 0);
        let burst = self
            .burst
            .take_if(|burst| burst.is_outage || self.arrivals_in_a_row >= OUTAGE_ROUNDS)?;
        Some(LossBurst { has_ended: true, ..burst })
    }

    /// Returns the burst if this loss has made it an outage.
    fn on_loss(
        &mut self,
        leg: Option<Leg>,
        time: SystemTime,
        by_unicast: bool,
    ) -> Option<LossBurst> {
        self.lost += 1;
        (self.arrivals_in_a_row, self.losses_in_a_row) = (0, self.losses_in_a_row + 1);
        let burst = self.burst.get_or_insert(LossBurst {
            leg,
            began: time,
            last_loss: time,
            lost: 0,
            beside_unicast: 0,
            is_outage: false,
            had_worked: self.arrived > 0,
            has_ended: false,
        });
        (burst.last_loss, burst.lost) = (time, burst.lost + 1);
        burst.beside_unicast += u64::from(by_unicast);
        burst.is_outage |= self.losses_in_a_row >= OUTAGE_ROUNDS;
        (self.losses_in_a_row == OUTAGE_ROUNDS).then(|| burst.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL_ARRIVED: Outcomes = [Some(true); 4];
    const MULTICAST_BACK_LOST: Outcomes = [Some(true), Some(true), Some(true), Some(false)];

    fn play(stretches: &[(u32, Outcomes)]) -> (Vec<String>, Vec<LossBurst>) {
        let (mut losses, host) = (LossTracker::default(), "192.0.2.1:7642".parse().unwrap());
        let rounds =
            stretches.iter().flat_map(|&(count, outcomes)| (0..count).map(move |_| outcomes));
        let record = |(outcomes, n)| {
            losses.record(host, SystemTime::UNIX_EPOCH + ROUND_INTERVAL * n, outcomes)
        };
        (rounds.zip(0..).flat_map(record).collect(), losses.all())
    }

    #[test]
    fn multicast_that_dies_beside_unicast_is_logged_with_its_times() {
        let (lines, losses) = play(&[
            (50, ALL_ARRIVED),
            (100, MULTICAST_BACK_LOST),
            (30, ALL_ARRIVED),
            (2, MULTICAST_BACK_LOST),
            (30, ALL_ARRIVED),
        ]);
        let expected = [
            "1970-01-01T00:00:01.000Z multicast from 192.0.2.1 stopped, and unicast still passes: \
             suspect IGMP snooping",
            "1970-01-01T00:00:02.980Z multicast from 192.0.2.1 is back, after 2.0s",
            "1970-01-01T00:00:03.600Z multicast from 192.0.2.1 lost 2 in 40.0ms",
        ];
        assert_eq!(lines, expected);
        assert_eq!(
            losses.iter().map(LossBurst::looks_like_snooping).collect::<Vec<_>>(),
            [true, false]
        );
    }

    #[test]
    fn snooping_is_not_blamed_if_multicast_never_worked_or_all_stopped() {
        for stretches in [
            [(50, MULTICAST_BACK_LOST), (50, MULTICAST_BACK_LOST)],
            [(50, ALL_ARRIVED), (50, [None; 4])],
        ] {
            let (lines, losses) = play(&stretches);
            assert!(lines.len() == 1 && losses[0].is_outage && !losses[0].looks_like_snooping());
        }
    }

    #[test]
    fn a_silence_is_one_burst_to_its_end() {
        let never_arrived = [Some(false), Some(false), None, None];
        let (_, losses) =
            play(&[(5, ALL_ARRIVED), (35, [None; 4]), (15, never_arrived), (5, ALL_ARRIVED)]);
        assert!(losses.len() == 1 && losses[0].length() == Duration::from_secs(1));
    }

    #[test]
    fn a_long_watch_keeps_a_bounded_list_with_its_outages() {
        let mut stretches = [(1, MULTICAST_BACK_LOST), (30, ALL_ARRIVED)].repeat(MAX_BURSTS + 10);
        stretches.extend([(30, MULTICAST_BACK_LOST), (1, ALL_ARRIVED)]);
        let (_, losses) = play(&stretches);
        assert!(losses.len() == MAX_BURSTS && losses[MAX_BURSTS - 1].is_outage);
    }
}
