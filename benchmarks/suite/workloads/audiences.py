"""Measures small messages on topics that take turns, when the subscribers want different topics."""

import json
from functools import partial
from pathlib import Path

from ..lab import LEADER
from ..model import Benchmark, Case, Column, Context, Figures, Goal, Section
from ..probes import bench

SIZE = 32
TOPICS = 1000


def measure(subscribers: int, audiences: int, context: Context) -> Figures:
    hosts = range(LEADER + 1, LEADER + 1 + subscribers)
    workload = f"--size={SIZE} --topics={TOPICS} --audiences={audiences} --duration=1s"
    leader = f"--transport=multicast --spin --wait-for={subscribers} {workload}"
    # The subscribers share the second core, so none may spin.
    report = bench(context.fanwire, "send", leader, "--transport=multicast --reactor=caller", hosts)
    counters = json.loads(Path(f"h{LEADER}.stats").read_text())
    name = "alike" if audiences == 1 else "several"
    return {
        f"rate {name}": report["sent"] / report["seconds"],
        f"bytes {name}": counters["data_bytes_sent"] / counters["messages_published"],
    }


CASES = [
    Case(
        [str(subscribers)],
        {"Subscribers": str(subscribers), "Audiences": f"{audiences:,}"},
        [partial(measure, subscribers, count) for count in (1, audiences)],
        hosts=1 + subscribers,
    )
    for subscribers, audiences in ((2, 3), (4, 15), (16, TOPICS))
]
RATES = [
    Column("One audience, msgs/s", "rate alike", with_range=True),
    Column("Several, msgs/s", "rate several", with_range=True),
    Column("Ratio", lambda f: f["rate several"] / f["rate alike"], with_range=True),
]
COPIES = Column("Sends of a message", lambda f: f["bytes several"] / f["bytes alike"])
TITLE = f"Messages of {SIZE} B on {TOPICS:,} topics by turns, over multicast"
SECTION = Section(TITLE, CASES, [*RATES, COPIES], [Goal("", COPIES, "at most", 2)])
BENCHMARK = Benchmark(__doc__, "16 --repeat 9", [SECTION])
