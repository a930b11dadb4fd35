//! Settings from `FANWIRE_*` variables. Container platforms and users' own scripts set variables
//! with that prefix too, so only those that name a setting, or nearly do, are read.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::catalog::CATALOG;
use super::error::{Problem, SettingError, SettingSource};
use super::{Settings, spelling};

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

    pub fn config_file(&self) -> Option<(&Path, SettingSource)> {
        // Trimmed like every other value: a script with CRLF leaves a carriage return on each.
        let path = OsStr::from_bytes(self.0.get(CONFIG)?.as_bytes().trim_ascii());
        Some((Path::new(path), SettingSource::Variable(CONFIG.into())))
    }

    pub fn apply(&self, settings: &mut Settings) -> Result<(), SettingError> {
        for (variable, value) in self.0.iter().filter(|(variable, _)| *variable != CONFIG) {
            let (name, value) = (&variable[PREFIX.len()..], value.to_string_lossy());
            let (wanted, source) =
                (spelling::canonical(name), SettingSource::Variable(variable.clone()));
            if is_service_link(&wanted, value.trim()) {
                continue;
            }
            if CATALOG.iter().any(|setting| setting.name == wanted) {
                settings.assign(name, &value, source)?;
            } else if let Some(meant) = near_miss(&wanted, value.trim()) {
                let suggestion = variable_name(meant);
                return Err(Problem::Misspelt { name: name.into(), suggestion }.at(source));
            }
        }
        Ok(())
    }
}

/// Whether Kubernetes or a Docker link sets this variable for a service whose name begins with
/// `fanwire`. Some have a setting's name, such as `FANWIRE_PORT=udp://10.96.0.7:7700`.
fn is_service_link(name: &str, value: &str) -> bool {
    let is_protocol = |word: &str| matches!(word, "tcp" | "udp" | "sctp");
    let is_url = value.split_once("://").is_some_and(|(protocol, address)| {
        is_protocol(protocol) && address.parse::<SocketAddr>().is_ok()
    });
    let words: Vec<_> = name.split('-').collect();
    (0..words.len()).any(|start| match words[start..] {
        ["service", "host"] | ["service", "port", ..] | ["env", _, ..] => true,
        ["port"] => is_url,
        ["port", number, protocol, ..] => number.parse::<u16>().is_ok() && is_protocol(protocol),
        ["name"] => value.starts_with('/'),
        _ => false,
    })
}

/// The setting that a variable was probably meant to be: one whose name is a slip of the fingers
/// away, or one that has some of the same words and would take the value.
fn near_miss(wanted: &str, value: &str) -> Option<&'static str> {
    let candidates = CATALOG.iter().map(|setting| setting.name).chain(["config"]);
    let takes_value = |name: &str| match name {
        "config" => Path::new(value).is_file(),
        // These take any text, so the value says nothing of what was meant.
        "name" | "paced-by" => false,
        _ => Settings::new().set(name, value).is_ok(),
    };
    let words: Vec<_> = wanted.split('-').collect();
    let shares_words = |name: &str| {
        let own: Vec<_> = name.split('-').collect();
        words.starts_with(&own)
            || words.iter().all(|word| own.contains(word))
            || (wanted.len() >= 4 && name.starts_with(wanted))
    };
    // A key that is passed over leaves the traffic in the clear, so any form of its name counts.
    let key_file = matches!(words[..], ["key" | "keys", ..] | ["shared" | "secret", "key", ..]);
    let key_file = key_file.then_some("key-file");
    spelling::misspelling_of(wanted, candidates.clone(), |name| (name.len() / 4).max(1))
        .or(key_file)
        .or_else(|| candidates.clone().find(|name| shares_words(name) && takes_value(name)))
}
