//! The kinds of value that name files.

use std::path::{Path, PathBuf};

use super::Kind;

/// Paths of key files, which are read when the node opens.
pub(in crate::settings) struct KeyFiles;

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

/// The path of a PEM file, which is read when the node opens.
pub(in crate::settings) struct PemFile;

impl Kind for PemFile {
    type Value = Option<PathBuf>;

    fn accepts(&self) -> String {
        "the path of a PEM file, or none".into()
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        self.require(!text.is_empty())?;
        Ok((!text.eq_ignore_ascii_case("none")).then(|| text.into()))
    }

    fn show(&self, value: &Self::Value) -> Option<String> {
        value.as_ref().map(|path| path.display().to_string())
    }
}
