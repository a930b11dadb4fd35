//! Finding a setting by name, and explaining a name that is not one.

use super::catalog::{CATALOG, SettingInfo};
use super::environment::variable_name;
use super::error::{Origin, Problem, SettingError};

pub(super) fn canonical(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('_', "-")
}

pub(super) fn find(name: &str, origin: &Origin) -> Result<&'static SettingInfo, SettingError> {
    let wanted = canonical(name);
    let found = CATALOG.iter().find(|setting| setting.name == wanted);
    found.ok_or_else(|| explain(name, &wanted, origin).at(origin.clone()))
}

fn explain(name: &str, wanted: &str, origin: &Origin) -> Problem {
    let in_variable = matches!(origin, Origin::Variable(_));
    let spell = |name: &str| if in_variable { variable_name(name) } else { name.to_owned() };
    let settings = CATALOG.iter().map(|setting| setting.name);
    let candidates = settings.clone().chain(in_variable.then_some("config"));
    let name = name.to_owned();
    match nearest(wanted, candidates) {
        Some(near) => Problem::Misspelt { name, suggestion: spell(near) },
        None => Problem::Unknown { name, known: settings.collect::<Vec<_>>().join(", ") },
    }
}

/// The name a few keystrokes away, or else the first that has `wanted` as one of its words.
fn nearest(
    wanted: &str,
    mut names: impl Iterator<Item = &'static str> + Clone,
) -> Option<&'static str> {
    let (keystrokes, name) =
        names.clone().map(|name| (strsim::osa_distance(wanted, name), name)).min()?;
    if keystrokes <= name.len().div_ceil(4) {
        return Some(name);
    }
    names.find(|name| name.split('-').any(|word| word == wanted))
}
