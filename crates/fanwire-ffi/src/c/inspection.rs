//! What a node can tell of itself and of others.

use std::ffi::{c_char, c_void};

use fanwire::NodeInfo;

use super::arguments::{CStrings, c_string, id, required, texts};
use super::call;
use super::node::NodeHandle;
use super::settings::OnText;
use crate::error::Status;
use crate::nodes;
use crate::waiting::duration;

/// How one subscribing node is faring, as its publisher sees it.
#[repr(C)]
pub struct SubscriberStats {
    /// The subscribing node.
    pub id: u64,
    /// Its own socket, as "ADDRESS:PORT".
    pub address: *const c_char,
    /// How the packets reach it, in words.
    pub reception: *const c_char,
    /// The packets, sent or waiting to be, from the oldest that it has not confirmed.
    pub lag_packets: u64,
    /// Its requests for repair.
    pub naks: u64,
    /// Those of them that were refused, as over the budget or for packets no longer held.
    pub naks_refused: u64,
    /// The packets that it asked for, leaving out repeated requests.
    pub requested_packets: u64,
    /// The packets sent again at its request.
    pub repair_packets: u64,
    /// The time that its requests take to be answered.
    pub round_trip_ns: u64,
    /// The time for which packets waited for its credit.
    pub held_back_ns: u64,
    /// The times that it was left behind.
    pub left_behind: u64,
}

/// Another node. Its texts come from the network, so escape them before showing them.
#[repr(C)]
pub struct OtherNode {
    /// Its id, which events give as their source.
    pub id: u64,
    /// Its own socket, as "ADDRESS:PORT".
    pub address: *const c_char,
    /// "PROGRAM@HOST".
    pub name: *const c_char,
    /// Its process.
    pub pid: u32,
    /// Its domain. A node of another domain is not asked for its lists.
    pub domain: u32,
    /// What it publishes.
    pub topics: *const *const c_char,
    /// The length of `topics`.
    pub topic_count: usize,
    /// What it subscribes to.
    pub patterns: *const *const c_char,
    /// The length of `patterns`.
    pub pattern_count: usize,
}

/// Is given a counter.
pub type OnCounter =
    Option<unsafe extern "C" fn(context: *mut c_void, name: *const c_char, value: u64)>;
/// Is given one subscribing node's statistics.
pub type OnStats =
    Option<unsafe extern "C" fn(context: *mut c_void, stats: *const SubscriberStats)>;
/// Is given another node.
pub type OnNode = Option<unsafe extern "C" fn(context: *mut c_void, info: *const OtherNode)>;

/// Gives `on_counter` each of the node's counters, such as "messages_lost".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_counters(
    node: *const NodeHandle,
    on_counter: OnCounter,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_counter = required(on_counter, "on_counter")?;
        for (name, value) in nodes::node(id(node))?.counters().iter() {
            // SAFETY: the header's contract.
            unsafe { on_counter(context, c_string(name).as_ptr(), value) };
        }
        Ok(())
    })
}

/// Gives `on_notice` each unread sentence that a person should be told, such as that a subscriber
/// was left behind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_notices(
    node: *mut NodeHandle,
    on_notice: OnText,
    context: *mut c_void,
) -> Status {
    call(|| {
        let (on_notice, node) = (required(on_notice, "on_notice")?, nodes::node(id(node))?);
        while let Some(notice) = node.next_notice() {
            // SAFETY: the header's contract.
            unsafe { on_notice(context, c_string(notice).as_ptr()) };
        }
        Ok(())
    })
}

/// Gives `on_stats` each node that subscribes to this one's topics.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_subscriber_stats(
    node: *const NodeHandle,
    on_stats: OnStats,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_stats = required(on_stats, "on_stats")?;
        for stats in nodes::node(id(node))?.subscriber_stats() {
            let (address, reception) = (c_string(stats.address), c_string(stats.reception));
            let c_stats = SubscriberStats {
                id: stats.id.into(),
                address: address.as_ptr(),
                reception: reception.as_ptr(),
                lag_packets: stats.lag_packets,
                naks: stats.naks,
                naks_refused: stats.naks_refused,
                requested_packets: stats.requested_packets,
                repair_packets: stats.repair_packets,
                round_trip_ns: stats.round_trip.as_nanos() as u64,
                held_back_ns: stats.held_back.as_nanos() as u64,
                left_behind: stats.left_behind,
            };
            // SAFETY: the header's contract.
            unsafe { on_stats(context, &c_stats) };
        }
        Ok(())
    })
}

/// Asks the other nodes to announce themselves, listens for `listen_ns`, and gives `on_node` each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_survey(
    node: *mut NodeHandle,
    listen_ns: u64,
    on_node: OnNode,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_node = required(on_node, "on_node")?;
        for info in nodes::node(id(node))?.survey(duration(listen_ns))? {
            // SAFETY: the header's contract.
            with_node_info(&info, |other| unsafe { on_node(context, other) });
        }
        Ok(())
    })
}

fn with_node_info(info: &NodeInfo, visit: impl FnOnce(&OtherNode)) {
    let (address, name) = (c_string(info.address), c_string(&info.name));
    let topics = CStrings::new(info.topics.iter().map(|topic| &topic.name));
    let patterns = CStrings::new(&info.patterns);
    visit(&OtherNode {
        id: info.id.into(),
        address: address.as_ptr(),
        name: name.as_ptr(),
        pid: info.pid,
        domain: info.domain,
        topics: topics.pointers.as_ptr(),
        topic_count: topics.pointers.len(),
        patterns: patterns.pointers.as_ptr(),
        pattern_count: patterns.pointers.len(),
    });
}

/// Gives `on_clue` what the node can see of why nothing arrives for these patterns, the likeliest
/// cause first. Call it while still subscribed. It takes up to about half a second.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_node_explain_silence(
    node: *mut NodeHandle,
    patterns: *const *const c_char,
    pattern_count: usize,
    on_clue: OnText,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_clue = required(on_clue, "on_clue")?;
        // SAFETY: the header's contract.
        let patterns = unsafe { texts(patterns, pattern_count, "patterns")? };
        for clue in nodes::node(id(node))?.explain_silence(patterns)? {
            // SAFETY: the header's contract.
            unsafe { on_clue(context, c_string(clue).as_ptr()) };
        }
        Ok(())
    })
}
