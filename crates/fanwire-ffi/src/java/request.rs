//! Request and reply.

use std::time::Duration;

use fanwire::{Replies, Request, Responder};
use jni_sys::{jbyteArray, jclass, jlong};

use super::{Bytes, Env, status};
use crate::error::catch_errors;
use crate::handle::{self, kind};
use crate::waiting::duration;
use crate::{nodes, services};

kind!(Request, 13, "request");

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_ask(
    env: Env,
    _: jclass,
    node: u64,
    packed: Bytes,
    timeout: u64,
) -> jlong {
    env.unpack(packed, |mut it| services::ask(node, it.text()?, it.bytes()?, duration(timeout)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_awaitResponders(
    env: Env,
    _: jclass,
    node: u64,
    packed: Bytes,
    timeout: u64,
) -> jlong {
    env.unpack(packed, |mut packed| {
        let (topic, count) = (packed.text()?, packed.number()? as usize);
        nodes::node(node)?.wait_for_responders(topic, count, duration(timeout))?;
        Ok(0)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_awaitReply(
    _: Env,
    _: jclass,
    replies: u64,
    timeout: u64,
) -> jlong {
    status(|| services::wait_for_reply(replies, duration(timeout)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_nextReply(env: Env, _: jclass, replies: u64) -> jbyteArray {
    env.answer(|answer| {
        let reply = services::next_reply(replies)?;
        answer.number(reply.source).data(&reply.data);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeReplies(_: Env, _: jclass, replies: u64) -> jlong {
    status(|| handle::close::<Replies>(replies))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openResponder(
    env: Env,
    _: jclass,
    node: u64,
    pattern: Bytes,
) -> jlong {
    env.unpack(pattern, |mut packed| handle::open(nodes::node(node)?.responder(packed.text()?)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_nextRequest(
    env: Env,
    _: jclass,
    responder: u64,
    timeout: u64,
) -> jbyteArray {
    env.answer(|answer| {
        let request = services::next_request(responder, duration(timeout))?;
        answer.text(request.topic()).number(request.source()).data(request.data());
        answer.number(handle::open(request)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeResponder(_: Env, _: jclass, responder: u64) -> jlong {
    status(|| handle::close::<Responder>(responder))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_reply(
    env: Env,
    _: jclass,
    request: u64,
    data: Bytes,
    timeout: u64,
) -> jlong {
    status(|| {
        Ok(handle::share::<Request>(request)?.reply_timeout(&env.read(data)?, duration(timeout))?)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_timeLeft(_: Env, _: jclass, request: u64) -> jlong {
    let nanos = |left: Duration| left.as_nanos().min(i64::MAX as u128) as jlong;
    catch_errors(|| Ok(nanos(handle::share::<Request>(request)?.time_left()))).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeRequest(_: Env, _: jclass, request: u64) -> jlong {
    status(|| handle::close::<Request>(request))
}
