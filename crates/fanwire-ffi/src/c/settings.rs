//! Settings by name.

use std::ffi::{c_char, c_void};
use std::path::Path;

use fanwire::Settings;

use super::arguments::{c_string, id, out, required, text, write_handle};
use super::call;
use crate::error::Status;
use crate::handle::{self, kind};

kind!(Settings, 3, "set of settings");

/// The settings with which to open a node.
pub struct SettingsHandle;

/// Is given a text that lasts for the call.
pub type OnText = Option<unsafe extern "C" fn(context: *mut c_void, text: *const c_char)>;

/// The defaults, whatever the environment says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_settings_new(settings: *mut *mut SettingsHandle) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe { write_handle(settings, || handle::open(Settings::new())) })
}

/// The defaults, then the TOML `file` (if it is NULL, the one that FANWIRE_CONFIG names, if any),
/// then the FANWIRE_* variables.
/// Errors: FANWIRE_SETTING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_settings_load(
    file: *const c_char,
    settings: *mut *mut SettingsHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(settings, || {
            let file = (!file.is_null()).then(|| text(file, "file")).transpose()?;
            handle::open(Settings::load(file.map(Path::new))?)
        })
    })
}

/// Sets one setting, such as "max-stall" to "2s". A failure changes nothing.
/// Errors: FANWIRE_SETTING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_settings_set(
    settings: *mut SettingsHandle,
    name: *const c_char,
    value: *const c_char,
) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let (name, value) = unsafe { (text(name, "name")?, text(value, "value")?) };
        let mut settings = handle::enter::<Settings>(id(settings))?;
        *settings = Settings::clone(&settings).set(name, value)?;
        Ok(())
    })
}

/// Gives `on_value` a setting's value, if it has one.
/// Errors: FANWIRE_SETTING.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_settings_get(
    settings: *const SettingsHandle,
    name: *const c_char,
    on_value: OnText,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_value = required(on_value, "on_value")?;
        // SAFETY: the header's contract.
        let name = unsafe { text(name, "name")? };
        let value = handle::share::<Settings>(id(settings))?.get(name)?;
        if let Some(value) = value.map(c_string) {
            // SAFETY: the header's contract.
            unsafe { on_value(context, value.as_ptr()) };
        }
        Ok(())
    })
}

/// Frees the settings. A node that was opened with them has its own copy.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_settings_close(settings: *mut SettingsHandle) -> Status {
    call(|| handle::close::<Settings>(id(settings)))
}

/// Writes a random key for the setting `key-file` to a new file that only its owner can read. Its
/// id, which is no secret, is left in `key_id` unless that is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_generate_key(file: *const c_char, key_id: *mut u32) -> Status {
    call(|| {
        // SAFETY: the header's contract.
        let (file, place) = unsafe { (text(file, "file")?, out(key_id)) };
        let key_id = fanwire::generate_key(file)?;
        if let Some(place) = place {
            place.write(key_id);
        }
        Ok(())
    })
}
