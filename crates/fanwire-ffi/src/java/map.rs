//! The replicated map.

use fanwire::{Map, Watcher};
use jni_sys::{jbyteArray, jclass, jint, jlong};

use super::packed::PackedWriter;
use super::{Bytes, Env, number, status};
use crate::handle;
use crate::services::{self, FlatChange, MapStatus};
use crate::waiting::duration;

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openMap(
    env: Env,
    _: jclass,
    node: u64,
    packed: Bytes,
) -> jlong {
    env.unpack(packed, |mut it| {
        services::open_map(node, it.text()?, it.number()? as u32, it.number()?)
    })
}

/// Returns a list of no value or one.
#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_mapGet(
    env: Env,
    _: jclass,
    map: u64,
    key: Bytes,
) -> jbyteArray {
    env.answer(|answer| {
        answer.list(handle::share::<Map>(map)?.get(env.read(key)?)?.as_deref(), PackedWriter::data);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_mapEntries(env: Env, _: jclass, map: u64) -> jbyteArray {
    env.answer(|answer| {
        let entries = handle::share::<Map>(map)?.entries()?;
        answer.list(entries, |it, (key, value)| it.data(&key).data(&value));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_mapPut(
    env: Env,
    _: jclass,
    map: u64,
    key: Bytes,
    value: Bytes,
    timeout: u64,
) -> jlong {
    status(|| services::write(map, &env.read(key)?, Some(&env.read(value)?), duration(timeout)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_mapRemove(
    env: Env,
    _: jclass,
    map: u64,
    key: Bytes,
    timeout: u64,
) -> jlong {
    status(|| services::write(map, &env.read(key)?, None, duration(timeout)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_mapSize(_: Env, _: jclass, map: u64) -> jlong {
    number(|| Ok(handle::share::<Map>(map)?.len()? as u64))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_mapMembers(_: Env, _: jclass, map: u64) -> jlong {
    number(|| Ok(handle::share::<Map>(map)?.members()? as u64))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_mapStatus(_: Env, _: jclass, map: u64) -> jlong {
    number(|| Ok(MapStatus::from(handle::share::<Map>(map)?.status()?) as u64))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_awaitImport(
    _: Env,
    _: jclass,
    map: u64,
    timeout: u64,
) -> jlong {
    status(|| services::wait_on_map(map, duration(timeout), Map::wait_for_import))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_awaitCurrent(
    _: Env,
    _: jclass,
    map: u64,
    timeout: u64,
) -> jlong {
    status(|| services::wait_on_map(map, duration(timeout), Map::wait_until_current))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_awaitMembers(
    _: Env,
    _: jclass,
    map: u64,
    count: jint,
    timeout: u64,
) -> jlong {
    let wait = |map: &Map, slice| map.wait_for_members(count as usize, slice);
    status(|| services::wait_on_map(map, duration(timeout), wait))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeMap(_: Env, _: jclass, map: u64) -> jlong {
    status(|| handle::close::<Map>(map))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_openWatcher(_: Env, _: jclass, map: u64) -> jlong {
    number(|| services::watch_map(map))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_nextChange(
    env: Env,
    _: jclass,
    watcher: u64,
    timeout: u64,
) -> jbyteArray {
    env.answer(|answer| {
        let change: FlatChange = services::next_change(watcher, duration(timeout))?.try_into()?;
        answer.number(change.kind as u64).data(&change.key).data(&change.value);
        answer.number(change.writer).number(change.status as u64);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_closeWatcher(_: Env, _: jclass, watcher: u64) -> jlong {
    status(|| handle::close::<Watcher>(watcher))
}
