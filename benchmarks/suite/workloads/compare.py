"""Runs Fanwire beside raw UDP, a bare ring, Aeron, ZeroMQ, iceoryx2, pyzmq and Zenoh."""

from collections.abc import Sequence
from dataclasses import replace

from ..build import REFERENCE
from ..model import Benchmark, Case, Column, Goal, Ratio, Section
from .compare_trial import Trial

OURS = {
    "fanwire": "Fanwire",
    "fanwire-rust": "Fanwire from Rust",
    "fanwire-c": "Fanwire from C",
    "fanwire-java": "Fanwire from Java",
    "fanwire-python": "Fanwire from Python",
}
BASELINES = {
    "udp": "raw UDP",
    "shm": "bare ring",
    "aeron": "Aeron",
    "zmq": "ZeroMQ",
    "iceoryx2": "iceoryx2",
    "pyzmq": "pyzmq",
    "zenoh": "Zenoh",
}
VARIANTS = {
    "thread": "default settings",
    "thread+plain": "default settings, plain publish",
    "request": "a request and its reply",
    "block": "blocking",
    "command": "blocking, by the command",
    "best+big-term": "64 MiB term",
    "multicast": "multicast",
    "unicast": "unicast",
    "shm": "shared memory",
}

# Programs, each as a peer and its variant.
RUST, DEFAULT_RUST = ("fanwire-rust", "spin"), ("fanwire-rust", "thread")
BINDINGS = [("fanwire-c", "spin"), ("fanwire-java", "spin")]
AERON, EPGM, ZMQ_IPC = ("aeron", "best"), ("zmq", "2000"), ("zmq", "pair")
STREAM_PEERS = [("udp", "gso"), AERON]
SLEEPERS = [
    DEFAULT_RUST,
    ("fanwire-rust", "request"),
    ("fanwire-c", "thread"),
    ("fanwire-java", "thread"),
    ("udp", "block"),
]
PYTHONS = [("fanwire-python", "thread"), ("pyzmq", "pair"), ("zenoh", "express")]
# The command counts latency from when a message was due, which adds the lateness of its timer.
SLOW_STREAMERS = {
    "the send": [DEFAULT_RUST, ("fanwire-c", "thread"), ("udp", "block")],
    "when due": [("fanwire", "thread"), ("udp", "command")],
}
LARGE_SIZES = [65_536, 6_000_000]


def case(trial: Trial, word: str = "", **labels: str) -> Case:
    """`word` and `labels` set the trial's load apart from the others of its section."""
    program = ", ".join(filter(None, [(OURS | BASELINES)[trial.peer], VARIANTS.get(trial.variant)]))
    return Case(
        [trial.section, str(trial.size), word, trial.peer, trial.variant],
        labels | {"Program": program},
        [trial.run],
        trial.programs,
        hosts=max(trial.follower_hosts),
        offload=trial.section == "offload",
        is_baseline=trial.peer in BASELINES,
    )


def by_size(
    section: str, sizes: Sequence[int], programs: Sequence[tuple[str, str]], seconds: float
) -> list[Case]:
    return [case(Trial(section, n, *p, seconds), Size=f"{n} B") for n in sizes for p in programs]


def by_cores(section: str, cores: str, programs: Sequence[tuple[str, str]]) -> list[Case]:
    trials = (Trial(section, 256, *p, 0.5, is_pinned=cores == "pinned") for p in programs)
    return [case(trial, cores, Cores=cores) for trial in trials]


def against(peer: str, column: Column) -> Ratio:
    return Ratio(f"÷ {BASELINES[peer]}", column, peer, same=["Size", "Loss", "Cores", "Timed"])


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
IDLE_CPU = Column("% of a core", "cpu_percent")
CPU = Column("Publisher's CPU µs a message", "cpu_us", with_range=True)
AGAINST_RUST = Ratio("÷ Rust's round trip", P50, "fanwire-rust thread", same=["Cores"])
P50_AGAINST_UDP = replace(against("udp", P50), title="p50 ÷ raw UDP")
CPU_AGAINST_UDP = replace(against("udp", CPU), title="CPU ÷ raw UDP")

# Close ratios and best-of figures get more rounds; sizes in memory hardly vary, and get fewer.
DEFAULT_PING = Section(
    "Multicast round trip of 256 B, with threads that sleep",
    by_cores("default-ping", "pinned", [*SLEEPERS, EPGM])
    + by_cores("default-ping", "unpinned", SLEEPERS),
    [P50, against("udp", P50), against("zmq", P50), AGAINST_RUST, P99],
    [
        Goal("thread", against("udp", P50), "at most", 1.25),
        Goal("request", AGAINST_RUST, "at most", 1.15),
    ],
    rounds=1.4,
)
PYTHON_PING = Section(
    "Round trip of 256 B from Python",
    by_cores("python-ping", "pinned", PYTHONS) + by_cores("python-ping", "unpinned", PYTHONS),
    [*with_ratios(P50), P99],
    [Goal("fanwire-python", against(peer, P50), "at most", 0.5) for peer in ("pyzmq", "zenoh")],
)
SLOW_STREAM = Section(
    "Multicast of 256 B at 2,000 a second, with threads that sleep",
    [
        case(Trial("slow-stream", 256, *program, 1, 2000), Timed=f"from {start}")
        for start, programs in SLOW_STREAMERS.items()
        for program in programs
    ],
    [P50, P50_AGAINST_UDP, CPU, CPU_AGAINST_UDP, P99],
    [Goal("thread", ratio, "at most", 1.3) for ratio in (P50_AGAINST_UDP, CPU_AGAINST_UDP)],
    rounds=1.8,
)
PING = Section(
    "Multicast round trip",
    by_size("ping", [256], [RUST, *BINDINGS, ("udp", "spin"), AERON, EPGM], 0.5),
    [*with_ratios(P50), P99, Column("p99.9 µs", "p999_us")],
    [
        Goal("fanwire-rust", against("udp", P50), "at most", 1.05),
        Goal("fanwire-rust", against("aeron", P50), "below", 1),
        Goal("fanwire-java", against("aeron", P50), "at most", 1),
    ],
    rounds=2,
    plotted=P50,
)
STREAM = Section(
    "Multicast stream, flat out",
    by_size("stream", [32], [RUST, DEFAULT_RUST, *BINDINGS, *STREAM_PEERS, EPGM], 1)
    + by_size("stream", [1000], [RUST, *STREAM_PEERS, EPGM], 1),
    with_ratios(RATE),
    [
        Goal("32 fanwire-rust spin", against("aeron", RATE), "at least", 3),
        Goal("32 fanwire-rust thread", against("aeron", RATE), "at least", 1.5),
        Goal("32 fanwire-java", against("aeron", RATE), "at least", 2.5),
        Goal("1000 fanwire-rust", against("aeron", RATE), "at least", 1.7),
    ],
    rounds=0.6,
    plotted=RATE,
)
OFFLOAD = Section(
    "Multicast stream, with offload across the virtual links",
    by_size("offload", [32, 1000], [RUST, *STREAM_PEERS], 1),
    with_ratios(RATE),
    [
        Goal("32 fanwire-rust", against("udp", RATE), "at least", 0.7),
        Goal("fanwire-rust", against("aeron", RATE), "at least", 10),
    ],
    plotted=RATE,
)
SHM_PINGERS = [RUST, *BINDINGS, ("shm", "line"), AERON]
SHM_PING = Section(
    "Shared-memory round trip",
    by_size("shm-ping", [32], SHM_PINGERS, 0.5)
    + by_size("shm-ping", [256], [*SHM_PINGERS, ZMQ_IPC], 0.5),
    [*with_ratios(BEST_P50), Column("Median p50 µs", "p50_us"), P99],
    [
        Goal("fanwire-rust", against("aeron", BEST_P50), "at most", 1),
        *(Goal(peer, against("aeron", BEST_P50), "at most", 1.25) for peer, _ in BINDINGS),
        Goal("256 fanwire-rust", HALF_BEST_P50, "at most", 1.68),
    ],
    rounds=1.4,
    plotted=BEST_P50,
)
SHM_LARGE_PING = Section(
    "Shared-memory round trip of a large message, every byte written",
    by_size("shm-large-ping", LARGE_SIZES, [RUST, DEFAULT_RUST, ("iceoryx2", "spin")], 0.5),
    [*with_ratios(BEST_P50), Column("Median p50 µs", "p50_us"), P99],
    [Goal("fanwire-rust spin", against("iceoryx2", BEST_P50), "at most", 1.1)],
    rounds=1.4,
)
SHM_LOAN_PING = Section(
    "Shared-memory round trip of a loan, eight bytes written",
    by_size("shm-loan-ping", LARGE_SIZES, [("fanwire-rust", "loan"), ("iceoryx2", "loan")], 0.5),
    [*with_ratios(BEST_P50), Column("Median p50 µs", "p50_us"), P99],
    [Goal("fanwire-rust", against("iceoryx2", BEST_P50), "below", 1)],
    rounds=1.4,
)
RUST_STREAMERS = [RUST, DEFAULT_RUST, ("fanwire-rust", "thread+plain")]
RINGS = [("shm", "batch"), ("aeron", "best+big-term"), AERON]
SHM_STREAM = Section(
    "Shared-memory stream, flat out",
    by_size("shm-stream", [32], [*RUST_STREAMERS, *BINDINGS, *RINGS, ZMQ_IPC], 0.5)
    + by_size("shm-stream", [1000], RUST_STREAMERS + RINGS, 0.5),
    [*with_ratios(BEST_RATE), Column("Median", "per_second")],
    [
        Goal(words, against("aeron", BEST_RATE), "at least", bound)
        for words, bound in {
            "32 fanwire-rust spin": 2,
            "32 fanwire-c": 1.5,
            "32 fanwire-java": 1.5,
            "32 thread": 1,
            "32 thread+plain": 1,
            "1000 fanwire-rust spin": 1.5,
        }.items()
    ],
    plotted=BEST_RATE,
)
PACED = Section(
    "One way at 50,000 a second, under loss",
    [
        case(Trial("paced", 256, *program, 3, 50_000, loss), f"{loss}%", Loss=f"{loss}%")
        for loss in (0, 1, 5)
        for program in [("fanwire", "spin"), ("aeron", "best+fast-nak")]
    ],
    [*with_ratios(BEST_P99), Column("Median p99 µs", "p99_us"), Column("p50 µs", "p50_us")],
    rounds=0.6,
    plotted=BEST_P99,
)
IDLE = Section(
    "An idle publisher with 100 topics",
    [case(Trial("idle", 32, peer, "default", 3)) for peer in ("fanwire", "aeron")],
    [*with_ratios(RESIDENT), FIRST_MESSAGE, IDLE_CPU],
    [
        Goal("fanwire", RESIDENT, "at most", 16),
        Goal("fanwire", FIRST_MESSAGE, "at most", 50),
        Goal("fanwire", IDLE_CPU, "below", 1),
    ],
    rounds=0.6,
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
    "ping fanwire-rust udp --repeat 9",
    [
        DEFAULT_PING,
        PYTHON_PING,
        SLOW_STREAM,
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
    flags={"quick": (False, "runs of 0.2 s, to check the set-up only")},
    page=REFERENCE / "performance.md",
)
