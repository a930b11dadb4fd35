//! The result of a demonstration, as text and as JSON.

use fanwire_bench::copy::Original;
use fanwire_bench::{DeliveryStats, Latency, kept_up};
use serde::Serialize;

use super::subscriber::CopyResult;
use crate::common::text::{Page, bytes, nanoseconds, quantity, rate, time};

pub struct DemoResults {
    pub original: Original,
    pub repairs: u64,
    /// Each subscriber's result; `None` if it gave none.
    pub copies: Vec<Option<CopyResult>>,
    pub paced: Result<DeliveryStats, String>,
    pub loss: f64,
}

#[derive(Serialize)]
pub struct DemoRecord<'a> {
    messages: u64,
    bytes: u64,
    seconds: f64,
    messages_per_second: f64,
    loss: f64,
    packets_dropped: u64,
    repairs: u64,
    #[serde(flatten)]
    latency: PacedLatency<'a>,
    subscribers: usize,
    exact_copies: usize,
    digest: &'a str,
    problems: Vec<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum PacedLatency<'a> {
    Timed {
        #[serde(flatten)]
        percentiles: Latency,
        latency_includes_queueing: bool,
        latency_rate: Option<u64>,
        latency_size: usize,
    },
    NotTimed {
        latency_absent: &'a str,
    },
}

impl DemoResults {
    pub fn is_flawless(&self) -> bool {
        self.differences().is_empty() && self.paced_fault().is_none()
    }

    /// A line for each copy that is not exact.
    fn differences(&self) -> Vec<String> {
        let difference = |(number, result): (u32, &Option<CopyResult>)| {
            let text = match result {
                Some(result) => result.received.difference(&self.original.fingerprint)?,
                None => "ended or fell silent before it had a copy".to_owned(),
            };
            Some(format!("subscriber {number} {text}"))
        };
        (1..).zip(&self.copies).filter_map(difference).collect()
    }

    fn paced_fault(&self) -> Option<String> {
        let faults = self.paced.as_ref().ok()?.faults;
        let (lost, wrong) = (faults.lost, faults.disordered + faults.damaged);
        (!faults.is_none()).then(|| format!("the paced stream had {lost} lost and {wrong} wrong"))
    }

    fn latency(&self) -> PacedLatency<'_> {
        let paced = self.paced.as_ref().map_err(String::as_str);
        match paced.and_then(|paced| Ok((paced, paced.one_way.latency()?))) {
            Ok((paced, percentiles)) => PacedLatency::Timed {
                percentiles,
                latency_includes_queueing: !kept_up(paced.messages_per_second(), paced.rate),
                latency_rate: paced.rate,
                latency_size: paced.size,
            },
            Err(reason) => PacedLatency::NotTimed { latency_absent: reason },
        }
    }

    pub fn record(&self) -> DemoRecord<'_> {
        let (original, differences) = (&self.original, self.differences());
        DemoRecord {
            messages: original.fingerprint.messages,
            bytes: original.fingerprint.bytes,
            seconds: original.elapsed.as_secs_f64(),
            messages_per_second: original.messages_per_second(),
            loss: self.loss,
            packets_dropped: self.copies.iter().flatten().map(|copy| copy.packets_dropped).sum(),
            repairs: self.repairs,
            latency: self.latency(),
            subscribers: self.copies.len(),
            exact_copies: self.copies.len() - differences.len(),
            digest: &original.fingerprint.digest,
            problems: differences.into_iter().chain(self.paced_fault()).collect(),
        }
    }

    pub fn text(&self) -> String {
        let (mut page, record, original) = (Page::default(), self.record(), &self.original);
        let (count, size) = (quantity(record.messages, "message"), bytes(record.bytes as f64));
        page.line("sent", format_args!("{count}, {size}, in {}", time(original.elapsed)));
        let (messages, payload) = (rate(record.messages_per_second), original.bytes_per_second());
        let speed = format!("{messages} messages/s, {}/s", bytes(payload));
        page.line("rate", format_args!("{speed}, to each subscriber"));
        let dropped = quantity(record.packets_dropped, "packet");
        page.line("dropped", format_args!("{dropped}, on purpose"));
        page.line("repairs", format_args!("{} sent again", quantity(record.repairs, "packet")));
        add_latency(&mut page, &record.latency);
        let DemoRecord { exact_copies: exact, subscribers, digest, problems, .. } = record;
        page.line("copies", format_args!("{exact} of {subscribers} exact (BLAKE3 {digest:.16})"));
        problems.iter().for_each(|problem| page.line("FAILED", problem));
        page.into_text()
    }
}

fn add_latency(page: &mut Page, latency: &PacedLatency<'_>) {
    match *latency {
        PacedLatency::Timed { percentiles, latency_includes_queueing, latency_rate, .. } => {
            let (median, tail) = (nanoseconds(percentiles.p50_ns), nanoseconds(percentiles.p99_ns));
            page.line("latency", format_args!("{median} median, {tail} p99, one way"));
            let pace = rate(latency_rate.unwrap_or_default() as f64);
            let how = format!("(timed apart at {pace} messages/s; same loss, worst subscriber)");
            page.line("", how);
            if latency_includes_queueing {
                page.line("", "(delivery fell behind that rate, so this includes queueing)");
            }
        }
        PacedLatency::NotTimed { latency_absent } => {
            page.line("latency", format_args!("not timed: {latency_absent}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fanwire_bench::copy::{CopyFingerprint, Received};

    use super::*;

    fn results(digests_received: [&str; 2]) -> DemoResults {
        let fingerprint =
            |digest: &str| CopyFingerprint { messages: 1, bytes: 1, digest: digest.into() };
        let result = |digest| {
            let received = Received { fingerprint: fingerprint(digest), lost: 0, saw_end: true };
            Some(CopyResult { received, packets_dropped: 0 })
        };
        DemoResults {
            original: Original { fingerprint: fingerprint("right"), elapsed: Duration::ZERO },
            repairs: 0,
            copies: digests_received.map(result).into(),
            paced: Err("not run".into()),
            loss: 0.0,
        }
    }

    #[test]
    fn one_wrong_digest_fails_the_demonstration_and_is_named() {
        assert!(results(["right", "right"]).is_flawless());
        let flawed = results(["right", "wrong"]);
        assert!(!flawed.is_flawless());
        let record = flawed.record();
        assert_eq!(record.exact_copies, 1);
        assert_eq!(record.problems, ["subscriber 2 received different bytes"]);
    }
}
