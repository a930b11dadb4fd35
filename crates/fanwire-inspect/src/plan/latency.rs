//! A latency budget: what each link, distance and stage adds to a message's way.

use std::time::Duration;

use super::{seconds, time_to_send};

const LIGHT_METRES_A_SECOND: f64 = 299_792_458.0;

/// A way from publisher to subscriber.
#[derive(Clone, Debug, Default)]
pub struct LatencyPath {
    /// Bytes in a packet on the wire.
    pub packet: u64,
    /// The bits a second of each link. Every switch is taken to store a packet and then forward it.
    pub links: Vec<u64>,
    /// The packets that may be waiting ahead at each link.
    pub queue: u64,
    /// Lengths of cable, in metres.
    pub distances: Vec<f64>,
    /// The signal's speed, as a share of that of light in a vacuum.
    pub velocity: f64,
    /// The most interrupts a second of each receiving card.
    pub interrupts: Vec<u64>,
    /// Any other delays, by name.
    pub stages: Vec<(String, Duration)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DelayCause {
    /// Putting the packet on a link of this many bits a second.
    Serialization(u64),
    /// Waiting for the packets ahead on such a link.
    Queue(u64),
    /// Travelling this many metres.
    Distance(f64),
    /// Waiting for the next of this many interrupts a second.
    Interrupt(u64),
    Stage(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub cause: DelayCause,
    pub best: Duration,
    pub worst: Duration,
}

impl LatencyPath {
    pub fn parts(&self) -> Vec<Part> {
        let fixed = |cause, time| Part { cause, best: time, worst: time };
        let at_most = |cause, worst| Part { cause, best: Duration::ZERO, worst };
        let mut parts = Vec::new();
        for &rate in &self.links {
            parts.push(fixed(DelayCause::Serialization(rate), time_to_send(self.packet, rate)));
            if self.queue > 0 {
                let ahead = self.packet.saturating_mul(self.queue);
                parts.push(at_most(DelayCause::Queue(rate), time_to_send(ahead, rate)));
            }
        }
        for &metres in &self.distances {
            let time = seconds(metres / (self.velocity * LIGHT_METRES_A_SECOND));
            parts.push(fixed(DelayCause::Distance(metres), time));
        }
        for &rate in &self.interrupts {
            parts.push(at_most(DelayCause::Interrupt(rate), seconds(1.0 / rate as f64)));
        }
        let stages = self.stages.iter();
        parts.extend(stages.map(|(name, time)| fixed(DelayCause::Stage(name.clone()), *time)));
        parts
    }
}

/// The best and the worst time for the whole way.
pub fn total(parts: &[Part]) -> (Duration, Duration) {
    parts.iter().fold(Default::default(), |(best, worst), part| {
        (best.saturating_add(part.best), worst.saturating_add(part.worst))
    })
}

/// Reads a length such as `30m`, `1200 km` or `750mi`, in metres.
pub fn parse_distance(text: &str) -> Result<f64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let metres = match unit.trim().to_lowercase().as_str() {
        "m" => Some(1.0),
        "km" => Some(1000.0),
        "ft" => Some(0.3048),
        "mi" | "mile" | "miles" => Some(1609.344),
        _ => None,
    };
    let number = number.trim().replace('_', "").parse::<f64>().ok().filter(|n| *n >= 0.0);
    let length = number.zip(metres).map(|(number, metres)| number * metres);
    length.ok_or_else(|| "write a length with no comma, such as 30m, 1200km or 750mi".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worst(route: LatencyPath) -> Duration {
        total(&LatencyPath { packet: 1500, velocity: 0.65, ..route }.parts()).1
    }

    #[test]
    fn a_packet_takes_the_known_times_on_ds0_t1_and_fast_ethernet() {
        let on = |rate| worst(LatencyPath { links: vec![rate], ..LatencyPath::default() });
        assert_eq!(on(56_000).as_millis(), 214);
        assert_eq!(on(1_500_000), Duration::from_millis(8));
        assert_eq!(on(100_000_000), Duration::from_micros(120));
    }

    #[test]
    fn chicago_is_15_ms_from_san_francisco_and_33_from_london() {
        let over = |text| {
            let distances = vec![parse_distance(text).unwrap()];
            (worst(LatencyPath { distances, ..LatencyPath::default() }).as_secs_f64() * 1e3).round()
        };
        assert_eq!([over("3000km"), over("6400 km")], [15.0, 33.0]);
    }

    #[test]
    fn queues_and_interrupts_count_only_at_worst() {
        let (links, interrupts) = (vec![100_000_000], vec![8000]);
        let route =
            LatencyPath { packet: 1500, links, queue: 2, interrupts, ..LatencyPath::default() };
        let micros = Duration::from_micros;
        assert_eq!(total(&route.parts()), (micros(120), micros(120 + 240 + 125)));
    }

    #[test]
    fn a_length_needs_a_unit_and_one_reading() {
        for text in ["3000", "3,000km", "-1m", "km", "infm", "5 parsecs"] {
            assert!(parse_distance(text).is_err(), "{text}");
        }
    }
}
