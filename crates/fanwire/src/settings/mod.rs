//! One model of settings, behind flags, variables, the file and the API.
//!
//! To add a setting, add an entry to the table in `catalog`, which gives it its field, method,
//! flag, variable and key. `kinds` has the types of value. A rule that joins two settings goes in
//! `validation` or `applicability`. `policy` has the settings that a topic may have of its own.
//! This folder uses no other module of the crate.

mod applicability;
mod catalog;
mod environment;
mod error;
mod file;
mod key_file;
mod kinds;
mod names;
mod paths;
mod policy;
mod sections;
mod spelling;
#[cfg(test)]
mod tests;
mod topic_policy;
#[doc(hidden)]
pub mod units;
mod validation;

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use self::catalog::CATALOG;
pub use self::catalog::{Scope, SettingInfo, Settings};
use self::environment::Environment;
pub use self::error::SettingError;
use self::error::{Problem, SettingSource};
pub use self::kinds::choices::{Batching, Pace, Reactor, Repair, TrafficClass, Transport};
use self::kinds::endpoint::Endpoint;
use self::kinds::node_names::NamePatterns;
pub use self::kinds::scheduling::{Idle, Priority};
pub use self::policy::Policy;

impl Settings {
    /// The defaults, whatever the environment says.
    pub fn new() -> Settings {
        Settings::default()
    }

    /// The defaults, then the file that `FANWIRE_CONFIG` names, then the `FANWIRE_*` variables.
    ///
    /// # Errors
    ///
    /// As for [`load`](Self::load).
    pub fn from_env() -> Result<Settings, SettingError> {
        Settings::load(None)
    }

    /// The defaults, then `file` (or else the file that `FANWIRE_CONFIG` names), then the
    /// `FANWIRE_*` variables.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is not TOML or has an unknown name, if a variable's name is
    /// nearly a setting's, if a value is bad, or if a `[[topic]]` section contradicts the rest of
    /// the file.
    pub fn load(file: Option<&Path>) -> Result<Settings, SettingError> {
        Settings::load_from(file, &Environment::new(std::env::vars_os()))
    }

    /// Every setting, with its help and default.
    pub fn catalog() -> &'static [SettingInfo] {
        CATALOG
    }

    /// Sets a setting by name, from text such as `"250us"`. Names take `-` or `_`.
    ///
    /// # Errors
    ///
    /// If there is no such setting, or it cannot have that value.
    pub fn set(mut self, name: &str, value: impl Display) -> Result<Settings, SettingError> {
        self.assign(name, &value.to_string(), SettingSource::Call)?;
        Ok(self)
    }

    /// A setting's value in a form that [`set`](Self::set) takes, or `None` if it has no value.
    ///
    /// # Errors
    ///
    /// If there is no such setting.
    pub fn get(&self, name: &str) -> Result<Option<String>, SettingError> {
        Ok((names::find(name, &SettingSource::Call)?.show)(self))
    }

    /// Whether a file, a variable or a call gave this setting.
    pub fn is_set(&self, name: &str) -> bool {
        self.given.contains_key(spelling::canonical(name).as_str())
    }

    /// What `fanwire ls`, `top`, metrics, notices and a publisher's `paced-by` call this node: at
    /// most 64 bytes, with no control characters. The default is `program@host`.
    #[must_use]
    pub fn name(mut self, name: impl Into<String>) -> Settings {
        self.name = Some(name.into());
        self.given.insert("name", SettingSource::Call);
        self
    }

    /// Lets only the nodes with these [names](Self::name) hold this node's topics back. `*` stands
    /// for any characters. Any other node loses what it cannot keep up with.
    #[must_use]
    pub fn paced_by(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Settings {
        self.paced_by = NamePatterns::normalise(names);
        self.given.insert("paced-by", SettingSource::Call);
        self
    }

    /// Leaves a live subscriber behind only if that frees another. For a publisher whose input can
    /// wait.
    #[doc(hidden)]
    #[must_use]
    pub fn wait_for_sole_subscriber(mut self) -> Settings {
        self.waits_for_sole_subscriber = true;
        self
    }

    /// The network to use, by interface name, IP address or CIDR block. Without one, a
    /// [`peer`](Self::peer) or [`etcd`](Self::etcd), nothing leaves this host.
    #[must_use]
    pub fn interface(mut self, interface: impl Into<String>) -> Settings {
        self.interface = Some(interface.into());
        self.given.insert("interface", SettingSource::Call);
        self
    }

    /// A second network beside [`interface`](Self::interface), named in the same ways. Everything
    /// is sent on both, and the first copy is delivered.
    #[must_use]
    pub fn redundant_interface(mut self, interface: impl Into<String>) -> Settings {
        self.redundant_interface = Some(interface.into());
        self.given.insert("redundant-interface", SettingSource::Call);
        self
    }

    /// Adds a node, as `HOST:PORT`, through which to find the rest where there is no multicast.
    /// A name is looked up again every few seconds.
    #[must_use]
    pub fn peer(mut self, peer: impl Display) -> Settings {
        self.peers.push(peer.to_string());
        self.given.insert("peer", SettingSource::Call);
        self
    }

    /// Adds a member, as `http[s]://HOST[:PORT]`, of the etcd cluster that is to keep membership
    /// in place of beacons.
    #[must_use]
    pub fn etcd(mut self, url: impl Display) -> Settings {
        self.etcd.push(url.to_string());
        self.given.insert("etcd", SettingSource::Call);
        self
    }

    /// Encrypts and authenticates everything with the key in this file, as
    /// [`generate_key`](crate::generate_key) writes it. A second key, on another line or from a
    /// second call, is accepted too, for rotation. The first call replaces what a file or a
    /// variable gave.
    #[must_use]
    pub fn key_file(mut self, path: impl Into<PathBuf>) -> Settings {
        if self.given.insert("key-file", SettingSource::Call) != Some(SettingSource::Call) {
            self.key_files.clear();
        }
        self.key_files.push(path.into());
        self
    }

    /// The block of multicast addresses to draw from, `base/prefix`. Beacons use its first
    /// address, so all nodes need the same.
    ///
    /// # Errors
    ///
    /// If that is not a block of multicast addresses that can be used.
    pub fn groups(self, base: Ipv4Addr, prefix: u8) -> Result<Settings, SettingError> {
        self.set("groups", format_args!("{base}/{prefix}"))
    }

    pub(crate) fn etcd_endpoints(&self) -> Vec<Endpoint> {
        self.etcd.iter().filter_map(|url| url.parse().ok()).collect()
    }

    /// The peers and etcd's endpoints, as `HOST:PORT`. If no interface is named, the route to these
    /// hosts chooses it.
    pub(crate) fn bootstrap_hosts(&self) -> Vec<String> {
        let endpoints = self.etcd_endpoints().into_iter().map(|endpoint| endpoint.authority);
        self.peers.iter().cloned().chain(endpoints).collect()
    }

    /// Whether the node's thread would starve its core. A real-time thread that does not sleep
    /// gives way to no ordinary thread, even when it yields.
    pub(crate) fn monopolises_a_core(&self) -> bool {
        matches!(self.priority, Priority::RealTime(_)) && self.idle != Idle::Sleep
    }

    /// The error for a setting that cannot be honoured, with its value and where it was found.
    pub(crate) fn setting_error(&self, name: &str, reason: impl Display) -> SettingError {
        match names::find(name, &SettingSource::Call) {
            Ok(setting) => self.refuse(setting, reason.to_string()),
            Err(unknown) => unknown,
        }
    }

    /// Whether `auto` may choose shared memory. A user who injects loss wants to see it, and shared
    /// memory has no datagrams to lose.
    pub(crate) fn shares_memory(&self) -> bool {
        self.inject_loss == 0.0
    }

    fn load_from(file: Option<&Path>, environment: &Environment) -> Result<Settings, SettingError> {
        let mut settings = Settings::new();
        match (file, environment.config_file()) {
            (Some(path), _) => file::apply(&mut settings, path, SettingSource::Call)?,
            (None, Some((path, named_in))) => file::apply(&mut settings, path, named_in)?,
            (None, None) => {}
        }
        environment.apply(&mut settings)?;
        Ok(settings)
    }

    fn assign(
        &mut self,
        name: &str,
        text: &str,
        source: SettingSource,
    ) -> Result<(), SettingError> {
        let setting = names::find(name, &source)?;
        if let Err(reason) = (setting.parse)(self, text.trim()) {
            return Err(
                Problem::Value { name: setting.name, value: text.into(), reason }.at(source)
            );
        }
        self.given.insert(setting.name, source);
        Ok(())
    }

    fn refuse(&self, setting: &SettingInfo, reason: String) -> SettingError {
        let value = (setting.show)(self).unwrap_or_default();
        let source = self.given.get(setting.name).cloned().unwrap_or(SettingSource::Call);
        Problem::Value { name: setting.name, value, reason }.at(source)
    }
}

/// Reads what the setting `priority` takes.
impl std::str::FromStr for Priority {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        Settings::new().set("priority", text).map(|settings| settings.priority)
    }
}
