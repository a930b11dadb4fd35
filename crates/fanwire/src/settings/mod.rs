//! One model of settings behind flags, variables, the file and the API.

mod addresses;
mod applicability;
mod catalog;
mod choices;
mod endpoint;
mod environment;
mod error;
mod etcd;
mod file;
mod key_files;
pub(crate) mod keys;
mod kinds;
mod names;
mod paths;
mod scheduling;
#[cfg(test)]
mod tests;
#[doc(hidden)]
pub mod units;

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::path::Path;

pub use catalog::{Scope, SettingInfo, Settings};
pub use choices::{Batching, Pace, Reactor, Repair, Transport};
pub use error::SettingError;
pub(crate) use file::decode as decode_text;
pub use scheduling::{Idle, Priority};

use catalog::CATALOG;
use environment::Environment;
use error::{Origin, Problem};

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
    /// nearly a setting's, or if a value is bad.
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
        self.assign(name, &value.to_string(), Origin::Call)?;
        Ok(self)
    }

    /// A setting's value in a form that [`set`](Self::set) takes, or `None` if it has no value.
    ///
    /// # Errors
    ///
    /// If there is no such setting.
    pub fn get(&self, name: &str) -> Result<Option<String>, SettingError> {
        Ok((names::find(name, &Origin::Call)?.show)(self))
    }

    /// Whether a file, a variable or a call gave this setting.
    pub fn is_set(&self, name: &str) -> bool {
        self.given.contains_key(names::canonical(name).as_str())
    }

    /// The network to use, by interface name, IP address or CIDR block. Without one, a
    /// [`peer`](Self::peer) or [`etcd`](Self::etcd), nothing leaves this host.
    #[must_use]
    pub fn interface(mut self, interface: impl Into<String>) -> Settings {
        self.interface = Some(interface.into());
        self.given.insert("interface", Origin::Call);
        self
    }

    /// A second network beside [`interface`](Self::interface), named in the same ways. Everything
    /// is sent on both, and the first copy is delivered.
    #[must_use]
    pub fn redundant_interface(mut self, interface: impl Into<String>) -> Settings {
        self.redundant_interface = Some(interface.into());
        self.given.insert("redundant-interface", Origin::Call);
        self
    }

    /// Adds a node, as `HOST:PORT`, through which to find the rest where there is no multicast.
    /// A name is looked up again every few seconds.
    #[must_use]
    pub fn peer(mut self, peer: impl Display) -> Settings {
        self.peers.push(peer.to_string());
        self.given.insert("peer", Origin::Call);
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

    /// Checks what the typed methods could not, and the rules that join two settings. What a file
    /// or a variable gave and this node cannot use returns to its default.
    pub(crate) fn validate(&mut self) -> Result<(), SettingError> {
        for setting in CATALOG {
            (setting.check)(self).map_err(|reason| self.refuse(setting, reason))?;
        }
        self.drop_inapplicable()?;
        if self.advertise.is_some() && self.interface.is_none() && self.ways_in().is_empty() {
            let reason = "this node keeps to its host; name an interface or a peer too";
            return Err(self.refusal("advertise", reason));
        }
        if self.data_port == self.beacon_port {
            let (given, other) = if self.is_set("data-port") {
                ("data-port", "beacon-port")
            } else {
                ("beacon-port", "data-port")
            };
            let reason = format!("{other} is the same; choose two different ports");
            return Err(self.refusal(given, reason));
        }
        self.validate_redundancy()?;
        self.validate_etcd()?;
        self.validate_scheduling()
    }

    fn validate_redundancy(&self) -> Result<(), SettingError> {
        let reason = if self.redundant_interface.is_none() {
            return Ok(());
        } else if self.interface.is_none() {
            "it is a second network; name the first with the setting `interface`"
        } else if self.transport == Transport::Tcp {
            "the transport tcp keeps to one network; choose unicast, multicast or auto"
        } else if self.advertise.is_some() {
            "`advertise` gives one address, and this node has two; remove one of the settings"
        } else {
            return Ok(());
        };
        Err(self.refusal("redundant-interface", reason))
    }

    /// The peers, or else etcd's endpoints, as `HOST:PORT`. The route to one is the default network.
    pub(crate) fn ways_in(&self) -> Vec<String> {
        let endpoints = self.etcd_endpoints().into_iter().map(|endpoint| endpoint.authority);
        self.peers.iter().cloned().chain(endpoints).collect()
    }

    fn validate_scheduling(&self) -> Result<(), SettingError> {
        if self.monopolises_a_core() && self.cpu.is_none() {
            let reason = "at real-time priority that would starve whatever shares the core; set \
                          cpu to a core that nothing else needs, or let the node sleep";
            return Err(self.refusal("idle", reason));
        }
        Ok(())
    }

    /// A real-time thread that does not sleep gives way to no ordinary one, even when it yields.
    pub(crate) fn monopolises_a_core(&self) -> bool {
        matches!(self.priority, Priority::RealTime(_)) && self.idle != Idle::Sleep
    }

    /// The error for a setting that cannot be honoured, with its value and where it was found.
    pub(crate) fn refusal(&self, name: &str, reason: impl Display) -> SettingError {
        match names::find(name, &Origin::Call) {
            Ok(setting) => self.refuse(setting, reason.to_string()),
            Err(unknown) => unknown,
        }
    }

    /// Whoever injects loss wants to see it, and shared memory has no datagrams to lose.
    pub(crate) fn shares_memory(&self) -> bool {
        self.inject_loss == 0.0
    }

    fn load_from(file: Option<&Path>, environment: &Environment) -> Result<Settings, SettingError> {
        let mut settings = Settings::new();
        match (file, environment.config_file()) {
            (Some(path), _) => file::apply(&mut settings, path, Origin::Call)?,
            (None, Some((path, named_in))) => file::apply(&mut settings, path, named_in)?,
            (None, None) => {}
        }
        environment.apply(&mut settings)?;
        Ok(settings)
    }

    fn assign(&mut self, name: &str, text: &str, origin: Origin) -> Result<(), SettingError> {
        let setting = names::find(name, &origin)?;
        if let Err(reason) = (setting.parse)(self, text.trim()) {
            return Err(
                Problem::Value { name: setting.name, value: text.into(), reason }.at(origin)
            );
        }
        self.given.insert(setting.name, origin);
        Ok(())
    }

    fn refuse(&self, setting: &SettingInfo, reason: String) -> SettingError {
        let value = (setting.show)(self).unwrap_or_default();
        let origin = self.given.get(setting.name).cloned().unwrap_or(Origin::Call);
        Problem::Value { name: setting.name, value, reason }.at(origin)
    }
}
