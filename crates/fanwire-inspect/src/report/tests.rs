use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::Status::{self, Fail, Ok, Unknown, Warn};

const LINUX: &str = "\
Ip:
    90000 total packets received
Tcp:
    8000 segments received
    7000 segments send out
Udp:
    5000 packets received
    77 packets to unknown port received.
    310 packet receive errors
    300 receive buffer errors
UdpLite:
    9999 packet receive errors
TcpExt:
    TCPOFOQueue: 160
IpExt:
    InOctets: 123456
";

fn evaluated(files: &[&[u8]], setup: &Setup) -> Vec<Check> {
    let mut report = HostReport::default();
    files.iter().for_each(|file| drop(report.add(file).unwrap()));
    report.evaluate(setup).unwrap()
}

#[track_caller]
fn check(report: impl AsRef<[u8]>, id: &str) -> Check {
    let checks = evaluated(&[report.as_ref()], &Setup::default());
    checks.iter().find(|check| check.id == id).unwrap_or_else(|| panic!("{checks:#?}")).clone()
}

fn details(check: &Check) -> Value {
    serde_json::to_value(&check.details).unwrap()
}

#[track_caller]
fn reading(report: impl AsRef<[u8]>, id: &str) -> (Status, Value) {
    let check = check(report, id);
    (check.status, check.value)
}

#[track_caller]
fn first_command(report: &str, id: &str) -> String {
    check(report, id).fix.unwrap().lines().find(|line| !line.starts_with('#')).unwrap().into()
}

#[test]
fn a_report_reads_the_same_however_it_was_pasted() {
    let each_line = |before: &str, after: &str| -> Vec<u8> {
        LINUX.lines().flat_map(|line| format!("{before}{line}{after}").into_bytes()).collect()
    };
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{LINUX}").encode_utf16().flat_map(bytes).collect()
    };
    let log = "Dec 25 10:00:01 db feed[7]: 12 packets received\n";
    for paste in [
        LINUX.into(),
        format!("\u{feff}{LINUX}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        each_line("", "\r\n"),
        each_line("", "\r"),
        each_line("\t\u{a0} ", "  \n\n"),
        each_line("> > ", "\n"),
        each_line("\x1b[32m", "\x1b[0m\n"),
        each_line("2031-02-03T04:05:06.789Z ", "\n"),
        each_line("[2031-02-03 04:05:06,789] INFO ", "\n"),
        each_line("Feb  3 04:05:06 db report[42]: ", "\n"),
        each_line("Feb  3 04:05:06 db root: ", "\n"),
        each_line("2031-02-03 04:05:06,789 - INFO - ", "\n"),
        each_line("[  12.345678] ", "\n"),
        [b"me@db:~$ pdsh -w db netstat -s\n", &each_line("db: ", "\n")[..]].concat(),
        LINUX.bytes().map(|byte| if byte == b' ' { 0xa0 } else { byte }).collect(),
        LINUX.replace("    ", "").replace("8000", "8,000").into(),
        format!("Output:\n```\nme@db:~$ netstat -s\n{LINUX}me@db:~$ \n```\n").into(),
        LINUX.replace("Udp:\n", &format!("{log}Udp:\n{log}")).into(),
    ] {
        let shown = String::from_utf8_lossy(&paste);
        let drops = check(&paste, "udp-drops");
        assert_eq!((drops.status, &drops.value), (Warn, &json!(310)), "{shown}");
        assert_eq!(
            (&details(&drops)["buffer_overflows"], &details(&drops)["rise"]),
            (&json!(300), &Value::Null)
        );
        assert_eq!(reading(&paste, "tcp-out-of-order"), (Warn, json!(2.0)), "{shown}");
    }
}

/// Every format that is read, with a fault in each.
fn every_format() -> Vec<String> {
    let group = u32::from_ne_bytes([239, 9, 8, 7]);
    let clock = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    vec![
        LINUX.into(),
        "777 packet receive errors\n".into(),
        "tcp:\n9000 packets received\n400 out-of-order packets (9 bytes)\n\
         3 packets received after close\nudp:\n12 dropped due to full socket buffers\n\
         ddp:\n99 dropped due to full socket buffers\n\
         ip:\n4 fragments dropped (dup or out of space)\n7 fragments dropped after timeout\n"
            .into(),
        "UDP Statistics for IPv4\nReceive Errors = 4\nUDP Statistics for IPv6\nReceive Errors = 3\n"
            .into(),
        "IPv4 udpNoPorts = 3 udpInOverflows =20\nIPv6 x = 1\nudpInOverflows = 2\n".into(),
        "#kernel\nTcpInSegs 50 0.0\nUdpInErrors 9 0.0\nIpExtInOctets 900 0.0\nUdpInErrors 11 0.0\n"
            .into(),
        "Tcp: MaxConn InSegs\nTcp: -1 4000\nUdp: NoPorts InErrors\nUdp: 90 7\n".into(),
        format!("1: {group:08X}:1F90 00000000:0000 07 00000000:00010000 00:0 0 0 0 55 2 0 120\n"),
        format!("000000ff 0000001a 00000010{}\n", " 00000000".repeat(8)).repeat(2),
        format!("br-lan.7: 9 9 0 5{}\n", " 0".repeat(12)),
        format!("2 p1 : 1 V3\n{group:08X} 1 0:00000000 0\n"),
        "driver: ixgbe\nCoalesce parameters for p1:\nAdaptive RX: on TX: off\nrx-usecs: 3\n\
         Ring parameters for p1:\nPre-set maximums:\nRX: 8192\nRX Mini: 0\n\
         Current hardware settings:\nRX: 512\nFeatures for p1:\nrx-checksumming: off [fixed]\n\
         large-receive-offload: on\nSettings for p1:\nSpeed: 100Mb/s\nLink detected: no\n\
         NIC statistics:\n[0]: rx_discards: 3\nrx_discards: 41\n"
            .into(),
        format!(
            "net.core.rmem_max = 212992\n/proc/sys/net/ipv4/ip_default_ttl:1\n\
             /sys/devices/system/cpu/isolated:\n$ cat {clock}\nhpet\n"
        ),
    ]
}

#[test]
fn a_counter_is_read_whatever_stands_round_it() {
    let findings = |text: &str| -> Vec<_> {
        let checks = evaluated(&[text.as_bytes()], &Setup::default()).into_iter();
        checks.map(|check| (check.id, check.status, check.measured, check.details)).collect()
    };
    for report in every_format() {
        let expected = findings(&report);
        for (before, after) in [
            ("", "   <-- look"),
            ("", " # was 5 at 10:30, see ethtool and netstat"),
            ("", " (up by 12, limit=3)"),
            ("\"", "\","),
            ("“", "”"),
            ("`", "`"),
            ("| ", " |"),
            ("> > ", " <- 2x"),
            ("+", ""),
            ("report.txt:12:", ""),
            ("2031-02-03 04:05:06 db agent[42]: ", " !!"),
        ] {
            let decorated = |line| format!("{before}{line}{after}\n");
            let all: String = report.lines().map(decorated).collect();
            assert_eq!(findings(&all), expected, "{all}");
            for chosen in report.lines() {
                let one = |line| if line == chosen { decorated(line) } else { format!("{line}\n") };
                let one: String = report.lines().map(one).collect();
                // Only a heading's margin shows where the next, unknown heading would stand.
                if !matches!(chosen, "udp:" | "ddp:") || before.is_empty() {
                    assert_eq!(findings(&one), expected, "{one}");
                }
            }
        }
    }
}

#[test]
fn a_remark_needs_no_mark_and_a_mention_is_no_second_reading() {
    for report in [
        LINUX.replace("310 packet receive errors", "310 packet receive errors after the reboot"),
        LINUX.replace("310 packet", "look at this: 310 packet"),
        LINUX.replace(
            "300 receive buffer errors",
            "300 receive buffer errors, 2 packet receive errors",
        ),
        LINUX.replace("Udp:\n", "Udp: the bad one\nNote:\n"),
        LINUX.replace('\n', " "),
        format!("We see 310 packet receive errors here:\n{LINUX}"),
    ] {
        let drops = check(&report, "udp-drops");
        assert_eq!(
            (&drops.value, &details(&drops)["rise"]),
            (&json!(310), &Value::Null),
            "{report}"
        );
    }
}

#[test]
fn a_count_that_cannot_be_read_is_remarked_on() {
    for line in ["1.310 packet receive errors", "12k packet receive errors", "UdpInErrors 1,31 0.0"]
    {
        let error = HostReport::default().add(line.as_bytes()).unwrap_err().to_string();
        assert!(error.starts_with("line 1: this count is not a whole number"), "{error}");
    }
}

#[test]
fn two_readings_show_whether_drops_go_on() {
    let later = |drops| format!("{LINUX}{}", LINUX.replace("310", drops));
    assert_eq!(reading(later("350"), "udp-drops"), (Fail, json!(350)));
    assert_eq!(details(&check(later("350"), "udp-drops"))["rise"], 40);
    assert!(check(later("310"), "udp-drops").measured.ends_with("not rising"));
    assert_eq!(reading(later("0"), "udp-drops"), (Warn, json!(310)));
}

#[test]
fn a_loose_filter_on_one_interface_does_not_hide_a_strict_one() {
    let modes = [("all", 0), ("p1", 1), ("p2", 2)];
    let lines = modes.map(|(name, mode)| format!("net.ipv4.conf.{name}.rp_filter = {mode}\n"));
    let report = lines.concat() + "TcpExtIPReversePathFilter 0 0.0";
    assert_eq!(reading(report, "rp-filter"), (Warn, json!(1)));
}

#[test]
fn a_hidden_counter_is_zero_only_in_a_whole_report() {
    let whole = LINUX.replace("    TCPOFOQueue: 160\n", "");
    assert_eq!(reading(&whole, "tcp-out-of-order"), (Ok, json!(0.0)));
    assert_eq!(reading(whole.split("IpExt").next().unwrap(), "tcp-out-of-order").0, Unknown);

    let nstat = "#kernel\nTcpInSegs 50 0.0\nUdpInDatagrams 9 0.0\nIpExtInOctets 900 0.0\n";
    assert_eq!(reading(nstat, "udp-drops"), (Ok, json!(0)));
    assert_eq!(reading("UdpInDatagrams 9 0.0", "udp-drops").0, Unknown);
}

#[test]
fn a_grep_is_read_where_its_lines_are_unambiguous() {
    let grep = format!("{LINUX}$ netstat -su | grep errors\n 400 packet receive errors\n");
    assert_eq!(reading(grep, "udp-drops"), (Fail, json!(400)));
    assert_eq!(reading("rx-usecs: 50\nrx-usecs-irq: 0", "coalescing"), (Warn, json!(50)));
    assert_eq!(reading("  rx_missed_errors: 8", "nic-drops"), (Warn, json!(8)));
    let bsd = b"6 dropped due to full socket buffers\n9 dropped due to full socket buffers\n";
    assert!(HostReport::default().add(bsd).unwrap()[0].starts_with("line 2: with no heading"));
    assert_eq!(reading(bsd, "udp-drops"), (Warn, json!(6)));
}

#[test]
fn snmp_columns_go_by_name_and_two_files_make_one_share() {
    let snmp = "Tcp: MaxConn InSegs\nTcp: -1 4000\nUdp: RcvbufErrors NoPorts InErrors\n\
                Udp: 5 90 7\nUdpLite: InErrors\nUdpLite: 800\n";
    assert_eq!(reading(snmp, "udp-drops"), (Warn, json!(7)));
    assert_eq!(reading(snmp, "tcp-out-of-order").0, Unknown);
    let netstat = b"TcpExt: TW TCPOFOQueue\nTcpExt: 3 10\n";
    let both = evaluated(&[snmp.as_bytes(), netstat], &Setup::default());
    assert_eq!(both.last().unwrap().value, 0.25);

    let wrapped = HostReport::default().add(b"Udp: NoPorts InErrors\nRcvbufErrors\nUdp: 1 2 3\n");
    assert!(wrapped.unwrap_err().to_string().starts_with("line 3: these counts do not match"));
}

#[test]
fn other_systems_get_their_own_readings_and_remedies() {
    let bsd = "tcp:\n\t0 packet received\n\t\t0 out-of-order packet (0 byte)\n\
               udp:\n\t1 datagram received\n\t12 dropped due to full socket buffers\n\
               rip6:\n\t99 dropped due to full socket buffers\n";
    let solaris = "TCP tcpInSegs =10 tcpInUnorderSegs= 4000000000\n\
                   IPv4 udpNoPorts = 3 udpInOverflows =20\nIPv6 x = 1\n udpInOverflows = 2\n";
    let aix = "udp:\n 8 socket buffer overflows\nip:\n 0 fragments dropped (dup or out of space)\n";
    for (report, drops, program) in [(bsd, 12, "sysctl"), (solaris, 22, "ipadm"), (aix, 8, "no")] {
        assert_eq!(reading(report, "udp-drops"), (Warn, json!(drops)));
        assert_eq!(reading(report, "tcp-out-of-order").0, Unknown);
        assert!(first_command(report, "udp-drops").starts_with(program));
    }
    let windows = check("UDP Statistics for IPv4\r\n  Receive Errors = 4\r\n", "udp-drops");
    assert_eq!((windows.status, &details(&windows)["receive_errors"]), (Unknown, &json!(4)));
}

#[test]
fn tables_of_proc_are_hexadecimal_except_for_drops() {
    let group = u32::from_ne_bytes([239, 9, 8, 7]);
    let row =
        format!("1: {group:08X}:1F90 00000000:0000 07 00000000:00010000 00:0 0 0 0 55 2 0 120\n");
    let expected = "239.9.8.7:8080 dropped 120, has 65536 B queued";
    assert!(check(&row, "udp-drops").measured.ends_with(expected));
    assert_eq!(reading(row.repeat(2), "udp-drops"), (Fail, json!(120)));

    let cpu = |drops: u32| format!("000000ff {drops:08x} 00000010{}\n", " 00000000".repeat(8));
    let softnet =
        check(format!("{}{}$ date\n{}{}", cpu(0), cpu(26), cpu(0), cpu(30)), "backlog-drops");
    assert_eq!(details(&softnet), json!({"drops_by_cpu": [0, 30], "squeezes": 32, "rise": 4}));

    let device = |drops| format!("eth1: 9 9 0 {drops}{}\n", " 0".repeat(12));
    assert_eq!(reading(device(0), "nic-drops"), (Ok, json!(0)));
    assert_eq!(reading(device(5) + &device(7), "nic-drops"), (Warn, json!(7)));
    assert_eq!(reading(device(5) + &device(900), "nic-drops"), (Fail, json!(900)));
}

#[test]
fn intels_codes_count_as_dynamic_only_for_its_drivers() {
    let report = |driver: &str, usecs| {
        format!(
            "{driver}\nCoalesce parameters for p1:\nAdaptive RX: off  TX: off\nrx-usecs: {usecs}"
        )
    };
    for (driver, usecs, status, dynamic) in [
        ("", 3, Warn, true),
        ("driver: ixgbe", 1, Warn, true),
        ("driver: ixgbe", 3, Ok, false),
        ("driver: mlx5_core", 1, Ok, false),
        ("driver: igb", 0, Ok, false),
        ("driver: igb", 125, Warn, false),
    ] {
        let check = check(report(driver, usecs), "coalescing");
        assert_eq!(
            (check.status, &details(&check)["dynamic"]),
            (status, &json!(dynamic)),
            "{driver}"
        );
    }
    let apart = evaluated(&[report("", 3).as_bytes(), b"driver: ice"], &Setup::default());
    assert_eq!(apart[0].status, Ok);
    let adaptive = report("", 8).replacen("off", "on", 1);
    assert_eq!(first_command(&adaptive, "coalescing"), "ethtool -C p1 adaptive-rx off rx-usecs 0");
}

#[test]
fn each_answer_of_ethtool_gets_its_own_command() {
    let report = "\
        Ring parameters for p1:\nPre-set maximums:\nRX: 8192\nRX Mini: n/a\n\
        Current hardware settings:\nRX: 512\n\
        Pause parameters for p1:\nAutonegotiate: off\nRX: on\nTX: off\n\
        Features for p1:\nrx-checksumming: off [fixed]\nlarge-receive-offload: on\n\
        Settings for p1:\n\tSpeed: 100Mb/s\n\tDuplex: Half\n\tLink detected: yes\n\
        # ethtool -S p1\nNIC statistics:\n rx_packets: 999\n rx_missed_errors: 41\n\
        # ethtool -c p1\nnetlink error: Operation not supported\n";
    for (id, value, command) in [
        ("ring-size", json!(512), "ethtool -G p1 rx 4096"),
        ("pause-frames", json!(true), "ethtool -A p1 autoneg off rx off tx off"),
        ("offloads", json!(1), "ethtool -K p1 lro off"),
        ("link", json!(100), "ethtool -s p1 autoneg on"),
        ("nic-drops", json!(41), "ethtool -G p1 rx 4096"),
    ] {
        assert_eq!(reading(report, id), (Warn, value));
        assert_eq!(first_command(report, id), command);
    }
    assert_eq!(reading(report, "coalescing").0, Unknown);
}

#[test]
fn kernel_settings_are_checked_in_any_of_their_spellings() {
    let clocks = "/sys/devices/system/clocksource/clocksource0";
    let governor = "/sys/devices/system/cpu/cpu3/cpufreq/scaling_governor";
    for (id, setting, good, bad, command) in [
        ("socket-buffer", "net.core.rmem_max = ", "8388608", "212992", "rmem_max=4194304"),
        ("join-limit", "net.ipv4.igmp_max_memberships=", "20", "5", "memberships=256"),
        ("ttl", "/proc/sys/net/ipv4/ip_default_ttl:", "64", "1", "ip_default_ttl=64"),
        ("arp-timeout", "net.ipv4.neigh.p1/7.gc_stale_time = ", "7200", "60", "p1/7.gc_stale"),
        ("tcp-slow-start", "net.ipv4.tcp_slow_start_after_idle = ", "0", "1", "idle=0"),
        (
            "rp-filter",
            "net.ipv4.conf.p1.rp_filter = 0\nnet.ipv4.conf.all.rp_filter = ",
            "0",
            "2",
            "=0",
        ),
        (
            "clock-source",
            &format!("$ cat {clocks}/current_clocksource\n"),
            "tsc",
            "hpet",
            "echo tsc",
        ),
        ("cpu-governor", &format!("{governor}:"), "performance", "powersave", "echo performance"),
        ("isolated-cores", "/sys/devices/system/cpu/isolated:", "2-3", "", "isolcpus=N"),
    ] {
        assert_eq!(reading(format!("{setting}{good}"), id).0, Ok, "{id}");
        assert_eq!(reading(format!("{setting}{bad}"), id).0, Warn, "{id}");
        assert!(first_command(&format!("{setting}{bad}"), id).contains(command), "{id}");
    }
    assert_eq!(reading("net.ipv4.conf.p1.rp_filter = 0", "rp-filter").0, Unknown);
}

#[test]
fn a_limit_too_small_for_the_rate_fails() {
    let at = |rate| {
        let setup =
            Setup { rate: Some(rate), pause: Duration::from_millis(80), ..Setup::default() };
        evaluated(&[b"net.core.rmem_max = 1048576"], &setup).remove(0)
    };
    assert_eq!([at(100_000_000).status, at(101_000_000).status], [Warn, Fail]);
    let fix = at(1_000_000_000).fix.unwrap();
    assert!(fix.contains("rmem_max=10485760\n") && fix.contains("RECEIVE_BUFFER=10485760\n"));
}

#[test]
fn other_text_is_refused() {
    for text in ["Dear Sir,\n5 packets received\nx = 3\nRX: on\n", "udp:\n", "{\"a\": 1}"] {
        assert!(matches!(
            HostReport::default().add(text.as_bytes()),
            Err(ReportError::Unrecognised)
        ));
    }
    assert!(matches!(HostReport::default().add(b" \n"), Err(ReportError::Empty)));
}

proptest! {
    #[test]
    fn a_damaged_report_never_panics_and_each_fault_has_a_fix(
        damage in prop::collection::vec((0usize..600, "\\PC{0,4}|\n|18446744073709551615"), 0..12),
    ) {
        let mut bytes = format!(
            "{LINUX}Coalesce parameters for p1:\nrx-usecs: 9\nnet.core.rmem_max = 9\n\
             Udp6InErrors 9\n\
             Settings for p1:\nSpeed: 9Mb/s\n1: 00000000:0000 0 07 0:00000000 0 0 0 0 5 2 0 1\n"
        ).into_bytes();
        for (at, text) in damage {
            let at = at.min(bytes.len() - 1);
            bytes.splice(at..=at, text.bytes());
        }
        let mut report = HostReport::default();
        let _ = report.add(&bytes);
        let setup = Setup { rate: Some(u64::MAX), ..Setup::default() };
        for check in report.evaluate(&setup).unwrap_or_default() {
            prop_assert!(check.fix.is_some() || matches!(check.status, Ok | Unknown));
        }
    }
}
