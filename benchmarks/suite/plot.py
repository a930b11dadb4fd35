"""A section's headline figure as an SVG of bars, each with the range of its runs."""

from itertools import groupby
from xml.sax.saxutils import escape

from .model import Case, Column, Results
from .report import number

WIDTH, LEFT, SPAN, ROW = 760, 270, 360, 20
BLUE, GREY = "#1f6feb", "#afb8c1"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{escape(content)}</text>'


def group_of(case: Case) -> str:
    """The case's first label. The bars of one group share a scale."""
    return next(iter(case.labels.values()))


def bar(case: Case, y: int, value: float, runs: list[float], full: float) -> list[str]:
    low, length, high = (min(each / full, 1) * SPAN for each in (min(runs), value, max(runs)))
    _group, *conditions, program = case.labels.values()
    label = " × ".join([program, *conditions])
    colour = GREY if case.is_baseline else BLUE
    return [
        text(LEFT - 8, y, label, ' text-anchor="end"'),
        f'<rect x="{LEFT}" y="{y - 12}" width="{length:.1f}" height="15" fill="{colour}"/>',
        f'<path d="M{LEFT + low:.1f} {y - 4.5}H{LEFT + high:.1f}" stroke="#24292f"/>',
        text(LEFT + high + 6, y, number(value) + (" (cut short)" if value > full else "")),
    ]


def full_scale(column: Column, runs_by_value: dict[float, list[float]]) -> float:
    """Neither one wild run nor one far slower program may flatten the other bars."""
    values = sorted(runs_by_value) or [1]
    if not column.higher_is_better and len(values) > 2 and values[-1] > 4 * values[-2]:
        values.pop()
    highest_run = max(run for value in values for run in runs_by_value.get(value, [1]))
    return min(highest_run, 1.5 * values[-1])


def plot(title: str, column: Column, results: Results) -> str:
    direction = "higher" if column.higher_is_better else "lower"
    parts = [
        text(12, 22, title, ' font-size="15" font-weight="bold"'),
        text(12, 40, f"{column.title}; {direction} is better. A line spans all runs."),
    ]
    y = 48
    for name, cases in groupby(results, group_of):
        values = {case: value for case in cases if (value := column.value(case, results))}
        full = full_scale(column, {v: column.values(c, results) for c, v in values.items()})
        parts.append(text(12, y + ROW, name, ' font-weight="bold"'))
        for case, value in values.items():
            y += ROW
            parts += bar(case, y, value, column.values(case, results), full)
        y += ROW // 2
    frame = f'width="{WIDTH}" height="{y + 6}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {frame} fill="#fff"/>', *parts, "</svg>\n"])
