"""Who runs where. A steady process lives for the whole run; the others are killed and restarted."""

from dataclasses import dataclass

HOSTS = 8
KEY_FILE = "key"
# Buffers are taken as needed. A small bound has them full early, so that later growth is a leak.
MEMORY = "8MiB"


@dataclass(frozen=True)
class Role:
    verb: str
    kind: str
    host: int
    options: str = ""
    transport: str = "auto"
    is_keyed: bool = False
    is_steady: bool = True

    @property
    def name(self) -> str:
        return f"{self.verb}-{self.kind}-h{self.host}"

    @property
    def topic(self) -> str:
        """Publishers of one kind share it."""
        return f"soak.{self.kind}"

    @property
    def is_conflating(self) -> bool:
        return "--latest" in self.options

    @property
    def is_passive(self) -> bool:
        return self.is_conflating or "--passive" in self.options

    @property
    def arguments(self) -> list[str]:
        subject = self.topic if self.verb == "pub" else "soak.* --json"
        key = f"--domain=1 --key-file={KEY_FILE}" if self.is_keyed else ""
        node = f"--interface=eth0 --transport={self.transport} --memory={MEMORY} {key}"
        return f"{self.verb} {subject} {node} {self.options}".split()


def reaches(publisher: Role, subscriber: Role) -> bool:
    named = {publisher.transport, subscriber.transport} - {"auto"}
    is_too_far = "shm" in named and publisher.host != subscriber.host
    return publisher.is_keyed == subscriber.is_keyed and len(named) < 2 and not is_too_far


def publishers(
    kind: str, hosts: tuple[int, int], transport: str, options: str, is_keyed: bool = False
) -> list[Role]:
    """A steady one on the first host, and one that is restarted on the second."""
    return [
        Role("pub", kind, host, options, transport, is_keyed, is_steady=host == hosts[0])
        for host in hosts
    ]


PUBLISHERS = [
    *publishers("multicast", (1, 5), "multicast", "--pace=slowest"),
    *publishers("unicast", (2, 6), "unicast", "--pace=fastest"),
    *publishers("tcp", (3, 7), "tcp", "--pace=slowest"),
    *publishers("shm", (4, 1), "shm", "--pace=slowest"),
    *publishers("auto", (5, 2), "auto", "--pace=source --retain=200"),
    *publishers("peers", (6, 3), "multicast", "--repair=peers --replicas=2"),
    *publishers("keyed", (7, 8), "auto", "--repair=peers --retain=200", is_keyed=True),
]

SUBSCRIBERS = [
    Role("sub", "plain", 1),
    Role("sub", "arrival", 2, "--order=arrival"),
    Role("sub", "history", 4, "--history=100"),
    Role("sub", "passive", 8, "--passive"),
    Role("sub", "tcp", 6, transport="tcp"),
    Role("sub", "keyed", 3, is_keyed=True),
    Role("sub", "keyed", 7, "--history=100", is_keyed=True),
    Role("sub", "plain", 4, is_steady=False),
    Role("sub", "history", 5, "--history=100", is_steady=False),
    Role("sub", "latest", 1, "--latest", is_steady=False),
    Role("sub", "keyed", 2, "--history=100", is_keyed=True, is_steady=False),
    Role("sub", "keyed", 5, transport="tcp", is_keyed=True, is_steady=False),
]

ROLES = PUBLISHERS + SUBSCRIBERS
