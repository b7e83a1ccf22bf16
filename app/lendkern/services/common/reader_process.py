"""Callers' files and large bodies are read in another process, whose end costs one request."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import psutil

from lendkern.errors import InvalidInputError, LendkernError
from lendkern.settings import MIB, Limits

Result = TypeVar("Result")

SMALL_BYTES = 262_144  # so little JSON cannot swell, and is quicker to read than to hand over
WATCH_SECONDS = 0.02
KEPT_BYTES = 400 * MIB  # a reader that stays larger is replaced
LEAST_ROOM_BYTES = 256 * MIB


class Reader:
    """Reads within `limits` in this process, which suits a command: it has nobody to protect."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(*arguments)

    def for_json(self, body: bytes) -> "Reader":
        """Return this reader for a large body, and one that stays in this process otherwise."""
        return self if len(body) > SMALL_BYTES else Reader(self.limits)

    def close(self) -> None:
        pass


class ChildReader(Reader):
    """Reads in a child process, in about twice the memory that a table may unpack to.

    It takes one call at a time. The child starts at the first, and ends when its pipe closes.
    """

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._turn = threading.Lock()
        self._child: psutil.Popen | None = None

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._turn:
            if self._child is None or self._child.poll() is not None:
                self.close()
                self._child = _start()
            child, done, swollen = self._child, threading.Event(), threading.Event()
            room = KEPT_BYTES + max(2 * self.limits.max_unpacked_bytes, LEAST_ROOM_BYTES)
            threading.Thread(target=_watch, args=(child, room, done, swollen), daemon=True).start()
            try:
                pickle.dump((function, arguments), child.stdin, pickle.HIGHEST_PROTOCOL)
                child.stdin.flush()
                result: Result | Exception = pickle.load(child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
                raise self.limits.unpacks_too_large() if swollen.is_set() else _crashed() from None
            finally:
                done.set()
            if _memory(child) > KEPT_BYTES:
                self.close()
        if isinstance(result, MemoryError):
            raise self.limits.unpacks_too_large()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        if (child := self._child) is not None:
            self._child = None
            with suppress(psutil.NoSuchProcess):
                child.kill()
            with suppress(OSError):
                child.communicate()


def serve() -> None:
    """Run as the child: take calls, and send each one's result or error back as a pickle."""
    calls, results = sys.stdin.buffer, os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if hasattr(os, "nice"):
        os.nice(10)  # decisions come first
    with suppress(EOFError):
        while True:
            pickle.dump(_call(*pickle.load(calls)), results, pickle.HIGHEST_PROTOCOL)
            results.flush()


def _call(function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return function(*arguments)
    except (LendkernError, MemoryError) as error:
        return error
    except Exception as error:  # its message could quote data
        return _crashed(type(error).__name__)


def _start() -> psutil.Popen:
    # A library's last words could quote data, so they stay out of the log. In a session of its
    # own, the child can finish a request after Ctrl-C.
    return psutil.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _watch(child: psutil.Popen, room: int, done: threading.Event, swollen: threading.Event) -> None:
    """Kill the child if its memory passes `room` bytes before the call is done."""
    while not done.wait(WATCH_SECONDS):
        if _memory(child) > room:
            swollen.set()
            with suppress(psutil.NoSuchProcess):
                child.kill()


def _memory(child: psutil.Popen) -> int:
    try:
        return int(child.memory_info().rss)
    except psutil.NoSuchProcess:
        return 0


def _crashed(cause: str = "a crash") -> InvalidInputError:
    detail = f"Reading this ended in {cause}. It is damaged, or too large for the memory."
    return InvalidInputError("unreadable_file", detail)
