//! `fanwire bench` between hosts.

use crate::lab::Lab;

#[test]
#[ignore = "needs scripts/netlab"]
fn raw_udp_between_hosts_counts_exactly_what_the_network_drops() {
    Lab::enter(2, |lab| {
        // The workload's datagrams alone have this length. The first of every ten is dropped.
        lab.nft(
            2,
            "table ip lossy { chain arrivals { type filter hook prerouting priority 0; \
                    udp length 1008 numgen inc mod 10 0 drop; }; }",
        );
        for transport in ["unicast", "multicast"] {
            for (client, server) in [("send", "recv"), ("ping --in-flight 4", "pong")] {
                let far = lab.on(2, &format!("bench {server} --interface eth0")).start().ready();
                let flags = "--remote --raw --interface eth0 --size 1000 --count 50 --warmup 0";
                let arguments = format!("bench {client} {flags} --transport {transport} --json");
                let result = lab.on(1, &arguments).run().exits(3).json();
                assert_eq!((&result["lost"], &result["disordered"]), (&5.into(), &0.into()));
                assert_eq!(result["raw"], transport);
                far.finish().exits(3);
            }
        }
    });
}
