"""Buffers other than bytes, as data."""

import array
import ctypes

import pytest

from fanwire import Node
from support import TIMEOUT, publisher_with


class Named(ctypes.Structure):
    _fields_ = (("size", ctypes.c_int), ("name", ctypes.c_char_p))


class Derived(Named):
    _fields_ = (("more", ctypes.c_int),)  # type: ignore[assignment]


class Either(ctypes.Union):
    _fields_ = (("number", ctypes.c_long), ("target", ctypes.POINTER(ctypes.c_int)))


class Callback(ctypes.Union):
    _fields_ = (("call", ctypes.CFUNCTYPE(None)),)


class Order(ctypes.Structure):
    _fields_ = (("OrderPrize", ctypes.c_double), ("XZ", ctypes.c_char * 8))


@pytest.mark.parametrize(
    "data",
    [
        (ctypes.py_object * 2)(),
        memoryview((ctypes.py_object * 4)())[::2],
        memoryview(bytes(16)).cast("P"),
        ctypes.c_char_p(b"text"),
        ctypes.c_wchar_p("text"),
        ctypes.pointer(ctypes.c_int(1)),
        Named(),
        Derived(),
        (Either * 2)(),
        Callback(),
    ],
    ids=lambda data: type(data).__name__,
)
def test_a_buffer_of_pointers_is_refused_wherever_data_is_taken(
    node: Node, data: memoryview
) -> None:
    publisher, shared = node.publisher("a"), node.map("m")
    with node.responder("r") as responder, node.ask("r", b"", TIMEOUT):
        request = responder.recv(TIMEOUT)
        for call in (
            publisher.publish,
            publisher.try_publish,
            lambda it: publisher.publish_many([it]),
            node.feed("f").set,
            lambda it: node.ask("r", it),
            request.reply,
            lambda it: shared.set("key", it),
        ):
            with pytest.raises(TypeError, match="objects or pointers"):
                call(data)


def test_a_buffer_of_values_is_sent_in_its_logical_order(node: Node) -> None:
    subscriber, publisher = node.subscribe("a"), publisher_with(1, node, "a")
    order = Order(1.5, b"AAPL")
    for data, expected in (
        (memoryview(b"abcdef")[::-2], b"fdb"),
        (bytearray(b"abc"), b"abc"),
        (array.array("H", [0x6161]), b"aa"),
        (order, bytes(order)),
    ):
        publisher.publish(data)
        assert subscriber.recv(TIMEOUT).data == expected
