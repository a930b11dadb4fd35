//! Every harness, on its seeds and on seeded mutations of them.

use std::collections::BTreeSet;
use std::panic;
use std::sync::Mutex;

use fanwire_fuzz::node;
use fanwire_proto::Rng;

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

#[test]
fn every_harness_has_a_target() {
    let manifest = include_str!("../../../fuzz/Cargo.toml");
    for harness in fanwire_fuzz::ALL {
        assert!(manifest.contains(&format!("targets/{}.rs", harness.name)), "{}", harness.name);
    }
}
