"""What can go wrong. Each text gives the cause and the remedy."""


class Error(Exception):
    """The base of Fanwire's exceptions."""


class SettingError(Error, ValueError):
    """A setting is misspelt, or cannot be honoured."""


class ConflictError(Error, ValueError):
    """The call does not go with another option, a setting or an earlier call."""


class InvalidNameError(Error, ValueError):
    """That is not a topic, or not a pattern."""


class MessageTooLargeError(Error, ValueError):
    """Nothing was published, and the publisher can go on."""


class LimitError(Error):
    """The node has as many of something as it can."""


class TimedOutError(Error, TimeoutError):
    """The time allowed has passed."""


class RequestTimedOutError(TimedOutError):
    """A request's time is up. It may have been acted on."""


class NoRespondersError(Error):
    """Nobody is listening, so the request was not sent."""


class NoReplyError(Error):
    """No reply, or no further one, will come. The request may have been acted on."""


class DiscoveryError(Error):
    """Nobody was found, but the node's seeds or etcd have never answered."""


class NoMembersError(Error):
    """The map has no member, and this node was not to create it."""


class ClosedError(Error):
    """The node or the handle has been closed."""


class ForkedError(Error):
    """The handle belongs to the process that forked this one."""


class SystemFailureError(Error, OSError):
    """The operating system refused something."""


class DeliveryError(Error):
    """Messages are, or may be, missing. The subscriber can go on with those that follow."""

    topic: str
    source: str


class LossError(DeliveryError):
    """The messages numbered `first` to `last` will never be delivered."""

    first: int
    last: int

    def __init__(self, topic: str, source: str, first: int, last: int) -> None:
        super().__init__(topic, source, first, last)
        self.topic, self.source, self.first, self.last = topic, source, first, last

    @property
    def count(self) -> int:
        """How many messages were lost."""
        return self.last - self.first + 1

    def __str__(self) -> str:
        return (
            f"lost {self.count} of the messages on {self.topic} from node {self.source} "
            f"({self.first} to {self.last}); catch fanwire.LossError and go on, "
            "or subscribe with events=True"
        )


class PublisherVanishedError(DeliveryError):
    """A publisher went without closing, so whether more messages followed is unknown."""

    def __init__(self, topic: str, source: str) -> None:
        super().__init__(topic, source)
        self.topic, self.source = topic, source

    def __str__(self) -> str:
        return (
            f"node {self.source} vanished, so its last messages on {self.topic} may be lost; "
            "catch fanwire.PublisherVanishedError and go on, or subscribe with events=True"
        )


class PublisherAbortedError(PublisherVanishedError):
    """A publisher said that it stopped before its input was done."""

    def __str__(self) -> str:
        return (
            f"node {self.source} aborted, so its stream on {self.topic} is not whole; "
            "catch fanwire.PublisherAbortedError and go on, or subscribe with events=True"
        )
