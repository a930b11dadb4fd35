//! Publishers whose counters are about to outgrow 16, 31 and 32 bits.

use fanwire_proto::limits::MAX_LANE_IDS;
use fanwire_proto::{Config, InitialSequence, Notice, Pace, Repair, Transport};
use fanwire_sim::{Consumer, NetworkConditions, RandomScenario, Sim, micros, seconds};

use crate::fixture::{FULL, Fixture, data, placed, using};

const EDGES: [u64; 3] = [1 << 16, 1 << 31, 1 << 32];

/// Lane ids stop short of the last edge.
fn just_under(edge: u64, by: u64) -> InitialSequence {
    let lanes = u32::try_from(edge).map_or(0, |edge| edge - 2);
    InitialSequence { packets: edge - by, messages: edge - by, lanes }
}

fn fixture(initial_sequence: InitialSequence, config: &Config, subscribers: usize) -> Fixture {
    let mut sim = Sim::new(1);
    sim.initial_sequence = initial_sequence;
    Fixture::with_specs(sim, |index| placed(config, index), &vec![Consumer::PROMPT; subscribers])
}

fn on_every_transport() -> [Config; 4] {
    [Transport::Multicast, Transport::Unicast, Transport::Tcp, Transport::Shm].map(using)
}

#[test]
fn loss_is_repaired_as_counters_pass_16_31_and_32_bits() {
    let by_peers = Config { repair: Repair::Peers, ..using(Transport::Multicast) };
    for config in on_every_transport().into_iter().chain([by_peers]) {
        for edge in EDGES {
            let mut fixture = fixture(just_under(edge, 50), &config, 3);
            let conditions = NetworkConditions {
                reordering: 0.1,
                duplication: 0.1,
                ..NetworkConditions::with_loss(0.2)
            };
            fixture.sim.faults().set_conditions(conditions);
            fixture.sim.publish(fixture.topic, [10, 10, FULL, 20_000].repeat(100));
            fixture.sim.run_until_caught_up();
            for stream in (0..3).map(|subscriber| fixture.stream(subscriber)) {
                assert_eq!((stream.start, stream.delivered), (edge - 49, 400));
            }
            if config.transport != Some(Transport::Shm) {
                let mut packets = fixture.sim.recorded().iter().filter_map(data);
                assert!(packets.any(|packet| packet.number == edge));
            }
            fixture.sim.finish();
        }
    }
}

#[test]
fn a_loss_that_spans_16_31_or_32_bits_is_reported_exactly() {
    for config in on_every_transport() {
        for edge in EDGES {
            let config = Config { pace: Pace::Source, memory: 4 << 20, ..config.clone() };
            let mut fixture = fixture(just_under(edge, 800), &config, 1);
            fixture.sim.faults().pause(fixture.nodes[0], seconds(1));
            fixture.publish_steadily(3000, micros(100));
            fixture.sim.run_until_caught_up();
            let stream = fixture.stream(0);
            assert!(stream.losses.iter().any(|loss| loss.contains(&edge)), "{stream:?}");
            assert_eq!(stream.delivered + stream.lost(), 3000);
            fixture.sim.finish();
        }
    }
}

/// Random scenarios add keys, regions, history and every fault. Their topics are younger than some
/// subscriptions, so sequence numbers must count from 1.
#[test]
fn random_scenarios_keep_the_promise_as_counters_pass_16_31_and_32_bits() {
    for seed in 0..60 {
        let mut scenario = RandomScenario::new(seed);
        let initial_sequence = just_under(EDGES[seed as usize % 3], 1 + seed % 4);
        scenario.sim.initial_sequence = InitialSequence { messages: 0, ..initial_sequence };
        assert_eq!(scenario.run().err(), None, "with {initial_sequence:?}");
    }
}

#[test]
fn a_publisher_that_runs_out_of_lane_ids_says_so_and_keeps_its_streams() {
    let initial_sequence =
        InitialSequence { lanes: MAX_LANE_IDS - 2, ..InitialSequence::default() };
    let mut fixture = fixture(initial_sequence, &using(Transport::Multicast), 1);
    let latecomer = fixture.sim.start(Config::default());
    let turned_away = fixture.sim.subscribe(latecomer, &["t"]);
    fixture.publish(10, FULL);
    fixture.sim.run_for(seconds(1));
    assert_eq!(fixture.sim.notices(fixture.publisher), [Notice::LanesUsedUp]);
    assert_eq!(
        (fixture.stream(0).delivered, fixture.sim.stream(turned_away, fixture.topic)),
        (10, None)
    );
    fixture.sim.subscription(fixture.subscriptions[0]).unsubscribe();
    fixture.sim.wait_for_subscribers(fixture.topic, 0);
}
