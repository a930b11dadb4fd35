"""Policies for topics, and patterns that change."""

from pathlib import Path

import pytest

import fanwire
from fanwire import Node, Start
from support import TIMEOUT, in_thread, publisher_with


def first_retained(node: Node, topic: str) -> int:
    start = node.subscribe(topic, history=10, events=True).recv(TIMEOUT)
    assert isinstance(start, Start)
    return start.seq


def test_a_keyword_wins_over_a_section_and_a_section_over_the_node(tmp_path: Path) -> None:
    config = tmp_path / "fanwire.toml"
    config.write_text('[[topic]]\npattern = "kept.*"\nretain = 2\n')
    with Node(config=config, linger=0) as node:
        for publisher in [
            node.publisher("plain", retain=None),
            node.publisher("kept.section"),
            node.publisher("kept.call", retain=3),
        ]:
            publisher.publish_many([b"x"] * 5)
        node.drain(TIMEOUT)
        starts = [first_retained(node, topic) for topic in ["plain", "kept.section", "kept.call"]]
    assert starts == [6, 4, 3]


def test_a_bad_or_contradicting_policy_is_refused(node: Node) -> None:
    feed = node.feed("a", max_stall=2, paced_by=["risk", "audit-*"])
    node.publisher("a", max_stall="2s", paced_by="audit-*,risk")
    with pytest.raises(fanwire.SettingError, match=r'"3s".* already has the max-stall 2s'):
        node.publisher("a", max_stall=3)
    with pytest.raises(fanwire.SettingError, match="pace is source"):
        node.publisher("b", pace="source", paced_by="risk")
    with pytest.raises(fanwire.SettingError, match="a topic has no setting"):
        node.feed("b", ttl=1)
    feed.close()


def test_a_pattern_is_added_while_another_thread_waits(node: Node, peer: Node) -> None:
    subscriber = node.subscribe()
    received = in_thread(lambda: subscriber.recv(TIMEOUT))
    subscriber.add_patterns("a.*")
    publisher_with(1, peer, "a.b").publish(b"heard")
    assert received.result(TIMEOUT).data == b"heard"


def test_a_removed_pattern_stops_its_topics_alone(node: Node, peer: Node) -> None:
    subscriber = node.subscribe("a", "b")
    unwanted, wanted = publisher_with(1, peer, "a"), publisher_with(1, peer, "b")
    assert subscriber.remove_patterns("a", "never.added") == 1
    unwanted.publish(b"unwanted")
    wanted.publish(b"wanted")
    assert subscriber.recv(TIMEOUT).data == b"wanted"

    with pytest.raises(fanwire.InvalidNameError):
        subscriber.add_patterns("a..b")
    subscriber.close()
    with pytest.raises(fanwire.ClosedError):
        subscriber.add_patterns("a")


def test_a_node_is_listed_by_its_name(node: Node) -> None:
    with Node(name="risk engine") as named:
        assert [it.name for it in node.survey() if it.id == named.id] == ["risk engine"]


def test_a_max_stall_of_none_is_not_taken_for_the_default(node: Node) -> None:
    with pytest.raises(fanwire.SettingError, match='write "never"'):
        node.publisher("a", max_stall=None)
