//! Captures whose contents are known, and what the analysis makes of them.

mod encrypted;
mod formats;
mod groups;
mod lanes;
mod mangled;
mod mold;
mod samples;
mod tcp;
mod timelines;
mod tunnels;

use fanwire_capture::{Capture, Extracted, Options, Report};
use serde::Serialize;
use serde_json::Value;

fn analyze_with(file: &[u8], options: &Options) -> Report {
    fanwire_capture::analyze(Capture::open(file).unwrap(), options)
}

fn analyze(file: &[u8]) -> Report {
    analyze_with(file, &Options::default())
}

fn extract(file: &[u8], name: Option<&str>) -> (Vec<Vec<u8>>, Extracted) {
    let (report, mut messages) = (analyze(file), Vec::new());
    let (capture, stream) = (Capture::open(file).unwrap(), report.choose(name).unwrap());
    let extracted = fanwire_capture::extract(capture, &Options::default(), stream, |_, message| {
        messages.push(message.to_vec());
        Ok::<(), ()>(())
    });
    (messages, extracted.unwrap())
}

fn extract_text(file: &[u8], name: Option<&str>) -> (Vec<String>, Extracted) {
    let (messages, extracted) = extract(file, name);
    (messages.into_iter().map(|bytes| String::from_utf8(bytes).unwrap()).collect(), extracted)
}

/// Compares the JSON of `actual` with `expected`, whose objects may leave keys out.
#[track_caller]
fn assert_has(actual: &impl Serialize, expected: Value) {
    fn trimmed(actual: &Value, expected: &Value) -> Value {
        match (actual, expected) {
            (Value::Object(actual), Value::Object(expected)) => (expected.iter())
                .filter_map(|(name, value)| Some((name.clone(), trimmed(actual.get(name)?, value))))
                .collect(),
            (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
                actual.iter().zip(expected).map(|(actual, item)| trimmed(actual, item)).collect()
            }
            _ => actual.clone(),
        }
    }
    let actual = trimmed(&serde_json::to_value(actual).unwrap(), &expected);
    assert!(actual == expected, "\n   found {actual}\nexpected {expected}");
}
