//! Packets that a node must not send or accept.

use fanwire_proto::wire::{Envelope, Packet};
use fanwire_proto::{Config, Keys, Repair, Transport};
use fanwire_sim::{Consumer, Datagram, Defect, NodeKey, Sim, millis, seconds};

use crate::fixture::{FULL, Fixture, MEGABIT, data, multicast_data, using};

fn keys() -> Keys {
    Keys::new(&[1; Keys::LEN], None)
}

fn keyed() -> Fixture {
    Fixture::new(Config { keys: Some(keys()), ..Config::default() }, &[Consumer::PROMPT])
}

/// The publisher follows each data packet with what `copy` makes of it.
fn send_again(fixture: &mut Fixture, copy: fn(&Datagram) -> Vec<u8>) {
    fixture.sim.faults().sabotage(fixture.publisher).tamper_with_sends(move |sent| {
        let originals = sent.iter().filter(|datagram| data(datagram).is_some());
        let copies = originals.map(|it| Datagram { bytes: copy(it).into(), ..it.clone() });
        sent.extend(copies.collect::<Vec<_>>());
    });
    fixture.publish_steadily(1, millis(1));
}

/// The publisher sends at `megabits`, and the checkers expect 100.
fn exceed_data_limit(transport: Transport, megabits: u64) {
    let config = Config { data_limit: Some(megabits * MEGABIT), ..using(transport) };
    let mut fixture = Fixture::over(config, &[Consumer::PROMPT]);
    fixture
        .sim
        .faults()
        .sabotage(fixture.publisher)
        .expect_config(|it| it.data_limit = Some(100 * MEGABIT));
    fixture.publish(5000, FULL);
    fixture.sim.finish();
}

/// The first subscriber loses much, and the nodes that `repairers` picks repair too fast.
fn exceed_repair_limit(repair: Repair, repairers: fn(&Fixture) -> Vec<NodeKey>) {
    let mut fixture = Fixture::new(Config { repair, ..Config::default() }, &[Consumer::PROMPT; 3]);
    for node in repairers(&fixture) {
        fixture.sim.faults().sabotage(node).expect_config(|it| it.repair_limit = MEGABIT);
    }
    fixture.set_loss(0, 0.3);
    fixture.publish(1000, FULL);
    fixture.sim.run_until_caught_up();
}

fn attack_with(defect: Defect) {
    let mut fixture = keyed();
    fixture.sim.faults().sabotage(fixture.nodes[0]).act_out(defect);
    fixture.sim.faults().start_attacker(1.0);
    fixture.publish_steadily(100, millis(1));
}

#[test]
#[should_panic(expected = "and may send 1000")]
fn a_datagram_over_the_size_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().sabotage(fixture.publisher).expect_config(|it| it.datagram = 1000);
    fixture.publish_steadily(1, millis(1));
}

#[test]
#[should_panic(expected = "sent what would be rejected")]
fn a_malformed_packet_is_caught() {
    send_again(&mut Fixture::with_subscribers(1), |datagram| datagram.bytes[..100].into());
}

#[test]
#[should_panic(expected = "misstates whether")]
fn a_subscription_that_passes_for_passive_is_caught() {
    let mut fixture = Fixture::with_subscribers(0);
    let node = fixture.sim.start(Config::default());
    fixture.sim.faults().sabotage(node).tamper_with_sends(|sent| {
        for datagram in
            sent.iter_mut().filter(|it| matches!(it.packet(), Some(Packet::Subscribe(_))))
        {
            // The one pattern ends with its flags, its length and "t".
            let mut bytes = datagram.bytes.to_vec();
            let Some(length) = bytes.windows(2).rposition(|pair| pair == b"\x01t") else {
                continue;
            };
            bytes[length - 1] ^= 1;
            datagram.bytes = bytes.into();
        }
    });
    fixture.sim.subscribe(node, &["t"]);
    fixture.sim.run_for(seconds(1));
}

#[test]
#[should_panic(expected = "again, and not as a repair")]
fn a_packet_that_is_sent_twice_is_caught() {
    send_again(&mut Fixture::with_subscribers(1), |datagram| datagram.bytes.to_vec());
}

#[test]
#[should_panic(expected = "again, and not as a repair")]
fn a_crashed_node_excuses_no_second_copy_once_it_has_timed_out() {
    let mut fixture = Fixture::new(using(Transport::Unicast), &[Consumer::PROMPT]);
    fixture.sim.faults().crash(fixture.nodes[0]);
    let successor = fixture.sim.faults().restart(fixture.nodes[0]);
    fixture.sim.subscribe(successor, &["t"]);
    fixture.sim.run_for(seconds(11));
    send_again(&mut fixture, |datagram| datagram.bytes.to_vec());
}

#[test]
#[should_panic(expected = "ahead of its Data limit")]
fn data_a_little_over_its_limit_is_caught() {
    exceed_data_limit(Transport::Multicast, 101);
}

#[test]
#[should_panic(expected = "ahead of its Ring limit")]
fn records_a_little_over_their_limit_are_caught() {
    exceed_data_limit(Transport::Shm, 105);
}

#[test]
#[should_panic(expected = "ahead of its Repair limit")]
fn repairs_over_their_limit_are_caught() {
    exceed_repair_limit(Repair::Sender, |fixture| vec![fixture.publisher]);
}

#[test]
#[should_panic(expected = "ahead of its PeerRepair limit")]
fn repairs_for_peers_over_their_limit_are_caught() {
    exceed_repair_limit(Repair::Peers, |fixture| fixture.nodes.clone());
}

#[test]
#[should_panic(expected = "ahead of its History limit")]
fn history_over_its_limit_is_caught() {
    let config = Config { retain: 1000, history_limit: 11 * MEGABIT, ..Config::default() };
    let mut fixture = Fixture::new(config, &[]);
    fixture
        .sim
        .faults()
        .sabotage(fixture.publisher)
        .expect_config(|it| it.history_limit = 10 * MEGABIT);
    fixture.publish(1000, FULL);
    let node = fixture.sim.start(Config::default());
    fixture.sim.subscribe_as(node, &["t"], Consumer { history: 1000, ..Consumer::PROMPT });
    fixture.sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "too many repairs")]
fn repairs_that_nothing_called_for_are_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.publish_steadily(1, millis(1));
    let packet = fixture.sim.recorded().iter().find(|sent| data(sent).is_some()).unwrap().clone();
    for _ in 0..300 {
        fixture.sim.faults().replay(&packet);
        fixture.sim.run_for(millis(1));
    }
}

#[test]
#[should_panic(expected = "too many copies")]
fn a_control_lane_that_repeats_itself_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().sabotage(fixture.publisher).tamper_with_sends(|sent| {
        let unicast = sent.iter().find(|it| data(it).is_some() && multicast_data(it).is_none());
        sent.extend(vec![unicast.cloned(); 300].into_iter().flatten());
    });
    fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.run_for(millis(10));
}

#[test]
#[should_panic(expected = "too much control traffic")]
fn a_storm_of_control_packets_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().sabotage(fixture.nodes[0]).tamper_with_sends(|sent| {
        *sent = sent.iter().flat_map(|datagram| vec![datagram.clone(); 1000]).collect();
    });
    fixture.publish_steadily(1, millis(20));
}

#[test]
#[should_panic(expected = "data overflowed a socket")]
fn credit_for_more_than_a_socket_holds_is_caught() {
    let mut sim = Sim::new(1);
    sim.faults().forbid_overflow();
    let mut fixture = Fixture::on(sim, Config::default(), &[Consumer::PROMPT]);
    fixture.sim.faults().sabotage(fixture.nodes[0]).shrink_sockets(10_000);
    fixture.publish(1000, FULL);
    fixture.sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "used a nonce for a second packet")]
fn encrypting_other_bytes_under_a_used_nonce_is_caught() {
    send_again(&mut keyed(), |datagram| {
        let padded = [datagram.plain(), &[0]].concat();
        keys().encrypt_packet(&Envelope::decode(&datagram.bytes).unwrap(), &padded).unwrap()
    });
}

#[test]
#[should_panic(expected = "sent a packet in the clear")]
fn a_plain_packet_from_a_node_with_a_key_is_caught() {
    send_again(&mut keyed(), |datagram| datagram.plain().into());
}

#[test]
#[should_panic(expected = "did not just reject a forgery")]
fn accepting_a_forgery_is_caught() {
    attack_with(Defect::AcceptsForgeries);
}

#[test]
#[should_panic(expected = "took a replay")]
fn accepting_a_replay_is_caught() {
    attack_with(Defect::ForgetsDatagrams);
}
