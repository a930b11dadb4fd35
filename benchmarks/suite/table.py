"""Figures and tables in Markdown."""

from collections.abc import Mapping, Sequence
from statistics import median


def show(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.3g} M"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(values: Sequence[float], with_range: bool) -> str:
    if not values:
        return ""
    spread = f" ({show(min(values))}–{show(max(values))})"
    return show(median(values)) + (spread if with_range and len(values) > 1 else "")


def grid(rows: Sequence[Mapping[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(cells.values()) for cells in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markdown(title: str, rows: Sequence[Mapping[str, str]]) -> str:
    return f"### {title}\n\n{grid(rows)}"
