//! Minimum batches, and the delay that bounds them.

use fanwire_proto::{Config, Node};
use fanwire_sim::{Reader, micros, millis};

use crate::stage::Stage;

fn batching(min_batch: usize) -> Stage {
    let config = Config { min_batch, max_batch_delay: millis(2), ..Config::default() };
    Stage::new(config, &[Reader::PROMPT])
}

/// The packets that 1000 messages of 100 bytes take, 50 µs apart.
fn trickle(stage: &mut Stage) -> u64 {
    for _ in 0..1000 {
        stage.publish(1, 100);
        stage.sim.run_for(micros(50));
    }
    stage.sim.run_until_caught_up();
    let (packets, delay) = (stage.sent().data_packets_sent, stage.stream(0).longest_delay);
    println!("{packets} packets, and a delay of at most {delay:?}");
    packets
}

#[test]
fn without_a_minimum_each_message_leaves_at_once() {
    let mut stage = batching(0);
    assert_eq!(trickle(&mut stage), 1000);
    assert!(stage.stream(0).longest_delay < micros(100));
}

#[test]
fn a_batch_leaves_as_soon_as_it_is_large_enough() {
    let mut stage = batching(1000);
    assert_eq!(trickle(&mut stage), 100);
    assert!(stage.stream(0).longest_delay < micros(550));
}

#[test]
fn a_batch_that_stays_small_leaves_after_its_delay() {
    let mut stage = batching(100_000);
    assert!(trickle(&mut stage) < 90);
    assert!((millis(2)..micros(2100)).contains(&stage.stream(0).longest_delay));
}

#[test]
fn an_explicit_flush_and_a_close_do_not_wait_for_a_batch() {
    let mut stage = batching(1000);
    stage.publish(1, 10);
    stage.sim.call(stage.publisher, Node::flush_now);
    stage.sim.run_for(millis(1));
    stage.publish(1, 10);
    stage.sim.close(stage.publisher);
    stage.sim.run_until_caught_up();
    assert!(stage.stream(0).delivered == 2 && stage.stream(0).longest_delay < micros(100));
}
