//! Checks, for a person or as JSON.

use std::fmt::Write as _;

use fanwire_inspect::{Check, Status};
use serde_json::Value;

use super::io::stderr::{counted, plain};
use super::io::stdio;
use super::outcome::{Failure, Outcome};

/// Prose is wrapped to this width. Commands are not, so that they can be pasted.
const WIDTH: usize = 100;
const STATUS_WIDTH: usize = 8;

/// Prints the checks, with `more` members in JSON or a last paragraph for a person, and fails if
/// any of them did.
pub fn finish(
    checks: &[Check],
    mut more: Value,
    closing: &str,
    json: bool,
) -> Result<Outcome, Failure> {
    more["checks"] = serde_json::json!(checks);
    let text =
        if json { format!("{}\n", plain(&more.to_string())) } else { text(checks) + closing };
    stdio::print(&text)?;
    let failed = checks.iter().filter(|check| check.status == Status::Fail);
    let mut ids: Vec<_> = failed.map(|check| check.id).collect();
    let count = counted(ids.len() as u64, "check");
    ids.sort_unstable();
    ids.dedup();
    match ids.is_empty() {
        true => Ok(Outcome::Done),
        false => Err(Failure::error(format_args!("{count} failed: {}", ids.join(", ")))),
    }
}

/// A line for each check that needs nothing, and a paragraph for each other one.
/// Failures come last, where the eye lands.
fn text(checks: &[Check]) -> String {
    let id_width = checks.iter().map(|check| check.id.len()).max().unwrap_or(0);
    let heading = |Check { status, id, .. }: &Check| {
        let label = if *status == Status::Fail { "FAIL" } else { status.name() };
        format!("{label:STATUS_WIDTH$} {id:id_width$}  ")
    };
    let mut text = String::new();
    for check in checks.iter().filter(|check| check.fix.is_none()) {
        wrap(&mut text, &heading(check), &check.measured);
    }
    for status in [Status::Unknown, Status::Warn, Status::Fail] {
        for check in checks.iter().filter(|check| check.status == status) {
            let Some(fix) = &check.fix else { continue };
            text.extend((!text.is_empty()).then_some('\n'));
            wrap(&mut text, &heading(check), &check.measured);
            wrap(&mut text, "  ", check.why);
            fix.lines().for_each(|line| _ = writeln!(text, "    {}", plain(line)));
        }
    }
    text
}

fn wrap(text: &mut String, label: &str, prose: &str) {
    let mut line = label.to_owned();
    for word in plain(prose).split(' ') {
        if line.len() > label.len() && line.chars().count() + word.chars().count() > WIDTH {
            let _ = writeln!(text, "{}", line.trim_end());
            line = " ".repeat(label.len());
        }
        line.extend([word, " "]);
    }
    let _ = writeln!(text, "{}", line.trim_end());
}
