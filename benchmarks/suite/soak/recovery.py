"""What must come about once the faults are over, as the promise alone allows losing everything."""

from collections.abc import Iterator
from dataclasses import dataclass

from .promise import Account, Life


@dataclass(frozen=True, eq=False)
class Route:
    """From a running publisher to a running subscriber that it can reach."""

    name: str
    life: Life
    account: Account
    # How much had been published when the route was noted.
    mark: int

    def flows(self) -> bool:
        """Whether something newer has been delivered, and all before it accounted for."""
        stream = self.account.stream_of(self.life)
        return stream is not None and min(stream.newest_delivered, stream.next - 1) > self.mark

    def has_lost(self) -> bool:
        stream = self.account.stream_of(self.life)
        return stream is not None and stream.newest_lost > self.mark

    def end(self) -> str | None:
        stream = self.account.stream_of(self.life)
        return stream.end if stream else None


def unended(account: Account, running: list[Life]) -> Iterator[str]:
    """The streams that are still open although their publishers are gone."""
    sources = {life.source for life in running}
    for (source, topic), stream in account.streams.items():
        if stream.end is None and source not in sources:
            yield f"{topic} from {source}"
