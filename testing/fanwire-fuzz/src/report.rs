//! Saved host reports, through every check. Each fault that is found must come with a fix.

use std::time::Duration;

use fanwire::Settings;
use fanwire_inspect::report::HostReport;
use fanwire_inspect::{Setup, Status};

const REPORTS: &[&str] = &[
    "Ip:\n 900 total packets received\nTcp:\n 800 segments received\n 7 segments retransmitted\n\
     Udp:\n 500 packets received\n 31 packet receive errors\n 30 receive buffer errors\n\
     TcpExt:\n TCPOFOQueue: 16\n",
    "udp:\n\t1 datagram received\n\t12 dropped due to full socket buffers\n",
    "TCP tcpInSegs =10 tcpInUnorderSegs= 4\nIPv4 udpNoPorts = 3 udpInOverflows =20\n",
    "UDP Statistics for IPv4\r\n  Receive Errors = 4\r\n",
    "#kernel\nTcpInSegs 50 0.0\nUdpInErrors 9 0.0\nTcpExtIPReversePathFilter 2 0.0\nUdpInErrors 12 0.0\n",
    "Tcp: MaxConn InSegs\nTcp: -1 4000\nUdp: RcvbufErrors NoPorts InErrors\nUdp: 5 90 7\n",
    "1: 070809EF:1F90 00000000:0000 07 00000000:00010000 00:0 0 0 0 55 2 0 120\n",
    "000000ff 0000001a 00000010 00000000 00000000 00000000 00000000 00000000 00000000 00000000\n",
    "eth1: 9 9 0 4 0 0 0 0 0 0 0 0 0 0 0 0\n",
    "Idx\tDevice    : Count Querier\tGroup    Users Timer\tReporter\n2\tp1 : 1 V2\n\t\t\t\t010000E0 1 0:00000000\t\t0\n",
    "driver: ixgbe\nCoalesce parameters for p1:\nAdaptive RX: off  TX: off\nrx-usecs: 50\nrx-frames: 8\n",
    "Ring parameters for p1:\nPre-set maximums:\nRX: 8192\nCurrent hardware settings:\nRX: 512\n\
     Pause parameters for p1:\nAutonegotiate: off\nRX: on\nTX: off\n",
    "Features for p1:\nrx-checksumming: off [fixed]\nlarge-receive-offload: on\n\
     Settings for p1:\n\tSpeed: 100Mb/s\n\tDuplex: Half\n\tLink detected: yes\n\
     # ethtool -S p1\nNIC statistics:\n rx_packets: 999\n rx_missed_errors: 41\n",
    "net.core.rmem_max = 212992\nnet.ipv4.igmp_max_memberships=5\nnet.ipv4.conf.p1.rp_filter = 1\n\
     /proc/sys/net/ipv4/ip_default_ttl:1\nnet.ipv4.neigh.p1.gc_stale_time = 60\n\
     $ cat /sys/devices/system/clocksource/clocksource0/current_clocksource\nhpet\n",
];

pub fn seeds() -> Vec<Vec<u8>> {
    let behind = |margin| {
        REPORTS[0].lines().flat_map(|line| format!("{margin}{line}\n").into_bytes()).collect()
    };
    let margins =
        ["> \x1b[32m", "Feb  3 04:05:06 db report[42]: ", "2031-02-03T04:05:06Z "].map(behind);
    let utf16 =
        format!("\u{feff}{}", REPORTS[1]).encode_utf16().flat_map(u16::to_le_bytes).collect();
    REPORTS.iter().map(|report| report.as_bytes().to_vec()).chain(margins).chain([utf16]).collect()
}

pub fn run(input: &[u8]) -> bool {
    let mut report = HostReport::default();
    let is_read = report.add(input).is_ok();
    let rate = [None, Some(1 << 30), Some(u64::MAX)][input.len() % 3];
    let setup = Setup::new(&Settings::new(), rate, Duration::from_millis(50)).unwrap();
    for check in report.evaluate(&setup).unwrap_or_default() {
        assert!(check.fix.is_some() || matches!(check.status, Status::Ok | Status::Unknown));
        assert!(serde_json::to_string(&check).is_ok());
    }
    is_read
}
