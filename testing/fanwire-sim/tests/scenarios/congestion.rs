//! Publishing flat out through a narrow link, and through a lossy one.

use std::time::Duration;

use fanwire_proto::{Config, Pace};
use fanwire_sim::{Bottleneck, Consumer, NetworkConditions, Sim, micros, millis, seconds};

use crate::fixture::{FULL, Fixture, MEGABIT};

/// Over `length`, from a standing start: the percentage of the link that delivered messages
/// fill, and that of the publisher's packets which are repairs.
fn flat_out(pace: Pace, link: NetworkConditions, length: Duration) -> (f64, f64) {
    let mut sim = Sim::new(1);
    sim.faults().set_conditions(link.without_faults());
    let config = Config { pace, socket_buffer: 8 << 20, ..Config::default() };
    let mut fixture = Fixture::on(sim, config, &[Consumer::PROMPT]);
    fixture.sim.faults().set_conditions_to(fixture.nodes[0], link);
    let rate = link.bottleneck.expect("the link has no rate").bits_per_second;
    let capacity = rate as f64 / 8.0 * length.as_secs_f64() / FULL as f64;
    fixture.publish(2 * capacity as usize, FULL);
    fixture.sim.run_for(length);
    let (new, repairs) = (fixture.sent().data_packets_sent, fixture.sent().repair_packets_sent);
    assert_eq!(fixture.stream(0).lost(), 0);
    let share = 100.0 * fixture.stream(0).delivered as f64 / capacity;
    (share, 100.0 * repairs as f64 / (new + repairs) as f64)
}

fn link(megabits: u64, queue: usize, round_trip: Duration) -> NetworkConditions {
    let bottleneck = Some(Bottleneck { bits_per_second: megabits * MEGABIT, queue });
    NetworkConditions { delay: round_trip / 2, bottleneck, ..NetworkConditions::default() }
}

fn fills_a_bottleneck(round_trip: Duration, queues: &[usize]) {
    let mut passed = true;
    for pace in [Pace::Slowest, Pace::Fastest] {
        for &queue in queues {
            let (share, repairs) = flat_out(pace, link(100, queue, round_trip), seconds(2));
            println!("{pace:?}, {round_trip:?}, queue {queue}: {share:.1}%, {repairs:.1}% repairs");
            passed &= share >= 80.0 && repairs < 10.0;
        }
    }
    assert!(passed);
}

#[test]
fn a_near_bottleneck_is_filled_with_few_repairs() {
    fills_a_bottleneck(micros(100), &[20, 100, 1000]);
}

#[test]
fn a_far_bottleneck_is_filled_with_few_repairs() {
    fills_a_bottleneck(millis(10), &[100, 1000]);
}

/// The window's bursts overflow a queue that is a quarter of what the path holds.
#[test]
fn a_far_bottleneck_with_a_short_queue_is_half_filled_and_does_not_collapse() {
    let (share, repairs) = flat_out(Pace::Slowest, link(100, 20, millis(10)), seconds(2));
    println!("{share:.1}%, {repairs:.1}% repairs");
    assert!(share >= 50.0 && repairs < 20.0);
}

#[test]
fn random_loss_on_a_fast_link_leaves_most_of_the_rate() {
    let lossy = NetworkConditions { loss: 0.05, ..link(1000, 1000, micros(100)) };
    let (share, repairs) = flat_out(Pace::Slowest, lossy, millis(500));
    println!("{share:.1}%, {repairs:.1}% repairs");
    assert!(share >= 80.0 && repairs < 10.0);
}
