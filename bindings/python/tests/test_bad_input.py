from datetime import timedelta
from pathlib import Path
from typing import Any

import pytest

import fanwire
from fanwire import Node
from support import TIMEOUT, publisher_with


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("max_stall", "2s", "2s"),
        ("max_stall", 0.25, "250ms"),
        ("max_stall", timedelta(microseconds=1500), "1500us"),
        ("max_stall", float("inf"), "never"),
        ("max-stall", 2, "2s"),
        ("queue", 1 << 21, "2MiB"),
        ("data_limit", "1Mbit", "1Mbit"),
        ("ttl", 3.0, "3"),
        ("ttl", None, "16"),
        ("tcp_nodelay", False, "false"),
        ("peer", ["127.0.0.1:7001", "127.0.0.1:7002"], "127.0.0.1:7001,127.0.0.1:7002"),
    ],
)
def test_a_setting_takes_pythons_values(name: str, value: object, text: str) -> None:
    settings: dict[str, Any] = {name: value}
    with Node(**settings) as node:
        assert node.setting(name) == text


def test_every_setting_is_a_keyword() -> None:
    assert {"interface", "pace", "queue"} <= set(fanwire.SETTINGS)
    for name in fanwire.SETTINGS:
        settings: dict[str, Any] = {name: "\0?"}
        with pytest.raises(fanwire.Error) as raised:
            Node(**settings)
        assert "there is no setting" not in str(raised.value)


def test_keywords_win_over_variables_and_those_over_the_file(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    config = tmp_path / "fanwire.toml"
    config.write_text("ttl = 1\nmax-lanes = 1\nmtu = 1001\n")
    monkeypatch.setenv("FANWIRE_MAX_LANES", "2")
    monkeypatch.setenv("FANWIRE_MTU", "1002")
    with Node(config=config, mtu=1003) as node:
        assert [node.setting(name) for name in ("ttl", "max_lanes", "mtu")] == ["1", "2", "1003"]


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        ({"max_stal": "1s"}, "did you mean max-stall"),
        ({"pace": "quick"}, "slowest"),
        ({"linger": -1}, "linger cannot be"),
        ({"linger": float("nan")}, "linger cannot be"),
        ({"interface": "nowhere0"}, "lo"),
        ({"config": "/nowhere.toml"}, "cannot read"),
        ({"transport": "shm", "tcp_buffer": "1MiB"}, "no effect"),
    ],
)
def test_a_bad_setting_gives_the_remedy(settings: dict[str, Any], text: str) -> None:
    with pytest.raises(fanwire.SettingError, match=text):
        Node(**settings)


def test_a_port_that_is_taken_is_an_os_error() -> None:
    with Node(metrics="127.0.0.1:0") as first, pytest.raises(OSError, match="own port"):
        Node(metrics=first.metrics_address)
    with Node(port=7700), pytest.raises(fanwire.SystemFailureError, match="7700"):
        Node(port=7700)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        ("node.publisher('a.*')", fanwire.InvalidNameError, "not a topic"),
        ("node.publisher(b'a')", TypeError, "str"),
        ("node.subscribe('')", fanwire.InvalidNameError, "not a pattern"),
        ("node.subscribe('a.**.b')", fanwire.InvalidNameError, "not a pattern"),
        ("node.subscribe(['a', 'b'])", TypeError, "str"),
        ("node.subscribe('a', order='any')", ValueError, "'arrival'"),
        ("node.subscribe('a', order='arrival', latest=True)", fanwire.ConflictError, "leave one"),
        ("publisher.publish(5)", TypeError, "not int"),
        ("publisher.publish(None)", TypeError, "not NoneType"),
        ("publisher.publish('\\ud800')", UnicodeEncodeError, "surrogates"),
        ("publisher.publish(huge)", fanwire.MessageTooLargeError, "split it"),
        ("node.feed('f').set(huge)", fanwire.MessageTooLargeError, "split it"),
        ("publisher.publish_many('abc')", TypeError, "one message"),
        ("publisher.wait_for_subscribers(9, 0.01)", fanwire.TimedOutError, "allow longer"),
        ("subscriber.recv(-1)", ValueError, "0 or more"),
        ("subscriber.recv(float('nan'))", ValueError, "0 or more"),
        ("subscriber.recv('soon')", ValueError, "not a time"),
        ("subscriber.recv([])", TypeError, "timedelta"),
        ("subscriber.recv('1ms')", fanwire.TimedOutError, "allow longer"),
        ("subscriber.recv_batch(0)", ValueError, "at least 1"),
        ("subscriber.poll(None)", TypeError, "callable"),
    ],
)
def test_a_bad_call_raises_and_harms_nothing(call: str, error: type[Exception], text: str) -> None:
    with Node(memory="4MiB") as node:
        subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")
        with pytest.raises(error, match=text):
            eval(call, {"huge": bytes(2 << 20)}, locals())
        publisher.publish(b"x", timeout=1e300)
        assert subscriber.recv(TIMEOUT).seq == 1


def test_a_batch_that_fails_midway_has_sent_its_start(node: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")
    with pytest.raises(ZeroDivisionError):
        publisher.publish_many(str(1 // divisor) for divisor in (1, 0, 1))
    publisher.publish(b"next")
    assert [subscriber.recv(TIMEOUT).data for _ in range(2)] == [b"1", b"next"]


def test_a_wildcard_of_another_system_gets_a_hint(
    node: Node, caplog: pytest.LogCaptureFixture
) -> None:
    with node.subscribe("robot.>"), node.responder("arm/+/grip"):
        assert 'write "robot.**"' in node.explain_silence("robot.>")[0]
    hints = [notice.text for notice in node.notices() if notice.kind == "foreign_wildcard"]
    assert hints == caplog.messages
    assert [hint.split()[-1] for hint in hints] == ['"robot.**"', '"arm.*.grip"']
