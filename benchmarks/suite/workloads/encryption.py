"""Measures what a key costs."""

import subprocess
from functools import partial

from ..model import Benchmark, Case, Column, Context, Figures, Goal, Section
from ..probes import bench, headline

# `stream` has wire-like links; with `offload`, bundles of datagrams cross the links whole.
UNITS = {"stream": "msgs/s", "offload": "msgs/s, with offload", "ping": "round trip, p50 µs"}


def measure(work: str, transport: str, size: int, side: str, context: Context) -> Figures:
    flags = f"--transport={transport} --spin"
    if side == "keyed":
        subprocess.run([context.fanwire, "keygen", "key"], check=True, capture_output=True)
        flags += " --key-file=key"
    load = f"--size={size} --warmup=300ms --duration={context.options['seconds'] * 1000:.0f}ms"
    report = bench(context.fanwire, "ping" if work == "ping" else "send", f"{flags} {load}", flags)
    return {side: headline(report)}


CASES = [
    Case(
        [work, transport, str(size)],
        {"Work": f"{transport}, {size} B: {UNITS[work]}"},
        [partial(measure, work, transport, size, side) for side in ("plain", "keyed")],
        hosts=2,
        offload=work == "offload",
    )
    for work, transport, size in [
        ("stream", "multicast", 1000),
        ("stream", "multicast", 32),
        ("offload", "multicast", 1000),
        ("stream", "tcp", 1000),
        ("ping", "multicast", 256),
    ]
]
# Taken within each pair of runs, so that a slow period of the machine cancels out.
RATIO = Column("With a key ÷ plain", lambda f: f["keyed"] / f["plain"], with_range=True)
COLUMNS = [
    Column("Plain", "plain", with_range=True),
    Column("With a key", "keyed", with_range=True),
    RATIO,
]
GOALS = [Goal("stream multicast 1000", RATIO, "at least", 0.8)]
BENCHMARK = Benchmark(
    __doc__,
    "stream multicast 1000 --repeat 15",
    [Section("What a key costs", CASES, COLUMNS, GOALS)],
    repeat=7,
    flags={"seconds": (1.0, "the length of a run")},
)
