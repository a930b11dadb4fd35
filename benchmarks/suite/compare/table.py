"""A section's trials as a table of values, ranges and ratios."""

from ..build import OURS
from ..table import grid, show
from .cases import Case
from .columns import COLUMNS, NAMES, conditions, program
from .result import Results, Trials


def notes(trials: Trials) -> str:
    problems = sorted({problem for result in trials if result for problem in result.problems})
    # A sum, because a median would hide the one run that lost something.
    if missing := sum(result.missing for result in trials if result):
        problems.append(f"{missing:,} missing in all")
    if failed := trials.count(None):
        problems.append(f"{failed} of {len(trials)} runs failed")
    return ", ".join(problems)


def show_ratio(ratio: float) -> str:
    return f"{ratio:.2f}" if 0.1 <= ratio < 10 else show(float(f"{ratio:.3g}"))


def row(case: Case, results: Results) -> dict[str, str]:
    trials, columns = results[case], COLUMNS[case.section]
    cells = conditions(case) | {"Program": program(case)}
    for column in columns:
        value = column.value(trials)
        cells[column.title] = "" if value is None else show(value)
        if column != columns[0]:
            continue
        if len(values := column.values(trials)) > 1:
            cells[column.title] += f" ({show(min(values))}–{show(max(values))})"
        for peer in dict.fromkeys(other.peer for other in results if other.peer not in OURS):
            ratio = column.ratio(case, peer, results) if case.peer in OURS else None
            cells[f"÷ {NAMES[peer]}"] = show_ratio(ratio) if ratio else ""
    if any(map(notes, results.values())):
        cells["Notes"] = notes(trials)
    return cells


def table(results: Results) -> str:
    return grid([row(case, results) for case in results])
