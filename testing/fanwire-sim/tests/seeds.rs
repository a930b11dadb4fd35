//! Random scenarios. `scripts/simulate` runs the first test with many more seeds.

use fanwire_sim::{LossReport, RandomScenario, run_seeds};

const USUAL_SEEDS: u64 = 300;

/// The usual number of seeds must have come across each of these.
const EXERCISED: &[&str] = &[
    "aggregates_received",
    "budgets: breaches reported",
    "claims: abandoned",
    "datagrams_stale",
    "delivered_multicast",
    "delivered_shm",
    "delivered_tcp",
    "delivered_unicast",
    "faults: crashes",
    "faults: leaders crashed",
    "faults: links broken",
    "faults: new addresses",
    "faults: new addresses or ports under a key",
    "faults: new ports",
    "faults: one-way partitions",
    "faults: pauses",
    "faults: restarts at the same address",
    "feeds: messages",
    "feeds: put off",
    "history: messages owed",
    "history: streams that lost some",
    "intruder: altered",
    "intruder: in the clear",
    "intruder: replayed",
    "keys: another one reported",
    "left behind: not polling",
    "left behind: overrun",
    "left behind: silent",
    "left behind: stalled",
    "links: full or gone when sending",
    "links: refused",
    "messages: empty",
    "messages: longer than a datagram",
    "maps: imports",
    "maps: pairs compared",
    "maps: times stale",
    "multicast: reported back",
    "multicast: reported lost",
    "multicast_repair_packets_sent",
    "naks_refused",
    "network: duplicated",
    "network: held back",
    "network: lost as too large",
    "network: lost at a full queue",
    "network: lost in bursts",
    "network: lost on a cut path",
    "network: sent in segments",
    "nonces: met again, same bytes",
    "objects: pairs compared",
    "objects: snapshots restored",
    "packets_given_up",
    "paths: packets shrunk",
    "paths: reported back",
    "paths: reported down",
    "peer_repair_packets_sent",
    "peers_moved",
    "publishers: heard but unreachable",
    "queues: found full",
    "reconnections",
    "ring_members_skipped",
    "requests: found nobody",
    "requests: replies",
    "requests: timed out",
    "rings: not mapped",
    "rings: not opened",
    "rings: overruns",
    "rings: readers woken",
    "seeds: calm",
    "seeds: with a seed node",
    "sockets: arrived outside a join",
    "sockets: full when sending",
    "sockets: overflowed",
    "streams: ended as aborted",
    "streams: loss events",
    "streams: messages ahead of their turn",
    "streams: went on after a time-out",
    "subscribers: unconfirmed at a close",
    "transports: none in common",
    "turns: cut short at rest",
];

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} is {text:?}; set it to a whole number")))
}

#[test]
fn random_scenarios_keep_the_promise() {
    let first = variable("SIM_FIRST").unwrap_or(0);
    let count = variable("SIM_SEEDS").unwrap_or(USUAL_SEEDS);
    let regional = variable("SIM_REGIONS").is_some_and(|flag| flag > 0);
    let scenario = if regional { RandomScenario::regional } else { RandomScenario::new };
    let outcome = run_seeds(first..first.saturating_add(count), scenario);
    println!("\n{}\n{}", outcome.totals, LossReport(&outcome.totals));
    let failed: Vec<_> = outcome.failures.iter().map(|failure| failure.seed).collect();
    assert!(failed.is_empty(), "{} of {count} seeds failed: {failed:?}", failed.len());
    for name in EXERCISED {
        let is_expected = count >= USUAL_SEEDS && !regional;
        assert!(!is_expected || outcome.totals.get(name) > 0, "no seed had {name}");
    }
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    for seed in 0..10 {
        assert_eq!(RandomScenario::new(seed).run(), RandomScenario::new(seed).run());
    }
    assert_ne!(RandomScenario::new(0).run(), RandomScenario::new(1).run());
}

/// Each once broke a rule, or a checker that was too strict. They hold their case only until the
/// scenarios change.
const HARD_SEEDS: &[(u64, &str)] = &[
    (705, "a narrow path is measured for most of a short max-stall"),
    (5603, "requests beyond a narrow path's first gap are not taken, and look new each time"),
    (6059, "no peer has a packet whose repairs are lost a dozen times"),
    (8870, "packets of 64 KiB fill a small memory, and patterns must still be taken"),
    (11_226, "a late copy from a slower network overflows a socket"),
    (12_122, "a ring follows the word that its session is over"),
    (17_534, "a node calls a dead one until a trial takes the place of the beacon"),
    (26_396, "a private lane lacks the memory to keep its repairs"),
    (41_866, "a publisher goes between offering a history and listing its topic"),
    (57_694, "a member goes through many pulls that need no answer"),
    (62_104, "a lane with no memory fetches hundreds of packets one by one"),
    (75_764, "a lossy region moves six packets a lap"),
    (80_210, "one link is hundreds of packets ahead of the others"),
];

#[test]
fn seeds_that_were_hard_keep_the_promise() {
    for &(seed, case) in HARD_SEEDS {
        assert_eq!(RandomScenario::new(seed).run().err(), None, "{case}");
    }
}
