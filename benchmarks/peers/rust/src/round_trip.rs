//! One message at a time, there and back. It holds a sequence number and then filler.

use std::time::Instant;

use crate::report::Report;
use crate::{CACHE_LINE, FILLER, Options, Result};

/// The sequence number of an echo, if one byte of each written cache line is as it was sent.
#[inline]
pub fn check(options: &Options, echo: &[u8]) -> Option<u64> {
    let (sequence, rest) = echo.get(..options.written)?.split_first_chunk()?;
    let is_whole =
        echo.len() == options.size && rest.iter().step_by(CACHE_LINE).all(|&it| it == FILLER);
    is_whole.then(|| u64::from_ne_bytes(*sequence))
}

/// `round_trip` sends a message, and returns what [`check`] makes of its echo.
pub fn ping(options: &Options, mut round_trip: impl FnMut(&[u8]) -> Result<Option<u64>>) -> Result {
    let (mut message, mut sequence) = (vec![FILLER; options.size], 0_u64);
    let mut report = Report { latencies: Vec::with_capacity(1 << 22), ..Report::default() };
    for (phase, length) in [("warming", options.warmup), ("measuring", options.measure)] {
        println!("{phase}");
        report.latencies.clear();
        (report.lost, report.disordered) = (0, 0);
        let (began, mut now) = (Instant::now(), Instant::now());
        while now - began < length {
            sequence += 1;
            message[..size_of::<u64>()].copy_from_slice(&sequence.to_ne_bytes());
            let (sent, echo) = (now, round_trip(&message)?);
            now = Instant::now();
            match echo {
                Some(echo) if echo == sequence => report.latencies.push(now - sent),
                Some(_) => report.disordered += 1,
                None => report.lost += 1,
            }
        }
        report.elapsed = now - began;
    }
    let count = report.latencies.len() as u64;
    Report { count, complete: count > 0, ..report }.print();
    Ok(())
}

/// `echo` sends back the next message, and returns false if none has come within
/// [`PATIENCE`](crate::PATIENCE).
pub fn pong(options: &Options, mut echo: impl FnMut() -> Result<bool>) -> Result {
    let end = Instant::now() + options.longest_run();
    while echo()? || Instant::now() < end {}
    Ok(())
}
