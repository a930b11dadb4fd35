//! Joins the membership service on etcd to the reactor.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fanwire_etcd::{Membership, MembershipOptions, NodeAddresses, Observer};
use fanwire_proto::wire::ListedNode;
use fanwire_proto::{Node, TopicView};
use fanwire_sys::Waker;

use crate::api::views::ViewQueue;
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::{Notice, Reactor, Settings};

/// How long opening waits to be registered. Until then, a first message could miss a running node.
const OPENING_PATIENCE: Duration = Duration::from_secs(5);

/// How long closing waits for the node to be taken out of etcd.
pub(crate) const CLOSING_PATIENCE: Duration = Duration::from_secs(3);

/// Notices that wait for a reactor which is not being turned. Beyond this, new ones are dropped.
const MAX_NOTICES: usize = 64;

#[derive(Debug, Default)]
struct News {
    nodes: Option<Vec<ListedNode>>,
    notices: Vec<Notice>,
}

/// Where the service's threads leave things for the reactor.
#[derive(Debug)]
struct Mailbox {
    news: Mutex<News>,
    has_news: AtomicBool,
    views: Arc<ViewQueue>,
    waker: Waker,
}

impl Mailbox {
    /// The waker is set under the lock, so that it is never left set with no news to clear it for.
    fn leave(&self, add: impl FnOnce(&mut News)) {
        let mut news = lock(&self.news);
        add(&mut news);
        if !self.has_news.swap(true, Ordering::Relaxed) {
            self.waker.wake();
        }
    }
}

impl Observer for Mailbox {
    fn view(&self, view: &TopicView, after_gap: bool) {
        self.views.post(view, after_gap);
        self.leave(|_| ());
    }

    fn nodes(&self, nodes: Vec<ListedNode>) {
        self.leave(|news| news.nodes = Some(nodes));
    }

    fn report(&self, notice: Notice) {
        self.leave(|news| {
            if news.notices.len() < MAX_NOTICES {
                news.notices.push(notice);
            }
        });
    }
}

#[derive(Debug)]
pub(crate) struct Etcd {
    pub membership: Arc<Membership>,
    mailbox: Arc<Mailbox>,
    /// A node's own thread clears its waker, but nothing else does for a caller-driven one.
    clears_waker: bool,
}

fn addresses_of(node: &Node) -> NodeAddresses {
    NodeAddresses {
        id: node.id(),
        address: node.discovery().address(),
        redundant: node.discovery().redundant_address(),
    }
}

impl Etcd {
    /// `None` without the setting `etcd`.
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
        let mailbox = Arc::new(Mailbox {
            news: Mutex::default(),
            has_news: AtomicBool::new(false),
            views: views.clone(),
            waker: waker.map_err(Error::io("make an event descriptor"))?.into(),
        });
        let options = MembershipOptions {
            endpoints: settings.etcd_endpoints().iter().map(ToString::to_string).collect(),
            tls: settings.etcd_tls()?,
            domain: settings.domain,
            keys: settings.keys.clone(),
            node: addresses_of(node),
            lease: settings.node_timeout,
        };
        let membership = Membership::start(options, mailbox.clone());
        let membership = Arc::new(membership.map_err(Error::io("start a thread for etcd"))?);
        membership.wait_until_registered(OPENING_PATIENCE);
        node.discovery_mut().await_registry();
        lock(&mailbox.news)
            .nodes
            .take()
            .into_iter()
            .for_each(|nodes| node.discovery_mut().set_registered(&nodes));
        Ok(Some(Self { membership, mailbox, clears_waker: settings.reactor == Reactor::Caller }))
    }

    /// Registers the node's new addresses. While it has none, the old ones are as good as any.
    pub fn follow(&self, node: &Node) {
        if !node.discovery().address().ip().is_loopback() {
            self.membership.set_addresses(addresses_of(node));
        }
    }

    #[inline]
    pub fn has_news(&self) -> bool {
        self.mailbox.has_news.load(Ordering::Relaxed)
    }

    /// Gives the node the present list of nodes, and returns what a person should be told.
    #[cold]
    pub fn apply(&self, node: &mut Node) -> Vec<Notice> {
        let mut news = lock(&self.mailbox.news);
        self.mailbox.has_news.store(false, Ordering::Relaxed);
        if self.clears_waker {
            self.mailbox.waker.clear();
        }
        news.nodes.take().into_iter().for_each(|nodes| node.discovery_mut().set_registered(&nodes));
        std::mem::take(&mut news.notices)
    }
}
