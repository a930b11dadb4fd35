//! The tables of `/proc/net`: `udp`, `udp6`, `softnet_stat`, `igmp` and `dev`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::Taken;
use crate::evidence::{Evidence, Socket, Tally};

/// What the kernel charges for a full Ethernet frame.
const ONE_DATAGRAM: u64 = 2304;

#[derive(Debug, Default)]
pub(super) struct Reader {
    /// Older kernels do not number the rows of `softnet_stat`.
    next_cpu: u64,
    /// The interface whose groups follow.
    igmp_device: Option<String>,
}

impl Reader {
    pub fn read(&mut self, line: &str, evidence: &mut Evidence) -> Taken {
        let words: Vec<_> = line.split(' ').collect();
        let cpu = std::mem::take(&mut self.next_cpu);
        if let ["sl", "local_address", .., "drops"] = words[..] {
            evidence.sockets.get_or_insert_default();
            return Taken::Yes;
        }
        (backlog(&words, cpu, evidence).map(|()| self.next_cpu = cpu + 1))
            .or_else(|| socket(&words, evidence))
            .or_else(|| self.igmp_device(line, evidence))
            .or_else(|| self.igmp_group(&words, evidence))
            .or_else(|| device(line, evidence))
            .into()
    }

    fn igmp_device(&mut self, line: &str, evidence: &mut Evidence) -> Option<()> {
        let (before, after) = line.split_once(':')?;
        let (index, name) = before.trim_end().split_once(' ')?;
        let (count, querier) = after.trim_start().split_once(' ')?;
        index.parse::<u32>().and(count.parse::<u32>()).ok()?;
        matches!(querier, "V1" | "V2" | "V3").then(|| {
            evidence.card(name).groups = Some(Vec::new());
            self.igmp_device = Some(name.into());
        })
    }

    fn igmp_group(&self, words: &[&str], evidence: &mut Evidence) -> Option<()> {
        let [group, _users, timer, _reporter] = words else { return None };
        let group = Ipv4Addr::from(word(group)?.to_ne_bytes());
        timer.split_once(':').filter(|_| group.is_multicast())?;
        evidence.card(self.igmp_device.as_ref()?).groups.as_mut()?.push(group);
        Some(())
    }
}

/// Eight hexadecimal digits.
fn word(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok().filter(|_| text.len() == 8)
}

fn backlog(words: &[&str], row: u64, evidence: &mut Evidence) -> Option<()> {
    let columns: Vec<_> = words.iter().map(|text| word(text)).collect::<Option<_>>()?;
    let [_received, drops, squeezes, 0, 0, 0, 0, _, _, ..] = columns[..] else { return None };
    let cpu = columns.get(12).map_or(row, |cpu| u64::from(*cpu));
    let backlog = evidence.backlog.entry(cpu).or_default();
    backlog.drops.record(drops.into());
    backlog.squeezes.record(squeezes.into());
    Some(())
}

fn socket(words: &[&str], evidence: &mut Evidence) -> Option<()> {
    let [_, local, _, _, queues, _, _, _, _, inode, _, _, drops] = words else { return None };
    let (address, inode, drops) = (address(local)?, inode.parse().ok()?, drops.parse().ok()?);
    let queued = word(queues.split_once(':')?.1)?.into();
    let new = Socket { address, queued: 0, unread: false, drops: Tally::default(), owner: None };
    let socket = evidence.sockets.get_or_insert_default().entry(inode).or_insert(new);
    // A busy socket may well have one datagram waiting each time.
    socket.unread = queued > ONE_DATAGRAM && queued == socket.queued;
    socket.queued = queued;
    socket.drops.record(drops);
    Some(())
}

/// The kernel prints each four bytes of an address as a number in the host's byte order.
fn address(text: &str) -> Option<SocketAddr> {
    let (digits, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..digits.len()).step_by(8) {
        bytes.extend(word(digits.get(start..start + 8)?)?.to_ne_bytes());
    }
    let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let ip = ip.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

fn device(line: &str, evidence: &mut Evidence) -> Option<()> {
    let (name, counts) = line.split_once(':')?;
    let counts: Vec<u64> =
        counts.split_whitespace().map(|count| count.parse().ok()).collect::<Option<_>>()?;
    // A row of /proc/net/snmp can have as many numbers, after a name with a capital.
    if counts.len() != 16 || name.contains(' ') || name.starts_with(char::is_uppercase) {
        return None;
    }
    for (counter, column) in [("rx_errors", 2), ("rx_dropped_or_missed", 3), ("rx_fifo", 4)] {
        evidence.card(name).drops.entry(counter.into()).or_default().record(counts[column]);
    }
    Some(())
}
