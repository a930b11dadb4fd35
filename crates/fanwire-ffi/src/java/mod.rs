//! The native methods of the Java class `fanwire.Native`.
//!
//! No method calls back into Java. A failure is a negative status, or null in place of an array,
//! and Java then asks for the message. Methods on the data path take only numbers: bytes cross in
//! direct buffers that Java owns, or in shared memory that it has a [`hold`] on, so a close can
//! never free what Java is using.
//!
//! Every `unsafe` function here has the same contract: it is called by the JVM, as `Native`
//! declares it, and an address is that of a direct buffer or of held memory, which the caller keeps
//! to itself.

mod batch;
mod hold;
mod inspection;
mod map;
mod node;
mod packed;
mod publisher;
mod request;
mod subscriber;
mod view;

use std::cell::Cell;
use std::ffi::CStr;
use std::ptr;

use jni_sys::{JNIEnv, jbyteArray, jclass, jlong, jobject};

use crate::error;
use crate::error::{CallError, Result, Status};
use packed::{PackedReader, PackedWriter};

thread_local!(static LAST_STATUS: Cell<Status> = const { Cell::new(Status::Ok) });

/// The calling thread's JNI environment.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Env(*mut JNIEnv);

/// A `byte[]` that is not null, and that only the JVM can make.
#[repr(transparent)]
pub struct Bytes(jbyteArray);

impl Env {
    fn read(self, array: Bytes) -> Result<Vec<u8>> {
        // SAFETY: the environment and the object came from the JVM for this call, and no more than
        // the object's own length is accessed.
        unsafe {
            let length = ((**self.0).v1_1.GetArrayLength)(self.0, array.0);
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(length as usize).map_err(|_| {
                let remedy = "give the process more memory, or pass less at a time";
                CallError::new(
                    Status::System,
                    format!("could not allocate {length} bytes; {remedy}"),
                )
            })?;
            bytes.resize(length as usize, 0_u8);
            let start = bytes.as_mut_ptr().cast();
            ((**self.0).v1_1.GetByteArrayRegion)(self.0, array.0, 0, length, start);
            Ok(bytes)
        }
    }

    /// Copies bytes to a new Java array. The result is null, with an `OutOfMemoryError` pending, if
    /// the heap is full.
    fn array(self, bytes: &[u8]) -> Result<jbyteArray> {
        let length = bytes.len().try_into().map_err(|_| {
            CallError::new(Status::TooLarge, "the answer is over 2 GiB; ask for less at a time")
        })?;
        // SAFETY: the environment came from the JVM for this call, and the array has that length.
        unsafe {
            let array = ((**self.0).v1_1.NewByteArray)(self.0, length);
            if !array.is_null() {
                let start = bytes.as_ptr().cast();
                ((**self.0).v1_1.SetByteArrayRegion)(self.0, array, 0, length, start);
            }
            Ok(array)
        }
    }

    /// The body of a method whose arguments are packed, and which returns a number.
    fn unpack(self, packed: Bytes, work: impl FnOnce(PackedReader<'_>) -> Result<u64>) -> jlong {
        number(|| work(PackedReader::new(&self.read(packed)?)))
    }

    /// The body of a method that returns packed values.
    fn answer(self, work: impl FnOnce(&mut PackedWriter) -> Result<()>) -> jbyteArray {
        let mut writer = PackedWriter::default();
        error::catch_errors(|| work(&mut writer).and_then(|()| self.array(writer.bytes())))
            .inspect_err(|&status| LAST_STATUS.set(status))
            .unwrap_or(ptr::null_mut())
    }
}

/// The body of a method that returns a number or a handle.
#[inline(always)]
fn number(work: impl FnOnce() -> Result<u64>) -> jlong {
    error::catch_errors(work).map_or_else(|status| status as jlong, |number| number as jlong)
}

/// The body of a method that returns only a status.
#[inline(always)]
fn status(work: impl FnOnce() -> Result<()>) -> jlong {
    number(|| work().map(|()| 0))
}

/// The status of this thread's last call that returned null.
#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_lastStatus(_: Env, _: jclass) -> jlong {
    LAST_STATUS.get() as jlong
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_lastError(env: Env, _: jclass) -> jbyteArray {
    // SAFETY: it is a C string until this thread's next failure.
    let message = unsafe { CStr::from_ptr(error::last_error()) };
    env.array(message.to_bytes()).unwrap_or(ptr::null_mut())
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_fanwire_Native_address(
    Env(env): Env,
    _: jclass,
    buffer: jobject,
) -> jlong {
    // SAFETY: the environment and the object came from the JVM for this call, and no more than the
    // object's own length is accessed.
    unsafe { ((**env).v1_4.GetDirectBufferAddress)(env, buffer).expose_provenance() as jlong }
}

/// # Safety
///
/// Java keeps `length` bytes at `address` alive and to itself for `'a`.
#[inline]
unsafe fn buffer<'a>(address: jlong, length: i32) -> &'a mut [u8] {
    let start = ptr::with_exposed_provenance_mut(address as usize);
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(start, length as usize) }
}

/// # Safety
///
/// Java keeps `length` bytes at `address` alive and unchanged for `'a`.
#[inline]
unsafe fn bytes<'a>(address: jlong, length: i32) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe {
        std::slice::from_raw_parts(ptr::with_exposed_provenance(address as usize), length as usize)
    }
}
