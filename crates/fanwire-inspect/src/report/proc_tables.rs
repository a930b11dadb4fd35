//! The tables of `/proc/net`: `udp`, `udp6`, `softnet_stat`, `igmp` and `dev`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::ParsedLine;
use super::text::{Token, row};
use crate::evidence::{CounterSeries, Evidence, Socket};

/// What the kernel charges for a full Ethernet frame.
const ONE_DATAGRAM: u64 = 2304;

#[derive(Debug, Default)]
pub(super) struct ProcTableParser {
    /// The CPU of the next row of `softnet_stat`, as older kernels do not number the rows.
    next_cpu: u64,
    /// The interface whose groups follow.
    igmp_device: Option<String>,
}

impl ProcTableParser {
    pub fn read(
        &mut self,
        line: &str,
        tokens: &[Token<'_>],
        evidence: &mut Evidence,
    ) -> ParsedLine {
        let cpu = std::mem::take(&mut self.next_cpu);
        let has = |heading| tokens.iter().any(|token| token.text == heading);
        if has("local_address") && has("drops") {
            evidence.sockets.get_or_insert_default();
            return ParsedLine::Yes;
        }
        let mut tails = (0..tokens.len()).map(|start| &tokens[start..]);
        let read = |tail| {
            (backlog(tail, cpu, evidence).map(|()| self.next_cpu = cpu + 1))
                .or_else(|| socket(tail, evidence))
                .or_else(|| self.igmp_device(line, tail, evidence))
                .or_else(|| self.igmp_group(tail, evidence))
                .or_else(|| device(line, tail, evidence))
        };
        tails.find_map(read).into()
    }

    /// Reads a line such as `2 eth0 : 1 V3`, from the end of the interface's name on.
    fn igmp_device(
        &mut self,
        line: &str,
        row: &[Token<'_>],
        evidence: &mut Evidence,
    ) -> Option<()> {
        let [name, count, querier, ..] = row else { return None };
        (count.is_numeric() && matches!(querier.text, "V1" | "V2" | "V3")).then_some(())?;
        let name = interface_ending_in(name, line)?;
        evidence.card(name).groups = Some(Vec::new());
        self.igmp_device = Some(name.into());
        Some(())
    }

    fn igmp_group(&self, row: &[Token<'_>], evidence: &mut Evidence) -> Option<()> {
        let [group, _users, timer, _time, _reporter, ..] = row else { return None };
        let group = Ipv4Addr::from(word(group.text)?.to_ne_bytes());
        (timer.gap == ":" && group.is_multicast()).then_some(())?;
        evidence.card(self.igmp_device.as_ref()?).groups.as_mut()?.push(group);
        Some(())
    }
}

/// The whole of a name such as `br-lan.7` that stands before a colon, from its last token.
fn interface_ending_in<'a>(last: &Token<'_>, line: &'a str) -> Option<&'a str> {
    last.is_followed_by(':').then_some(())?;
    let up_to_colon = &line[..last.before.len() + last.text.len()];
    let name = up_to_colon.rsplit([' ', ':', '"', '\'', '|', '>', '“', ',']).next()?;
    Some(name.trim_start_matches(|c: char| !c.is_alphanumeric()))
}

/// Reads eight hexadecimal digits.
fn word(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 16).ok().filter(|_| text.len() == 8)
}

fn backlog(cells: &[Token<'_>], position: u64, evidence: &mut Evidence) -> Option<()> {
    let columns: Vec<_> = row(cells).map_while(|cell| word(cell.text)).take(13).collect();
    let [_received, drops, squeezes, 0, 0, 0, 0, _, _, ..] = columns[..] else { return None };
    let cpu = columns.get(12).map_or(position, |cpu| u64::from(*cpu));
    let backlog = evidence.backlog.entry(cpu).or_default();
    backlog.drops.record(drops.into());
    backlog.squeezes.record(squeezes.into());
    Some(())
}

/// Reads a socket's row, from its local address on. A colon separates two tokens.
fn socket(cells: &[Token<'_>], evidence: &mut Evidence) -> Option<()> {
    let (cells, after) = cells.split_first_chunk::<16>()?;
    let [ip, port, remote, _, _, _, queued, _, _, _, _, _, inode, _, _, drops] = cells;
    // A row of /proc/net/tcp begins alike, and has more numbers.
    let is_tcp = drops.gap == " " && row(after).take(2).filter(|it| it.is_numeric()).count() == 2;
    (ip.gap == ":" && remote.gap == ":" && !is_tcp).then_some(())?;
    let (address, queued) = (address(ip.text, port.text)?, word(queued.text)?.into());
    let (inode, drops) = (inode.text.parse().ok()?, drops.text.parse().ok()?);
    let new =
        Socket { address, queued: 0, unread: false, drops: CounterSeries::default(), owner: None };
    let socket = evidence.sockets.get_or_insert_default().entry(inode).or_insert(new);
    // A busy socket may well have one datagram waiting each time.
    socket.unread = queued > ONE_DATAGRAM && queued == socket.queued;
    socket.queued = queued;
    socket.drops.record(drops);
    Some(())
}

/// The kernel prints each four bytes of an address as a number in the host's byte order.
fn address(digits: &str, port: &str) -> Option<SocketAddr> {
    let mut bytes = Vec::new();
    for start in (0..digits.len()).step_by(8) {
        bytes.extend(word(digits.get(start..start + 8)?)?.to_ne_bytes());
    }
    let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from);
    let ip = ip.or_else(|_| <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

fn device(line: &str, cells: &[Token<'_>], evidence: &mut Evidence) -> Option<()> {
    let name = interface_ending_in(&cells[0], line)?;
    let counts: Vec<u64> = row(&cells[1..]).map_while(|it| it.text.parse().ok()).take(16).collect();
    // Rows of /proc/net/snmp and /proc/interrupts can have as many numbers, after a name with a
    // capital or after a number.
    let is_interface = name.contains(char::is_lowercase) && !name.starts_with(char::is_uppercase);
    if counts.len() != 16 || !is_interface {
        return None;
    }
    for (counter, column) in [("rx_errors", 2), ("rx_dropped_or_missed", 3), ("rx_fifo", 4)] {
        evidence.card(name).drops.entry(counter.into()).or_default().record(counts[column]);
    }
    Some(())
}
