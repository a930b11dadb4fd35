//! The address of one member of an etcd cluster.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

const CLIENT_PORT: u16 = 2379;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub tls: bool,
    /// `HOST:PORT`.
    pub authority: String,
}

impl FromStr for Endpoint {
    type Err = String;

    /// As for etcd's own tools, the scheme may be left out. So may the port.
    fn from_str(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        let tls = scheme.eq_ignore_ascii_case("https");
        if !tls && !scheme.eq_ignore_ascii_case("http") {
            return Err(format!("{scheme:?} is not a scheme of etcd's; write http:// or https://"));
        }
        if rest.contains('@') {
            return Err("a user and a password are not supported; use etcd-cert".into());
        }
        if rest.contains(['/', '?', '#']) {
            return Err(format!("{url:?} has a path; write only {scheme}://HOST:PORT"));
        }
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, port.parse().unwrap_or(0)),
            None => (rest, CLIENT_PORT),
        };
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if !bracketed.map_or(is_name && !host.is_empty(), |v6| v6.parse::<Ipv6Addr>().is_ok()) {
            return Err(format!("{host:?} is not the address or the name of a host"));
        }
        if port == 0 {
            return Err(format!("{url:?} needs a port from 1 to 65535, or none for {CLIENT_PORT}"));
        }
        Ok(Self { tls, authority: format!("{host}:{port}") })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.authority)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_completed_or_refused_with_the_reason() {
        let parse = |url: &str| url.parse::<Endpoint>().map(|endpoint| endpoint.to_string());
        assert_eq!(parse("one.example").unwrap(), "http://one.example:2379");
        assert_eq!(parse("HTTPS://10.0.0.1:4001/").unwrap(), "https://10.0.0.1:4001");
        assert_eq!(parse("http://[::1]").unwrap(), "http://[::1]:2379");
        for (url, reason) in [
            ("unix://etcd", "scheme"),
            ("http://me:secret@host", "password"),
            ("http://host/v3", "path"),
            ("http://host:99999", "port"),
            ("http://:2379", "name of a host"),
        ] {
            assert!(parse(url).unwrap_err().contains(reason), "{url}");
        }
    }
}
