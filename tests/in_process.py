"""Commands and servers that run in the tests' own process.

A new interpreter spends seconds on imports, and a server starts up to three more. Here the same
entry point runs with threads in their place. A test whose subject is a process, such as one that
kills it, uses `tests.harness.Server`.
"""

import io
import multiprocessing
import os
import signal
import sys
import threading
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from subprocess import CompletedProcess
from unittest.mock import patch

import joblib
import pytest
import uvicorn

from lendkern.cli import main
from lendkern.cli.output import results
from lendkern.pipeline import fit_and_score
from lendkern.services.common.reader_process import ChildReader
from lendkern.services.service import Service
from lendkern.services.telemetry.logs import configure_logs, logger
from lendkern.services.training import training
from lendkern.services.worker import supervisor
from lendkern.services.worker.child import serve_jobs
from lendkern.settings import Settings
from tests.harness import Server, environment, eventually

# Arguments, variables and standard streams belong to the whole process.
_one_command_at_a_time = threading.Lock()


def run_command(home, *arguments, cwd=".", **settings):
    """Run `lendkern` with these arguments and settings, and give what `subprocess.run` would."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        _command_line(arguments, environment(home, **settings), out, err),
        _closing_services(),
        chdir(cwd),
        patch.object(results, "_width", None),  # a table widens it
        pytest.raises(SystemExit) as ended,
    ):
        main()
    printed = (stream.buffer.getvalue().decode() for stream in (out, err))
    return CompletedProcess(arguments, ended.value.code, *printed)


class ThreadServer(Server):
    """`lendkern serve` on a thread, listening on loopback, and a client of it."""

    def launch(self):
        def serve():
            with suppress(SystemExit):
                main()

        def run_uvicorn(app, **options):
            self._uvicorn = uvicorn.Server(uvicorn.Config(app, **options))
            self._uvicorn.run()

        self._uvicorn, self._thread = None, threading.Thread(target=serve, daemon=True)
        self._log_file = self.log.open("a", buffering=1, encoding="utf-8")
        arguments = ("serve", "--port", self.port, *self.flags)
        with (
            _command_line(arguments, self.env, self._log_file, self._log_file),
            patch.object(uvicorn, "run", run_uvicorn),
        ):
            _LOG.files.append(self._log_file)
            self._thread.start()
            eventually(lambda: not self.is_running() or (self._uvicorn and self._uvicorn.started))

    def is_running(self):
        return self._thread.is_alive()

    def stop(self):
        if self.is_running():
            self._uvicorn.should_exit = True
            self._thread.join(60)
            assert not self.is_running()
            _LOG.close(self._log_file)


class _SharedLog:
    """A process has one logger, so each line goes to the log of every server that is running."""

    def __init__(self):
        self.files, self._lock = [], threading.Lock()

    def write(self, text):
        with self._lock:
            for file in self.files:
                file.write(text)

    def flush(self):
        pass

    def close(self, file):
        with self._lock:
            self.files.remove(file)
            file.close()


_LOG = _SharedLog()


class _JobThread(threading.Thread):
    """In the place of a worker's child process. Once ended, it stops at its next progress."""

    def __init__(self, settings):
        super().__init__(daemon=True)
        self.process, self._settings = self, settings
        self.pipe, self._far_end = multiprocessing.Pipe()
        self.start()

    def run(self):
        with self._far_end, _closing_services(), suppress(SystemExit, EOFError, ConnectionError):
            serve_jobs(self._settings, self)

    def recv(self):
        return self._far_end.recv()

    def send(self, message):
        try:
            self._far_end.send(message)
        except ConnectionError:
            raise SystemExit from None  # as abrupt as a kill: no handler records a failure

    def end(self):
        self.pipe.close()
        self.join()


_fits = {}


def _fit_once(book, spec, progress, **options):
    """A fit depends on its inputs alone, and many tests train on the same book."""
    key = joblib.hash((book, spec.model_dump_json(), options))
    if key not in _fits:
        _fits[key] = fit_and_score(book, spec, progress, **options)
    return _fits[key]


_this_thread = threading.local()


@contextmanager
def _closing_services():
    """Close each `Service` that this thread opens, as the end of a process would."""
    with ExitStack() as _this_thread.services:
        yield
    del _this_thread.services


@contextmanager
def _command_line(arguments, env, stdout, stderr):
    _share_this_process()
    with _one_command_at_a_time, pytest.MonkeyPatch.context() as changes:
        changes.setattr(sys, "argv", ["lendkern", *map(str, arguments)])
        # `serve` itself sets the root path, which must be undone too.
        for name in {*os.environ, *env, "LENDKERN_ROOT_PATH"}:
            if name.startswith("LENDKERN_"):
                changes.setenv(name, env.get(name, ""))  # an empty setting counts as unset
        with redirect_stdout(stdout), redirect_stderr(stderr):
            yield


@cache
def _share_this_process():
    """Replace, for the rest of the session, what assumes a process of its own."""
    with redirect_stderr(_LOG):
        configure_logs(Settings(log_level="info"))
        logger.bind()  # the logger keeps the configuration of its first use
    set_handler, open_service = signal.signal, Service.__init__

    def set_handler_if_main(number, handler):
        if threading.current_thread() is threading.main_thread():
            return set_handler(number, handler)
        return None

    def open_and_remember(service, *arguments, **options):
        open_service(service, *arguments, **options)
        if hasattr(_this_thread, "services"):
            _this_thread.services.callback(service.close)

    shared, read, turn = ChildReader(Settings()), ChildReader.run, threading.Lock()

    def read_in_shared_child(reader, *call):
        with turn:  # one child serves every server, under the caller's limits
            shared.limits = reader.limits
            return read(shared, *call)

    changes = pytest.MonkeyPatch()
    changes.setattr(signal, "signal", set_handler_if_main)
    changes.setattr(Service, "__init__", open_and_remember)
    changes.setattr(training, "fit_and_score", _fit_once)
    changes.setattr(supervisor, "_Child", _JobThread)
    changes.setattr(supervisor, "POLL_SECONDS", 0.05)
    changes.setattr(ChildReader, "run", read_in_shared_child)
