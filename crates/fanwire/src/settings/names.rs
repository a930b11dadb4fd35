//! Finding a setting by name, and explaining a name that is not one.

use super::catalog::{CATALOG, SettingInfo};
use super::error::{Problem, SettingError, SettingSource};
use super::spelling::{canonical, misspelling_of};

pub(super) fn find(
    name: &str,
    source: &SettingSource,
) -> Result<&'static SettingInfo, SettingError> {
    let wanted = canonical(name);
    let found = CATALOG.iter().find(|setting| setting.name == wanted);
    found.ok_or_else(|| explain(name, &wanted).at(source.clone()))
}

/// Suggests the name a few keystrokes away, or else the first that has `wanted` as one of its
/// words.
fn explain(name: &str, wanted: &str) -> Problem {
    let names = CATALOG.iter().map(|setting| setting.name);
    let nearest = misspelling_of(wanted, names.clone(), |name| name.len().div_ceil(4))
        .or_else(|| names.clone().find(|name| name.split('-').any(|word| word == wanted)));
    let name = name.to_owned();
    match nearest {
        Some(near) => Problem::Misspelt { name, suggestion: near.into() },
        None => Problem::Unknown { name, known: names.collect::<Vec<_>>().join(", ") },
    }
}
