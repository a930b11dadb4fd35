//! Lets [`Node::wait_any`] wait on the handles of the services.

use std::sync::Arc;

use super::{Replies, Responder, Watcher};
use crate::Node;
use crate::api::wait_any::Waitable;
use crate::api::wait_any::sealed::Sealed;
use crate::error::{Error, Result};

/// A handle that has failed is ready, as its `recv` gives the error at once.
fn is_ready(checked: Result<()>) -> Result<bool> {
    match checked {
        Err(Error::WouldBlock | Error::Closed) => Ok(false),
        Err(error @ (Error::InCallback | Error::ClaimOpen)) => Err(error),
        _ => Ok(true),
    }
}

macro_rules! waitable {
    ($type:ty, $($driver:ident).+) => {
        impl Waitable for $type {}

        impl Sealed for $type {
            fn is_of(&self, node: &Node) -> bool {
                Arc::ptr_eq(&node.driver, &self.$($driver).+)
            }

            fn is_ready(&mut self) -> Result<bool> {
                is_ready(self.$($driver).+.call(|call| self.check_ready(call)))
            }

            fn last_turn(&mut self) -> &mut u64 {
                &mut self.last_turn
            }
        }
    };
}

waitable!(Responder, driver);
waitable!(Replies, driver);
waitable!(Watcher, handle.driver);
