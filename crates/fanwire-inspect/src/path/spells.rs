//! Losses, gathered into spells with their times.

use std::net::SocketAddrV4;
use std::time::{Duration, SystemTime};

use humantime::format_rfc3339_millis;
use serde_json::{Value, json};

use super::rounds::Fates;
use super::{LEGS, Leg, Via};

/// This many losses in a row are an outage, and as many arrivals end a spell: half a second.
const RUN: u64 = 25;

/// The spells that are kept for the result. All are logged.
const MAX_SPELLS: usize = 1000;

/// The track that follows those of the four legs.
pub(super) const CONTACT: usize = LEGS.len();

/// A stretch of time in which one leg lost packets, or nothing came back at all.
#[derive(Clone, Debug)]
pub struct Spell {
    pub(super) leg: Option<Leg>,
    pub(super) began: SystemTime,
    last_loss: SystemTime,
    lost: u64,
    /// The losses in whose round unicast passed the same way.
    beside_unicast: u64,
    pub(super) is_outage: bool,
    /// Whether the leg had worked before.
    pub(super) is_relapse: bool,
    pub(super) has_ended: bool,
}

impl Spell {
    fn unicast_passed(&self) -> bool {
        2 * self.beside_unicast > self.lost
    }

    /// Whether multicast that had worked stopped, while unicast went on.
    pub(super) fn looks_like_snooping(&self) -> bool {
        self.is_outage && self.is_relapse && self.unicast_passed()
    }

    pub(super) fn length(&self) -> Duration {
        self.last_loss.duration_since(self.began).unwrap_or_default() + super::probe::INTERVAL
    }

    pub fn to_json(&self) -> Value {
        json!({
            "leg": self.leg.map_or("all", Leg::id),
            "began": format_rfc3339_millis(self.began).to_string(),
            "seconds": self.length().as_millis() as f64 / 1000.0,
            "lost": self.lost,
            "outage": self.is_outage,
            "unicast_passed": self.unicast_passed(),
            "ended": self.has_ended,
        })
    }

    fn line(&self, host: SocketAddrV4) -> String {
        let what = self.leg.map_or(format!("contact with {}", host.ip()), |leg| leg.describe(host));
        let (lost, length) = (self.lost, self.length());
        let (time, news) = match (self.is_outage, self.has_ended) {
            (true, true) => (self.last_loss, format!("is back, after {length:.1?}")),
            (true, false) if self.looks_like_snooping() => {
                (self.began, "stopped, and unicast still passes: suspect IGMP snooping".into())
            }
            (true, false) if self.is_relapse => (self.began, "stopped".into()),
            (true, false) => (self.began, "does not pass".into()),
            (false, _) => (self.began, format!("lost {lost} in {length:.1?}")),
        };
        format!("{} {what} {news}", format_rfc3339_millis(time))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Track {
    pub arrived: u64,
    pub lost: u64,
    spell: Option<Spell>,
    arrivals_in_a_row: u64,
    losses_in_a_row: u64,
}

#[derive(Debug, Default)]
pub(super) struct Spells {
    /// The four legs, and then contact as a whole.
    pub tracks: [Track; 5],
    ended: Vec<Spell>,
}

impl Spells {
    /// Counts a round, and returns the lines to log.
    pub fn record(&mut self, host: SocketAddrV4, time: SystemTime, fates: Fates) -> Vec<String> {
        // The first reply after a silence tells of its last rounds, which are still part of it.
        let is_silent = self.tracks[CONTACT].losses_in_a_row > 0 && !fates.contains(&Some(true));
        let fates = if is_silent { [None; 4] } else { fates };
        let contact = Some(fates != [None; 4]);
        let legs = LEGS.map(|leg| (Some(leg), fates[leg.index()]));
        let mut lines = Vec::new();
        for (track, (leg, fate)) in
            self.tracks.iter_mut().zip(legs.into_iter().chain([(None, contact)]))
        {
            let unicast = leg.filter(|leg| leg.via == Via::Multicast);
            let unicast = unicast.and_then(|leg| fates[Leg { via: Via::Unicast, ..leg }.index()]);
            let news = match fate {
                Some(true) => track.on_arrival(),
                Some(false) => track.on_loss(leg, time, unicast == Some(true)),
                None => None,
            };
            let Some(spell) = news else { continue };
            lines.push(spell.line(host));
            if spell.has_ended {
                Self::keep(&mut self.ended, spell);
            }
        }
        lines
    }

    /// When there is no more room, an outage takes the place of the latest lesser spell.
    fn keep(ended: &mut Vec<Spell>, spell: Spell) {
        if ended.len() == MAX_SPELLS
            && let Some(lesser) = ended.iter().rposition(|old| spell.is_outage && !old.is_outage)
        {
            ended.remove(lesser);
        }
        if ended.len() < MAX_SPELLS {
            ended.push(spell);
        }
    }

    pub fn of(&self, via: Via, is_out: bool) -> &Track {
        &self.tracks[Leg { via, is_out }.index()]
    }

    /// The lines for the lesser spells that go on. An outage was logged when it began.
    pub fn unlogged(&self, host: SocketAddrV4) -> impl Iterator<Item = String> {
        let open = self.tracks.iter().filter_map(|track| track.spell.as_ref());
        open.filter(|spell| !spell.is_outage).map(move |spell| spell.line(host))
    }

    /// Those that ended and those that go on, in the order of their beginnings.
    pub fn all(&self) -> Vec<Spell> {
        let open = self.tracks.iter().filter_map(|track| track.spell.as_ref());
        let mut all: Vec<_> = self.ended.iter().chain(open).cloned().collect();
        all.sort_by_key(|spell| spell.began);
        all
    }
}

impl Track {
    /// Gives the spell that this ends. An outage is over at once.
    fn on_arrival(&mut self) -> Option<Spell> {
        self.arrived += 1;
        (self.arrivals_in_a_row, self.losses_in_a_row) = (self.arrivals_in_a_row + 1, 0);
        let spell = self.spell.take_if(|spell| spell.is_outage || self.arrivals_in_a_row >= RUN)?;
        Some(Spell { has_ended: true, ..spell })
    }

    /// Gives the spell that has just become an outage.
    fn on_loss(&mut self, leg: Option<Leg>, time: SystemTime, by_unicast: bool) -> Option<Spell> {
        self.lost += 1;
        (self.arrivals_in_a_row, self.losses_in_a_row) = (0, self.losses_in_a_row + 1);
        let spell = self.spell.get_or_insert(Spell {
            leg,
            began: time,
            last_loss: time,
            lost: 0,
            beside_unicast: 0,
            is_outage: false,
            is_relapse: self.arrived > 0,
            has_ended: false,
        });
        (spell.last_loss, spell.lost) = (time, spell.lost + 1);
        spell.beside_unicast += u64::from(by_unicast);
        spell.is_outage |= self.losses_in_a_row >= RUN;
        (self.losses_in_a_row == RUN).then(|| spell.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::path::probe::INTERVAL;

    const WELL: Fates = [Some(true); 4];
    const DEAF: Fates = [Some(true), Some(true), Some(true), Some(false)];

    fn play(stretches: &[(u32, Fates)]) -> (Vec<String>, Vec<Spell>) {
        let (mut spells, host) = (Spells::default(), "192.0.2.1:7642".parse().unwrap());
        let rounds = stretches.iter().flat_map(|&(count, fates)| (0..count).map(move |_| fates));
        let record = |(fates, n)| spells.record(host, SystemTime::UNIX_EPOCH + INTERVAL * n, fates);
        (rounds.zip(0..).flat_map(record).collect(), spells.all())
    }

    #[test]
    fn multicast_that_dies_beside_unicast_is_logged_with_its_times() {
        let (lines, spells) = play(&[(50, WELL), (100, DEAF), (30, WELL), (2, DEAF), (30, WELL)]);
        let expected = [
            "1970-01-01T00:00:01.000Z multicast from 192.0.2.1 stopped, and unicast still passes: \
             suspect IGMP snooping",
            "1970-01-01T00:00:02.980Z multicast from 192.0.2.1 is back, after 2.0s",
            "1970-01-01T00:00:03.600Z multicast from 192.0.2.1 lost 2 in 40.0ms",
        ];
        assert_eq!(lines, expected);
        assert_eq!(
            spells.iter().map(Spell::looks_like_snooping).collect::<Vec<_>>(),
            [true, false]
        );
    }

    #[test]
    fn snooping_is_not_blamed_if_multicast_never_worked_or_all_stopped() {
        for stretches in [[(50, DEAF), (50, DEAF)], [(50, WELL), (50, [None; 4])]] {
            let (lines, spells) = play(&stretches);
            assert!(lines.len() == 1 && spells[0].is_outage && !spells[0].looks_like_snooping());
        }
    }

    #[test]
    fn a_silence_is_one_spell_to_its_end() {
        let never_arrived = [Some(false), Some(false), None, None];
        let (_, spells) = play(&[(5, WELL), (35, [None; 4]), (15, never_arrived), (5, WELL)]);
        assert!(spells.len() == 1 && spells[0].length() == Duration::from_secs(1));
    }

    #[test]
    fn a_long_watch_keeps_a_bounded_list_with_its_outages() {
        let mut stretches = [(1, DEAF), (30, WELL)].repeat(MAX_SPELLS + 10);
        stretches.extend([(30, DEAF), (1, WELL)]);
        let (_, spells) = play(&stretches);
        assert!(spells.len() == MAX_SPELLS && spells[MAX_SPELLS - 1].is_outage);
    }
}
