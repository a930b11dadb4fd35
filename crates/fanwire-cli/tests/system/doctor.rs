//! Faults set up on a private network, which `doctor` must name, and name alone.

use rustix::process::Signal;
use serde_json::Value;

use crate::lab::Lab;
use crate::support::{Finished, Process};

lab_tests! {
    a_healthy_pair_gets_no_failure: 2 hosts, healthy;
    an_overflowing_socket_is_named_with_its_program: 2 hosts, overflow;
    multicast_blocked_on_the_way_out_is_named: 2 hosts, |lab| blocked(lab, 2, MULTICAST, "multicast-out");
    multicast_blocked_on_the_way_back_is_named: 2 hosts, |lab| blocked(lab, 1, MULTICAST, "multicast-back");
    unicast_blocked_on_the_way_out_is_named: 2 hosts, |lab| blocked(lab, 2, UNICAST, "unicast-out");
    a_path_mtu_of_1200_is_found_despite_loss: 2 hosts, small_mtu;
    rp_filter_dropping_a_source_is_named_and_its_fix_works: 2 hosts, reverse_path;
    rp_filter_dropping_a_whole_probe_is_named_by_the_listener: 2 hosts, reverse_path_silences;
    the_wrong_interface_is_named: 2 hosts, wrong_interface;
    the_wrong_domain_and_groups_are_named: 2 hosts, wrong_domain;
    multicast_that_stops_is_logged_and_laid_to_snooping: 2 hosts, snooping;
    an_interface_that_cannot_serve_is_named: 2 hosts, unfit_interface;
}

const MULTICAST: &str = "ip daddr 224.0.0.0/4";
const UNICAST: &str = "ip daddr 10.77.0.0/24";

/// Two beacons of every node fall within it.
const SAMPLE: &str = "--sample 2200ms";

struct Diagnosis(Value);

impl Diagnosis {
    /// Demands that exactly these checks failed.
    #[track_caller]
    fn of(doctor: Finished, failures: &[&str]) -> Self {
        let result = doctor.json();
        let checks = result["checks"].as_array().unwrap().iter();
        let failed = checks.filter(|check| check["status"] == "fail");
        let failed: Vec<_> = failed.map(|check| check["id"].as_str().unwrap()).collect();
        assert_eq!(failed, failures, "{result:#}");
        doctor.exits(i32::from(!failures.is_empty()));
        Self(result)
    }

    fn check(&self, id: &str) -> &Value {
        self.0["checks"].as_array().unwrap().iter().find(|check| check["id"] == id).unwrap()
    }

    #[track_caller]
    fn has(&self, id: &str, field: &str, words: &str) -> &Self {
        let text = self.check(id)[field].as_str().unwrap();
        assert!(text.contains(words), "{words:?} is not in {text:?}");
        self
    }
}

#[track_caller]
fn examine(lab: &Lab, host: u8, flags: &str, failures: &[&str]) -> Diagnosis {
    Diagnosis::of(lab.on(host, &format!("doctor --json {SAMPLE} {flags}")).run(), failures)
}

fn listen(lab: &Lab, flags: &str) -> Process {
    lab.on(2, &format!("doctor --listen {flags}")).start().ready()
}

/// Probes host 2 from host 1.
#[track_caller]
fn probe(lab: &Lab, flags: &str, failures: &[&str]) -> Diagnosis {
    let arguments = format!("doctor --probe 10.77.0.2 --json --duration 600ms {flags}");
    Diagnosis::of(lab.on(1, &arguments).run(), failures)
}

fn shell(lab: &Lab, host: u8, script: &str) {
    lab.sandbox.write("script", script);
    lab.netlab(&format!("on h{host} bash -e script"));
}

/// Drops what reaches a host's `eth0` and matches one of these nftables expressions.
fn block(lab: &Lab, host: u8, expressions: &[&str]) {
    let rules = expressions.iter().map(|matching| format!("iifname eth0 {matching} drop; "));
    let chain = format!("type filter hook prerouting priority 0; {}", String::from_iter(rules));
    shell(lab, host, &format!("nft 'table ip fault {{ chain in {{ {chain}}}; }}'"));
}

fn healthy(lab: &Lab) {
    let (_node, _listener) = (lab.sub(2, "t"), listen(lab, ""));
    examine(lab, 1, "--interface eth0", &[])
        .has("domain", "status", "ok")
        .has("link", "measured", "10000 Mbit/s")
        .has("offloads", "fix", "ethtool -K eth0 gro on")
        .has("coalescing", "status", "unknown");
    shell(lab, 1, "ethtool -K eth0 gro on");
    examine(lab, 1, "--sample 0", &[])
        .has("interface", "fix", "=eth0")
        .has("offloads", "status", "ok");
    assert_eq!(probe(lab, "", &[]).check("path-mtu")["value"], 1500);
}

fn overflow(lab: &Lab) {
    let subscriber = lab.sub(2, "t --port 5000 --receive-buffer 64KiB");
    subscriber.stop();
    shell(lab, 1, "for _ in {1..1000}; do printf '%1000s' >/dev/udp/10.77.0.2/5000; done");
    let found = examine(lab, 2, "--interface eth0 --sample 0", &["udp-drops"]);
    let drops = found.has("udp-drops", "measured", "is not being read").check("udp-drops");
    let socket = &drops["details"]["sockets"][0];
    assert!(drops["value"].as_u64() > Some(500) && drops["value"] == socket["drops"], "{drops}");
    assert!(socket["address"] == "0.0.0.0:5000" && socket["pid"] == subscriber.id(), "{socket}");

    // Once the program has gone, its drops are history.
    drop(subscriber);
    examine(lab, 2, "--interface eth0 --sample 0", &[]).has("udp-drops", "measured", "not rising");
}

fn blocked(lab: &Lab, host: u8, expression: &str, leg: &str) {
    let _listener = listen(lab, "--interface eth0");
    block(lab, host, &[expression]);
    probe(lab, "--interface eth0", &[leg]).has(leg, "measured", "is blocked");
}

fn small_mtu(lab: &Lab) {
    let _listener = listen(lab, "");
    block(lab, 2, &["ip length > 1200", "meta l4proto udp numgen inc mod 21 == 0"]);
    let found = probe(lab, "", &["path-mtu"]);
    found.has("path-mtu", "measured", "1200 B out and 1500 B back").has("path-mtu", "fix", "=1200");
    assert_ne!(found.check("unicast-out")["value"], found.check("unicast-back")["value"]);
    probe(lab, "--mtu 1200", &[]);
}

fn reverse_path(lab: &Lab) {
    shell(lab, 1, "ip address add 10.88.0.1/24 dev eth0");
    shell(lab, 2, "echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter");
    let _node = lab.on(1, "sub t --interface 10.88.0.1").start().ready();
    let _listener = listen(lab, "--interface eth0");
    probe(lab, "--interface 10.88.0.1", &["rp-filter", "multicast-out"]).has(
        "rp-filter",
        "measured",
        "on eth0 of 10.77.0.2",
    );
    let found = examine(lab, 2, "--interface eth0", &["rp-filter"]);

    // Only the half that changes this namespace, and writes no file.
    for line in found.check("rp-filter")["fix"].as_str().unwrap().lines() {
        if let Some((name, value)) =
            line.strip_prefix("sysctl -w net.ipv4.conf.").and_then(|s| s.split_once('='))
        {
            shell(
                lab,
                2,
                &format!("echo {value} >/proc/sys/net/ipv4/conf/{}", name.replace('.', "/")),
            );
        }
    }
    probe(lab, "--interface 10.88.0.1", &[]);
}

fn reverse_path_silences(lab: &Lab) {
    shell(lab, 2, "echo 2 >/proc/sys/net/ipv4/conf/eth0/rp_filter; ip route del 10.77.0.0/24");
    let listener = listen(lab, "--interface eth0");
    probe(lab, "--timeout 1s", &["contact"]);
    listener.stderr.wait_for("rp_filter is dropping packets");
}

/// Gives a host an `eth1` that leads nowhere.
fn add_dead_end(lab: &Lab, host: u8) {
    let script =
        "ip link add eth1 type veth peer name end; ip link set end up; ip link set eth1 up";
    shell(lab, host, &format!("{script}; ip address add 10.99.{host}.1/24 dev eth1"));
}

fn wrong_interface(lab: &Lab) {
    (1..=2).for_each(|host| add_dead_end(lab, host));
    let _node = lab.sub(2, "t");
    examine(lab, 1, "--interface eth1", &["interface"]).has("interface", "fix", "=eth0");

    let failures = ["interface", "multicast-out", "multicast-back"];
    let listener = listen(lab, "");
    probe(lab, "--interface eth1", &failures).has("interface", "measured", "this host uses eth1");
    drop(listener);
    let _listener = listen(lab, "--interface eth1");
    probe(lab, "", &failures).has("interface", "measured", "10.77.0.2 uses eth1");
}

fn wrong_domain(lab: &Lab) {
    let (_node, _listener) = (lab.sub(2, "t --domain 7"), listen(lab, "--domain 7"));
    examine(lab, 1, "--interface eth0", &["domain"]).has("domain", "fix", "DOMAIN=7");
    probe(lab, "", &["domain"]).has("domain", "fix", "DOMAIN=7");
    probe(lab, "--domain 7 --groups 239.1.1.0/24", &["groups"]);
}

fn snooping(lab: &Lab) {
    let _listener = listen(lab, "");
    let arrived = lab.watch(2, "arrived", "ip daddr 239.0.0.0/8");
    let watch = lab.on(1, "doctor --probe 10.77.0.2 --watch --json").start();
    crate::support::eventually("multicast has passed for a while", || arrived() > 200);
    block(lab, 2, &[MULTICAST]);
    watch.stderr.wait_for("multicast to 10.77.0.2 stopped, and unicast still passes");
    lab.netlab("heal h2");
    watch.stderr.wait_for("multicast to 10.77.0.2 is back, after");
    watch.signal(Signal::INT);

    let result = watch.finish().exits(1).says("igmp-snooping").json();
    let losses = result["losses"].as_array().unwrap();
    let outage = losses.iter().find(|loss| loss["outage"] == true).unwrap();
    assert!(outage["leg"] == "multicast-out" && outage["unicast_passed"] == true, "{outage}");
}

fn unfit_interface(lab: &Lab) {
    let quickly = |flags: &str, failures: &[&str]| {
        examine(lab, 1, &format!("--interface eth0 --sample 0 {flags}"), failures)
    };
    quickly("--mtu 9000", &["mtu"]);
    quickly("--rate 11Gbit --pause 1us", &["link"]);
    shell(lab, 1, "ip link set eth0 multicast off");
    quickly("", &["multicast"]).has("multicast", "fix", "ip link set eth0 multicast on");
    shell(lab, 1, "ip link set eth0 multicast on down");
    quickly("", &["interface", "link"]).has("interface", "fix", "ip link set eth0 up");
}
