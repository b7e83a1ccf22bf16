"""Storage in an S3 bucket. Credentials, region and endpoint come from the AWS_ variables."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, BinaryIO

from obstore.exceptions import BaseError
from obstore.store import S3Store

from lendkern.errors import excerpt
from lendkern.files.interface import corrupt_file_error, storage_unavailable_error

RETRY_FOR = timedelta(seconds=10)
LONGEST_PAUSE = timedelta(seconds=2)
STALLED_AFTER = timedelta(seconds=20)
TRANSFER_WITHIN = timedelta(minutes=10)
_CLIENT_OPTIONS = ("allow_http", "proxy_url", "proxy_ca_certificate", "proxy_excludes")


class Bucket:
    def __init__(self, url: str) -> None:
        # obstore ignores these variables once it is given any client option.
        options: Any = {
            name: value
            for name in _CLIENT_OPTIONS
            if (value := os.environ.get(f"AWS_{name.upper()}"))
        }
        with _translate_errors(url):
            self._store = S3Store.from_url(
                url,
                client_options={"timeout": TRANSFER_WITHIN, "read_timeout": STALLED_AFTER}
                | options,
                retry_config={
                    "max_retries": 100,
                    "retry_timeout": RETRY_FOR,
                    "backoff": {"max_backoff": LONGEST_PAUSE},
                },
            )

    @contextmanager
    def write(self, key: str) -> Iterator[BinaryIO]:
        with _translate_errors(key), TemporaryFile() as file:
            yield file
            file.seek(0)
            self._store.put(key, file)

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        with TemporaryDirectory(prefix="lendkern-") as folder:
            path = Path(folder, "file")
            with _translate_errors(key), path.open("wb") as file:
                file.writelines(self._store.get(key))
            yield path

    def keys(self, prefix: str) -> list[str]:
        # A listing takes whole path segments, and a prefix may end inside one.
        with _translate_errors(prefix):
            listing = self._store.list(prefix.rpartition("/")[0] or None).collect()
        return sorted(item["path"] for item in listing if item["path"].startswith(prefix))

    def delete(self, prefix: str) -> None:
        for key in self.keys(prefix):
            with _translate_errors(key):
                self._store.delete(key)


@contextmanager
def _translate_errors(key: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise corrupt_file_error(key, "it or its bucket is missing") from error
    except (BaseError, OSError) as error:
        summary = re.sub(r"\s+", " ", str(error).partition("Debug source")[0]).strip()
        if summary.endswith("builder error"):
            summary += "; an http:// endpoint needs AWS_ALLOW_HTTP=true"
        raise storage_unavailable_error(key, excerpt(summary, 400)) from error
