"""Runs the same work through every interface, on every transport, and compares each with Rust."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import groupby

from ..build import REFERENCE
from ..model import Benchmark, Case, Column, Ratio, Results, Section
from ..report import Row, notes, number, table
from .compare_trial import TRANSPORTS, Trial

# For each word: the column's title and its program.
INTERFACES = {
    "rust": ("Rust", "fanwire-rust"),
    "c": ("C", "fanwire-c"),
    "java": ("Java", "fanwire-java"),
    "python": ("Python", "fanwire-python"),
    "command": ("Command", "fanwire"),
}
# For each word: the row's label and the programs' variant.
MODES = {
    "default": ("default", "thread"),
    "spin": ("spinning", "spin"),
    "threads": ("default, four threads", "thread+x4"),
}
SIZES = (32, 1000, 65_536, 6_000_000)
SIZE_NAMES = {65_536: "64 KiB", 6_000_000: "6 MB"}
ROW = ("Transport", "Size", "Mode")
SECONDS = 0.3
WORST_OF_EACH = 2


def case(section: str, transport: str, size: int, mode: str, interface: str) -> Case:
    (title, peer), (label, variant) = INTERFACES[interface], MODES[mode]
    trial = Trial(section, size, peer, variant, SECONDS, transport=transport, is_brief=True)
    row = dict(zip(ROW, (transport, SIZE_NAMES.get(size, f"{size} B"), label), strict=True))
    return Case(
        [section, transport, str(size), mode, interface],
        row | {"Interface": title},
        [trial.run],
        trial.programs,
        hosts=max(trial.follower_hosts),
    )


def row_of(case: Case) -> dict[str, str]:
    return {name: case.labels[name] for name in ROW}


def grid(column: Column, results: Results) -> list[Row]:
    rows: list[Row] = []
    for labels, cases in groupby(results, row_of):
        cells, remarks = {title: "" for title, _ in INTERFACES.values()}, []
        for each in cases:
            title, value = each.labels["Interface"], column.value(each, results)
            cells[title] = "" if value is None else number(value)
            remarks += [f"{title}: {note}" for note in notes(results[each])]
        rows.append(labels | cells | {"Notes": "; ".join(remarks)})
    return rows


def worst(column: Column, results: Results) -> list[Row]:
    """The worst rows of each interface, so that the slowest language cannot hide the others."""
    against_rust = Ratio("÷ Rust", column, "rust", same=ROW)
    ratios = [
        (ratio, each)
        for each in results
        if "rust" not in each.words and (ratio := against_rust.value(each, results))
    ]
    ratios.sort(key=lambda pair: pair[0], reverse=not column.higher_is_better)
    rows: list[Row] = []
    for ratio, each in ratios:
        if sum(row["Interface"] == each.labels["Interface"] for row in rows) < WORST_OF_EACH:
            rows.append(each.labels | {"÷ Rust": number(ratio)})
    return rows


def tabulate(column: Column, results: Results) -> str:
    text = table(grid(column, results))
    if rows := worst(column, results):
        text += f"\n\nWhere each interface does worst beside Rust:\n\n{table(rows)}"
    return text


def section(name: str, column: Column, sizes: Sequence[int], modes: Sequence[str]) -> Section:
    cases = [
        case(name, transport, size, mode, interface)
        for transport in TRANSPORTS
        for size in sizes
        for mode in modes
        for interface in INTERFACES
        # `fanwire bench` publishes from one thread.
        if (mode, interface) != ("threads", "command")
    ]
    return Section(column.title, cases, [column], tabulate=partial(tabulate, column))


@cache
def sections(size: int = 0) -> list[Section]:
    sizes = [size] if size else SIZES
    rate = Column("Messages a second, flat out", "per_second", higher_is_better=True)
    round_trip = Column("Median round trip, µs", "p50_us")
    return [
        section("interface-stream", rate, sizes, list(MODES)),
        section("interface-ping", round_trip, sizes, ["default", "spin"]),
    ]


BENCHMARK = Benchmark(
    __doc__,
    "shm rust c --size 5000",
    sections(),
    repeat=1,
    flags={
        "size": (0, "measure this many bytes, from 24, in place of the usual sizes"),
        "quick": (False, "runs of 0.2 s, to check the set-up only"),
    },
    sections_for=lambda options: sections(options["size"]),
    page=REFERENCE / "performance.md",
)
