//! A topic's own settings, by name.

use std::ffi::c_char;

use fanwire::Policy;

use super::arguments::{id, text, write_handle};
use super::call;
use crate::error::{Result, Status};
use crate::handle::{self, kind};

kind!(Policy, 14, "policy");

/// How a node treats one topic. What it leaves out comes from the settings file's sections, or else
/// from the node's settings.
pub struct PolicyHandle;

/// NULL stands for a policy that gives no setting.
pub fn copy(policy: *const PolicyHandle) -> Result<Policy> {
    if policy.is_null() {
        return Ok(Policy::new());
    }
    Ok(Policy::clone(&*handle::share::<Policy>(id(policy))?))
}

/// A policy that gives no setting yet.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_policy_new(policy: *mut *mut PolicyHandle) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe { write_handle(policy, || handle::open(Policy::new())) })
}

/// Sets "pace", "max-stall", "retain", "data-limit", "traffic-class" or "paced-by", as
/// `fanwire_settings_set` does for a node. A failure changes nothing.
/// Errors: FANWIRE_SETTING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_policy_set(
    policy: *mut PolicyHandle,
    name: *const c_char,
    value: *const c_char,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let (name, value) = unsafe { (text(name, "name")?, text(value, "value")?) };
        let mut policy = handle::enter::<Policy>(id(policy))?;
        *policy = Policy::clone(&policy).set(name, value)?;
        Ok(())
    })
}

/// Frees the policy. A topic that was given it has its own copy.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_policy_close(policy: *mut PolicyHandle) -> Status {
    call(|| handle::close::<Policy>(id(policy)))
}
