//! The views of a topic.

use fanwire::Views;
use jni_sys::{jbyteArray, jclass, jlong};

use super::packed::PackedWriter;
use super::{Bytes, Env, status};
use crate::waiting::duration;
use crate::{handle, services};

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openViews(
    env: Env,
    _: jclass,
    node: u64,
    topic: Bytes,
) -> jlong {
    env.unpack(topic, |mut packed| services::watch_topic(node, packed.text()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_nextView(
    env: Env,
    _: jclass,
    views: u64,
    timeout: u64,
) -> jbyteArray {
    env.answer(|answer| {
        let view = services::next_view(views, duration(timeout))?;
        answer.number(view.number).list(view.publishers, PackedWriter::number);
        answer.list(view.subscribers, PackedWriter::number).number(view.after_gap);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeViews(_: Env, _: jclass, views: u64) -> jlong {
    status(|| handle::close::<Views>(views))
}
