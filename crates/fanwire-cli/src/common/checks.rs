//! The checks of `doctor` and `plan groups`, as text and as an exit code.

use std::fmt::Write as _;

use fanwire_inspect::{Check, Status};

use crate::common::text::{Page, counted, escape, wrap};
use crate::common::{Failure, Outcome};

const STATUS_WIDTH: usize = 8;

/// A line for each check that needs no action, and a paragraph for each that has a fix. Failures
/// come last, where the eye lands.
pub fn describe(checks: &[Check]) -> String {
    let id_width = checks.iter().map(|check| check.id.len()).max().unwrap_or(0);
    let heading = |Check { status, id, .. }: &Check| {
        let label = if *status == Status::Fail { "FAIL" } else { status.name() };
        format!("{label:STATUS_WIDTH$} {id:id_width$}  ")
    };
    let mut text = String::new();
    for check in checks.iter().filter(|check| check.fix.is_none()) {
        add_prose(&mut text, &heading(check), &check.measured);
    }
    for status in [Status::Unknown, Status::Warn, Status::Fail] {
        for check in checks.iter().filter(|check| check.status == status) {
            let Some(fix) = &check.fix else { continue };
            text.extend((!text.is_empty()).then_some('\n'));
            add_prose(&mut text, &heading(check), &check.measured);
            add_prose(&mut text, "  ", check.why);
            // Commands are not wrapped, so that they can be pasted.
            fix.lines().for_each(|line| _ = writeln!(text, "    {}", escape(line)));
        }
    }
    text
}

fn add_prose(text: &mut String, mut label: &str, prose: &str) {
    let indent = label.len();
    for line in wrap(&escape(prose), Page::WIDTH - indent) {
        let _ = writeln!(text, "{:indent$}{line}", std::mem::take(&mut label));
    }
}

/// Fails, and names the checks, if any of them failed.
pub fn outcome(checks: &[Check]) -> Result<Outcome, Failure> {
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
