"""Numbers, tables and goals in Markdown."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .model import FAULTS, Case, Column, Figures, Ratio, Results, Section

Row = Mapping[str, str]


def number(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.3g} M"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def table(rows: Sequence[Row]) -> str:
    """Leaves out the columns that are empty in every row."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = [titles, ["---"] * len(titles), *([row[title] for title in titles] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(column: Column | Ratio, case: Case, results: Results) -> str:
    if (value := column.value(case, results)) is None:
        return ""
    runs = column.values(case, results) if isinstance(column, Column) and column.with_range else []
    if len(runs) > 1:
        return f"{number(value)} ({number(min(runs))}–{number(max(runs))})"
    return number(value)


def notes(trials: Sequence[Figures | None]) -> Iterator[str]:
    for fault in FAULTS:
        if total := sum(figures.get(fault, 0) for figures in trials if figures):
            yield f"{total:,.0f} {fault} in all"
    if failed := trials.count(None):
        yield f"{failed} of {len(trials)} runs failed"


def result_rows(section: Section, results: Results) -> list[Row]:
    return [
        case.labels
        | {column.title: cell(column, case, results) for column in section.columns}
        | {"Notes": ", ".join(notes(trials))}
        for case, trials in results.items()
    ]


def section_text(section: Section, results: Results) -> str:
    return section.tabulate(results) if section.tabulate else table(result_rows(section, results))


def goal_rows(section: Section, results: Results) -> Iterator[Row]:
    for goal in section.goals:
        for case in results:
            value = goal.column.value(case, results)
            if value is None or not case.has(goal.words):
                continue
            yield {
                "Work": f"{section.title}: {', '.join(case.labels.values())}",
                "Figure": goal.column.title,
                "Goal": f"{goal.relation} {number(goal.bound)}",
                "Measured": number(value),
                "Met": "yes" if goal.is_met(value) else "**no**",
            }


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    buffer_limit = int(Path("/proc/sys/net/core/rmem_max").read_text())
    return (
        f"{model[1] if model else platform.machine()}, Linux {platform.release()}, "
        f"`rmem_max` {buffer_limit:,}."
    )
