//! A network card's settings, through the `ETHTOOL` requests that only read and need no privilege.
//!
//! A driver that lacks a setting answers `EOPNOTSUPP`, as most virtual ones do.

use std::io;
use std::os::fd::AsRawFd;

use socket2::{Domain, Socket, Type};

use super::kernel::request_for;
use crate::syscall::retry;

/// Values under the names that `ethtool` prints, in lower case. A switch is 0 or 1.
pub type Fields = Vec<(&'static str, u32)>;

/// Each reply is a structure of fixed size. The largest, the driver's description, has 49 words.
type EthtoolReply = [u32; 64];

#[derive(Clone, Copy)]
enum EthtoolCommand {
    Settings = 0x01,
    Driver = 0x03,
    Link = 0x0a,
    Coalescing = 0x0e,
    Rings = 0x10,
    Pause = 0x12,
    RxChecksum = 0x14,
    TxChecksum = 0x16,
    ScatterGather = 0x18,
    Flags = 0x25,
    Gro = 0x2b,
}

fn query(interface: &str, request: EthtoolCommand) -> io::Result<EthtoolReply> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let mut reply: EthtoolReply = [0; 64];
    reply[0] = request as u32;
    let mut call = request_for(interface);
    call.ifr_ifru.ifru_data = reply.as_mut_ptr().cast();
    // SAFETY: the kernel reads `call`, and writes one structure to `reply`, which outlives the
    // call and is larger than the structure of every `EthtoolCommand`.
    retry(|| unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &mut call) }.into())?;
    Ok(reply)
}

fn pick(reply: EthtoolReply, words: &[(&'static str, usize)]) -> Fields {
    words.iter().map(|&(name, word)| (name, reply[word])).collect()
}

/// The driver's name, as from `ethtool -i`.
pub fn driver(interface: &str) -> io::Result<String> {
    let reply = query(interface, EthtoolCommand::Driver)?;
    let name = reply[1..9].iter().flat_map(|word| word.to_ne_bytes());
    Ok(name.take_while(|byte| *byte != 0).map(char::from).collect())
}

/// Interrupt coalescing, as from `ethtool -c`. A setting that the driver lacks reads as 0.
pub fn coalescing(interface: &str) -> io::Result<Fields> {
    let words = [
        ("rx-usecs", 1),
        ("rx-frames", 2),
        ("tx-usecs", 5),
        ("tx-frames", 6),
        ("adaptive-rx", 10),
        ("adaptive-tx", 11),
        ("rx-usecs-high", 18),
    ];
    Ok(pick(query(interface, EthtoolCommand::Coalescing)?, &words))
}

/// Ring sizes, as from `ethtool -g`.
pub fn rings(interface: &str) -> io::Result<Fields> {
    Ok(pick(
        query(interface, EthtoolCommand::Rings)?,
        &[("rx-max", 1), ("tx-max", 4), ("rx", 5), ("tx", 8)],
    ))
}

/// Pause frames, as from `ethtool -a`.
pub fn pause(interface: &str) -> io::Result<Fields> {
    let reply = query(interface, EthtoolCommand::Pause)?;
    let mut fields = pick(reply, &[("autonegotiate", 1), ("rx", 2), ("tx", 3)]);
    if reply[1] != 0
        && let Ok(settings) = query(interface, EthtoolCommand::Settings)
        && let (ours, theirs @ 1..) = (settings[2], settings[8])
    {
        let (rx, tx) = negotiated_pause(ours, theirs);
        fields.extend([("rx-negotiated", rx.into()), ("tx-negotiated", tx.into())]);
    }
    Ok(fields)
}

/// Whether this end obeys and sends pause frames, given what each end advertises.
fn negotiated_pause(ours: u32, theirs: u32) -> (bool, bool) {
    const PAUSE: u32 = 1 << 13;
    const ASYMMETRIC: u32 = 1 << 14;
    let (symmetric, asymmetric) = (ours & theirs & PAUSE != 0, ours & theirs & ASYMMETRIC != 0);
    let obeys = |end| symmetric || (asymmetric && end & PAUSE != 0);
    (obeys(ours), obeys(theirs))
}

/// The main offloads, as from `ethtool -k`.
pub fn offloads(interface: &str) -> io::Result<Fields> {
    const LARGE_RECEIVE: u32 = 1 << 15;
    let has = |request, bits| query(interface, request).map(|reply| (reply[1] & bits != 0).into());
    Ok(vec![
        ("rx-checksumming", has(EthtoolCommand::RxChecksum, !0)?),
        ("tx-checksumming", has(EthtoolCommand::TxChecksum, !0)?),
        ("scatter-gather", has(EthtoolCommand::ScatterGather, !0)?),
        ("generic-receive-offload", has(EthtoolCommand::Gro, !0)?),
        ("large-receive-offload", has(EthtoolCommand::Flags, LARGE_RECEIVE)?),
    ])
}

/// `link-detected`, and if the driver knows them, `speed` in Mbit/s and `duplex` (1 is full).
pub fn link(interface: &str) -> io::Result<Fields> {
    let mut fields = pick(query(interface, EthtoolCommand::Link)?, &[("link-detected", 1)]);
    if let Ok(settings) = query(interface, EthtoolCommand::Settings) {
        let [low @ .., duplex, _] = settings[3].to_ne_bytes();
        let [high @ .., _, _] = settings[7].to_ne_bytes();
        let speed = u32::from(u16::from_ne_bytes(high)) << 16 | u32::from(u16::from_ne_bytes(low));
        fields.extend((!matches!(speed, 0 | 0xffff | u32::MAX)).then_some(("speed", speed)));
        fields.extend((duplex <= 1).then_some(("duplex", duplex.into())));
    }
    Ok(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pause_is_resolved_from_both_advertisements() {
        let (pause, asymmetric) = (1 << 13, 1 << 14);
        assert_eq!(negotiated_pause(pause, pause | asymmetric), (true, true));
        assert_eq!(negotiated_pause(pause | asymmetric, asymmetric), (true, false));
        assert_eq!(negotiated_pause(asymmetric, pause | asymmetric), (false, true));
        assert_eq!(negotiated_pause(pause, asymmetric), (false, false));
    }
}
