//! `fanwire analyze --extract`.

use fanwire_capture::{ChoiceError, Options, Report};
use fanwire_framing::Framing;

use super::source::CaptureFile;
use super::text;
use crate::common::interrupt;
use crate::common::io::events::{EventKind, Format, Output, Record};
use crate::common::io::stderr::say;
use crate::common::outcome::{Failure, Outcome};
use crate::common::text::format::many;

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
    let mut output = Output::open_in_bulk(Format::choose(framing, false, false)?)?;
    let topic = &stream.to_string();
    let extracted = fanwire_capture::extract(
        source.capture(output.progress())?,
        options,
        stream,
        |seq, data| {
            let written =
                output.write(Record { topic, source: &"", kind: EventKind::Message { seq, data } });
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

    say!("extracted {} of {stream}", many(extracted.messages, "message"));
    if stream.aborted {
        say!("its publisher aborted, so they are not its whole input");
    }
    if extracted.missing == 0 {
        // What followed a cut is unknown, and the caller warns of the cut.
        return Ok(if report.complete && !stream.aborted { Outcome::Done } else { Outcome::Lost });
    }
    let hint = match report.totals.cut_short {
        0 => "",
        _ => "; it keeps only the start of long packets, so capture again with `tcpdump -s 0`",
    };
    let gaps = text::gap_list(&extracted.first_gaps, extracted.gaps);
    say!("the capture lacks {}: {gaps}{hint}", many(extracted.missing, "message"));
    Ok(Outcome::Lost)
}

fn choice_failure(
    error: ChoiceError,
    name: Option<&str>,
    source: &CaptureFile,
    report: &Report,
) -> Failure {
    let list =
        |names: Vec<String>| text::some_of(names.iter().take(NAMED_STREAMS), names.len() as u64);
    match error {
        ChoiceError::NoStreams if report.fanwire_sealed > 0 => Failure::error(format_args!(
            "the Fanwire packets in {source} are sealed; give their key with --key-file"
        )),
        ChoiceError::NoStreams if !report.unopened.is_empty() => Failure::error(format_args!(
            "{source} holds no MoldUDP64 or Fanwire messages, unless they are in what is not \
             opened: {}; capture outside any such tunnel",
            text::by_kind(&report.unopened)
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
