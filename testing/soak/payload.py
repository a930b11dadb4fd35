"""Messages that name their publisher and sequence number, so a checker can rebuild them."""

import hashlib
import zlib


def payload(incarnation: int, seq: int) -> str:
    """Most messages are small. One in 50 takes a few packets, and one in 2,000 over a hundred."""
    name = f"{incarnation}:{seq}:"
    draw = zlib.crc32(name.encode())
    size = 200_000 if draw % 2000 == 0 else 4000 if draw % 50 == 0 else draw % 200
    return name + hashlib.shake_128(name.encode()).hexdigest(size // 2)


def incarnation_of(text: str) -> int | None:
    number = text.partition(":")[0]
    return int(number) if number.isdecimal() else None
