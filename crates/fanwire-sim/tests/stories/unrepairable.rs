//! Packets of which no copy ever arrives.

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, EndReason, Incident, Pace, Repair, Transport};
use fanwire_sim::{Reader, Weather, millis, seconds};

use crate::stage::{FULL, Stage, carries, carries_message, reported, using};

const UDP: [Transport; 2] = [Transport::Multicast, Transport::Unicast];

/// The slow stream keeps raising the member's credit, which must not pass for progress.
#[test]
fn a_packet_that_cannot_be_repaired_is_reported_after_max_stall_and_the_stream_goes_on() {
    let ways = [
        using(Transport::Multicast),
        using(Transport::Unicast),
        Config { pace: Pace::Source, ..Config::default() },
        Config { repair: Repair::Peers, ..Config::default() },
    ];
    for config in ways {
        let mut stage = Stage::new(config, &[Reader::PROMPT; 3]);
        let unlucky = stage.nodes[0];
        stage.sim.excuse(stage.publisher, unlucky);
        stage.sim.intercept(move |hop| hop.to != unlucky || !carries_message(hop, 2));
        stage.publish_steadily(100, millis(170));
        let stream = stage.stream(0);
        assert_eq!((stream.delivered, &stream.losses[..]), (99, &[2..=2][..]));
        assert!((seconds(10)..seconds(12)).contains(&stream.longest_delay), "{stream:?}");
        assert_eq!([1, 2].map(|other| stage.stream(other).delivered), [100; 2]);
        assert_eq!(stage.sent().subscribers_left_behind, 1);
        stage.sim.finish();
    }
}

#[test]
fn a_fragment_that_is_gone_for_good_costs_one_message_and_the_next_arrives_whole() {
    const LEN: usize = 6000;
    let hasty = Reader { max_delay: Some(millis(2)), ..Reader::PROMPT };
    let eager = Reader { arrival: true, ..Reader::PROMPT };
    for transport in UDP {
        for reader in [Reader::PROMPT, hasty, eager] {
            for byte in [0, LEN / 2, LEN - 1] {
                let mut stage = Stage::new(using(transport), &[reader]);
                stage.sim.excuse(stage.publisher, stage.nodes[0]);
                let is_doomed = move |frame: Frame<'_>| {
                    matches!(frame, Frame::Fragment(part) if part.seq == 2
                        && (part.offset..part.offset + part.bytes.len()).contains(&byte))
                };
                stage.sim.intercept(move |hop| !carries(hop, is_doomed));
                // Apart, so that no packet holds parts of two.
                for _ in 0..4 {
                    stage.publish(1, LEN);
                    stage.sim.run_for(millis(1));
                }
                stage.sim.run_for(seconds(12));
                let stream = stage.stream(0);
                let told = (stream.delivered, &stream.losses[..]);
                assert_eq!(told, (3, &[2..=2][..]), "{transport}, byte {byte}, {reader:?}");
                stage.sim.finish();
            }
        }
    }
}

/// Two subscribers, whose paths take IP packets of up to 1200 bytes.
fn behind_a_tunnel(config: Config) -> Stage {
    let mut stage = Stage::new(config, &[Reader::PROMPT; 2]);
    stage.nodes.iter().for_each(|&node| stage.sim.excuse(stage.publisher, node));
    stage.sim.intercept(|hop| hop.datagram.bytes.len() + 28 <= 1200);
    stage
}

#[test]
fn a_path_that_passes_only_small_packets_is_named_within_five_seconds_and_nothing_hangs() {
    let by_peers = Config { repair: Repair::Peers, ..Config::default() };
    // A region's leader reports for all of it.
    for (config, named) in UDP.map(|udp| (using(udp), 2)).into_iter().chain([(by_peers, 1)]) {
        let mut stage = behind_a_tunnel(config);
        stage.publish(1, 10);
        stage.sim.run_for(millis(1));
        stage.publish(1000, FULL);
        stage.sim.run_for(seconds(5));
        let (sim, publisher) = (&mut stage.sim, stage.publisher);
        assert_eq!(reported!(sim, publisher, Incident::LargePacketsLost { size: 1500, .. }), named);

        sim.run_for(seconds(7));
        assert_eq!(sim.published(stage.topic), 1001);
        sim.close(publisher);
        sim.run_until_stopped(publisher);
        sim.run_until_caught_up();
        let stream = stage.stream(0);
        assert_eq!(stream.delivered + stream.lost(), 1001);
        assert_eq!(stream.ended, Some(EndReason::Closed));
    }
}

#[test]
fn neither_heavy_loss_nor_a_one_way_partition_is_taken_for_a_small_mtu() {
    let mut stage = Stage::with_subscribers(4);
    stage.sim.set_weather(Weather::losing(0.5));
    stage.publish_steadily(2000, millis(1));
    stage.sim.partition_one_way(stage.publisher, stage.nodes[0], seconds(4));
    stage.publish_steadily(2000, millis(2));
    stage.sim.set_weather(Weather::losing(0.0));
    stage.sim.run_until_caught_up();
    assert_eq!(reported!(stage.sim, stage.publisher, Incident::LargePacketsLost { .. }), 0);
}
