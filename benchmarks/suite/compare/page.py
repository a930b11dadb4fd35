"""Writes results into docs/reference/performance.md, between its marks, and the plots beside it."""

import re

from ..build import ROOT, SetupError
from ..table import grid
from .columns import TITLES
from .goals import verdicts
from .plot import plot
from .result import Results
from .table import table

PAGE = ROOT / "docs" / "reference" / "performance.md"
PLOTS = ROOT / "docs" / "reference" / "plots"
UNPLOTTED = ("idle", "memory")


def block(page: str, name: str) -> re.Match[str]:
    found = re.search(f"<!-- measured: {name} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if found is None:
        raise SetupError(f"{PAGE.name} has lost its marks for {name!r}; restore them from git")
    return found


def replace(name: str, content: str) -> None:
    page = PAGE.read_text()
    start, end = block(page, name).span(1)
    PAGE.write_text(f"{page[:start]}\n{content}\n\n{page[end:]}")


def write_goals(results: Results) -> None:
    """Rows of other sections stay as they are."""
    lines = block(PAGE.read_text(), "goals")[1].strip().splitlines()
    cells = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    kept = [dict(zip(cells[0], line, strict=True)) for line in cells[2:]]
    rows = {(row["Work"], row["Goal"]): row for row in kept + verdicts(results)}
    if rows:
        replace("goals", grid(list(rows.values())))


def write(results: Results, caption: str) -> None:
    """`results` holds one whole section."""
    section = next(iter(results)).section
    parts = [table(results), caption]
    if section not in UNPLOTTED:
        PLOTS.mkdir(exist_ok=True)
        (PLOTS / f"{section}.svg").write_text(plot(results))
        parts.insert(0, f"![{TITLES[section]}]({PLOTS.name}/{section}.svg)")
    replace(section, "\n\n".join(parts))
    write_goals(results)
