//! Requests and live objects for the feature `tokio`. Dropping a future loses nothing that has
//! arrived, and writes nothing.

use std::future::poll_fn;
use std::time::Duration;

use fanwire_services::{Change, Reply, Status};

use super::binding::ObjectHandle;
use super::call::ServiceCall;
use super::{LiveObject, Map, Replica, Replies, Request, Responder, Watcher};
use crate::Node;
use crate::api::asynchronous::poll_attempt;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::runtime::driver::Driver;

async fn on_wakeup<T>(
    driver: &Driver,
    operation: impl Fn(ServiceCall<'_>) -> Result<T>,
) -> Result<T> {
    poll_fn(|cx| poll_attempt(driver, &driver.service_hub.wakeup, cx, || driver.call(&operation)))
        .await
}

async fn with_room<T>(
    driver: &Driver,
    operation: impl Fn(ServiceCall<'_>) -> Result<T>,
) -> Result<T> {
    poll_fn(|cx| poll_attempt(driver, &driver.progress, cx, || driver.call(&operation))).await
}

async fn until_current(handle: &ObjectHandle) -> Result<()> {
    let is_current =
        |call: ServiceCall<'_>| handle.check(call, |it| it.status() == Status::Current);
    on_wakeup(&handle.driver, is_current).await
}

impl Node {
    /// As [`request`](Self::request). The time counts from when the node has room for it.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`request`](Self::request).
    pub async fn request_async(
        &self,
        topic: &str,
        data: &[u8],
        timeout: Duration,
    ) -> Result<Reply> {
        let driver = &self.driver;
        let ask = || self.ask(topic, data, timeout);
        let mut replies = poll_fn(|cx| poll_attempt(driver, &driver.progress, cx, ask)).await?;
        replies.recv_async().await?.ok_or_else(|| replies.no_reply())
    }
}

impl Replies {
    /// As [`recv`](Self::recv).
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Option<Reply>> {
        on_wakeup(&self.driver, |call| self.take(call)).await
    }
}

impl Responder {
    /// As [`recv`](Self::recv).
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Request> {
        on_wakeup(&self.driver, |call| self.take(call)).await
    }
}

impl Request {
    /// As [`reply`](Self::reply).
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`reply`](Self::reply).
    pub async fn reply_async(&self, data: &[u8]) -> Result<()> {
        with_room(&self.driver, |call| self.answer(call, data)).await
    }
}

impl Map {
    /// As [`wait_until_current`](Self::wait_until_current), with no time limit of its own.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`status`](Self::status).
    pub async fn wait_until_current_async(&self) -> Result<()> {
        until_current(&self.handle).await
    }

    /// Sets a key, or with `None` removes it.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`set`](Self::set).
    pub async fn write_async(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        with_room(&self.handle.driver, |call| self.write_map(call, key, value)).await
    }
}

impl Watcher {
    /// As [`recv`](Self::recv).
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Result<Change> {
        on_wakeup(&self.handle.driver, |call| self.take(call)).await
    }
}

impl<T: LiveObject> Replica<T> {
    /// As [`wait_until_current`](Self::wait_until_current), with no time limit of its own.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`status`](Self::status).
    pub async fn wait_until_current_async(&self) -> Result<()> {
        until_current(&self.handle).await
    }

    /// As [`update`](Self::update).
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node, and as for [`update`](Self::update).
    pub async fn update_async(&self, update: &[u8]) -> Result<()> {
        with_room(&self.handle.driver, |call| self.write(call, update)).await
    }
}
