//! The setting that names key files.

use std::path::{Path, PathBuf};

use super::Settings;
use super::error::Origin;
use super::kinds::Kind;

/// What the files hold is found out when the node opens.
pub(super) struct KeyFiles;

impl Kind for KeyFiles {
    type Value = Vec<PathBuf>;

    fn accepts(&self) -> String {
        "a file, two with a comma between, or none".into()
    }

    fn parse(&self, text: &str) -> Result<Vec<PathBuf>, String> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(Vec::new());
        }
        if Path::new(text).exists() {
            return Ok(vec![text.into()]);
        }
        Ok(text.split(',').map(|path| path.trim().into()).collect())
    }

    fn show(&self, value: &Vec<PathBuf>) -> Option<String> {
        let paths: Vec<_> = value.iter().map(|path| path.to_string_lossy()).collect();
        (!paths.is_empty()).then(|| paths.join(","))
    }

    fn check(&self, value: &Vec<PathBuf>) -> Result<(), String> {
        self.require(value.len() <= 2 && value.iter().all(|path| !path.as_os_str().is_empty()))
    }
}

impl Settings {
    /// Encrypts and authenticates everything with the key in this file, as
    /// [`generate_key`](crate::generate_key) writes it. A second key, on another line or from a
    /// second call, is accepted too, for rotation. The first call replaces what a file or a variable gave.
    #[must_use]
    pub fn key_file(mut self, path: impl Into<PathBuf>) -> Settings {
        if self.given.insert("key-file", Origin::Call) != Some(Origin::Call) {
            self.key_files.clear();
        }
        self.key_files.push(path.into());
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_call_replaces_a_variables_key_and_the_second_adds_one() {
        let mut settings = Settings::new();
        settings.assign("key-file", "old", Origin::Variable("FANWIRE_KEY_FILE".into())).unwrap();
        let settings = settings.key_file("new").key_file("next");
        assert_eq!(settings.get("key-file").unwrap().as_deref(), Some("new,next"));
    }
}
