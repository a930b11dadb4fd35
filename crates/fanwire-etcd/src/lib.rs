//! Fanwire's membership service on etcd, through its JSON gateway (`docs/guide/membership.md`).
//!
//! One thread, the follower, keeps a mirror of the domain's keys and derives views from it. Another,
//! the keeper, renews the lease and writes whatever the mirror shows to be missing. Every write is
//! conditional on what the mirror showed, so one whose outcome is unknown can be tried again.
//!
//! This crate is internal to Fanwire and makes no promise of stability; use `fanwire`.

#![forbid(unsafe_code)]

mod endpoint;
mod follower;
mod gateway;
#[cfg(test)]
mod golden;
mod keeper;
mod layout;
mod mirror;
mod pages;
mod plan;
mod record;
mod shared;
#[cfg(test)]
mod tests;
mod tls;
mod txn;
mod watches;
mod wishes;

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, io};

use fanwire_proto::wire::ListedNode;
use fanwire_proto::{Keys, NodeId, SubscriptionId, TopicView};

pub use self::endpoint::Endpoint;
use self::keeper::Keeper;
use self::shared::{Shared, lock};
pub use self::tls::{Tls, TlsError, TlsFile};

/// A node, and where others are to reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contact {
    pub id: NodeId,
    pub address: SocketAddr,
    /// Its address on a second network.
    pub redundant: Option<SocketAddr>,
}

#[derive(Debug)]
pub struct Options {
    /// At least one.
    pub endpoints: Vec<Endpoint>,
    pub tls: Tls,
    pub domain: u32,
    pub keys: Option<Keys>,
    pub node: Contact,
    /// How long the registration outlives the last word with etcd.
    pub lease: Duration,
}

/// What a person should be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Unavailable {
        error: String,
    },
    Back,
    LeaseExpired,
    /// etcd's revision has gone down, and view numbers with it.
    Rewound,
    Refused {
        key: String,
    },
}

/// It is called on the service's threads with locks held, so it must be quick and not call back.
pub trait Listener: fmt::Debug + Send + Sync {
    /// The same view may come more than once.
    fn view(&self, view: &TopicView, after_gap: bool);
    /// All the nodes that are registered now, once for each of their addresses.
    fn nodes(&self, nodes: Vec<ListedNode>);
    fn report(&self, report: Report);
}

/// One node's part in the service. Dropping it [leaves](Self::leave).
#[derive(Debug)]
pub struct Membership(Arc<Shared>);

impl Membership {
    pub fn start(options: Options, listener: Arc<dyn Listener>) -> io::Result<Self> {
        let (bell, rung) = mpsc::sync_channel(1);
        let membership = Self(Arc::new(Shared::new(&options, listener, bell)));
        let shared = membership.0.clone();
        fanwire_sys::spawn_thread("fanwire-watch", move || follower::run(&shared))?;
        let keeper = Keeper::new(membership.0.clone(), options.lease);
        fanwire_sys::spawn_thread("fanwire-lease", move || keeper.run(&rung))?;
        Ok(membership)
    }

    /// Waits until this node is registered and the others are known, or no endpoint has answered.
    pub fn wait_until_registered(&self, patience: Duration) {
        self.0.wait(patience, |status| status.has_registered || status.is_unavailable());
    }

    /// The node has new addresses. The watch's connection is unlikely to have survived that.
    pub fn set_contact(&self, contact: Contact) {
        *lock(&self.0.contact) = contact;
        self.0.hang_up();
        self.0.ring();
    }

    /// The node has a new topic. This and the next two never wait for etcd, or for work on views.
    pub fn publish(&self, topic: &str) {
        lock(&self.0.wishes).publish(topic);
        self.0.ring();
    }

    pub fn subscribe(&self, subscription: SubscriptionId, patterns: &[&str]) {
        lock(&self.0.wishes).subscribe(subscription, patterns);
        self.0.ring();
    }

    pub fn unsubscribe(&self, subscription: SubscriptionId) {
        lock(&self.0.wishes).unsubscribe(subscription);
        self.0.ring();
    }

    /// The listener gets the topic's present view, as soon as there is one, and all later ones.
    pub fn watch(&self, topic: &str) {
        let state = &mut *lock(&self.0.state);
        state.watches.add(topic, &state.mirror, &*self.0.listener);
    }

    /// Undoes one [`watch`](Self::watch).
    pub fn unwatch(&self, topic: &str) {
        lock(&self.0.state).watches.remove(topic);
    }

    /// Begins to take the node out of etcd, and ends the threads.
    pub fn leave(&self) {
        self.0.leaving.store(true, Ordering::SeqCst);
        self.0.ring();
        self.0.hang_up();
        self.0.update(|_| ());
    }

    /// Waits until that is done. It does not wait for an etcd that is known to be unavailable.
    pub fn wait_until_left(&self, patience: Duration) {
        self.0.wait(patience, |status| status.has_left || status.is_unavailable());
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave();
    }
}
