//! What the kernel says of a running process.

use std::fs;
use std::time::Duration;

use super::Process;

fn read(process: &Process, file: &str) -> String {
    fs::read_to_string(format!("/proc/{}/{file}", process.id())).unwrap()
}

/// What each of the process's descriptors leads to.
pub fn descriptors(process: &Process) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().flatten();
    let targets = entries.filter_map(|entry| fs::read_link(entry.path()).ok());
    targets.map(|target| target.display().to_string()).collect()
}

pub fn mapped_rings(process: &Process) -> usize {
    read(process, "maps").matches("memfd:fanwire").count()
}

/// A number from the process's `status` file. Sizes are in KiB.
pub fn status(process: &Process, name: &str) -> u64 {
    let status = read(process, "status");
    let line = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    line.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// The bytes that the process has written to files and pipes.
pub fn bytes_written(process: &Process) -> u64 {
    let counts = read(process, "io");
    counts.lines().find_map(|line| line.strip_prefix("wchar: ")).unwrap().parse().unwrap()
}

/// The UDP datagrams that the process's host has sent.
pub fn datagrams_sent_by_host(process: &Process) -> u64 {
    let counts = read(process, "net/snmp");
    let mut rows = counts.lines().filter(|line| line.starts_with("Udp: ")).map(|it| it.split(' '));
    let mut columns = rows.next().unwrap().zip(rows.next().unwrap());
    columns.find(|(name, _)| *name == "OutDatagrams").unwrap().1.parse().unwrap()
}

/// The processor time of the threads that still run.
pub fn processor_time(process: &Process) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", process.id())).unwrap().flatten();
    let lines = threads.filter_map(|task| fs::read_to_string(task.path().join("schedstat")).ok());
    let nanos = lines.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap());
    Duration::from_nanos(nanos.sum())
}

pub struct UdpSocket {
    pub queued_bytes: u64,
    pub drops: u64,
}

pub fn udp_sockets(process: &Process) -> Vec<UdpSocket> {
    let own = descriptors(process);
    let socket = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        own.contains(&format!("socket:[{}]", columns[9])).then(|| UdpSocket {
            queued_bytes: u64::from_str_radix(columns[4].split_once(':').unwrap().1, 16).unwrap(),
            drops: columns[12].parse().unwrap(),
        })
    };
    read(process, "net/udp").lines().skip(1).filter_map(socket).collect()
}
