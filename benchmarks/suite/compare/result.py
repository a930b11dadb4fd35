"""What a trial is given, and what it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .cases import Case, Timing


@dataclass(frozen=True)
class Trial:
    case: Case
    timing: Timing
    program: list[str]
    # The command `fanwire`, for a trial that needs it beside the program.
    fanwire: list[str]


@dataclass(frozen=True)
class Result:
    """A trial's figures, in the same terms for every peer. What was not measured is absent."""

    figures: dict[str, float]
    missing: int = 0
    problems: list[str] = field(default_factory=list)


# A trial that failed is None.
Trials = Sequence[Result | None]
Results = Mapping[Case, Trials]
