"""Compares Fanwire's MoldUDP64 stream with Nassau's."""

from functools import partial

from ..lab import FOLLOWER, LEADER, address, await_json, await_line, start
from ..model import Benchmark, Case, Column, Context, Figures, Ratio, Section

GROUP, REQUEST_SERVER = "239.1.2.3:26400", f"{address(LEADER)}:26401"
WARMUP_S, MEASURE_S = 1.5, 1.0
PROGRAMS = {"fanwire": "fanwire-mold", "nassau": "nassau"}
# The shortest and longest message. Mixed lengths, as in ITCH, make packets of unequal size, which
# segmentation offload cannot bundle.
SIZES = {"32": (32, 32), "19-44": (19, 44), "1000": (1000, 1000)}


def measure(program: str, size: str, wait: str, context: Context) -> Figures:
    def command(role: str, host: int, *more: object) -> list[str]:
        arguments = [role, GROUP, address(host), REQUEST_SERVER, *map(str, more)]
        return [*context.programs[program], *arguments]

    receiver = start(FOLLOWER, command("recv", FOLLOWER, WARMUP_S, wait))
    await_line(receiver, "ready")
    sender = start(LEADER, command("send", LEADER, *SIZES[size], WARMUP_S + MEASURE_S))
    sent, received = await_json(sender), await_json(receiver)
    return {
        "rate": received["per_second"],
        "requests": received["requests"],
        "missing": sent["count"] - received["count"],
    }


CASES = [
    Case(
        [size, name, wait],
        {"Size": f"{size} B", "Program": f"{name.capitalize()}, {wait}"},
        [partial(measure, program, size, wait)],
        [program],
        hosts=2,
    )
    for size in SIZES
    for wait in ("sleep", "spin")
    for name, program in PROGRAMS.items()
]
RATE = Column("Messages a second", "rate", with_range=True, higher_is_better=True)
COLUMNS: list[Column | Ratio] = [
    RATE,
    Ratio("÷ the faster Nassau", RATE, "nassau", same=["Size"]),
    Column("Requests, all runs", "requests", sum),
]
BENCHMARK = Benchmark(
    __doc__, "32 --repeat 9", [Section("MoldUDP64 stream, flat out", CASES, COLUMNS)]
)
