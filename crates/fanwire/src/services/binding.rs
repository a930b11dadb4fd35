//! Binding a live object, and what the handles of maps and of other objects have in common.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fanwire_services::{BindOptions, LocalReplica, ObjectId, ObjectState};

use super::ServiceResource;
use super::call::{ServiceCall, block_unless};
use super::errors::{check_name, to_error};
use crate::Node;
use crate::error::{Error, Result};
use crate::runtime::driver::Driver;

const DEFAULT_TOMBSTONE_LIFETIME: Duration = Duration::from_secs(3600);

/// The time since 1970, or zero if the clock is set earlier than that.
pub(super) fn wall_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Which map or live object to bind, and how.
#[derive(Clone, Debug)]
pub struct Binding {
    name: String,
    pub(super) options: BindOptions,
}

impl Binding {
    /// A name is written as a topic is. Maps, other objects and topics each have their own.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            options: BindOptions { create: true, retention: DEFAULT_TOMBSTONE_LIFETIME },
        }
    }

    /// Whether the object begins here if it has no member, as it does by default. Otherwise the
    /// handle's calls fail with [`Error::NoMembers`], or with [`Error::Discovery`] if the node's
    /// seeds or etcd have never answered.
    #[must_use]
    pub fn create(mut self, create: bool) -> Self {
        self.options.create = create;
        self
    }

    /// The least time for which a map remembers a removed key; an hour by default. It forgets
    /// older removals only while they take more than 1/64 of the setting `memory`. For as long, a
    /// member that has lost most of the others stays [stale](crate::Status::Stale).
    #[must_use]
    pub fn tombstones(mut self, life: Duration) -> Self {
        self.options.retention = life;
        self
    }
}

/// One `bind` of an object, shared by the clones of a public handle. Dropping it unbinds.
#[derive(Debug)]
pub(super) struct ObjectHandle {
    pub driver: Arc<Driver>,
    pub id: ObjectId,
    pub name: String,
}

impl ObjectHandle {
    pub fn open(node: &Node, binding: Binding, state: ObjectState) -> Result<Arc<Self>> {
        let Binding { name, options } = binding;
        check_name(&name)?;
        // The state may own handles, so if it goes unused it must not be dropped under the lock.
        let mut state = Some(state);
        let id = node.driver.call(|ServiceCall { services, node, now }| {
            services
                .bind((now, wall_time()), node, &name, options, &mut state)
                .map_err(to_error(&name))
        })?;
        Ok(Arc::new(Self { driver: node.driver.clone(), id, name }))
    }

    fn replica<'a>(&self, call: ServiceCall<'a>) -> Result<&'a LocalReplica> {
        if call.node.closed().is_some() {
            return Err(Error::Closed);
        }
        call.services.replica(self.id).map_err(to_error(&self.name))
    }

    pub fn with_replica<T>(&self, read: impl FnOnce(&LocalReplica) -> Result<T>) -> Result<T> {
        self.driver.call(|call| read(self.replica(call)?))
    }

    pub fn check(
        &self,
        call: ServiceCall<'_>,
        condition: impl Fn(&LocalReplica) -> bool,
    ) -> Result<()> {
        block_unless(condition(self.replica(call)?))
    }

    pub fn wait(&self, timeout: Duration, condition: impl Fn(&LocalReplica) -> bool) -> Result<()> {
        self.driver.call_on_wakeup(timeout, |call| self.check(call, &condition))
    }
}

impl Drop for ObjectHandle {
    fn drop(&mut self) {
        self.driver.release(ServiceResource::Object(self.id));
    }
}

/// The methods that a map and any other object have alike.
macro_rules! common_object_methods {
    () => {
        /// The name that it was bound by.
        pub fn name(&self) -> &str {
            &self.handle.name
        }

        /// How far this copy can be relied on.
        ///
        /// # Errors
        ///
        /// [`Error::Closed`], [`Error::Left`], or if it was not to be [created](Binding::create),
        /// [`Error::NoMembers`] or [`Error::Discovery`].
        pub fn status(&self) -> Result<Status> {
            self.handle.with_replica(|replica| Ok(replica.status()))
        }

        /// The members that get this one's updates, itself included.
        ///
        /// # Errors
        ///
        /// As for [`status`](Self::status).
        pub fn members(&self) -> Result<usize> {
            self.handle.with_replica(|replica| Ok(replica.members()))
        }

        /// Waits until the status is no longer [`Status::Importing`].
        ///
        /// # Errors
        ///
        /// [`Error::TimedOut`], and as for [`status`](Self::status).
        pub fn wait_for_import(&self, timeout: Duration) -> Result<()> {
            self.handle.wait(timeout, |replica| replica.status() != Status::Importing)
        }

        /// Waits until the status is [`Status::Current`].
        ///
        /// # Errors
        ///
        /// [`Error::TimedOut`], and as for [`status`](Self::status).
        pub fn wait_until_current(&self, timeout: Duration) -> Result<()> {
            self.handle.wait(timeout, |replica| replica.status() == Status::Current)
        }

        /// Waits until there are `count` [`members`](Self::members).
        ///
        /// # Errors
        ///
        /// [`Error::TimedOut`], and as for [`status`](Self::status).
        pub fn wait_for_members(&self, count: usize, timeout: Duration) -> Result<()> {
            self.handle.wait(timeout, |replica| replica.members() >= count)
        }

        /// Wakes `task` once, when the state, the status or the members change. Ask for this
        /// first, and then look. Other requests and objects of the node may wake the task too.
        ///
        /// # Errors
        ///
        /// [`Error::Conflict`] on a caller-driven node.
        pub fn wake_on_event(&self, task: &std::task::Waker) -> Result<()> {
            let driver = &self.handle.driver;
            driver.wake_later(&driver.service_hub.wakeup, task)
        }
    };
}
pub(super) use common_object_methods;
