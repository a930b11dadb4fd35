"""What a process holds, and whether that stays flat."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

Usage = dict[str, int]

# Resident memory includes the rings, which fill slowly, and pages of the program itself.
ALLOWED_RISE: Usage = {
    "private KiB": 2048,
    "resident KiB": 8192,
    "descriptors": 2,
    "shared-memory files": 2,
}
MIN_SAMPLES = 6


def measure(pid: int) -> Usage:
    process = Path(f"/proc/{pid}")
    sizes = dict(re.findall(r"^(\w+):\s*(\d+) kB", (process / "status").read_text(), re.MULTILINE))
    maps = (process / "maps").read_text().splitlines()
    shared = {int(line.split()[4]) for line in maps if "/memfd:" in line}
    descriptors = list((process / "fd").iterdir())
    for descriptor in descriptors:
        with contextlib.suppress(FileNotFoundError):  # It has just been closed.
            if str(descriptor.readlink()).startswith("/memfd:"):
                shared.add(descriptor.stat().st_ino)
    return {
        "private KiB": int(sizes["RssAnon"]),
        "resident KiB": int(sizes["VmRSS"]),
        "descriptors": len(descriptors),
        "shared-memory files": len(shared),
    }


@dataclass(frozen=True)
class Trend:
    gauge: str
    early: int
    late: int

    @property
    def is_flat(self) -> bool:
        return self.late - self.early <= ALLOWED_RISE[self.gauge]


def trends(samples: Sequence[Usage]) -> list[Trend]:
    """Compares the medians of the first and last thirds, so that a passing peak is no leak."""
    third = len(samples) // 3
    ends = (samples[:third], samples[-third:])
    return [
        Trend(gauge, *(median_low(sample[gauge] for sample in end) for end in ends))
        for gauge in ALLOWED_RISE
    ]
