"""Ways to bring a fault about for real. The benchmark of faults uses them too."""

import io
import resource
import select
import socket
import sqlite3
import threading
import zipfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import polars as pl
import psutil

from tests.engines import kill_family
from tests.harness import ADMIN_KEY

MEMORY_CAP = 2 << 30
_ODS = "application/vnd.oasis.opendocument.spreadsheet"
_XMLNS = " ".join(
    f'xmlns:{part}="urn:oasis:names:tc:opendocument:xmlns:{part}:1.0"'
    for part in ("office", "table", "text")
)


def repeated_parquet(rows, text="own"):
    """Kilobytes, whatever they stand for."""
    housing = pl.Series([text], dtype=pl.Enum([text])).new_from_index(0, rows)
    table = pl.LazyFrame({"housing": housing}).with_columns(income=70000, debt=0.1)
    table.sink_parquet(file := io.BytesIO(), row_group_size=1_000_000)
    return file.getvalue()


def repeated_ods(rows, columns=3, text="1", empty_rows=0):
    def cell(value, times=1):
        return (
            f'<table:table-cell office:value-type="string" table:number-columns-repeated="{times}">'
            f"<text:p>{value}</text:p></table:table-cell>"
        )

    def row(cells, times=1):
        return f'<table:table-row table:number-rows-repeated="{times}">{cells}</table:table-row>'

    body = row("".join(map(cell, ("income", "debt", "housing")))) + row(cell(text, columns), rows)
    if empty_rows:  # as a spreadsheet program pads a sheet
        body += row('<table:table-cell table:number-columns-repeated="16384"/>', empty_rows)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr("mimetype", _ODS, zipfile.ZIP_STORED)
        package.writestr("META-INF/manifest.xml", "<manifest/>")
        package.writestr(
            "content.xml",
            f"<office:document-content {_XMLNS}><office:body><office:spreadsheet>"
            f'<table:table table:name="Sheet1">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


@contextmanager
def memory_cap(server):
    """Kill the server once its processes hold 2 GiB together. Gives the sizes that were seen."""
    parent, seen, done = psutil.Process(server.process.pid), [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                family = [parent, *parent.children(recursive=True)]
                seen.append(sum(process.memory_info().rss for process in family))
                if seen[-1] > MEMORY_CAP:
                    kill_family(parent.pid)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()


def readers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "reader_process" in " ".join(child.cmdline())]


def unread_bytes(process):
    """Whether anything waits in its standard input."""
    with Path(f"/proc/{process.pid}/fd/0").open("rb", buffering=0) as pipe:
        return bool(select.select([pipe], [], [], 0)[0])


@contextmanager
def unfinished_request(server, path, length, start=b"", key=ADMIN_KEY):
    """A socket whose request the server has begun, and whose body stops after `start`."""
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
    head += f"Content-Length: {length}\r\nExpect: 100-continue\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as caller:
        caller.sendall(head.encode())
        assert caller.recv(4096).startswith(b"HTTP/1.1 100")
        caller.sendall(start)
        yield caller


@contextmanager
def no_room(server, size):
    """No file of the server's can grow past `size`, as on a disk that is full."""
    process = psutil.Process(server.process.pid)
    before = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_FSIZE, before)


def stored_file(server, model, version, kind="model"):
    """`kind` is model or book."""
    with closing(sqlite3.connect(server.home / "lendkern.db")) as database:
        query = f"SELECT {kind}_file FROM versions WHERE model = ? AND version = ?"
        return server.home / database.execute(query, (model, version)).fetchone()[0]


def damage(path):
    """Flip bits inside the file's largest member, and return what the file held."""
    sound = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        member = max(archive.infolist(), key=lambda member: member.compress_size)
    broken = bytearray(sound)
    broken[member.header_offset + 30 + len(member.filename) + member.compress_size // 2] ^= 0xFF
    path.write_bytes(broken)
    return sound


class Relay:
    """Stands before a port on loopback, and can hang or drop what comes."""

    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._flowing, self._is_down, self.held_up = threading.Event(), False, 0
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def hanging(self):
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @contextmanager
    def down(self):
        self._is_down = True
        try:
            yield
        finally:
            self._is_down = False

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._connect, args=[near], daemon=True).start()

    def _connect(self, near):
        with near, socket.create_connection(("127.0.0.1", self._target)) as far:
            back = threading.Thread(target=self._copy, args=(far, near), daemon=True)
            back.start()
            self._copy(near, far)
            back.join()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.held_up += self._is_down or not self._flowing.is_set()
                self._flowing.wait()
                if self._is_down:
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
