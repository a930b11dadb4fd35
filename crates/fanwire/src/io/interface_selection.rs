//! Which interface a node uses, as it opens and as the host's addresses change.

use std::net::Ipv4Addr;
use std::time::Duration;

use fanwire_sys::{Interface, InterfaceError};

use super::seeds::{SeedResolver, THIS_HOST};
use crate::error::{Error, Result};
use crate::settings::{Settings, Transport};

/// How long opening waits for a first peer's name to resolve. The interface may depend on the
/// address, and messages that were published before it was known would reach nobody.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);

/// No host has this address (RFC 5737), so the route to it is the default one.
const ANYWHERE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// What people are shown while there is no route to choose an interface by.
const NO_ROUTE_YET: &str = "towards the peers";

/// How an interface was chosen, which decides which changes the node follows and who can reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum InterfaceChoice {
    /// The settings name no network, so the node keeps to its host and its user.
    Private,
    /// By a name, an address or a network. The node serves that interface alone.
    Named(String),
    /// By the route to these peers or etcd endpoints.
    Routed(Vec<Ipv4Addr>),
}

/// One of a node's networks.
#[derive(Clone, Debug)]
pub(super) struct SelectedInterface {
    pub choice: InterfaceChoice,
    /// The interface as it was last seen with an address, if it has ever had one.
    pub interface: Interface,
    pub is_up: bool,
}

impl SelectedInterface {
    fn new(choice: InterfaceChoice, interface: Interface) -> Self {
        Self { choice, is_up: interface.has_address(), interface }
    }

    pub fn is_named(&self) -> bool {
        matches!(self.choice, InterfaceChoice::Named(_))
    }

    /// The node's only network, or the first of two.
    pub fn first(settings: &Settings, seeds: &SeedResolver) -> Result<Self> {
        let targets = seeds.wait(LOOKUP_TIMEOUT);
        let (chosen, choice) = match &settings.interface {
            Some(spec) => (Interface::select_or_await(spec), InterfaceChoice::Named(spec.clone())),
            None if settings.bootstrap_hosts().is_empty() => {
                (Interface::loopback(), InterfaceChoice::Private)
            }
            None => {
                let chosen = first_route(&targets).ok_or_else(|| no_way_to_look_up(settings))?;
                (chosen, InterfaceChoice::Routed(targets))
            }
        };
        let usable = chosen.and_then(|interface| check_usable(settings, interface));
        Ok(Self::new(choice, usable.map_err(|error| Error::Interface(error.to_string()))?))
    }

    /// The second network, if the settings name one.
    pub fn second(settings: &Settings, first: &Interface) -> Result<Option<Self>> {
        let Some(spec) = &settings.redundant_interface else { return Ok(None) };
        let refuse =
            |reason: String| Error::from(settings.setting_error("redundant-interface", reason));
        let second =
            Interface::select_or_await(spec).and_then(|found| check_usable(settings, found));
        let second = second.map_err(|error| refuse(error.to_string()))?;
        let (a, b) = (&first.name, &second.name);
        if first.loopback || second.loopback {
            let reason = "loopback is not a network; name two interfaces that lead off this host";
            Err(refuse(reason.into()))
        } else if a == b {
            Err(refuse(format!("the setting `interface` is {a} too; name one on another network")))
        } else if first.has_address() && first.shares_network_with(&second) {
            Err(refuse(format!(
                "{a} and {b} are in the same subnet, so the kernel would not keep their packets \
                 apart; give each network a subnet of its own"
            )))
        } else {
            Ok(Some(Self::new(InterfaceChoice::Named(spec.clone()), second)))
        }
    }

    /// The interface as it is now; `None` while it is gone or has no address.
    pub fn current_state(&self) -> std::result::Result<Option<Interface>, InterfaceError> {
        let found = match &self.choice {
            InterfaceChoice::Named(spec) => self.interface.reselect(spec),
            InterfaceChoice::Routed(targets) => match outward_route(targets) {
                Err(InterfaceError::Query(error)) => Err(InterfaceError::Query(error)),
                Ok(routed) if !routed.loopback => Ok(Some(routed)),
                // Peers in the interface's own subnet need no route.
                _ => self.interface.reselect(&self.interface.name),
            },
            InterfaceChoice::Private => Ok(None),
        };
        found.map(|found| found.filter(|interface| !interface.loopback))
    }
}

fn check_usable(
    settings: &Settings,
    interface: Interface,
) -> std::result::Result<Interface, InterfaceError> {
    let name = interface.name.clone();
    if settings.transport == Transport::Multicast && !interface.multicast {
        Err(InterfaceError::NoMulticast { name })
    } else if interface.loopback && !interface.has_address() {
        // A node works through loopback while it waits for an address, so it cannot wait for
        // loopback.
        Err(InterfaceError::Down { name })
    } else {
        Ok(interface)
    }
}

fn no_way_to_look_up(settings: &Settings) -> Error {
    Error::Interface(format!(
        "the {} {} could not be looked up, and there is no default route to wait on; correct the \
         name, or name an interface",
        if settings.etcd.is_empty() { "peer" } else { "etcd endpoint" },
        settings.bootstrap_hosts().join(",")
    ))
}

/// The interface that leads to the first of the targets beyond loopback that has a route. With no
/// target a name may yet appear, and the default route stands in for it.
fn outward_route(targets: &[Ipv4Addr]) -> std::result::Result<Interface, InterfaceError> {
    let is_named_here = targets.contains(&THIS_HOST);
    let remote = targets.iter().copied().filter(|ip| !ip.is_loopback() && *ip != THIS_HOST);
    let by_default = (is_named_here || targets.is_empty()).then_some(ANYWHERE);
    let routes = remote.chain(by_default).map(Interface::towards);
    match routes.min_by_key(|route| route.is_err()) {
        Some(Err(error)) if is_named_here => {
            let mut networks = Interface::all()?.into_iter().filter(|one| !one.loopback);
            let first = networks.next();
            first.filter(|first| networks.all(|one| one.index == first.index)).ok_or(error)
        }
        Some(route) => route,
        None => Interface::loopback(),
    }
}

/// The interface to open on. A network reaches this host too, so it is preferred to loopback.
/// `None` if there is neither a target nor a route to wait on.
fn first_route(targets: &[Ipv4Addr]) -> Option<std::result::Result<Interface, InterfaceError>> {
    let route = outward_route(targets);
    if !matches!(route, Err(InterfaceError::NoRoute { .. })) {
        return Some(route);
    }
    let has_networks = Interface::all().is_ok_and(|all| all.iter().any(|one| !one.loopback));
    let is_named_here = targets.contains(&THIS_HOST);
    if Interface::any_awaits_an_address() || (is_named_here && has_networks) {
        Some(Ok(Interface::awaited(NO_ROUTE_YET)))
    } else if is_named_here || targets.iter().any(Ipv4Addr::is_loopback) {
        Some(Interface::loopback())
    } else {
        (!targets.is_empty()).then_some(route)
    }
}
