//! Shared memory that Java reads or writes in place, as the Java class `Hold` keeps it.
//!
//! It has a handle of its own, so that closing a publisher, a subscriber or a node frees none of it.

use std::ptr;
use std::sync::Arc;

use fanwire::{MessageView, Publisher};
use fanwire_sys::SealedBuffer;
use jni_sys::{jboolean, jclass, jint, jlong, jobject};

use super::{Env, number, status};
use crate::error::{CallError, Result};
use crate::handle::{self, kind};

#[derive(Default)]
struct Hold {
    loan: Option<SealedBuffer>,
    views: Vec<MessageView>,
    _mapping: Option<Arc<dyn Send + Sync>>,
}

kind!(Hold, 16, "hold on shared memory");

/// Replaces the hold's views with these, and leaves `views` empty.
pub fn keep_views(hold: u64, views: &mut Vec<MessageView>) -> Result<()> {
    let mut hold = handle::enter::<Hold>(hold)?;
    hold.views.clear();
    hold.views.append(views);
    Ok(())
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openHold(_: Env, _: jclass) -> jlong {
    number(|| handle::open(Hold::default()))
}

/// Opens a hold that keeps the view at `address` mapped, and lets its publisher reuse the bytes.
#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_holdMapping(
    _: Env,
    _: jclass,
    hold: u64,
    address: usize,
) -> jlong {
    number(|| {
        let hold = handle::enter::<Hold>(hold)?;
        let view = hold.views.iter().find(|view| view.as_ptr().addr() == address);
        let view = view.ok_or_else(|| CallError::argument("no message is held at that address"))?;
        handle::open(Hold { _mapping: view.keep_mapped(), ..Hold::default() })
    })
}

/// Returns the address of a buffer of the topic's ring, which the hold then keeps, or 0 if none is
/// to be had. `publish` copies nothing from that address.
#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_lend(
    _: Env,
    _: jclass,
    publisher: u64,
    hold: u64,
    length: jint,
    zeroed: jboolean,
) -> jlong {
    number(|| {
        let mut hold = handle::enter::<Hold>(hold)?;
        let lent = handle::enter::<Publisher>(publisher)?.lend_buffer(length as usize)?;
        let Some(mut buffer) = lent else { return Ok(0) };
        if zeroed {
            buffer.fill(0);
        }
        let address = buffer.as_mut_ptr().expose_provenance();
        // Nothing reads a sealed buffer until it is published, and by then Java has stopped writing.
        hold.loan = Some(buffer.seal());
        Ok(address as u64)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_releaseHold(_: Env, _: jclass, hold: u64) -> jlong {
    status(|| {
        let mut hold = handle::enter::<Hold>(hold)?;
        hold.loan = None;
        hold.views.clear();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeHold(_: Env, _: jclass, hold: u64) -> jlong {
    status(|| handle::close::<Hold>(hold))
}

/// A direct buffer that owns nothing. It is null, with an error pending, if the heap is full.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_fanwire_Native_wrap(
    Env(env): Env,
    _: jclass,
    address: usize,
    capacity: jint,
) -> jobject {
    let start = ptr::with_exposed_provenance_mut(address);
    // SAFETY: the environment came from the JVM for this call. Making the buffer touches none of
    // its memory, and Java uses only the parts that a hold keeps.
    unsafe { ((**env).v1_4.NewDirectByteBuffer)(env, start, capacity.into()) }
}
