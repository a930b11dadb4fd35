//! Every harness, on its seeds and on seeded mutations of them.

use std::collections::BTreeSet;
use std::panic;
use std::sync::Mutex;

use fanwire_fuzz::node;
use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{Pace, Rng, Version};

/// The `node` harness measures the memory of the whole process, so no other test may run beside it.
static EXCLUSIVE: Mutex<()> = Mutex::new(());

const INSERTIONS: [&[u8]; 8] = [
    &[0; 4],
    &[0xFF; 8],
    b"\n",
    b" ",
    b"\"",
    b"18446744073709551615",
    b"-1",
    "\u{feff}".as_bytes(),
];

fn mutate(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let mut below = |end: usize| rng.next_u64() as usize % end;
    let mut bytes = seeds[below(seeds.len())].clone();
    for _ in 0..=below(3) {
        let start = below(bytes.len() + 1);
        let end = bytes.len().min(start + [0, 1, 1, 2, 8][below(5)]);
        let other = &seeds[below(seeds.len())];
        let new = match below(4) {
            0 => INSERTIONS[below(INSERTIONS.len())].to_vec(),
            1 => other.iter().skip(below(other.len())).take(below(40)).copied().collect(),
            _ => (start..end).map(|_| below(256) as u8).collect(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

#[test]
fn no_seed_or_mutation_breaks_a_harness() {
    let _exclusive = EXCLUSIVE.lock();
    for harness in fanwire_fuzz::ALL {
        let (name, seeds, rng) = (harness.name, (harness.seeds)(), &mut Rng::new(1));
        let count = if name == "node" { 100 } else { 500 };
        let mutations: Vec<_> = (0..count).map(|_| mutate(&seeds, rng)).collect();
        let passes_first_checks = |input: &&Vec<u8>| {
            panic::catch_unwind(|| (harness.run)(input))
                .unwrap_or_else(|_| panic!("{name} fails on b\"{}\"", input.escape_ascii()))
        };
        let [seeded, mutated] =
            [&seeds, &mutations].map(|all| all.iter().filter(passes_first_checks).count());
        println!("{name}: {seeded} of {} seeds and {mutated} of {count} mutations", seeds.len());
        assert!(seeded * 4 >= seeds.len() && mutated * 25 >= count, "{name} stays shallow");
    }
}

#[test]
fn the_seeds_of_the_node_harness_use_every_transport_and_repair_tokens_and_history() {
    let _exclusive = EXCLUSIVE.lock();
    let mut unused = BTreeSet::from([
        "delivered_multicast",
        "delivered_unicast",
        "delivered_tcp",
        "delivered_shm",
        "repair_packets_sent",
        "tokens_sent",
        "history_packets_sent",
        "subscribers_set_aside",
    ]);
    for seed in node::seeds().iter().take(32) {
        for host in &node::play(seed).hosts {
            for (name, _) in host.node.stats().all_counters().iter().filter(|(_, count)| *count > 0)
            {
                unused.remove(name);
            }
        }
    }
    assert!(unused.is_empty(), "{unused:?} stayed at 0");
}

/// What a packet has that only some scripts bring about.
fn rare_parts(bytes: &[u8]) -> Vec<&'static str> {
    let of_frame = |frame| match frame {
        Frame::Begin(begin) if begin.partial => Some("partial barrier"),
        Frame::Begin(begin) if begin.snapshot => Some("sequence snapshot"),
        Frame::Assign { from, to, .. } if from.0 > 0 && to.0 > 0 => Some("move between lanes"),
        Frame::Join { pace: Pace::Source, shared: true, .. } => Some("join with flags"),
        Frame::MaxStall { .. } => Some("max stall"),
        Frame::UnknownMessages(_) => Some("later messages"),
        _ => None,
    };
    match Packet::decode(bytes).map(|(_, packet)| packet) {
        Ok(Packet::Data(data)) => data.frames.filter_map(of_frame).collect(),
        Ok(Packet::Hold(_)) => vec!["hold"],
        Ok(Packet::Heartbeat(beat)) if beat.shared => vec!["shared lane"],
        Ok(Packet::Status(status)) if status.backlogged => vec!["backlog"],
        Ok(Packet::Subscribe(subscribe)) if subscribe.base > Version(0) => {
            let changes = subscribe.patterns.iter();
            changes.map(|change| if change.removed { "removal" } else { "addition" }).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn the_seeds_of_the_node_harness_give_the_mutator_the_rare_packets_and_frames() {
    let _exclusive = EXCLUSIVE.lock();
    let mut unseen = BTreeSet::from([
        "partial barrier",
        "sequence snapshot",
        "move between lanes",
        "join with flags",
        "max stall",
        "later messages",
        "hold",
        "shared lane",
        "backlog",
        "removal",
        "addition",
    ]);
    for seed in node::seeds() {
        for part in node::play(&seed).samples().iter().flat_map(|bytes| rare_parts(bytes)) {
            unseen.remove(part);
        }
        if unseen.is_empty() {
            return;
        }
    }
    panic!("no seed has {unseen:?}");
}

#[test]
fn every_harness_has_a_target() {
    let manifest = include_str!("../../../fuzz/Cargo.toml");
    for harness in fanwire_fuzz::ALL {
        assert!(manifest.contains(&format!("targets/{}.rs", harness.name)), "{}", harness.name);
    }
}
