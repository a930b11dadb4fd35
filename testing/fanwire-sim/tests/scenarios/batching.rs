//! Minimum batches, and the delay that bounds them.

use fanwire_proto::Config;
use fanwire_sim::{Consumer, micros, millis};

use crate::fixture::Fixture;

fn batching(min_batch: usize) -> Fixture {
    let config = Config { min_batch, max_batch_delay: millis(2), ..Config::default() };
    Fixture::new(config, &[Consumer::PROMPT])
}

/// The packets that 1000 messages of 100 bytes take, 50 µs apart.
fn trickle(fixture: &mut Fixture) -> u64 {
    for _ in 0..1000 {
        fixture.publish(1, 100);
        fixture.sim.run_for(micros(50));
    }
    fixture.sim.run_until_caught_up();
    let (packets, delay) = (fixture.sent().data_packets_sent, fixture.stream(0).longest_delay);
    println!("{packets} packets, and a delay of at most {delay:?}");
    packets
}

#[test]
fn without_a_minimum_each_message_leaves_at_once() {
    let mut fixture = batching(0);
    assert_eq!(trickle(&mut fixture), 1000);
    assert!(fixture.stream(0).longest_delay < micros(100));
}

#[test]
fn a_batch_leaves_as_soon_as_it_is_large_enough() {
    let mut fixture = batching(1000);
    assert_eq!(trickle(&mut fixture), 100);
    assert!(fixture.stream(0).longest_delay < micros(550));
}

#[test]
fn a_batch_that_stays_small_leaves_after_its_delay() {
    let mut fixture = batching(100_000);
    assert!(trickle(&mut fixture) < 90);
    assert!((millis(2)..micros(2100)).contains(&fixture.stream(0).longest_delay));
}

#[test]
fn an_explicit_flush_and_a_close_do_not_wait_for_a_batch() {
    let mut fixture = batching(1000);
    fixture.publish(1, 10);
    fixture.sim.call(fixture.publisher, |node| node.publish_path().flush_now());
    fixture.sim.run_for(millis(1));
    fixture.publish(1, 10);
    fixture.sim.close(fixture.publisher);
    fixture.sim.run_until_caught_up();
    assert!(fixture.stream(0).delivered == 2 && fixture.stream(0).longest_delay < micros(100));
}
