"""Liveness checks for after the faults: the delivery promise alone allows losing everything."""

from collections.abc import Iterator
from dataclasses import dataclass

from .checker import Incarnation, SubscriberChecker


@dataclass(frozen=True, eq=False)
class Route:
    """From a running publisher to a running subscriber that it can reach."""

    name: str
    incarnation: Incarnation
    checker: SubscriberChecker
    # How much had been published when the route was noted.
    baseline: int

    def flows(self) -> bool:
        """Whether something newer has been delivered, and all before it accounted for."""
        stream = self.checker.stream_of(self.incarnation)
        return stream is not None and min(stream.newest_delivered, stream.next - 1) > self.baseline

    def has_lost(self) -> bool:
        stream = self.checker.stream_of(self.incarnation)
        return stream is not None and stream.newest_lost > self.baseline

    def end(self) -> str | None:
        stream = self.checker.stream_of(self.incarnation)
        return stream.end if stream else None


def unended(checker: SubscriberChecker, running: list[Incarnation]) -> Iterator[str]:
    """The streams that are still open although their publishers are gone."""
    sources = {incarnation.source for incarnation in running}
    for (source, topic), stream in checker.streams.items():
        if stream.end is None and source not in sources:
            yield f"{topic} from {source}"
