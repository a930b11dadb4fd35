//! What a demonstration prints.

use fanwire_bench::Delivery;
use fanwire_bench::copy::Original;
use serde_json::json;

use super::subscriber::CopyResult;
use crate::common::text::format::{Report, bytes, kept_up, many, nanoseconds, rate, time};

pub struct DemoResults {
    pub original: Original,
    pub repairs: u64,
    /// One for each subscriber; `None` if it gave none.
    pub copies: Vec<Option<CopyResult>>,
    pub paced: Result<Delivery, String>,
    pub loss: f64,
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

    pub fn report(&self) -> Report {
        let mut report = Report::default();
        self.add_transfer(&mut report);
        self.add_latency(&mut report);
        self.add_verdict(&mut report);
        report
    }

    fn add_transfer(&self, report: &mut Report) {
        let (original, sent) = (&self.original, &self.original.fingerprint);
        let dropped = self.copies.iter().flatten().map(|result| result.packets_dropped).sum();
        let (count, size) = (many(sent.messages, "message"), bytes(sent.bytes as f64));
        report.line("sent", format_args!("{count}, {size}, in {}", time(original.elapsed)));
        let (messages, payload) = (original.messages_per_second(), original.bytes_per_second());
        let speed = format!("{} messages/s, {}/s", rate(messages), bytes(payload));
        report.line("rate", format_args!("{speed}, to each subscriber"));
        report.line("dropped", format_args!("{}, on purpose", many(dropped, "packet")));
        report.line("repairs", format_args!("{} sent again", many(self.repairs, "packet")));
        report.fields(json!({
            "messages": sent.messages,
            "bytes": sent.bytes,
            "seconds": original.elapsed.as_secs_f64(),
            "messages_per_second": messages,
            "loss": self.loss,
            "packets_dropped": dropped,
            "repairs": self.repairs,
        }));
    }

    fn add_latency(&self, report: &mut Report) {
        let paced = self.paced.as_ref().map_err(String::as_str);
        match paced.and_then(|paced| Ok((paced, paced.one_way.latency()?))) {
            Ok((paced, latency)) => {
                let (median, tail) = (nanoseconds(latency.p50_ns), nanoseconds(latency.p99_ns));
                report.line("latency", format_args!("{median} median, {tail} p99, one way"));
                let pace = rate(paced.rate.unwrap_or_default() as f64);
                report.line(
                    "",
                    format_args!("(timed apart at {pace} messages/s; same loss, worst subscriber)"),
                );
                let kept_up = kept_up(paced.messages_per_second(), paced.rate);
                if !kept_up {
                    report.line("", "(delivery fell behind that rate, so this includes queueing)");
                }
                report.fields(json!(latency));
                report.fields(json!({ "latency_includes_queueing": !kept_up }));
                report.fields(json!({ "latency_rate": paced.rate, "latency_size": paced.size }));
            }
            Err(reason) => {
                report.line("latency", format_args!("not timed: {reason}"));
                report.fields(json!({ "latency_absent": reason }));
            }
        }
    }

    fn add_verdict(&self, report: &mut Report) {
        let mut problems = self.differences();
        let (subscribers, digest) = (self.copies.len(), &self.original.fingerprint.digest);
        let exact = subscribers - problems.len();
        report.line("copies", format_args!("{exact} of {subscribers} exact (BLAKE3 {digest:.16})"));
        problems.extend(self.paced_fault());
        problems.iter().for_each(|problem| report.line("FAILED", problem));
        report.fields(json!({
            "subscribers": subscribers,
            "exact_copies": exact,
            "digest": digest,
            "problems": problems,
        }));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fanwire_bench::copy::{Fingerprint, Received};

    use super::*;

    fn results(digests_received: [&str; 2]) -> DemoResults {
        let fingerprint =
            |digest: &str| Fingerprint { messages: 1, bytes: 1, digest: digest.into() };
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
        let json = flawed.report().into_json();
        assert_eq!(json["exact_copies"], 1);
        assert_eq!(json["problems"], json!(["subscriber 2 received different bytes"]));
    }
}
