//! `fanwire analyze --extract`.

use fanwire_capture::{ChoiceError, Options, Report};
use fanwire_framing::Framing;

use super::capture_file::CaptureFile;
use super::phrases::{by_kind, gap_list, some_of};
use crate::common::io::{EventFormat, EventKind, EventPrinter, PrintedEvent, say};
use crate::common::text::quantity;
use crate::common::{Failure, Outcome, interrupt};

/// The most sessions and topics that an error names.
const NAMED_STREAMS: usize = 20;

pub fn run(
    source: &CaptureFile,
    options: &Options,
    report: &Report,
    name: Option<&str>,
    framing: Framing,
) -> Result<Outcome, Failure> {
    if interrupt::requested() {
        return Ok(Outcome::Lost);
    }
    let stream =
        report.choose(name).map_err(|error| choice_failure(error, name, source, report))?;
    let mut output = EventPrinter::open_in_bulk(EventFormat::choose(framing, false, false)?)?;
    let topic = &stream.to_string();
    let extracted = fanwire_capture::extract(
        source.capture(output.progress())?,
        options,
        stream,
        |seq, data| {
            let written = output.write(PrintedEvent {
                topic,
                source: &"",
                kind: EventKind::Message { seq, data },
            });
            if written.is_err() || output.is_closed() {
                source.stop();
            }
            written
        },
    );
    let extracted = output.flush().and(extracted)?;
    if output.is_closed() {
        return Ok(Outcome::Done);
    }
    if interrupt::requested() {
        return Ok(Outcome::Lost);
    }

    say!("extracted {} of {stream}", quantity(extracted.messages, "message"));
    if stream.aborted {
        say!("its publisher aborted, so they are not its whole input");
    }
    if extracted.missing == 0 {
        // The rest of a capture that is cut off is unknown. The caller prints the warning.
        return Ok(if report.complete && !stream.aborted { Outcome::Done } else { Outcome::Lost });
    }
    let hint = match report.totals.cut_short {
        0 => "",
        _ => "; it keeps only the start of long packets, so capture again with `tcpdump -s 0`",
    };
    let gaps = gap_list(&extracted.first_gaps, extracted.gaps);
    say!("the capture lacks {}: {gaps}{hint}", quantity(extracted.missing, "message"));
    Ok(Outcome::Lost)
}

fn choice_failure(
    error: ChoiceError,
    name: Option<&str>,
    source: &CaptureFile,
    report: &Report,
) -> Failure {
    let list = |names: Vec<String>| some_of(names.iter().take(NAMED_STREAMS), names.len() as u64);
    match error {
        ChoiceError::NoStreams if report.fanwire_encrypted > 0 => Failure::error(format_args!(
            "the Fanwire packets in {source} are encrypted; give their key with --key-file"
        )),
        ChoiceError::NoStreams if !report.unopened.is_empty() => Failure::error(format_args!(
            "{source} holds no MoldUDP64 or Fanwire messages, unless they are in what is not \
             opened: {}; capture outside any such tunnel",
            by_kind(&report.unopened)
        )),
        ChoiceError::NoStreams => Failure::error(format_args!(
            "{source} holds no MoldUDP64 or Fanwire messages; run without --extract to \
             see what it holds"
        )),
        ChoiceError::NoMatch(names) => Failure::usage(format_args!(
            "{source} has no session or topic called `{}`; give --extract one of {} \
             (the messages go to standard output)",
            name.unwrap_or_default(),
            list(names)
        )),
        ChoiceError::Several(names) => Failure::usage(format_args!(
            "{source} has several sessions or topics; give --extract one of {}",
            list(names)
        )),
    }
}
