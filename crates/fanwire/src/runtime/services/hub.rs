//! What the handles of requests and live objects share with the reactor.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use fanwire_proto::SubscriptionId;
use fanwire_services::{ObjectId, ReplyToken, RequestId, WatchId};
use fanwire_sys::lock;

use crate::sync::Signal;

/// What a handle holds in the services, and must release when it is dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ServiceResource {
    Ask(RequestId),
    Responder(SubscriptionId),
    Request(ReplyToken),
    Object(ObjectId),
    Watch(ObjectId, WatchId),
}

/// What handles share with the reactor, outside its lock.
#[derive(Debug, Default)]
pub(crate) struct ServiceHub {
    pub wakeup: Signal,
    /// Counts the notifications, so that a spinning thread can check for one without the lock.
    generation: AtomicU64,
    unseen: AtomicBool,
    /// The resources of handles that were dropped by a thread that could not lock the reactor.
    deferred: Mutex<Vec<ServiceResource>>,
}

impl ServiceHub {
    pub fn notify(&self) {
        self.generation.fetch_add(1, Ordering::Release);
        self.unseen.store(true, Ordering::Relaxed);
        self.wakeup.notify();
    }

    /// Whether there has been a notification since the last call. Like `notify`, this is called
    /// under the reactor's lock.
    pub fn take_unseen(&self) -> bool {
        self.unseen.swap(false, Ordering::Relaxed)
    }

    /// Counts the notifications so far.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Leaves a resource for the reactor to release.
    pub fn defer(&self, resource: ServiceResource) {
        lock(&self.deferred).push(resource);
    }

    pub fn take_deferred(&self) -> Vec<ServiceResource> {
        std::mem::take(&mut lock(&self.deferred))
    }
}
