"""Writes a capture of TCP uploads beside a MoldUDP64 feed, both with some loss."""

import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CONNECTIONS_AT_ONCE = 200
FEED_SHARE = 0.2
LOSS = 0.002
MSS = 1460
FIN, SYN, ACK = 0x01, 0x02, 0x10
NANOSECOND_PCAP = struct.pack("<IHHQII", 0xA1B23C4D, 2, 4, 0, 262_144, 1)
SERVER, GROUP = 0x0A00_0001, 0xEF01_0203


@dataclass
class Contents:
    """What a reader of the capture should find."""

    packets: int = 0
    connections: int = 0
    payload_bytes: int = 0
    messages: int = 0


def frame(source: int, destination: int, protocol: int, payload: bytes) -> bytes:
    ip = struct.pack(
        ">HHIBBHII", 0x4500, 20 + len(payload), 0, 64, protocol, 0, source, destination
    )
    return b"\x02" * 12 + b"\x08\x00" + ip + payload


def upload(rng: random.Random, contents: Contents) -> Iterator[bytes]:
    """Up to 200 kB, acknowledged at every second segment and answered with `OK`."""
    contents.connections += 1
    client, port = 0x0A01_0000 + contents.connections, rng.randrange(32_768, 44_000)
    filler = rng.randbytes(MSS)

    def segment(is_up: bool, seq: int, ack: int, flags: int, data: bytes = b"") -> bytes:
        contents.payload_bytes += len(data)
        hosts, ports = (
            ((client, SERVER), (port, 7777)) if is_up else ((SERVER, client), (7777, port))
        )
        header = struct.pack(">HHIIBBHI", *ports, seq, ack, 5 << 4, flags, 65_535, 0)
        return frame(*hosts, 6, header + data)

    yield segment(True, 0, 0, SYN)
    yield segment(False, 0, 1, SYN | ACK)
    yield segment(True, 1, 1, ACK)
    end = 1 + rng.randrange(1, 200_000)
    for nth, seq in enumerate(range(1, end, MSS)):
        data = filler[: end - seq]
        for _ in range(1 + (rng.random() < LOSS)):
            yield segment(True, seq, 1, ACK, data)
        if nth % 2:
            yield segment(False, 1, seq + len(data), ACK)
    yield segment(False, 1, end, ACK | FIN, b"OK")
    yield segment(True, end, 4, ACK | FIN)
    yield segment(False, 4, end + 1, ACK)


def feed(rng: random.Random, contents: Contents) -> Iterator[bytes]:
    """Packets of 1 to 20 messages, each the size of an ITCH order."""
    block, seq = struct.pack(">H", 36) + rng.randbytes(36), 1
    while True:
        count = rng.randint(1, 20)
        if rng.random() >= LOSS:
            contents.messages += count
            packet = struct.pack(">10sQH", b"BENCHMARK ", seq, count) + block * count
            udp = struct.pack(">HHHH", 26_400, 26_477, 8 + len(packet), 0)
            yield frame(SERVER, GROUP, 17, udp + packet)
        seq += count


def write_capture(path: Path, size: int) -> Contents:
    """The same bytes each time, and at least `size` of them."""
    rng, contents, now = random.Random(1), Contents(), 1_700_000_000 * 10**9
    multicast = feed(rng, contents)
    uploads = [upload(rng, contents) for _ in range(CONNECTIONS_AT_ONCE)]
    with path.open("wb") as file:
        written = file.write(NANOSECOND_PCAP)
        while written < size:
            slot = rng.randrange(CONNECTIONS_AT_ONCE)
            packet = next(multicast if rng.random() < FEED_SHARE else uploads[slot], None)
            if packet is None:
                uploads[slot] = upload(rng, contents)
                continue
            now += rng.randrange(10_000)
            contents.packets += 1
            header = struct.pack("<IIII", *divmod(now, 10**9), len(packet), len(packet))
            written += file.write(header + packet)
    return contents
