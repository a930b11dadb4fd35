//! `fanwire doctor` on saved reports and on loopback.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::Sandbox;

#[track_caller]
pub fn check<'a>(result: &'a Value, id: &str) -> &'a Value {
    let checks = result["checks"].as_array().unwrap();
    checks.iter().find(|check| check["id"] == id).unwrap_or_else(|| panic!("no {id} in {result}"))
}

fn udp_errors(count: u32) -> String {
    format!("Udp:\n    {count} packet receive errors\n    {count} receive buffer errors\n")
}

#[test]
fn a_failed_check_exits_1_and_shows_its_reason_and_its_remedy() {
    let sandbox = Sandbox::new();
    sandbox.write("before", udp_errors(10));
    sandbox.write("after", udp_errors(25));
    let one = sandbox.run("doctor --report before --json").exits(0).json();
    let drops = check(&one, "udp-drops");
    assert_eq!((&drops["status"], &drops["value"]), (&json!("warn"), &json!(10)));
    assert!(drops["fix"].as_str().unwrap().contains("> /etc/sysctl.d/"));

    let two = sandbox.run("doctor --report before --report after").exits(1);
    let two = two.says("1 check failed: udp-drops");
    for part in ["FAIL     udp-drops", "still rising, by 15", "thrown away", "    sysctl -w net."] {
        assert!(two.text().contains(part), "{part:?} is not in:\n{}", two.text());
    }
}

#[test]
fn a_report_may_be_piped_and_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    let mut doctor = sandbox.fanwire("doctor --report -").start();
    doctor.feed("Pause parameters for a\u{202e};b:\nRX: on\nTX: on\n");
    let shown = doctor.close_input().finish().exits(0);
    assert!(shown.text().contains(r"a\u202e;b") && shown.text().contains("ethtool -A INTERFACE "));
}

#[test]
fn what_cannot_be_used_gets_a_clear_error() {
    let sandbox = Sandbox::new();
    sandbox.write("good", udp_errors(0));
    sandbox.write("driver", "driver: igb\n");
    sandbox.write("letter", "Dear Sir,\n");
    for (arguments, code, words) in [
        ("doctor --report good letter", 1, "cannot use letter: nothing in it was recognised"),
        ("doctor --report driver", 1, "too little for any check"),
        ("doctor --report missing", 1, "cannot read missing"),
        ("doctor --report /dev/zero", 1, "larger than 16 MiB"),
        ("doctor --report good --listen", 2, "cannot be used with"),
        ("doctor --watch", 2, "--probe"),
        ("doctor --interface nowhere0", 2, "no interface matches `nowhere0`"),
        ("doctor --probe 239.1.1.1", 2, "that is no host"),
        ("doctor --ttl 0", 2, "TTL of 0 on the wire"),
        ("doctor --stats file", 2, "use --json"),
        ("plan buffer --rate 0 --pause 1s", 2, "more than 0"),
        ("plan buffer --rate 100Mb --pause 1s", 2, "bits or bytes"),
        ("plan latency --distance 3000", 2, "such as 30m"),
        ("plan groups 10.0.0.1", 2, "not within 224.0.0.0/4"),
        ("plan groups 239.192.0.0/14 --count 1", 1, "lower --count"),
    ] {
        sandbox.run(arguments).exits(code).says(words).wrote("");
    }
}

#[test]
fn every_check_of_a_host_is_made_and_every_fix_is_a_shell_script() {
    let sandbox = Sandbox::new();
    let arguments = "doctor --interface lo --ttl 1 --rate 900Gbit --sample 10ms --json";
    let result = sandbox.run(arguments).exits(1).json();
    let checks = result["checks"].as_array().unwrap();
    let manual = include_str!("../../../../docs/guide/doctor.md");
    let documented = manual.split("\n## ").find(|part| part.starts_with("This host")).unwrap();
    let documented =
        documented.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let ids: Vec<_> = checks.iter().map(|check| check["id"].as_str().unwrap()).collect();
    // Nobody here has a key.
    let expected = documented.filter(|id| !id.starts_with("--") && *id != "key");
    assert_eq!(ids, expected.collect::<Vec<_>>());

    let status = |id| check(&result, id)["status"].as_str().unwrap();
    assert_eq!(["ttl", "coalescing", "domain"].map(status), ["warn", "unknown", "unknown"]);
    for fix in checks.iter().filter_map(|check| check["fix"].as_str()) {
        let parsed = std::process::Command::new("sh").args(["-n", "-c", fix]).status().unwrap();
        assert!(parsed.success(), "{fix}");
    }
}

#[test]
fn a_probe_of_this_host_finds_its_listener_until_that_ends() {
    let sandbox = Sandbox::new();
    let port = std::net::UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let listen = format!("doctor --listen --interface lo --port {port}");
    let listener = sandbox.fanwire(&listen).start().ready();
    sandbox.run(&listen).exits(1).says("choose another with --port");

    let probe = format!("doctor --probe 127.0.0.1:{port} --json");
    let found = sandbox.run(&format!("{probe} --duration 500ms --max-delay 1us")).exits(0).json();
    assert_eq!(check(&found, "round-trip")["status"], "warn");
    listener.signal(Signal::INT);
    listener.finish().exits(0).says("probed by 127.0.0.1");
    sandbox.run(&format!("{probe} --timeout 100ms")).exits(1).says("failed: contact");
}

/// Files, a check, its status, and pairs of a JSON pointer into it and a value.
const READINGS: &str = "
    linux-old-netstat-s | udp-drops ok /value 0
    linux-old-netstat-s | tcp-out-of-order ok /value 0.0206 /details/out_of_order 595
    linux-old-proc-net-snmp | udp-drops warn /value 76 /details/buffer_overflows 0
    linux-old-proc-net-snmp | tcp-out-of-order unknown /value null
    linux-proc-net-softnet_stat | backlog-drops warn /details/drops_by_cpu [0,41,0,0] /details/squeezes 146
    junos-freebsd-netstat-s | udp-drops warn /value 26 /details/received 86628897
    junos-freebsd-netstat-s | tcp-out-of-order ok /value 0.0219 /details/received 568914028
    macos-netstat-sp-udp | udp-drops ok /value 0 /details/received 16185
    macos-netstat-sp-udp | tcp-out-of-order unknown /value null
    lab-netstat-s | udp-drops warn /value 972
    lab-netstat-s | tcp-out-of-order warn /value 57.5
    lab-nstat | udp-drops warn /value 972
    lab-nstat | tcp-out-of-order warn /value 57.5
    lab-netstat-su | udp-drops warn /value 972
    lab-netstat-su | tcp-out-of-order unknown /value null
    lab-proc-net-snmp lab-proc-net-netstat | udp-drops warn /value 972
    lab-proc-net-snmp lab-proc-net-netstat | tcp-out-of-order warn /value 57.5
    lab-proc-net-udp | udp-drops warn /value 972 /details/sockets/0/address \"239.1.2.3:5000\" /details/sockets/0/queued 64512
    lab-proc-net-igmp | multicast ok /details/interface \"eth0\" /details/groups/0 \"239.1.2.3\"
    layout-solaris-netstat-s | udp-drops warn /value 82427
    layout-solaris-netstat-s | tcp-out-of-order warn /value 2.5
    layout-aix-netstat-s | udp-drops warn /value 500
    layout-aix-netstat-s | ip-fragments warn /value 77070
    layout-aix-netstat-s | tcp-out-of-order warn /value 6.03
    layout-windows-netstat-s | udp-drops unknown /value null /details/receive_errors 23
    layout-windows-netstat-s | tcp-out-of-order unknown /value null
    ethtool-c-i40e | coalescing warn /value 25 /details/adaptive-rx 1 /details/adaptive-tx 1 /details/tx-usecs 25
    ethtool-c-e1000e | coalescing warn /value 3 /details/adaptive-rx 0 /details/dynamic true
    ethtool-c-ixgbe | coalescing warn /value 1 /details/adaptive-rx 0 /details/dynamic true
    ethtool-c-tg3 | coalescing warn /value 20 /details/rx-frames 5 /details/tx-usecs 72 /details/tx-frames 53
    ethtool-c-mlx4_en | coalescing warn /value 16 /details/adaptive-tx 0 /details/rx-frames 44 /details/rx-usecs-high 128
    lab-ethtool-c-tap | coalescing unknown /value null /details/rx-frames 0
    lab-ethtool-c-veth | ethtool unknown /value null
    ethtool-c-unsupported | coalescing unknown /value null
    ethtool-g-e1000e | ring-size warn /value 256 /details/rx-max 4096
    ethtool-g-na | ring-size ok /value 256 /details/rx-max 256
    ethtool-a-on | pause-frames ok /details/rx 1 /details/rx-negotiated 0 /details/tx-negotiated 0";

/// The reports are not ours to ship.
#[test]
#[ignore = "needs FANWIRE_SAMPLES"]
fn reports_of_real_hosts_give_their_known_readings() {
    let samples = std::env::var("FANWIRE_SAMPLES").expect("FANWIRE_SAMPLES names no folder");
    let sandbox = Sandbox::new();
    for (files, reading) in READINGS.lines().filter_map(|line| line.split_once('|')) {
        let paths =
            files.split_whitespace().map(|file| format!("{samples}/hostreports/{file}.txt"));
        let doctor =
            paths.fold(sandbox.fanwire("doctor --json --report"), |run, path| run.arg(path));
        let result = doctor.run().exits(0).json();
        let words: Vec<_> = reading.split_whitespace().collect();
        let found = check(&result, words[0]);
        assert_eq!(found["status"], words[1], "{files}: {found}");
        for pair in words[2..].chunks(2) {
            assert_eq!(found.pointer(pair[0]).unwrap().to_string(), pair[1], "{files}: {found}");
        }
    }
}
