//! Settings that have no effect beside the others.
//!
//! A file or an environment serves many nodes, so each node leaves out what it cannot use. A flag
//! or a call is meant for one node, and is refused. A setting that protects something, such as a
//! key or a second network, is never left out, and so is not listed here.

use super::error::SettingSource;
use super::{Priority, Reactor, Repair, SettingError, Settings, Transport};

impl Settings {
    /// Returns to its default each setting of a file or a variable that this node cannot use.
    ///
    /// # Errors
    ///
    /// If a flag or a call gave such a setting.
    pub(super) fn drop_inapplicable(&mut self) -> Result<(), SettingError> {
        while let Some((name, reason)) = self.first_inapplicable() {
            if self.given.get(name) == Some(&SettingSource::Call) {
                return Err(self.setting_error(name, reason));
            }
            let default = super::names::find(name, &SettingSource::Call)?.default;
            self.assign(name, default, SettingSource::Call)?;
            self.given.remove(name);
        }
        Ok(())
    }

    fn first_inapplicable(&self) -> Option<(&'static str, String)> {
        let transport = self.transport;
        let lacks_tcp = !matches!(transport, Transport::Auto | Transport::Tcp);
        let lacks_multicast = !matches!(transport, Transport::Auto | Transport::Multicast);
        let lacks_udp = matches!(transport, Transport::Tcp | Transport::Shm);
        let lacks_thread = self.reactor == Reactor::Caller;
        let lacks_etcd = self.etcd.is_empty();

        let with_transport =
            || format!("it has no effect with the transport {transport}; remove it");
        let without = |other| format!("it has no effect without {other}; set that too");
        let without_peers = || "it has no effect unless repair is peers; set that too".to_owned();
        let without_thread = |remedy| {
            format!("a caller-driven node has no thread of its own; remove it, and {remedy}")
        };
        let without_multicast = format!(
            "regions need multicast, and the transport is {transport}; change one of the two"
        );
        let rules = [
            ("max-batch-delay", !self.is_set("min-batch"), without("min-batch")),
            ("tcp-buffer", lacks_tcp, with_transport()),
            ("tcp-nodelay", lacks_tcp, with_transport()),
            ("inject-loss", lacks_udp && self.inject_loss > 0.0, with_transport()),
            ("repair", lacks_multicast && self.repair == Repair::Peers, without_multicast),
            ("replicas", !self.is_set("repair"), without_peers()),
            ("token-interval", !self.is_set("repair"), without_peers()),
            ("etcd-ca", lacks_etcd && self.etcd_ca.is_some(), without("etcd")),
            ("etcd-cert", lacks_etcd && self.etcd_cert.is_some(), without("etcd")),
            ("etcd-key", lacks_etcd && self.etcd_key.is_some(), without("etcd")),
            (
                "cpu",
                lacks_thread && self.cpu.is_some(),
                without_thread("pin the calling thread (taskset)"),
            ),
            (
                "priority",
                lacks_thread && self.priority != Priority::Normal,
                without_thread("raise the caller's (nice, chrt)"),
            ),
        ];
        let mut rules = rules.into_iter();
        let (name, _, reason) =
            rules.find(|(name, is_unused, _)| *is_unused && self.is_set(name))?;
        Some((name, reason))
    }
}
