"""Ctrl-C, exit and fork. The scripts' nodes would wait an hour or for ever, if they waited."""

import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from fanwire import End, Node
from support import TIMEOUT, eventually, next_line, run_script, script

HELD_BACK = """
        import asyncio, itertools, threading
        node = fanwire.Node()
        quiet, publisher = node.subscribe("b"), node.publisher("a")
        publisher.wait_for_subscribers()
        try:
            while True:
                publisher.publish(bytes(10_000), timeout=0.2)
        except TimeoutError:
            pass
"""


@contextmanager
def held_back(source: str) -> Iterator[subprocess.Popen[str]]:
    """Runs `source` once the script's subscriber has stopped answering and its queues are full."""
    with (
        Node(reactor="caller") as stalled,
        stalled.subscribe("a") as subscriber,
        script(HELD_BACK + source) as process,
    ):
        subscriber.recv(TIMEOUT)
        yield process


def interrupt_once_asleep(process: subprocess.Popen[str]) -> None:
    status = Path(f"/proc/{process.pid}/status")
    eventually(lambda: "State:\tS" in status.read_text())
    process.send_signal(signal.SIGINT)


@pytest.mark.parametrize(
    "call",
    [
        "quiet.recv()",
        "quiet.recv_batch()",
        "for _ in quiet: pass",
        "fanwire.Node(reactor='caller').subscribe('b').recv()",
        "publisher.publish_many(itertools.repeat(bytes(10_000)))",
        "publisher.wait_for_subscribers(9)",
        "node.wait_for_responders('r')",
        "node.responder('r').recv()",
        "silent = node.responder('r'); node.request('r', b'', None)",
        "node.map('m').wait_for_members(2)",
        "list(node.watch('b'))",
        "node.drain()",
        "node.survey(3600)",
        "node.close()",
        "with node: pass",
        "with node: quiet.recv()",
        "asyncio.run(quiet.recv_async())",
        "asyncio.run(node.close_async())",
    ],
)
def test_ctrl_c_breaks_a_wait(call: str) -> None:
    with held_back(f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        print("waiting")
        {call}
    """) as process:
        assert next_line(process) == "waiting"
        interrupt_once_asleep(process)
        _, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == -signal.SIGINT and "KeyboardInterrupt" in errors


def test_a_signal_whose_handler_returns_does_not_end_a_wait() -> None:
    output, _ = run_script("""
        import signal
        node = fanwire.Node()
        subscriber, publisher = node.subscribe("a"), node.publisher("a")
        publisher.wait_for_subscribers()
        signal.signal(signal.SIGALRM, lambda *_: publisher.publish(b"from the handler"))
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        print(subscriber.recv().data)
    """)
    assert output == "b'from the handler'\n"


def seconds_to_exit_with_open_handles() -> float:
    with held_back("""
        flood = lambda: publisher.publish_many(itertools.repeat(bytes(10_000)))
        driven = fanwire.Node(reactor="caller").subscribe("b")
        for call in quiet.recv, driven.recv, flood, lambda: publisher.wait_for_subscribers(9):
            threading.Thread(target=call, daemon=True).start()
        print(__import__("time").monotonic())
    """) as process:
        last_line_at, errors = process.communicate(timeout=TIMEOUT)
        took = time.monotonic() - float(last_line_at)
    [warning] = errors.splitlines()
    assert process.returncode == 0 and "before its subscribers had confirmed everything" in warning
    return took


def test_a_script_with_open_handles_and_waiting_threads_exits_within_a_second() -> None:
    # A busy machine can only add to the time, so the best of several tries is the package's own.
    assert any(seconds_to_exit_with_open_handles() < 1 for _ in range(10))


@pytest.mark.parametrize(
    "call", ["subscriber.poll(stay)", "publisher.publish_many(map(stay, [b'x']))"]
)
def test_a_script_exits_while_a_daemon_thread_is_in_its_callback(call: str) -> None:
    _, errors = run_script(f"""
        import os, threading, time
        node = fanwire.Node()
        subscriber, publisher = node.subscribe("a"), node.publisher("a")
        publisher.wait_for_subscribers()
        publisher.publish_many([b"1", b"2"])
        subscriber.recv()
        inside, (wakes, waker) = threading.Event(), os.pipe()

        def stay(_):
            inside.set()
            os.read(wakes, 1)

        def work():
            while True:
                {call}

        class LastToGo:
            def __init__(self, thread):
                self.task = f"/proc/self/task/{{thread.native_id}}"

            # Wakes the thread once Python has shut it out, and waits until it has gone or, from
            # Python 3.14, is parked for good.
            def __del__(self, write=os.write, exists=os.access, now=time.monotonic, waker=waker):
                write(waker, b"x")
                limit = now() + 2
                while exists(self.task, 0) and now() < limit:
                    pass

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        inside.wait()
        __import__("sys").last_to_go = LastToGo(thread)
    """)
    assert errors == ""


def test_an_endless_publish_lets_other_threads_run() -> None:
    run_script("""
        import itertools, threading, time
        node = fanwire.Node(reactor="caller")
        publisher = node.publisher("unheard")
        flood = itertools.repeat(b"x")
        threading.Thread(target=publisher.publish_many, args=[flood], daemon=True).start()
        while node.counters()["messages_published"] < 500_000:
            time.sleep(0.001)
    """)


def test_ctrl_c_breaks_a_loop_in_c_that_never_has_to_wait() -> None:
    output, _ = run_script("""
        import _thread, itertools, signal, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        node = fanwire.Node()
        subscriber, publisher = node.subscribe("a"), node.publisher("a")
        publisher.wait_for_subscribers()
        publisher.publish_many([b"x"] * 10_000)
        while node.counters()["messages_delivered"] < 10_000:
            time.sleep(0.001)
        try:
            list(itertools.chain(map(_thread.interrupt_main, [signal.SIGINT]), subscriber))
        except KeyboardInterrupt:
            print(subscriber.try_recv() is not None)
    """)
    assert output == "True\n"


def test_a_script_that_never_closes_still_ends_its_stream(node: Node) -> None:
    subscriber = node.subscribe("a", events=True)
    run_script("""
        publisher = fanwire.Node().publisher("a")
        publisher.wait_for_subscribers()
        publisher.publish(b"x")
    """)
    _, message, end = (subscriber.recv(TIMEOUT) for _ in range(3))
    assert getattr(message, "data", None) == b"x"
    assert end == End("a", message.source, "closed")


@pytest.mark.parametrize("reactor", ["thread", "caller"])
def test_a_forked_child_cannot_use_or_harm_its_parents_node(reactor: str) -> None:
    output, errors = run_script(f"""
        import asyncio, os, sys, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        def exchange(node, subscriber, data):
            publisher = node.publisher("a")
            publisher.wait_for_subscribers()
            publisher.publish(data)
            print(subscriber.recv().data.decode())

        with fanwire.Node(reactor="{reactor}") as node:
            subscriber, busy = node.subscribe("a"), node.subscribe("b")
            publisher, feed = node.publisher("a"), node.feed("f")
            shared, responder, views = node.map("m"), node.responder("r"), node.watch("a")
            threading.Thread(target=lambda: list(busy), daemon=True).start()
            exchange(node, subscriber, "before")
            if os.fork() == 0:
                for call in (
                    subscriber.recv, busy.recv, lambda: list(subscriber), node.counters, node.drain,
                    lambda: publisher.publish(b"x"), publisher.wait_for_subscribers,
                    lambda: feed.set(b"x"), lambda: node.subscribe("c"), node.survey,
                    shared.copy, responder.recv, views.recv, lambda: node.request('r', b''),
                    lambda: asyncio.run(subscriber.recv_async()),
                ):
                    try:
                        sys.exit(f"{{call}} gave {{call()}}")
                    except fanwire.ForkedError:
                        pass
                busy.close()
                del subscriber, publisher, feed, shared, responder, views
                with fanwire.Node(domain=0) as own:
                    exchange(own, own.subscribe("a"), "child")
                sys.exit()
            assert os.wait()[1] == 0
            exchange(node, subscriber, "after")
    """)
    assert (output.split(), errors) == (["before", "child", "after"], "")


def test_a_forked_worker_sends_what_it_published_before_it_ends(node: Node) -> None:
    subscriber = node.subscribe("a")
    run_script("""
        import multiprocessing

        def work():
            global publisher
            publisher = fanwire.Node(min_batch="64KiB", max_batch_delay=10).publisher("a")
            publisher.wait_for_subscribers()
            publisher.publish(b"x", more=True)

        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
    """)
    assert subscriber.recv(TIMEOUT).data == b"x"
