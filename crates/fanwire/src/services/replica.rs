//! Live objects of the application's own.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use fanwire_proto::NodeId;
use fanwire_services::{ObjectState, StateMachine, Status};

use super::Binding;
use super::binding::{ObjectHandle, common_object_methods};
use super::call::ServiceCall;
use super::errors::to_error;
use crate::Node;
use crate::error::{Error, Result};
use crate::runtime::callback::run_callback;

/// Why a snapshot could not be restored. Any error or text converts to it.
pub type RestoreError = Box<dyn std::error::Error + Send + Sync>;

/// State of which each member has a copy, and which changes only by updates.
///
/// A copy has each writer's updates once and in that writer's order. There is no order across
/// writers, so copies end equal if there is one writer, or if different writers' updates commute.
///
/// The methods run inside the reactor, so they must be quick and cannot call the node. If one
/// panics, this node leaves the object, and its handles fail with [`Error::Left`].
pub trait LiveObject: Send + 'static {
    /// The whole state, for another member.
    fn snapshot(&self) -> Vec<u8>;

    /// Replaces the whole state with another member's.
    ///
    /// # Errors
    ///
    /// This node then leaves the object.
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), RestoreError>;

    /// Applies an update of any member, this one included. After a `restore`, those that the
    /// snapshot lacks are applied again, so this should do no more than change the state.
    fn apply(&mut self, writer: NodeId, update: &[u8]);
}

/// Keeps an object's panics out of the reactor.
struct PanicGuard<T>(T);

impl<T: LiveObject> StateMachine for PanicGuard<T> {
    fn snapshot(&self) -> Result<Vec<u8>, String> {
        Ok(run_callback(|| self.0.snapshot()).ok_or("its `snapshot` panicked")?)
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String> {
        let restore = || self.0.restore(snapshot).map_err(|e| format!("its `restore` failed: {e}"));
        run_callback(restore).ok_or("its `restore` panicked")?
    }

    fn apply(&mut self, writer: NodeId, update: &[u8]) -> Result<(), String> {
        Ok(run_callback(|| self.0.apply(writer, update)).ok_or("its `apply` panicked")?)
    }
}

impl Node {
    /// Joins a live object, and waits until a member's snapshot has been restored into `initial`.
    /// If there is no member, which takes about 250 ms to find out, the object begins as that.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], [`Error::Left`], and as for [`bind_with`](Self::bind_with).
    pub fn bind<T: LiveObject>(
        &self,
        name: &str,
        initial: T,
        timeout: Duration,
    ) -> Result<Replica<T>> {
        let replica = self.bind_with(Binding::new(name), initial)?;
        replica.wait_for_import(timeout).map(|()| replica)
    }

    /// As [`bind`](Self::bind), with options, and without waiting: while its status is
    /// [`Status::Importing`] the state is `initial`, and updates wait.
    ///
    /// # Errors
    ///
    /// [`Error::Topic`] for a bad name, [`Error::Limit`] or [`Error::Closed`];
    /// [`Error::Conflict`] if this node has bound the name already.
    pub fn bind_with<T: LiveObject>(&self, binding: Binding, initial: T) -> Result<Replica<T>> {
        self.driver.lock()?.has_callbacks = true;
        let state = ObjectState::Custom(Box::new(PanicGuard(initial)));
        Ok(Replica { handle: ObjectHandle::open(self, binding, state)?, state: PhantomData })
    }
}

/// This node's copy of a [`LiveObject`]. From [`Node::bind`]. The object lives while it has a
/// member, and this node is one until its last handle is dropped.
pub struct Replica<T> {
    pub(super) handle: Arc<ObjectHandle>,
    state: PhantomData<fn() -> T>,
}

impl<T: LiveObject> Replica<T> {
    common_object_methods!();

    /// Shows `read` the state. The node stands still meanwhile, and cannot be called.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> Result<R> {
        let outcome = self.handle.with_replica(|replica| {
            let object = replica.object().and_then(|object| (object as &dyn Any).downcast_ref());
            let PanicGuard(state) = object.ok_or(Error::Closed)?;
            let read = || std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(state)));
            run_callback(read).ok_or(Error::Closed)
        })?;
        Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    pub(super) fn write(&self, call: ServiceCall<'_>, update: &[u8]) -> Result<()> {
        let ObjectHandle { id, name, .. } = &*self.handle;
        call.services.update(call.now, call.node, *id, update).map_err(to_error(name))
    }

    /// Applies an update here, and multicasts it. It waits while the pace holds the node back.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`], and as for [`status`](Self::status).
    pub fn update(&self, update: &[u8]) -> Result<()> {
        self.update_timeout(update, Duration::MAX)
    }

    /// As [`update`](Self::update), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`update`](Self::update).
    pub fn update_timeout(&self, update: &[u8], timeout: Duration) -> Result<()> {
        self.handle.driver.call_with_room(timeout, |call| self.write(call, update))
    }

    /// As [`update`](Self::update), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], and as for [`update`](Self::update).
    pub fn try_update(&self, update: &[u8]) -> Result<()> {
        let driver = &self.handle.driver;
        driver.record_would_block(driver.try_call(|call| self.write(call, update)))
    }

    /// A number that grows whenever this copy's state or status changes.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn version(&self) -> Result<u64> {
        self.handle.with_replica(|replica| Ok(replica.version()))
    }

    /// Waits until the [`version`](Self::version) is beyond `seen`, and returns it.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`status`](Self::status).
    pub fn wait_for_change(&self, seen: u64, timeout: Duration) -> Result<u64> {
        self.handle.wait(timeout, |replica| replica.version() > seen)?;
        self.version()
    }

    /// The updates that this copy has undone, to adopt the state of a side that it had been apart
    /// from while both made more updates than a member keeps.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn discarded(&self) -> Result<u64> {
        self.handle.with_replica(|replica| Ok(replica.discarded()))
    }
}

impl<T> Clone for Replica<T> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), state: PhantomData }
    }
}

impl<T> fmt::Debug for Replica<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replica").field("name", &self.handle.name).finish_non_exhaustive()
    }
}
