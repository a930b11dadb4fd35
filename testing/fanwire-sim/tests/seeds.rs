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
    "faults: new addresses of the seed node",
    "faults: new addresses or ports under a key",
    "faults: new ports",
    "faults: one-way partitions",
    "faults: pauses",
    "faults: restarts at the same address",
    "feeds: messages",
    "feeds: deferred",
    "history: messages owed",
    "history: streams that lost some",
    "attacker: altered",
    "attacker: in the clear",
    "attacker: replayed",
    "isolation: ms of waiting judged",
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
    "network: lost on a failed LAN",
    "network: sent in segments",
    "nonces: met again, same bytes",
    "objects: pairs compared",
    "objects: snapshots restored",
    "order: changes of topic judged",
    "packets_given_up",
    "paths: packets shrunk",
    "paths: reported back",
    "paths: reported down",
    "patterns: added",
    "patterns: removed",
    "peer_repair_packets_sent",
    "peers_moved",
    "publishers: heard but unreachable",
    "queues: found full",
    "reconnections",
    "ring_members_skipped",
    "requests: found nobody",
    "requests: replies",
    "requests: timed out",
    "rings: frames read in place",
    "rings: not mapped",
    "rings: not opened",
    "rings: overruns",
    "rings: readers woken",
    "seeds: calm",
    "seeds: clean",
    "seeds: with a seed node",
    "sockets: arrived outside a join",
    "sockets: full when sending",
    "sockets: overflowed",
    "streams: ended as aborted",
    "streams: loss events",
    "streams: messages out of order",
    "streams: went on after a time-out",
    "subscribers: unconfirmed at a close",
    "subscribers_set_aside",
    "topics: with a policy of their own",
    "transports: none in common",
    "duty cycles: skipped as idle",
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
