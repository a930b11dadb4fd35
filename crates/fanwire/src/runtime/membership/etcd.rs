//! Joins the membership service on etcd to the reactor, with the feature `etcd`.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanwire_etcd::{Membership, MembershipOptions, NodeAddresses, Observer, Tls, TlsFile};
use fanwire_proto::wire::ListedNode;
use fanwire_proto::{Node, Notice, SubscriptionId, TopicView};
use fanwire_sys::{Waker, lock};

use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::runtime::queues::view_queue::ViewQueue;
use crate::settings::{Reactor, SettingError, Settings};

/// How long opening waits to be registered. Until then, a first message could miss a running node.
const REGISTER_TIMEOUT: Duration = Duration::from_secs(5);

/// How long closing waits for the node to be taken out of etcd.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

/// The most notices that wait for a reactor which is not being run. The oldest are dropped.
const MAX_NOTICES: usize = 64;

#[derive(Debug, Default)]
struct EtcdChanges {
    nodes: Option<Vec<ListedNode>>,
    notices: Vec<Notice>,
}

/// Where the service's threads leave their results for the reactor.
#[derive(Debug)]
struct EtcdObserver {
    changes: Mutex<EtcdChanges>,
    has_changes: AtomicBool,
    views: Arc<ViewQueue>,
    waker: Waker,
    /// A node's own thread clears the waker, but nothing else does so for a caller-driven node.
    clears_waker: bool,
}

impl EtcdObserver {
    /// The waker is set and cleared under the lock, so that it never stays set with no change
    /// left to apply.
    fn update(&self, update: impl FnOnce(&mut EtcdChanges)) {
        let mut changes = lock(&self.changes);
        update(&mut changes);
        if !self.has_changes.swap(true, Ordering::Relaxed) {
            self.waker.wake();
        }
    }

    fn take(&self) -> EtcdChanges {
        let mut changes = lock(&self.changes);
        self.has_changes.store(false, Ordering::Relaxed);
        if self.clears_waker {
            self.waker.clear();
        }
        std::mem::take(&mut changes)
    }
}

impl Observer for EtcdObserver {
    fn view(&self, view: &TopicView, after_gap: bool) {
        self.views.post(view, after_gap);
        self.update(|_| ());
    }

    fn nodes(&self, nodes: Vec<ListedNode>) {
        self.update(|changes| changes.nodes = Some(nodes));
    }

    fn report(&self, notice: Notice) {
        self.update(|changes| {
            if changes.notices.len() == MAX_NOTICES {
                changes.notices.remove(0);
            }
            changes.notices.push(notice);
        });
    }
}

/// A node's registration in etcd. Clones share it.
#[derive(Clone, Debug)]
pub(crate) struct Etcd {
    membership: Arc<Membership>,
    observer: Arc<EtcdObserver>,
}

impl Etcd {
    /// `None` without the setting `etcd`. With it, this waits a while for the node to be
    /// registered.
    pub fn start(
        settings: &Settings,
        node: &mut Node,
        views: &Arc<ViewQueue>,
        waker: &Waker,
    ) -> Result<Option<Self>> {
        if settings.etcd.is_empty() {
            return Ok(None);
        }
        let waker = waker.as_fd().try_clone_to_owned();
        let observer = Arc::new(EtcdObserver {
            changes: Mutex::default(),
            has_changes: AtomicBool::new(false),
            views: views.clone(),
            waker: waker.map_err(Error::io("make an event descriptor"))?.into(),
            clears_waker: settings.reactor == Reactor::Caller,
        });
        let options = MembershipOptions {
            endpoints: settings.etcd_endpoints().iter().map(ToString::to_string).collect(),
            tls: load_tls(settings)?,
            domain: settings.domain,
            keys: settings.keys.clone(),
            node: addresses_of(node),
            lease: settings.node_timeout,
        };
        let membership = Membership::start(options, observer.clone());
        let membership = Arc::new(membership.map_err(Error::io("start a thread for etcd"))?);
        membership.wait_until_registered(REGISTER_TIMEOUT);
        node.discovery_mut().await_registry();
        let nodes = lock(&observer.changes).nodes.take();
        nodes.into_iter().for_each(|nodes| node.discovery_mut().set_registered(&nodes));
        Ok(Some(Self { membership, observer }))
    }

    /// Registers the node's new addresses. A node that has no address keeps its old registration.
    pub fn update_addresses(&self, node: &Node) {
        if !node.discovery().address().ip().is_loopback() {
            self.membership.set_addresses(addresses_of(node));
        }
    }

    pub fn publish(&self, topic: &str) {
        self.membership.publish(topic);
    }

    pub fn add_patterns(&self, subscription: SubscriptionId, patterns: &[&str]) {
        self.membership.add_patterns(subscription, patterns);
    }

    pub fn remove_patterns(&self, subscription: SubscriptionId, patterns: &[&str]) {
        self.membership.remove_patterns(subscription, patterns);
    }

    pub fn unsubscribe(&self, subscription: SubscriptionId) {
        self.membership.unsubscribe(subscription);
    }

    /// This can wait for a large change to be applied, so the reactor must not be locked.
    pub fn watch(&self, topic: &str) {
        self.membership.watch(topic);
    }

    pub fn unwatch(&self, topic: &str) {
        self.membership.unwatch(topic);
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        self.observer.has_changes.load(Ordering::Relaxed)
    }

    /// Gives the node the present list of registered nodes, and the service's notices.
    #[cold]
    pub fn apply_changes(&self, node: &mut Node) {
        let EtcdChanges { nodes, notices } = self.observer.take();
        nodes.into_iter().for_each(|nodes| node.discovery_mut().set_registered(&nodes));
        notices.into_iter().for_each(|notice| node.telemetry_writer().notice(now(), notice));
    }

    /// Begins to take the node out of etcd.
    pub fn leave(&self) {
        self.membership.leave();
    }

    pub fn wait_until_left(&self, limit: Duration) {
        self.membership.wait_until_left(limit.min(LEAVE_TIMEOUT));
    }
}

fn addresses_of(node: &Node) -> NodeAddresses {
    NodeAddresses {
        id: node.id(),
        address: node.discovery().address(),
        redundant: node.discovery().redundant_address(),
    }
}

fn load_tls(settings: &Settings) -> Result<Tls, SettingError> {
    let client = settings.etcd_cert.as_deref().zip(settings.etcd_key.as_deref());
    Tls::load(settings.etcd_ca.as_deref(), client.map(<[_; 2]>::from)).map_err(|error| {
        let (name, path) = match error.file {
            TlsFile::Authority => ("etcd-ca", &settings.etcd_ca),
            TlsFile::Certificate => ("etcd-cert", &settings.etcd_cert),
            TlsFile::Key => ("etcd-key", &settings.etcd_key),
        };
        settings.unreadable(name, path.as_slice(), error.reason)
    })
}
