//! The checks of a node's settings as a whole, which are made as it opens.

use super::catalog::{CATALOG, Settings};
use super::error::SettingError;
use super::kinds::choices::Transport;
use super::units::format_size;

/// `memory` is at least this many times `backlog`.
const MEMORY_PER_BACKLOG: usize = 4;

/// The settings that need the Cargo feature of the same name, and whether this build has it.
const FEATURES: [(&str, bool); 2] =
    [("etcd", cfg!(feature = "etcd")), ("metrics", cfg!(feature = "metrics"))];

impl Settings {
    /// Checks what the typed methods could not, and the rules that join two settings. What a file
    /// or a variable gave and this node cannot use returns to its default.
    pub(crate) fn validate(&mut self) -> Result<(), SettingError> {
        for setting in CATALOG {
            (setting.check)(self).map_err(|reason| self.refuse(setting, reason))?;
        }
        self.validate_features(FEATURES)?;
        self.drop_inapplicable()?;
        if self.advertise.is_some() && self.interface.is_none() && self.bootstrap_hosts().is_empty()
        {
            let reason = "this node keeps to its host; name an interface or a peer too";
            return Err(self.setting_error("advertise", reason));
        }
        if self.data_port == self.beacon_port {
            let (given, other) = if self.is_set("data-port") {
                ("data-port", "beacon-port")
            } else {
                ("beacon-port", "data-port")
            };
            let reason = format!("{other} is the same; choose two different ports");
            return Err(self.setting_error(given, reason));
        }
        self.make_room_for_backlog()?;
        self.check_node_policy()?;
        self.validate_redundancy()?;
        self.validate_etcd()?;
        self.validate_scheduling()
    }

    /// Raises the default `memory` for a large backlog. The default backlog shrinks instead, in the
    /// protocol.
    fn make_room_for_backlog(&mut self) -> Result<(), SettingError> {
        let needed = self.backlog.saturating_mul(MEMORY_PER_BACKLOG);
        match self.given.get("memory") {
            None => self.memory = self.memory.max(needed),
            Some(source) if self.is_set("backlog") && needed > self.memory => {
                let [memory, needed] = [self.memory, needed].map(|size| format_size(size as u64));
                let reason = format!(
                    "it is over a quarter of memory, which is {memory} ({}); raise memory to \
                     {needed}, or lower backlog",
                    source.place()
                );
                return Err(self.setting_error("backlog", reason));
            }
            Some(_) => {}
        }
        Ok(())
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
        Err(self.setting_error("redundant-interface", reason))
    }

    /// Refuses a setting whose feature is off, even one from a shared file: a node that silently
    /// left out etcd or its metrics would seem to work.
    pub(super) fn validate_features(
        &self,
        features: [(&str, bool); 2],
    ) -> Result<(), SettingError> {
        for (name, is_built) in features {
            if !is_built && self.get(name)?.is_some() {
                let reason = format!(
                    "this program was built without Fanwire's feature `{name}`; turn that feature \
                     on in Cargo.toml, or remove the setting"
                );
                return Err(self.setting_error(name, reason));
            }
        }
        Ok(())
    }

    fn validate_scheduling(&self) -> Result<(), SettingError> {
        if self.monopolises_a_core() && self.cpu.is_none() {
            let reason = "at real-time priority that would starve whatever shares the core; set \
                          cpu to a core that nothing else needs, or let the node sleep";
            return Err(self.setting_error("idle", reason));
        }
        Ok(())
    }

    fn validate_etcd(&self) -> Result<(), SettingError> {
        if !self.etcd.is_empty() && !self.peers.is_empty() {
            let reason = "with etcd, nodes are found there, and no others are in views; remove one of the two";
            return Err(self.setting_error("peer", reason));
        }
        let plain = self.etcd_endpoints().into_iter().find(|endpoint| !endpoint.tls);
        for (name, file, partner) in [
            ("etcd-ca", &self.etcd_ca, None),
            ("etcd-cert", &self.etcd_cert, self.etcd_key.is_none().then_some("etcd-key")),
            ("etcd-key", &self.etcd_key, self.etcd_cert.is_none().then_some("etcd-cert")),
        ] {
            let reason = match (&plain, partner) {
                _ if file.is_none() => continue,
                (Some(plain), _) => format!("{plain} would be used without TLS; write https://"),
                (None, Some(partner)) => format!("it is of no use without {partner}; set that too"),
                (None, None) => continue,
            };
            return Err(self.setting_error(name, reason));
        }
        Ok(())
    }
}
