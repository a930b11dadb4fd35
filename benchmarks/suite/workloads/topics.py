"""Compares a stream over 8,192 topics with a stream over a single topic."""

from functools import partial

from ..model import Benchmark, Case, Column, Context, Figures, Goal, Section
from ..probes import Report, bench

SIZE = 1000
MANY = 8192


def measure(repair: str, reactor: str, topics: int, context: Context) -> Figures:
    flags = f"--transport=multicast --repair={repair}"
    spin = "--spin" if reactor == "caller" else ""
    # A region needs two subscribers. They share the second core, so neither may spin.
    hosts, follower_mode = ((2, 3), f"--reactor={reactor}") if repair == "peers" else ((2,), spin)

    def stream(load: str) -> Report:
        leader = f"{flags} {spin} --wait-for={len(hosts)} --size={SIZE} --topics={topics} {load}"
        return bench(context.fanwire, "send", leader, f"{flags} {follower_mode}", hosts)

    # Slow enough that no backlog's buffers count as the topics' memory.
    slow = stream(f"--rate=10k --count={2 * MANY} --warmup=10ms")
    return {
        f"rate {topics}": stream("--warmup=500ms --duration=1s")["messages_per_second"],
        f"publisher {topics}": slow["resident_bytes_end"],
        f"subscriber {topics}": max(each["resident_bytes_end"] for each in slow["receivers"]),
    }


def bytes_per_topic(side: str, figures: Figures) -> float:
    return (figures[f"{side} {MANY}"] - figures[f"{side} 1"]) / (MANY - 1)


CASES = [
    Case(
        [repair, reactor],
        {"Repair": repair, "Reactor": reactor},
        [partial(measure, repair, reactor, topics) for topics in (1, MANY)],
    )
    for repair in ("sender", "peers")
    for reactor in ("caller", "thread")
]
RATES = [
    Column("1 topic, msgs/s", "rate 1", with_range=True),
    Column(f"{MANY:,} topics, msgs/s", f"rate {MANY}", with_range=True),
]
RATIO = Column("Ratio", lambda f: f[f"rate {MANY}"] / f["rate 1"], with_range=True)
MEMORY = [
    Column(f"B a topic, {side}", partial(bytes_per_topic, side), with_range=True)
    for side in ("publisher", "subscriber")
]
GOALS = [Goal("", RATIO, "at least", 0.9), *(Goal("", side, "at most", 1024) for side in MEMORY)]
SECTION = Section(f"Messages of {SIZE} B over multicast", CASES, [*RATES, RATIO, *MEMORY], GOALS)
BENCHMARK = Benchmark(__doc__, "peers caller --repeat 9", [SECTION], repeat=7)
