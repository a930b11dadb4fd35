"""Runs Fanwire beside raw UDP, a bare ring, Aeron, ZeroMQ and iceoryx2."""

from collections.abc import Sequence

from ..build import REFERENCE
from ..model import Benchmark, Case, Column, Goal, Ratio, Section
from .compare_trial import Trial

OURS = {
    "fanwire": "Fanwire",
    "fanwire-rust": "Fanwire from Rust",
    "fanwire-c": "Fanwire from C",
    "fanwire-java": "Fanwire from Java",
}
BASELINES = {
    "udp": "raw UDP",
    "shm": "bare ring",
    "aeron": "Aeron",
    "zmq": "ZeroMQ",
    "iceoryx2": "iceoryx2",
}
VARIANTS = {
    "thread": "default settings",
    "request": "a request and its reply",
    "block": "blocking",
    "best+big-term": "64 MiB term",
    "multicast": "multicast",
    "unicast": "unicast",
    "shm": "shared memory",
}

# Programs, each as a peer and its variant.
FANWIRE = [("fanwire", "spin")]
BINDINGS = [("fanwire-c", "spin"), ("fanwire-java", "spin")]
NETWORK_PEERS = [("aeron", "best"), ("zmq", "2000")]
STREAM_PEERS = [("udp", "gso"), *NETWORK_PEERS]
LOCAL_PEERS = [("aeron", "best"), ("zmq", "pair")]
SLEEPERS = [
    ("fanwire", "thread"),
    ("fanwire-rust", "thread"),
    ("fanwire-rust", "request"),
    ("udp", "block"),
    ("zmq", "2000"),
]
LARGE_SIZES = [65_536, 6_000_000]


def case(trial: Trial, word: str = "", **labels: str) -> Case:
    """`word` and `labels` set the trial's load apart from the others of its section."""
    program = ", ".join(filter(None, [(OURS | BASELINES)[trial.peer], VARIANTS.get(trial.variant)]))
    return Case(
        [trial.section, str(trial.size), word, trial.peer, trial.variant],
        labels | {"Program": program},
        [trial.run],
        trial.programs,
        hosts=1 + trial.subscribers,
        offload=trial.section == "offload",
        is_baseline=trial.peer in BASELINES,
    )


def by_size(
    section: str, sizes: Sequence[int], programs: Sequence[tuple[str, str]], seconds: float
) -> list[Case]:
    return [case(Trial(section, n, *p, seconds), Size=f"{n} B") for n in sizes for p in programs]


def against(peer: str, column: Column) -> Ratio:
    return Ratio(f"÷ {BASELINES[peer]}", column, peer, same=["Size", "Loss"])


def with_ratios(column: Column) -> list[Column | Ratio]:
    return [column, *(against(peer, column) for peer in BASELINES)]


P50 = Column("p50 µs", "p50_us", with_range=True)
P99 = Column("p99 µs", "p99_us")
RATE = Column("Messages a second", "per_second", with_range=True, higher_is_better=True)
# Where a slow period of the machine would decide a median, the best runs are compared.
BEST_P50 = Column("Best p50 µs", "p50_us", min, with_range=True)
BEST_P99 = Column("Best p99 µs", "p99_us", min, with_range=True)
BEST_RATE = Column("Best messages a second", "per_second", max, True, higher_is_better=True)
HALF_BEST_P50 = Column("Half the best p50 µs", lambda figures: figures["p50_us"] / 2, min)
RESIDENT = Column("Publisher's resident MiB", "publisher_mib", with_range=True)
FIRST_MESSAGE = Column("First message, ms from launch", "first_ms")
CPU = Column("Publisher's CPU µs a message", "cpu_us", with_range=True)

# Close ratios and best-of figures get more rounds; sizes in memory hardly vary, and get fewer.
DEFAULT_PING = Section(
    "Multicast round trip, with threads that sleep",
    by_size("default-ping", [256], SLEEPERS, 1),
    [P50, against("udp", P50), against("zmq", P50), P99],
    [Goal("fanwire", against("udp", P50), "at most", 1.25)],
    rounds=3,
)
PING = Section(
    "Multicast round trip",
    by_size("ping", [256], [*FANWIRE, *BINDINGS, ("udp", "spin"), *NETWORK_PEERS], 1),
    [*with_ratios(P50), P99, Column("p99.9 µs", "p999_us")],
    [
        Goal("fanwire", against("udp", P50), "at most", 1.1),
        Goal("fanwire", against("aeron", P50), "at most", 1),
        Goal("fanwire-java", against("aeron", P50), "at most", 1),
    ],
    rounds=3,
    plotted=P50,
)
STREAM = Section(
    "Multicast stream, flat out",
    by_size("stream", [32], [*FANWIRE, ("fanwire", "thread"), *BINDINGS, *STREAM_PEERS], 2)
    + by_size("stream", [1000], FANWIRE + STREAM_PEERS, 2),
    with_ratios(RATE),
    [
        Goal("32 fanwire spin", against("aeron", RATE), "at least", 3),
        Goal("32 fanwire thread", against("aeron", RATE), "at least", 1.5),
        Goal("32 fanwire-java", against("aeron", RATE), "at least", 2.5),
        Goal("1000 fanwire", against("aeron", RATE), "at least", 1.7),
    ],
    plotted=RATE,
)
OFFLOAD = Section(
    "Multicast stream, with offload across the virtual links",
    by_size("offload", [32, 1000], FANWIRE + STREAM_PEERS, 2),
    with_ratios(RATE),
    [Goal("fanwire", against("aeron", RATE), "at least", 10)],
    plotted=RATE,
)
SHM_PING = Section(
    "Shared-memory round trip",
    by_size("shm-ping", [32, 256], [*FANWIRE, *BINDINGS, ("shm", "line"), *LOCAL_PEERS], 0.5),
    [*with_ratios(BEST_P50), Column("Median p50 µs", "p50_us"), P99],
    [
        Goal("fanwire", against("aeron", BEST_P50), "at most", 1),
        Goal("256 fanwire", HALF_BEST_P50, "at most", 1.68),
    ],
    rounds=2,
    plotted=BEST_P50,
)
SHM_LARGE_PING = Section(
    "Shared-memory round trip of a large message, every byte written",
    by_size(
        "shm-large-ping",
        LARGE_SIZES,
        [("fanwire-rust", "spin"), ("fanwire-rust", "thread"), ("iceoryx2", "spin")],
        0.5,
    ),
    [*with_ratios(BEST_P50), Column("Median p50 µs", "p50_us"), P99],
    [Goal("fanwire-rust spin", against("iceoryx2", BEST_P50), "at most", 1.1)],
    rounds=2,
)
SHM_LOAN_PING = Section(
    "Shared-memory round trip of a loan, eight bytes written",
    by_size("shm-loan-ping", LARGE_SIZES, [("fanwire-rust", "loan"), ("iceoryx2", "loan")], 0.5),
    [*with_ratios(BEST_P50), Column("Median p50 µs", "p50_us"), P99],
    [Goal("fanwire-rust", against("iceoryx2", BEST_P50), "at most", 1)],
    rounds=2,
)
SHM_STREAMERS = [*FANWIRE, *BINDINGS, ("shm", "batch"), ("aeron", "best+big-term"), *LOCAL_PEERS]
SHM_STREAM = Section(
    "Shared-memory stream, flat out",
    by_size("shm-stream", [32, 1000], SHM_STREAMERS, 0.5),
    [*with_ratios(BEST_RATE), Column("Median", "per_second")],
    [Goal("fanwire", against("aeron", BEST_RATE), "at least", 1.5)],
    rounds=2,
    plotted=BEST_RATE,
)
PACED = Section(
    "One way at 50,000 a second, under loss",
    [
        case(Trial("paced", 256, *program, 3, 50_000, loss), f"{loss}%", Loss=f"{loss}%")
        for loss in (0, 1, 5)
        for program in [*FANWIRE, ("aeron", "best+fast-nak")]
    ],
    [*with_ratios(BEST_P99), Column("Median p99 µs", "p99_us"), Column("p50 µs", "p50_us")],
    plotted=BEST_P99,
)
IDLE = Section(
    "An idle publisher with 100 topics",
    [case(Trial("idle", 32, peer, "default", 3)) for peer in ("fanwire", "aeron")],
    [*with_ratios(RESIDENT), FIRST_MESSAGE, Column("% of a core", "cpu_percent")],
    [Goal("fanwire", RESIDENT, "at most", 16), Goal("fanwire", FIRST_MESSAGE, "at most", 50)],
)
FANOUT = Section(
    "The publisher's cost as subscribers are added",
    [
        case(
            Trial("fanout", 256, "fanwire", transport, 2, rate, subscribers=n),
            f"x{n}",
            Load=f"{rate:,} a second" if rate else "flat out",
            Subscribers=str(n),
        )
        for rate in (2000, 0)
        for transport in ("multicast", "unicast")
        for n in (1, 4, 16)
    ],
    [CPU, Column("Messages a second", "per_second")],
    rounds=0.6,
    plotted=CPU,
)
MEMORY = Section(
    "Memory after a short and a long run",
    [
        case(Trial("memory", 32, "fanwire", transport, seconds), f"{seconds}s", Run=f"{seconds} s")
        for transport in ("multicast", "shm")
        for seconds in (2, 20)
    ],
    [RESIDENT, Column("Subscriber's", "subscriber_mib")],
    rounds=0.2,
)
BENCHMARK = Benchmark(
    __doc__,
    "ping fanwire udp --repeat 9",
    [
        DEFAULT_PING,
        PING,
        STREAM,
        OFFLOAD,
        SHM_PING,
        SHM_LARGE_PING,
        SHM_LOAN_PING,
        SHM_STREAM,
        PACED,
        IDLE,
        FANOUT,
        MEMORY,
    ],
    flags={"quick": (False, "half-second runs, to check the set-up only")},
    page=REFERENCE / "performance.md",
)
