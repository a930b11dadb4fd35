"""What a benchmark is made of: sections of cases, and the columns and goals of their tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import Any, Literal

# What one trial measured, by name. A figure that was not measured is absent.
Figures = dict[str, float]
# The figures that count faults. A table shows their sums, as a median would hide one bad trial.
FAULTS = ("missing", "disordered", "damaged", "unaccounted", "timed out", "wrong counts")

# The values of a benchmark's flags, and what its `prepare` added.
Options = dict[str, Any]


@dataclass(frozen=True)
class Context:
    """What a measuring function is given."""

    # The command that starts each program, by name.
    programs: dict[str, list[str]]
    options: Options

    @property
    def fanwire(self) -> str:
        return self.programs["fanwire"][0]


@dataclass(frozen=True, eq=False)
class Case:
    """One row of a table."""

    # The words that select the case. Words at one position, over all cases, are alternatives.
    words: Sequence[str]
    # The row's first cells, by column title.
    labels: dict[str, str]
    # A trial runs these in turn, each in a fresh network, and merges their figures.
    steps: Sequence[Callable[[Context], Figures]]
    programs: Sequence[str] = ("fanwire",)
    # With no hosts, the steps run in the harness's own process.
    hosts: int = 3
    offload: bool = False
    # A program that Fanwire is compared with. It gets no ratios, and its faults fail no run.
    is_baseline: bool = False

    def has(self, words: str) -> bool:
        return set(words.split()).issubset(self.words)


# A trial that failed is None.
Results = Mapping[Case, Sequence[Figures | None]]


@dataclass(frozen=True)
class Column:
    """One figure, reduced over a case's trials."""

    title: str
    # The figure's name, or a function that derives it from one trial's figures.
    figure: str | Callable[[Figures], float]
    statistic: Callable[[Sequence[float]], float] = median
    with_range: bool = False
    higher_is_better: bool = False
    # In place of the statistic: take the one trial that has the median of this other figure.
    at_median_of: str | None = None

    def values(self, case: Case, results: Results) -> list[float]:
        trials = [figures for figures in results[case] if figures]
        if key := self.at_median_of:
            trials.sort(key=lambda figures: figures[key])
        if isinstance(self.figure, str):
            return [figures[self.figure] for figures in trials if self.figure in figures]
        return [self.figure(figures) for figures in trials]

    def value(self, case: Case, results: Results) -> float | None:
        if not (values := self.values(case, results)):
            return None
        return values[len(values) // 2] if self.at_median_of else self.statistic(values)


@dataclass(frozen=True)
class Ratio:
    """A column's value, over its best value among the cases with all the words of `baseline`."""

    title: str
    column: Column
    baseline: str
    # The labels in which a baseline must agree with the case.
    same: Sequence[str] = ()

    def value(self, case: Case, results: Results) -> float | None:
        baselines = [
            value
            for other in results
            if other.has(self.baseline)
            and all(other.labels.get(name) == case.labels.get(name) for name in self.same)
            and (value := self.column.value(other, results))
        ]
        own = self.column.value(case, results)
        if case.is_baseline or not (own and baselines):
            return None
        return own / (max(baselines) if self.column.higher_is_better else min(baselines))


@dataclass(frozen=True)
class Goal:
    """A bound on one column of the cases that have all of `words`. A miss is only reported."""

    words: str
    column: Column | Ratio
    relation: Literal["at least", "at most", "below"]
    bound: float

    def is_met(self, value: float) -> bool:
        if self.relation == "at least":
            return value >= self.bound
        return value <= self.bound if self.relation == "at most" else value < self.bound


@dataclass(frozen=True)
class Section:
    """One table. Its cases are measured in turn, round by round."""

    title: str
    cases: Sequence[Case]
    columns: Sequence[Column | Ratio]
    goals: Sequence[Goal] = ()
    # The number of rounds, as a multiple of --repeat.
    rounds: float = 1
    # What --write plots.
    plotted: Column | None = None
    # Makes the Markdown, in place of a table with one row for each case.
    tabulate: Callable[[Results], str] | None = None


@dataclass(frozen=True)
class Benchmark:
    """One command of benchmarks/."""

    purpose: str
    # Arguments for the command, shown by --help.
    example: str
    sections: Sequence[Section]
    repeat: int = 5
    # The default and the help of each further flag, by name.
    flags: Mapping[str, tuple[bool | float, str]] = field(default_factory=dict)
    # Runs once before the trials, with a temporary folder. It returns further options.
    prepare: Callable[[Options, Path], Options] | None = None
    # The page of the manual that --write renews.
    page: Path | None = None
    # Replaces `sections`, where a flag changes the cases. Equal options give the same objects.
    sections_for: Callable[[Options], Sequence[Section]] | None = None

    def given(self, options: Options) -> "Benchmark":
        return replace(self, sections=self.sections_for(options)) if self.sections_for else self

    def cases(self) -> Iterator[Case]:
        return (case for section in self.sections for case in section.cases)
