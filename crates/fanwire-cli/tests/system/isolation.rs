//! A node keeps out its host's other networks and other users. The tests of another user need root.

use crate::lab::Lab;
use crate::support::{FANWIRE, Launch, eventually};

lab_tests! {
    a_named_interface_keeps_the_hosts_other_networks_out: 2 hosts, |lab| other_network_is_kept_out(lab, as_owner);
    another_user_keeps_other_networks_out_with_no_privilege: 2 hosts, |lab| other_network_is_kept_out(lab, as_nobody);
    a_named_interface_sends_nothing_on_another_network: 2 hosts, other_network_hears_nothing;
    a_named_interface_that_is_down_dials_and_probes_through_no_other: 2 hosts, no_other_way_is_tried;
    a_private_node_meets_its_users_nodes_on_any_interface_and_transport: 1 hosts, own_user_is_let_in;
    a_private_node_puts_nothing_readable_on_loopback: 1 hosts, loopback_shows_nothing;
    thirty_private_nodes_all_meet_one_that_starts: 1 hosts, thirty_nodes_meet;
    another_user_reads_publishes_and_lists_nothing_of_a_private_node: 1 hosts, other_user_is_kept_out;
    another_user_cannot_write_a_private_map: 1 hosts, other_user_writes_no_map;
    another_user_is_served_on_lo_but_shares_no_memory: 1 hosts, other_user_is_let_in;
}

fn other_network_is_kept_out(lab: &Lab, as_user: fn(&Lab, &str) -> Launch) {
    lab.netlab("second-network");
    // Linux takes a packet for the address of `eth0` on `eth1` too.
    lab.ip(2, "address flush dev eth0");
    lab.ip(2, "route add 10.77.0.1/32 via 10.78.0.1");
    // A TCP reset is not counted, because any closed port gives one.
    let count = |answers| format!("iifname eth1 ip daddr 10.78.0.2 {answers} counter name seen");
    let [udp, tcp] = ["ip protocol udp", "tcp flags & rst == 0"].map(count);
    let chain = format!("type filter hook prerouting priority -500; {udp}; {tcp}");
    lab.nft(2, &format!("table ip watch {{\ncounter seen {{}}\nchain in {{ {chain}; }}\n}}"));

    let publisher =
        as_user(lab, "pub t --interface eth0 --port 7700 --linger 0 --stats stats").start();
    let mold =
        "mold pub --interface eth0 --group 239.1.1.1:26400 --request-port 7800 --linger 1min x";
    let _mold = as_user(lab, mold).start().ready();
    eventually("ls on its own host finds it", || {
        lab.on(1, "ls --json").run().json()["topics"][0]["name"] == "t"
    });
    for address in ["10.77.0.1", "10.78.0.1"] {
        let outsider = format!("sub ** --peer {address}:7700 --timeout 300ms");
        assert!(lab.on(2, &outsider).run().stdout.is_empty());
        let scripts = [
            format!("exec 3<>/dev/tcp/{address}/7700"),
            format!("echo stray >/dev/udp/{address}/7700; exit 1"),
            format!("printf '%10s\\0\\0\\0\\0\\0\\0\\0\\1\\0\\1' >/dev/udp/{address}/7800; exit 1"),
        ];
        for script in scripts {
            let called = lab.launch_on(2, "timeout 0.3 bash -c").arg(&script).run();
            assert!(!called.status.success(), "{script}");
        }
    }
    let seen = String::from_utf8(lab.netlab("on h2 nft list counter ip watch seen")).unwrap();
    assert!(seen.contains("packets 0 "), "{seen}");
    lab.ip(2, "route delete 10.77.0.1/32");
    lab.renumber(2, 2);
    for host in [1, 2] {
        lab.sub(host, "t --transport tcp --json").stdout.wait_for("start");
    }
    publisher.close_input().finish();
    assert_eq!(lab.sandbox.counter("stats", "datagrams_rejected"), 0);
}

fn other_network_hears_nothing(lab: &Lab) {
    lab.netlab("second-network");
    let elsewhere = "sub t --interface eth1 --port 7700";
    let subscriber = lab.on(2, elsewhere).start().ready();
    let chain = "type filter hook prerouting priority -500; iifname eth1 udp dport 7700 counter";
    lab.nft(2, &format!("table ip watch {{\nchain in {{ {chain}; }}\n}}"));
    lab.publish("t secret --peer 10.78.0.2:7700").finish().exits(1).says("no peer has answered");
    let seen = String::from_utf8(lab.netlab("on h2 nft list table ip watch")).unwrap();
    assert!(seen.contains("packets 0 ") && subscriber.stdout.so_far().is_empty(), "{seen}");
}

fn no_other_way_is_tried(lab: &Lab) {
    lab.netlab("second-network");
    lab.ip(1, "route replace default via 10.78.0.2");
    let chain =
        "type filter hook prerouting priority -500; iifname eth1 ip daddr 10.77.0.2 counter";
    lab.nft(2, &format!("table ip watch {{\nchain in {{ {chain}; }}\n}}"));
    let flags = "--interface eth0 --transport tcp --node-timeout 1s";
    let _other = lab.on(2, &format!("map m watch {flags}")).start().ready();
    lab.on(2, &format!("map m set k v {flags}")).run().exits(0);
    let member = lab.on(1, &format!("map m watch --json {flags}")).start();
    member.stdout.wait_for("\"k\"");
    lab.ip(1, "address flush dev eth0");
    member.stdout.wait_for("stale");
    let seen = String::from_utf8(lab.netlab("on h2 nft list table ip watch")).unwrap();
    assert!(seen.contains("packets 0 "), "{seen}");
}

const TRANSPORTS: [&str; 4] = ["auto", "multicast", "unicast", "tcp"];

fn own_user_is_let_in(lab: &Lab) {
    for transport in TRANSPORTS {
        for other in ["", "--interface lo", "--interface eth0"] {
            for (sub, publ) in [("", other), (other, "")] {
                let flags = format!("--transport {transport}");
                let subscriber = lab.on(1, &format!("sub t --until-end {sub}")).start().ready();
                lab.on(1, &format!("pub t hello --wait-for 1 {flags} {publ}")).run().exits(0);
                subscriber.finish().exits(0).wrote("hello\n");
            }
        }
    }
}

/// Any user can join a group on loopback. Only root can read the rest, as this test's filter does.
fn loopback_shows_nothing(lab: &Lab) {
    let message = "s".repeat(1000);
    let word = format!("0x{}", "73".repeat(8));
    let chain = format!("type filter hook output priority 0; @th,4000,64 {word} counter");
    lab.nft(1, &format!("table ip watch {{\nchain out {{ {chain}; }}\n}}"));
    let is_readable = |flags: &str| {
        let subscriber = lab.on(1, &format!("sub t --until-end {flags}")).start().ready();
        lab.on(1, &format!("pub t {message} --wait-for 1 {flags}")).run().exits(0);
        subscriber.finish().exits(0).wrote(format!("{message}\n"));
        !String::from_utf8(lab.netlab("on h1 nft list table ip watch"))
            .unwrap()
            .contains("packets 0 ")
    };
    for transport in TRANSPORTS {
        assert!(!is_readable(&format!("--transport {transport}")), "{transport}");
    }
    assert!(is_readable("--transport multicast --interface lo"));
}

/// The socket for secrets queues only ten messages.
fn thirty_nodes_meet(lab: &Lab) {
    let subscribers: Vec<_> =
        (0..30).map(|_| lab.on(1, "sub t --until-end").start().ready()).collect();
    lab.on(1, "pub t hello --wait-for 30").run().exits(0);
    subscribers
        .into_iter()
        .for_each(|subscriber| drop(subscriber.finish().exits(0).wrote("hello\n")));
}

fn as_owner(lab: &Lab, arguments: &str) -> Launch {
    lab.on(1, arguments)
}

fn as_nobody(lab: &Lab, arguments: &str) -> Launch {
    let switch = "setpriv --reuid 65534 --inh-caps +dac_override --ambient-caps +dac_override";
    lab.launch_on(1, &format!("{switch} {FANWIRE} {arguments}"))
}

fn other_user_is_kept_out(lab: &Lab) {
    let ways = ["", "--interface lo", "--interface eth0", "--peer 127.0.0.1:7700"];
    let outsiders = ways.map(|way| as_nobody(lab, &format!("sub ** {way}")).start().ready());
    for transport in TRANSPORTS {
        let subscriber = lab.on(1, "sub t --until-end").start().ready();
        let mut publisher =
            lab.on(1, &format!("pub t --port 7700 --transport {transport} --wait-for 1")).start();
        publisher.feed("secret\n");
        subscriber.stdout.wait_for("secret\n");
        for way in ways {
            let listing = as_nobody(lab, &format!("ls --json {way}")).run();
            assert!(!listing.text().contains("\"t\""), "{}", listing.text());
        }
        assert_eq!(lab.on(1, "ls --json").run().exits(0).json()["topics"][0]["name"], "t");
        publisher.close_input().finish().exits(0);
        subscriber.finish().exits(0).wrote("secret\n");
    }
    assert!(outsiders.iter().all(|outsider| outsider.stdout.so_far().is_empty()));

    let subscriber = lab.on(1, "sub t --count 1 --port 7700").start().ready();
    for way in ways {
        as_nobody(lab, &format!("pub t forged --wait-for 1 {way}")).run().exits(0);
    }
    lab.on(1, "pub t true --wait-for 1").run().exits(0);
    subscriber.finish().exits(0).wrote("true\n");
}

fn other_user_writes_no_map(lab: &Lab) {
    let _member = lab.on(1, "map m watch").start().ready();
    lab.on(1, "map m set k owner").run().exits(0);
    for way in ["", "--interface lo"] {
        as_nobody(lab, &format!("map m set k outsider {way}")).run().exits(1);
    }
    lab.on(1, "map m get k").run().exits(0).wrote("owner\n");
}

fn other_user_is_let_in(lab: &Lab) {
    let outsider = as_nobody(lab, "sub t --until-end --interface lo").start().ready();
    let secretive = lab.on(1, "pub t secret --transport shm --wait-for 1 --interface lo").start();
    secretive.stderr.wait_for("shm needs the same host, network namespace and user");
    outsider.stderr.wait_for("it runs as another user");
    eventually("another user's ls finds it", || {
        as_nobody(lab, "ls --json").run().json()["topics"][0]["name"] == "t"
    });
    drop(secretive);
    lab.on(1, "pub t open --wait-for 1 --interface lo").run().exits(0);
    let said = outsider.finish().exits(0).wrote("open\n").stderr;
    assert_eq!(said.matches("it runs as another user").count(), 2, "once for each: {said}");
}
