"""The models in memory, and which of them answers for a name."""

import hashlib
import math
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import BinaryIO
from weakref import WeakValueDictionary

from lendkern.artifacts.book_file import read_book
from lendkern.artifacts.model_file import read_model
from lendkern.credit.policy import Policy
from lendkern.errors import Conflict, LendkernError, NotFound, excerpt
from lendkern.model.applicant import ApplicantReader
from lendkern.model.book import Book
from lendkern.model.model import Model
from lendkern.settings import Limits
from lendkern.storage.interface import Storage, unavailable
from lendkern.store import registry
from lendkern.store.database import Connection, Database, Row

FRESH_SECONDS = 0.25  # how long another process may go on with an old alias or policy
BUSY_SECONDS = 2.0  # a line-up checked this recently keeps answering while its successor loads
PINNED_SECONDS = 60.0  # how long a version that callers ask for by number stays in memory


@dataclass(frozen=True, eq=False)
class Loaded:
    version: int
    model: Model
    reader: ApplicantReader


@dataclass(eq=False)
class Lineup:
    """What answers for a name: the champion or a pinned version, and perhaps a challenger."""

    name: str
    alias: str | None
    main: Loaded
    challenger: Loaded | None
    share: float
    policy: Policy
    policy_version: int
    state: object  # of the registry, read before all of the above
    checked_at: float

    def choose(self, subject: str) -> tuple[Loaded, str | None]:
        """The version for a customer, who lands on the same side every time."""
        if self.challenger is not None:
            draw = hashlib.sha256(f"{self.name}/{subject}".encode()).digest()[:8]
            if int.from_bytes(draw) < self.share * 2**64:
                return self.challenger, "challenger"
        return self.main, self.alias


class Catalog:
    def __init__(self, database: Database, storage: Storage, limits: Limits) -> None:
        self._database = database
        self._storage = storage
        self._limits = limits
        self._lineups: dict[tuple[str, int | None], Lineup] = {}
        self._loaded: WeakValueDictionary[str, Loaded] = WeakValueDictionary()
        self._recent: deque[Loaded] = deque(maxlen=4)
        self._checking = threading.Lock()
        self._loading = threading.Lock()

    def recall(self, name: str, version: int | None = None) -> Lineup | None:
        """The line-up if that is known without the database; else ask `lineup`."""
        known = self._lineups.get((name, version))
        return known if known and time.monotonic() - known.checked_at < FRESH_SECONDS else None

    def lineup(self, name: str, version: int | None = None) -> Lineup:
        if known := self.recall(name, version):
            return known
        with self._checking:
            return self.recall(name, version) or self._check(name, version)

    def forget(self, name: str) -> None:
        """Make this process see a change to a model's aliases, versions or policy at once."""
        with self._checking:
            for (model, _), lineup in self._lineups.items():
                if model == name:
                    lineup.checked_at = -math.inf

    def row(self, name: str, version: int | None = None) -> Row:
        """A version's row; the champion's where no number is given."""
        with self._database.read() as tx:
            return find_version(tx, name, version)

    def active_versions(self, name: str) -> list[int]:
        with self._database.read() as tx:
            return [v["version"] for v in registry.versions_of(tx, name) if not v["retired_at"]]

    def load(self, row: Row) -> Loaded:
        require_active(row)
        loaded = self._loaded.get(row["model_file"])
        if loaded is not None:
            return loaded
        with self._loading:
            loaded = self._loaded.get(row["model_file"]) or self._read(row)
            self._loaded[row["model_file"]] = loaded
            self._recent.append(loaded)
            return loaded

    def prepare(self, version: int, model: Model) -> Loaded:
        longest, decimal = self._limits.max_value_length, model.report.reading.decimal
        return Loaded(version, model, ApplicantReader(model.columns, longest, decimal))

    def book(self, row: Row) -> Book | None:
        """The loans that a version was fitted on; an imported version has none."""
        require_active(row)
        if row["book_file"] is None:
            return None
        with self._storage.local(row["book_file"]) as path, path.open("rb") as file:
            return read_book(file)

    def _check(self, name: str, version: int | None) -> Lineup:
        started = time.monotonic()
        self._lineups = {
            key: kept
            for key, kept in self._lineups.items()
            if key[1] is None or started - kept.checked_at < PINNED_SECONDS
        }
        old = self._lineups.get((name, version))
        with self._database.read() as tx:
            state = registry.service_state(tx, name, version)
            if old is not None and old.state == state:
                old.checked_at = started
                return old
            main = find_version(tx, name, version)
            rival = registry.aliases_of(tx, name).get("challenger") if version is None else None
            challenger = rival and find_version(tx, name, rival["version"])
            policy = find_policy(tx, name)
        self._lineups.pop((name, version), None)
        if old is not None and started - old.checked_at < BUSY_SECONDS:
            old.checked_at = math.inf
            self._lineups[name, version] = old
        try:
            lineup = Lineup(
                name=name,
                alias="champion" if version is None else None,
                main=self.load(main),
                challenger=self.load(challenger) if challenger else None,
                share=rival["share"] if rival else 0.0,
                policy=Policy(**policy["rules"]),
                policy_version=policy["version"],
                state=state,
                checked_at=started,
            )
            self._lineups[name, version] = lineup
        finally:
            if old is not None:
                old.checked_at = -math.inf
        return lineup

    def _read(self, row: Row) -> Loaded:
        key = row["model_file"]
        with self._storage.local(key) as path, path.open("rb") as file:
            if file_digest(file) != row["digest"]:
                raise unavailable(key, "it is damaged: its digest is not the one recorded")
            try:
                model = read_model(file, self._limits)
            except LendkernError as error:
                raise unavailable(key, error.detail.rstrip(".")) from error
        return self.prepare(row["version"], model)


def find_version(tx: Connection, name: str, version: int | None) -> Row:
    champion = registry.aliases_of(tx, name).get("champion")
    if champion is None:
        raise unknown_model(name)
    row = registry.version(tx, name, champion["version"] if version is None else version)
    if row is None:
        raise NotFound("unknown_version", f"The model {name!r} has no version {version}.")
    return row


def find_policy(tx: Connection, name: str, version: int | None = None) -> Row:
    row = registry.policy(tx, name, version)
    if row is not None:
        return row
    if version is None or registry.policy(tx, name) is None:
        raise unknown_model(name)
    raise NotFound("unknown_policy", f"The model {name!r} has no policy version {version}.")


def require_active(row: Row) -> None:
    if row["retired_at"] is not None:
        raise Conflict(
            "version_retired",
            f"Version {row['version']} of {row['model']!r} was retired by an erasure, "
            "and its files are gone.",
        )


def unknown_model(name: str) -> NotFound:
    return NotFound("unknown_model", f"No model is named {excerpt(name)!r}.")


def file_digest(file: BinaryIO) -> str:
    file.seek(0)
    digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest
