//! Real links and routes with a smaller MTU than their nodes have.

use crate::lab::Lab;
use crate::support::feed;

lab_tests! {
    packets_shrink_to_a_route_with_a_smaller_mtu: 3 hosts, route_is_narrow;
    packets_shrink_to_a_router_that_needs_fragmentation: 3 hosts, router_objects;
    packets_shrink_to_a_black_hole_before_one_subscriber: 3 hosts, black_hole_is_crossed;
    packets_shrink_to_a_subscribers_own_interface: 3 hosts, subscriber_is_narrow;
    packets_shrink_when_the_interface_is_lowered_in_mid_stream: 2 hosts, interface_is_lowered;
    a_key_works_on_an_interface_of_576_bytes: 3 hosts, key_fits_the_least_mtu;
    ls_and_top_cross_a_black_hole_in_either_direction: 2 hosts, listings_cross;
    mold_packets_fit_their_route_and_repairs_cross_a_narrower_one: 2 hosts, mold_fits;
}

fn on(lab: &Lab, host: u8, command: &str) {
    lab.launch_on(host, command).run().exits(0);
}

fn drop_above(lab: &Lab, host: u8, mtu: u16) {
    let rule = format!("type filter hook prerouting priority -400; ip length > {mtu} drop;");
    lab.nft(host, &format!("table ip tunnel {{ chain in {{ {rule} }}; }}"));
}

/// Copies a file from host 1 to hosts 2 and 3, and returns what the publisher said.
fn copy(lab: &Lab, flags: &str) -> crate::support::Finished {
    let input = feed::prefixed(2, [1000, 10, 5000].repeat(1000));
    lab.sandbox.write("input", &input);
    let flags = format!("--framing len16 {flags}");
    let subscribers = [2, 3].map(|host| lab.sub(host, &format!("t --until-end {flags}")));
    let publisher = lab.publish(&format!("t --file input --wait-for 2 --stats stats {flags}"));
    let publisher = publisher.finish().exits(0).does_not_say("could not send");
    for subscriber in subscribers {
        subscriber.finish().exits(0).wrote(&input);
    }
    publisher
}

fn copy_every_way(lab: &Lab, notice: &str) {
    lab.sandbox.make_keys(&["key"]);
    for transport in ["multicast", "unicast"] {
        for key in ["", "--key-file key"] {
            copy(lab, &format!("--transport {transport} {key}")).says(notice);
        }
    }
}

fn route_is_narrow(lab: &Lab) {
    on(lab, 1, "ip route replace 10.77.0.3/32 dev eth0 mtu 1400");
    on(lab, 1, "ip route replace 224.0.0.0/4 dev eth0 mtu 1400");
    copy_every_way(lab, "has an MTU of 1400");
    // Only segmentation offload makes a packet this long on a virtual link.
    on(lab, 1, "ethtool -K eth0 tx-udp-segmentation on gso on");
    let bundles = lab.watch(3, "bundles", "ip length > 1500");
    copy(lab, "--transport unicast");
    assert!(bundles() > 0);
}

fn router_objects(lab: &Lab) {
    on(lab, 2, "sysctl -q net.ipv4.ip_forward=1");
    on(lab, 2, "sysctl -q net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.eth0.send_redirects=0");
    on(lab, 2, "ip route replace 10.77.0.3/32 dev eth0 mtu lock 1200");
    on(lab, 1, "ip route replace 10.77.0.3/32 via 10.77.0.2 dev eth0");
    let objections = lab.watch(1, "objections", "icmp type destination-unreachable icmp code 4");
    copy(lab, "--transport unicast").says("has an MTU of 1200");
    assert!(objections() > 0);
}

fn black_hole_is_crossed(lab: &Lab) {
    drop_above(lab, 3, 576);
    copy_every_way(lab, "has an MTU of 576");
}

fn subscriber_is_narrow(lab: &Lab) {
    on(lab, 3, "ip link set eth0 mtu 1000");
    // A virtual link passes four bytes more than its MTU.
    copy_every_way(lab, "has an MTU of 1004");
}

fn interface_is_lowered(lab: &Lab) {
    let lines = |last: usize| (1..=last).map(|n| format!("{n:0>2000}\n")).collect::<String>();
    let (first, all) = (lines(100), lines(1000));
    let subscriber = lab.sub(2, "t --until-end");
    let mut publisher = lab.publish("t --wait-for 1");
    publisher.feed(first.as_str());
    subscriber.stdout.wait_for("0100\n");
    on(lab, 1, "ip link set eth0 mtu 800");
    publisher.feed(&all[first.len()..]);
    publisher.stderr.wait_for("has an MTU of 800");
    publisher.close_input().finish().exits(0);
    subscriber.finish().exits(0).wrote(all);
}

fn key_fits_the_least_mtu(lab: &Lab) {
    (1..=3).for_each(|host| on(lab, host, "ip link set eth0 mtu 576"));
    lab.sandbox.make_keys(&["key"]);
    copy(lab, "--key-file key").does_not_say("MTU");
    assert_eq!(lab.sandbox.counter("stats", "send_errors"), 0);
}

fn listings_cross(lab: &Lab) {
    let patterns: Vec<_> = (0..20).map(|index| format!("{index:0>200}")).collect();
    let _subscriber = lab.sub(2, &patterns.join(" "));
    for host in [1, 2] {
        drop_above(lab, host, 576);
        lab.on(1, "ls --interface eth0 --json").run().exits(0).text().find(&patterns[19]).unwrap();
        let top = lab.on(1, "top --interface eth0 --json --count 1").run().exits(0);
        assert!(top.text().contains("messages_delivered"), "{}", top.text());
        on(lab, host, "nft delete table ip tunnel");
    }
}

fn mold_fits(lab: &Lab) {
    on(lab, 1, "ip route replace 224.0.0.0/4 dev eth0 mtu 1400");
    on(lab, 1, "ip route replace 10.77.0.2/32 dev eth0 mtu 600");
    let group_fragments = lab.watch(2, "parts", "ip daddr 239.1.1.1 ip frag-off & 0x3fff != 0");
    let input = feed::numbered_lines(1..=500, 1000);
    lab.sandbox.write("input", &input);
    let mold = |host, arguments: &str| {
        lab.on(host, &format!("mold {arguments} --interface eth0 --group 239.1.1.1:9900"))
    };
    let receiver = mold(2, "sub --request 10.77.0.1:9901 --inject-loss 10%").start().ready();
    let _publisher = mold(1, "pub --file input --request-port 9901 --linger 1min").start();
    receiver.finish().exits(0).wrote(&input);
    assert_eq!(group_fragments(), 0);

    lab.sandbox.write("long", "x".repeat(1400));
    mold(1, "pub --file long").run().says("over the limit of 1350");
}
