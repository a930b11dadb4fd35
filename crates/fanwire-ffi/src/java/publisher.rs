//! Publishing.

use fanwire::{Policy, Publisher};
use jni_sys::{jboolean, jclass, jint, jlong};

use super::packed::PackedReader;
use super::{Bytes, Env, bytes, number, status};
use crate::error::Result;
use crate::waiting::duration;
use crate::{handle, publishing};

/// Unpacks a list of names, each followed by its value.
fn policy(packed: &mut PackedReader<'_>) -> Result<Policy> {
    let texts = packed.texts()?;
    let mut pairs = texts.as_chunks().0.iter();
    Ok(pairs.try_fold(Policy::new(), |policy, [name, value]| policy.set(name, value))?)
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_checkPolicy(env: Env, _: jclass, packed: Bytes) -> jlong {
    env.unpack(packed, |mut packed| policy(&mut packed).map(|_| 0))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openPublisher(
    env: Env,
    _: jclass,
    node: u64,
    packed: Bytes,
) -> jlong {
    env.unpack(packed, |mut packed| {
        let policy = policy(&mut packed)?;
        publishing::open(node, packed.text()?, &policy)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_fanwire_Native_publish(
    _: Env,
    _: jclass,
    publisher: u64,
    address: jlong,
    length: jint,
    more_follows: jboolean,
    timeout: u64,
) -> jlong {
    // SAFETY: the module's contract.
    let data = unsafe { bytes(address, length) };
    status(|| publishing::publish(publisher, data, more_follows, timeout))
}

/// Publishes a batch of messages, each behind its length of 4 bytes, and returns how many of the
/// batch's bytes were published. It waits and fails only for the first message, so that a failure
/// has published nothing.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_fanwire_Native_publishBatch(
    _: Env,
    _: jclass,
    publisher: u64,
    address: jlong,
    length: jint,
    more_follows: jboolean,
    timeout: u64,
) -> jlong {
    // SAFETY: the module's contract.
    let batch = unsafe { bytes(address, length) };
    number(|| {
        let mut publisher = handle::enter::<Publisher>(publisher)?;
        if batch.is_empty() && !more_follows {
            publisher.flush()?;
        }
        let mut left = batch;
        while let Some((data, rest)) = split(left) {
            let more_follows = more_follows || !rest.is_empty();
            if !publishing::offer(&mut publisher, data, more_follows) {
                if left.len() < batch.len() {
                    break;
                }
                publishing::publish_later(&mut publisher, data, timeout)?;
            }
            left = rest;
        }
        Ok((batch.len() - left.len()) as u64)
    })
}

#[inline]
fn split(batch: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = batch.split_first_chunk()?;
    rest.split_at_checked(u32::from_le_bytes(*length) as usize)
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_flush(_: Env, _: jclass, publisher: u64) -> jlong {
    status(|| Ok(handle::enter::<Publisher>(publisher)?.flush()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_subscribers(_: Env, _: jclass, publisher: u64) -> jlong {
    number(|| Ok(publishing::subscribers(publisher)? as u64))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_awaitSubscribers(
    _: Env,
    _: jclass,
    publisher: u64,
    count: jint,
    timeout: u64,
) -> jlong {
    status(|| publishing::wait_for_subscribers(publisher, count as usize, duration(timeout)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closePublisher(_: Env, _: jclass, publisher: u64) -> jlong {
    status(|| handle::close::<Publisher>(publisher))
}
