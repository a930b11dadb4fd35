"""Times a million messages one way between two JVMs, beside Aeron."""

import sys
from functools import partial

from ..build import java_harness
from ..lab import FOLLOWER, LEADER, address, await_json, start
from ..model import Benchmark, Case, Column, Context, Figures, Goal, Section

SIZE = 256
WARMUP_S = 4
# A run ends before this, with its millionth message.
LONGEST_S = 45
PROGRAMS = {"fanwire-java": "Fanwire from Java", "aeron": "Aeron"}
# For each word: its label, and the transport that the Java harness is given.
PATHS = {"shm": ("shared memory", "ipc"), "udp": ("UDP", "unicast")}
# peers/java/Samples.java reports the average and the longest of the times up to each of these.
PERCENTILES = [
    (p, key) for p in ("75", "90", "99", "99.9", "99.99", "99.999") for key in ("avg", "max")
]


def measure(program: str, transport: str, context: Context) -> Figures:
    java = java_harness(program, context.programs[program], "best")
    work = [transport, *map(str, (SIZE, 0, WARMUP_S, LONGEST_S)), *[address(LEADER)] * 2, "-"]
    receiver = start(FOLLOWER, [*java, "clock", *work], LEADER)
    sent = await_json(start(LEADER, [*java, "stamp", *work]))["count"]
    report = await_json(receiver)
    if report["iterations"] != sent:
        sys.exit(f"{report['iterations']:,} of {sent:,} messages arrived")
    overall = {"Iterations": sent, "Min": report["min"], "Max": report["100"]["max"]}
    by_percentile = {f"{p}% {key}": report[p][key] for p, key in PERCENTILES}
    return {"Avg": report["100"]["avg"], **overall, **by_percentile}


CASES = [
    Case(
        [program, path],
        {"Program": f"{name}, {label}"},
        [partial(measure, program, transport)],
        [program],
        hosts=1,
    )
    for program, name in PROGRAMS.items()
    for path, (label, transport) in PATHS.items()
]
AVERAGE = Column("Avg", "Avg", with_range=True, at_median_of="Avg")
OTHERS = ["Iterations", "Min", "Max", *(f"{p}% {key}" for p, key in PERCENTILES)]
SECTION = Section(
    f"Nanoseconds for {SIZE} B one way between JVMs, in the run with the median average",
    CASES,
    [AVERAGE, *(Column(name, name, at_median_of="Avg") for name in OTHERS)],
    [Goal("fanwire-java shm", AVERAGE, "at most", 1680)],
)
BENCHMARK = Benchmark(__doc__, "fanwire-java shm", [SECTION])
