//! Round trips over any link, with the arguments and the report of `../c/harness.c`.
//!
//! The variant `loan` writes only the sequence number of each message. The others write every byte.

use std::error::Error;
use std::time::{Duration, Instant};

pub type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const SEQUENCE: usize = size_of::<u64>();
const FILLER: u8 = 7;

/// A ping that has no echo after this long counts as lost.
pub const PATIENCE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Options {
    pub leads: bool,
    pub is_local: bool,
    pub size: usize,
    pub variant: String,
    warmup: Duration,
    measure: Duration,
}

impl Options {
    pub fn from_arguments() -> Result<Self> {
        let arguments: Vec<_> = std::env::args().collect();
        let [_, role, transport, size, _, warmup, measure, _, _, variant] = &arguments[..] else {
            return Err(
                "usage: ping|pong TRANSPORT SIZE RATE WARMUP_S MEASURE_S LOCAL PEER VARIANT".into(),
            );
        };
        Ok(Self {
            leads: role == "ping",
            is_local: transport == "ipc",
            size: size.parse::<usize>()?.max(SEQUENCE),
            variant: variant.clone(),
            warmup: Duration::try_from_secs_f64(warmup.parse()?)?,
            measure: Duration::try_from_secs_f64(measure.parse()?)?,
        })
    }

    /// The topics to send on and to receive from.
    pub fn topics(&self) -> (&str, &str) {
        if self.leads { ("there", "back") } else { ("back", "there") }
    }

    /// How many bytes of each message are written and read.
    pub fn written(&self) -> usize {
        if self.variant == "loan" { SEQUENCE } else { self.size }
    }

    /// The sequence number of an echo, if one byte of each written cache line is as it was sent.
    pub fn check(&self, echo: &[u8]) -> Option<u64> {
        let (sequence, rest) = echo.get(..self.written())?.split_first_chunk()?;
        let is_whole = echo.len() == self.size && rest.iter().step_by(64).all(|&it| it == FILLER);
        is_whole.then(|| u64::from_ne_bytes(*sequence))
    }
}

/// Waits for a link that must be polled. `None` after [`PATIENCE`].
pub fn spin<T>(mut poll: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let mut deadline = None;
    loop {
        for _ in 0..4096 {
            if let Some(found) = poll()? {
                return Ok(Some(found));
            }
        }
        if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + PATIENCE) {
            return Ok(None);
        }
    }
}

/// `round_trip` sends a message, and returns what [`Options::check`] makes of its echo.
pub fn ping(options: &Options, mut round_trip: impl FnMut(&[u8]) -> Result<Option<u64>>) -> Result {
    let (mut message, mut sequence) = (vec![FILLER; options.size], 0_u64);
    let (mut times, mut lost, mut disordered) = (Vec::with_capacity(1 << 22), 0, 0);
    for (phase, length) in [("warming", options.warmup), ("measuring", options.measure)] {
        println!("{phase}");
        times.clear();
        (lost, disordered) = (0, 0);
        let (began, mut now) = (Instant::now(), Instant::now());
        while now - began < length {
            sequence += 1;
            message[..SEQUENCE].copy_from_slice(&sequence.to_ne_bytes());
            let (sent, echo) = (now, round_trip(&message)?);
            now = Instant::now();
            match echo {
                Some(echo) if echo == sequence => times.push(now - sent),
                Some(_) => disordered += 1,
                None => lost += 1,
            }
        }
    }
    times.sort_unstable();
    let micros = |share: f64| {
        times.get((times.len() as f64 * share) as usize).map_or(0.0, |it| it.as_secs_f64() * 1e6)
    };
    let (p50, p99, p999) = (micros(0.5), micros(0.99), micros(0.999));
    let (rate, complete) = (times.len() as f64 / options.measure.as_secs_f64(), !times.is_empty());
    println!(
        "{{\"per_s\":{rate:.0},\"lost\":{lost},\"disordered\":{disordered},\"complete\":{complete},\
         \"p50_us\":{p50:.3},\"p99_us\":{p99:.3},\"p999_us\":{p999:.3}}}"
    );
    Ok(())
}

/// `echo` sends back the next message, and returns false if none has come within [`PATIENCE`].
pub fn pong(options: &Options, mut echo: impl FnMut() -> Result<bool>) -> Result {
    let end = Instant::now() + options.warmup + options.measure + Duration::from_secs(4);
    while echo()? || Instant::now() < end {}
    Ok(())
}
