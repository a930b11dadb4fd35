//! The command line.

use std::time::Duration;

use crate::{DRAIN, Result, stream};

const USAGE: &str =
    "usage: ping|pong|send|recv TRANSPORT SIZE RATE WARMUP_S MEASURE_S LOCAL PEER VARIANT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ping,
    Pong,
    Send,
    Recv,
}

#[derive(Debug)]
pub struct Options {
    pub role: Role,
    pub transport: String,
    /// This host's address.
    pub local: String,
    pub size: usize,
    /// Messages a second from each thread, or 0 for flat out.
    pub rate: u64,
    /// How many threads publish a stream: four in the variant `x4`.
    pub threads: usize,
    /// How many bytes of each ping are written and read. A `loan` has only its sequence number.
    pub written: usize,
    /// Whether waits sleep, as they do unless the variant is `spin` or `loan`.
    pub sleeps: bool,
    pub(crate) warmup: Duration,
    pub(crate) measure: Duration,
    variant: String,
}

impl Options {
    pub fn from_arguments() -> Result<Self> {
        let arguments: Vec<_> = std::env::args().collect();
        let [_, role, transport, size, rate, warmup, measure, local, _, variant] = &arguments[..]
        else {
            return Err(USAGE.into());
        };
        let role = match role.as_str() {
            "ping" => Role::Ping,
            "pong" => Role::Pong,
            "send" => Role::Send,
            "recv" => Role::Recv,
            _ => return Err(USAGE.into()),
        };
        let size = size.parse()?;
        if size < stream::HEADER {
            return Err(format!("SIZE must be at least {}", stream::HEADER).into());
        }
        let has = |word| has_word(variant, word);
        Ok(Self {
            role,
            transport: transport.clone(),
            local: local.clone(),
            size,
            rate: rate.parse()?,
            threads: if has("x4") { stream::MAX_THREADS } else { 1 },
            written: if has("loan") { size_of::<u64>() } else { size },
            sleeps: !has("spin") && !has("loan"),
            warmup: Duration::try_from_secs_f64(warmup.parse()?)?,
            measure: Duration::try_from_secs_f64(measure.parse()?)?,
            variant: variant.clone(),
        })
    }

    /// Whether `word` is one of the variant's, which are joined by `+`.
    pub fn has(&self, word: &str) -> bool {
        has_word(&self.variant, word)
    }

    /// The topics of a round trip to send on and to receive from.
    pub fn topics(&self) -> (&str, &str) {
        if self.role == Role::Ping { ("there", "back") } else { ("back", "there") }
    }

    /// How long the following half waits for the leading one to finish.
    pub(crate) fn longest_run(&self) -> Duration {
        self.warmup + self.measure + DRAIN
    }
}

fn has_word(variant: &str, word: &str) -> bool {
    variant.split('+').any(|it| it == word)
}
