"""Threads that meet: each runs until it has a request, and when all have one, the caller serves them together."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar, copy_context
from queue import Empty, SimpleQueue
from typing import Any

from .monitor import READING_INTERVAL_SECONDS, report_reading
from .threads import Stopped, limited, thread_count

# Gives the outcome of each request.
Serve = Callable[[list[Any]], list[Any]]

# The keys on which this thread meets others, with how many, and how it waits for its requests to be served.
_member: ContextVar[tuple[dict[Hashable, int], Serve] | None] = ContextVar("member", default=None)


def group_size(key: Hashable) -> int:
    """About how many threads meet on this key, this one among them."""
    return member[0].get(key, 1) if (member := _member.get()) else 1


def submit(requests: list[Any], serve: Serve) -> list[Any]:
    """``serve(requests)``, along with those of other threads if they meet on the `key` of any."""
    if (member := _member.get()) and any(request.key in member[0] for request in requests):
        return member[1](requests)
    return serve(requests)


def in_lockstep(
    calls: Sequence[Callable[[], Any]], key: Hashable, serve: Serve, budget: int, running: int
) -> list[Any]:
    """Run each call on a thread of its own, with this budget, and no more than `running` at a time.

    It nests, because the caller submits what it gathers, as one member of any outer group. It cannot
    deadlock, because a thread waits only for its answer, and gives up its core to do so.
    """
    keys = (outer[0] if (outer := _member.get()) else {}) | {key: group_size(key) * len(calls)}
    cores, threads_each = threading.Semaphore(running), max(thread_count() // len(calls), 1)
    stop, outcomes = threading.Event(), [None] * len(calls)
    # Each thread posts its requests, or its error, or None when it is done.
    inbox: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    answers: list[SimpleQueue[Any]] = [SimpleQueue() for _ in calls]

    def run(number: int) -> None:
        def wait_for(requests: list[Any]) -> list[Any]:
            inbox.put((number, requests))
            cores.release()
            answer = None if stop.is_set() else answers[number].get()
            cores.acquire()
            if answer is None:
                raise Stopped
            return list(answer)

        _member.set((keys, wait_for))
        try:
            with cores, limited(threads_each, budget, stop):
                if not stop.is_set():
                    outcomes[number] = calls[number]()
        except BaseException as error:
            inbox.put((number, error))
        else:
            inbox.put((number, None))

    threads = [
        threading.Thread(target=copy_context().run, args=(run, number), name="xdecomp-fit", daemon=True)
        for number in range(len(calls))
    ]
    try:
        for thread in threads:
            thread.start()
        left = len(calls)
        while left := _serve_round(inbox, left, answers, serve):
            pass
    finally:
        stop.set()
        for answer in answers:
            answer.put(None)
        for thread in threads:
            if thread.is_alive():
                thread.join()
    return outcomes


def _serve_round(inbox: SimpleQueue[Any], running: int, answers: list[SimpleQueue[Any]], serve: Serve) -> int:
    """Hear from every running thread, and answer those that wait. Gives their number."""
    waiting: dict[int, list[Any]] = {}
    while len(waiting) < running:
        report_reading(0, 1)
        try:
            number, message = inbox.get(timeout=READING_INTERVAL_SECONDS)
        except Empty:
            continue
        if isinstance(message, BaseException):
            raise message
        if message is None:
            running -= 1
        else:
            waiting[number] = message
    # In a fixed order, so that rounding is the same on every run.
    order = sorted(waiting)
    outcomes = iter(submit([request for number in order for request in waiting[number]], serve))
    for number in order:
        answers[number].put([next(outcomes) for _ in waiting[number]])
    return running
