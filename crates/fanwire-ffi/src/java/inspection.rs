//! What a node can tell of itself and of others.

use fanwire::Node;
use jni_sys::{jbyteArray, jclass};

use super::packed::{PackedReader, PackedWriter};
use super::{Bytes, Env};
use crate::error::Result;
use crate::nodes;
use crate::waiting::duration;

fn query_node(
    env: Env,
    node: u64,
    write: impl for<'a> FnOnce(&Node, &'a mut PackedWriter) -> Result<&'a mut PackedWriter>,
) -> jbyteArray {
    env.answer(|answer| write(&*nodes::node(node)?, answer).map(drop))
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_describe(env: Env, _: jclass, node: u64) -> jbyteArray {
    query_node(env, node, |node, answer| {
        Ok(answer.number(node.id()).text(node.interface()).texts(node.metrics_address()))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_counters(env: Env, _: jclass, node: u64) -> jbyteArray {
    query_node(env, node, |node, answer| {
        Ok(answer.list(node.counters().iter(), |it, (name, value)| it.text(name).number(value)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_notices(env: Env, _: jclass, node: u64) -> jbyteArray {
    query_node(
        env,
        node,
        |node, answer| Ok(answer.texts(std::iter::from_fn(|| node.next_notice()))),
    )
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_subscriberStats(
    env: Env,
    _: jclass,
    node: u64,
) -> jbyteArray {
    query_node(env, node, |node, answer| {
        Ok(answer.list(node.subscriber_stats(), |it, stats| {
            it.number(stats.id).text(stats.address).text(stats.reception);
            it.number(stats.lag_packets).number(stats.naks).number(stats.naks_refused);
            it.number(stats.requested_packets).number(stats.repair_packets);
            it.number(stats.round_trip.as_nanos() as u64);
            it.number(stats.held_back.as_nanos() as u64).number(stats.left_behind)
        }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_survey(
    env: Env,
    _: jclass,
    node: u64,
    listen: u64,
) -> jbyteArray {
    query_node(env, node, |node, answer| {
        Ok(answer.list(node.survey(duration(listen))?, |it, peer| {
            it.number(peer.id).text(peer.address).text(peer.name);
            it.number(peer.pid).number(peer.domain);
            it.texts(peer.topics.iter().map(|topic| &topic.name)).texts(peer.patterns)
        }))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_explainSilence(
    env: Env,
    _: jclass,
    node: u64,
    patterns: Bytes,
) -> jbyteArray {
    query_node(env, node, |node, answer| {
        Ok(answer.texts(node.explain_silence(PackedReader::new(&env.read(patterns)?).texts()?)?))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_fanwire_Native_wildcardHints(
    env: Env,
    _: jclass,
    patterns: Bytes,
) -> jbyteArray {
    env.answer(|answer| {
        let packed = env.read(patterns)?;
        let patterns = PackedReader::new(&packed).texts()?;
        let hints: Vec<_> = patterns.iter().filter_map(|it| fanwire::wildcard_hint(it)).collect();
        answer.texts(hints);
        Ok(())
    })
}
