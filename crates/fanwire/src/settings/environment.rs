//! Settings from `FANWIRE_*` variables.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Settings;
use super::error::{Origin, SettingError};

const PREFIX: &str = "FANWIRE_";
const CONFIG: &str = "FANWIRE_CONFIG";

pub(super) fn variable_name(setting: &str) -> String {
    format!("{PREFIX}{}", setting.to_ascii_uppercase().replace('-', "_"))
}

/// The `FANWIRE_*` variables that are not empty.
pub(super) struct Environment(BTreeMap<String, OsString>);

impl Environment {
    pub fn new(variables: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let ours = variables
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value))
            .filter(|(name, _)| name.starts_with(PREFIX))
            .filter(|(_, value)| !value.to_string_lossy().trim().is_empty());
        Self(ours.collect())
    }

    pub fn config_file(&self) -> Option<(&Path, Origin)> {
        // Trimmed like every other value: a script with CRLF leaves a carriage return on each.
        let path = OsStr::from_bytes(self.0.get(CONFIG)?.as_bytes().trim_ascii());
        Some((Path::new(path), Origin::Variable(CONFIG.into())))
    }

    pub fn apply(&self, settings: &mut Settings) -> Result<(), SettingError> {
        for (variable, value) in self.0.iter().filter(|(variable, _)| *variable != CONFIG) {
            let origin = Origin::Variable(variable.clone());
            settings.assign(&variable[PREFIX.len()..], &value.to_string_lossy(), origin)?;
        }
        Ok(())
    }
}
