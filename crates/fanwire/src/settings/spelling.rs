//! The ways in which a setting's name may be spelt, and misspelt.

pub(super) fn canonical(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('_', "-")
}

/// The nearest of `names`, if it is no more keystrokes away than are `allowed` for it.
pub(super) fn misspelling_of(
    wanted: &str,
    names: impl Iterator<Item = &'static str>,
    allowed: fn(&str) -> usize,
) -> Option<&'static str> {
    let (keystrokes, name) = names.map(|name| (strsim::osa_distance(wanted, name), name)).min()?;
    (keystrokes <= allowed(name)).then_some(name)
}
