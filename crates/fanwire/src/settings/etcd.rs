//! The settings for keeping membership in etcd.

use std::fmt::Display;
use std::path::PathBuf;

use fanwire_etcd::{Tls, TlsFile};

use super::endpoint::Endpoint;
use super::error::Origin;
use super::kinds::{Kind, parse_list};
use super::{SettingError, Settings};

const MAX_ENDPOINTS: usize = 16;

/// Whether an endpoint answers is found out when the node opens, and again later.
pub(super) struct Endpoints;

impl Kind for Endpoints {
    type Value = Vec<String>;

    fn accepts(&self) -> String {
        format!("up to {MAX_ENDPOINTS} of http[s]://HOST[:PORT] with commas between, or none")
    }

    fn parse(&self, text: &str) -> Result<Vec<String>, String> {
        parse_list(self, text)
    }

    fn show(&self, value: &Vec<String>) -> Option<String> {
        (!value.is_empty()).then(|| value.join(","))
    }

    fn check(&self, value: &Vec<String>) -> Result<(), String> {
        self.require(value.len() <= MAX_ENDPOINTS)?;
        value.iter().try_for_each(|url| url.parse::<Endpoint>().map(drop))
    }
}

/// It is read when the node opens.
pub(super) struct PemFile;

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

impl Settings {
    /// Adds a member, as `http[s]://HOST[:PORT]`, of the etcd cluster that is to keep membership
    /// in place of beacons.
    #[must_use]
    pub fn etcd(mut self, url: impl Display) -> Settings {
        self.etcd.push(url.to_string());
        self.given.insert("etcd", Origin::Call);
        self
    }

    pub(crate) fn etcd_endpoints(&self) -> Vec<Endpoint> {
        self.etcd.iter().filter_map(|url| url.parse().ok()).collect()
    }

    pub(crate) fn etcd_tls(&self) -> Result<Tls, SettingError> {
        let client = self.etcd_cert.as_deref().zip(self.etcd_key.as_deref());
        Tls::load(self.etcd_ca.as_deref(), client.map(<[_; 2]>::from)).map_err(|error| {
            let (name, path) = match error.file {
                TlsFile::Authority => ("etcd-ca", &self.etcd_ca),
                TlsFile::Certificate => ("etcd-cert", &self.etcd_cert),
                TlsFile::Key => ("etcd-key", &self.etcd_key),
            };
            self.unreadable(name, path.as_slice(), error.reason)
        })
    }

    pub(super) fn validate_etcd(&self) -> Result<(), SettingError> {
        if !self.etcd.is_empty() && !self.peers.is_empty() {
            let reason = "with etcd, nodes are found there, and no others are in views; remove one of the two";
            return Err(self.refusal("peer", reason));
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
            return Err(self.refusal(name, reason));
        }
        Ok(())
    }
}
