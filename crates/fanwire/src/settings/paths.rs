//! The paths in a settings file, which are relative to that file.

use std::path::{self, Path, PathBuf};

use super::error::SettingSource;
use super::{SettingError, Settings};

/// Absolute, so that a program may change its working directory before it opens a node.
pub(super) fn directory_of(file: &Path) -> PathBuf {
    let mut directory = path::absolute(file).unwrap_or_else(|_| file.into());
    directory.pop();
    directory
}

impl Settings {
    /// Makes the paths of the setting `name`, if it has any, start from `directory`.
    pub(super) fn resolve_paths(&mut self, name: &str, directory: &Path) {
        let paths = match name {
            "key-file" => self.key_files.as_mut_slice(),
            "etcd-ca" => self.etcd_ca.as_mut_slice(),
            "etcd-cert" => self.etcd_cert.as_mut_slice(),
            "etcd-key" => self.etcd_key.as_mut_slice(),
            _ => return,
        };
        for path in paths {
            *path = directory.join(&*path);
        }
    }

    /// The error for a setting whose files could not be read. If one of them is under the working
    /// directory rather than beside the settings file, the error says what to write instead.
    pub(crate) fn unreadable(&self, name: &str, paths: &[PathBuf], reason: String) -> SettingError {
        let remedy = |missing: &PathBuf| {
            let SettingSource::File { path: file, .. } = self.given.get(name)? else { return None };
            let written = missing.strip_prefix(directory_of(file)).ok()?;
            let found = path::absolute(written).ok().filter(|found| found.exists())?;
            Some(format!(
                "a path in a settings file is relative to that file, and {written:?} exists only \
                 under the working directory; write {found:?} in its place"
            ))
        };
        let remedy = paths.iter().filter(|path| !path.exists()).find_map(remedy);
        self.setting_error(name, remedy.unwrap_or(reason))
    }
}
