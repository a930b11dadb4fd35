//! Settings, and opening, driving and closing a node.

use std::path::Path;

use fanwire::{Node, Outcome, Settings};
use jni_sys::{jbyteArray, jclass, jlong};

use super::packed::{PackedReader, PackedWriter};
use super::{Bytes, Env, status};
use crate::error::Result;
use crate::waiting::duration;
use crate::{handle, nodes};

/// Unpacks settings: whether to read the environment, a list of no file or one, and then a list of
/// names, each followed by its value.
fn settings(packed: &mut PackedReader<'_>) -> Result<Settings> {
    let (from_environment, file) = (packed.number()? != 0, packed.texts()?);
    let mut settings = match from_environment {
        true => Settings::load(file.first().map(Path::new))?,
        false => Settings::new(),
    };
    for [name, value] in packed.texts()?.as_chunks().0 {
        settings = settings.set(name, value)?;
    }
    Ok(settings)
}

/// Unpacks settings and then a list of names, and returns those settings' values.
#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_settingValues(
    env: Env,
    _: jclass,
    packed: Bytes,
) -> jbyteArray {
    env.answer(|answer| {
        let packed = env.read(packed)?;
        let mut packed = PackedReader::new(&packed);
        let settings = settings(&mut packed)?;
        for name in packed.texts()? {
            answer.texts(settings.get(name)?);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openNode(env: Env, _: jclass, packed: Bytes) -> jlong {
    env.unpack(packed, |mut packed| handle::open(Node::open(settings(&mut packed)?)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_drive(_: Env, _: jclass, node: u64) -> jlong {
    status(|| Ok(nodes::node(node)?.drive()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_drain(_: Env, _: jclass, node: u64, timeout: u64) -> jlong {
    status(|| Ok(nodes::node(node)?.drain(duration(timeout))?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_shutDown(
    env: Env,
    _: jclass,
    node: u64,
    limit: u64,
) -> jbyteArray {
    env.answer(|answer| nodes::shut_down(node, duration(limit)).map(|it| report(it, answer)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_abort(
    env: Env,
    _: jclass,
    node: u64,
    limit: u64,
) -> jbyteArray {
    env.answer(|answer| nodes::abort(node, duration(limit)).map(|it| report(it, answer)))
}

fn report(closed: Outcome, answer: &mut PackedWriter) {
    answer.number(closed.left_behind).list(closed.unconfirmed, PackedWriter::number);
    answer.number(closed.discarded);
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeNode(_: Env, _: jclass, node: u64) -> jlong {
    status(|| nodes::close(node))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_generateKey(env: Env, _: jclass, file: Bytes) -> jlong {
    env.unpack(file, |mut packed| Ok(fanwire::generate_key(packed.text()?)?.into()))
}
