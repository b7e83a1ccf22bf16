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
from lendkern.store.database import Connection, Database
from lendkern.store.registry import PolicyRow, VersionRow

FRESH_SECONDS = 0.25  # how long another process may go on with an old alias or policy
BUSY_SECONDS = 2.0  # a deployment checked this recently answers while its successor loads
PINNED_SECONDS = 60.0  # how long a version that callers ask for by number stays in memory


@dataclass(frozen=True, eq=False)
class LoadedVersion:
    version: int
    model: Model
    reader: ApplicantReader


@dataclass(eq=False)
class Deployment:
    """What answers for a name: the champion or a pinned version, and perhaps a challenger."""

    name: str
    alias: str | None
    main: LoadedVersion
    challenger: LoadedVersion | None
    share: float
    policy: Policy
    policy_version: int
    state: object  # of the registry, read before all of the above
    checked_at: float

    def choose(self, subject: str) -> tuple[LoadedVersion, str | None]:
        """The version for a customer, who lands on the same side every time."""
        if self.challenger is not None:
            draw = hashlib.sha256(f"{self.name}/{subject}".encode()).digest()[:8]
            if int.from_bytes(draw) < self.share * 2**64:
                return self.challenger, "challenger"
        return self.main, self.alias


class ModelCache:
    def __init__(self, database: Database, storage: Storage, limits: Limits) -> None:
        self._database = database
        self._storage = storage
        self._limits = limits
        self._deployments: dict[tuple[str, int | None], Deployment] = {}
        self._loaded: WeakValueDictionary[str, LoadedVersion] = WeakValueDictionary()
        self._recent: deque[LoadedVersion] = deque(maxlen=4)
        self._checking = threading.Lock()
        self._loading = threading.Lock()

    def recall(self, name: str, version: int | None = None) -> Deployment | None:
        """The deployment if that is known without the database; else ask `lineup`."""
        known = self._deployments.get((name, version))
        return known if known and time.monotonic() - known.checked_at < FRESH_SECONDS else None

    def deployment(self, name: str, version: int | None = None) -> Deployment:
        if known := self.recall(name, version):
            return known
        with self._checking:
            return self.recall(name, version) or self._check(name, version)

    def forget(self, name: str) -> None:
        """Make this process see a change to a model's aliases, versions or policy at once."""
        with self._checking:
            for (model, _), deployment in self._deployments.items():
                if model == name:
                    deployment.checked_at = -math.inf

    def row(self, name: str, version: int | None = None) -> VersionRow:
        """A version's row; the champion's where no number is given."""
        with self._database.read() as tx:
            return find_version(tx, name, version)

    def active_versions(self, name: str) -> list[int]:
        with self._database.read() as tx:
            return [v.version for v in registry.versions_of(tx, name) if not v.retired_at]

    def load(self, row: VersionRow) -> LoadedVersion:
        require_active(row)
        loaded = self._loaded.get(row.model_file)
        if loaded is not None:
            return loaded
        with self._loading:
            loaded = self._loaded.get(row.model_file) or self._read(row)
            self._loaded[row.model_file] = loaded
            self._recent.append(loaded)
            return loaded

    def prepare(self, version: int, model: Model) -> LoadedVersion:
        longest, decimal = self._limits.max_value_length, model.report.reading.decimal
        return LoadedVersion(version, model, ApplicantReader(model.columns, longest, decimal))

    def book(self, row: VersionRow) -> Book | None:
        """The loans that a version was fitted on; an imported version has none."""
        require_active(row)
        return self._read_book(row.book_file)

    def base_book(self, row: VersionRow) -> Book | None:
        """The loans that a retrained version's first forerunner was trained on."""
        return self._read_book(row.base_file)

    def _read_book(self, key: str | None) -> Book | None:
        if key is None:
            return None
        with self._storage.local(key) as path, path.open("rb") as file:
            return read_book(file)

    def _check(self, name: str, version: int | None) -> Deployment:
        started = time.monotonic()
        self._deployments = {
            key: kept
            for key, kept in self._deployments.items()
            if key[1] is None or started - kept.checked_at < PINNED_SECONDS
        }
        old = self._deployments.get((name, version))
        with self._database.read() as tx:
            state = registry.service_state(tx, name, version)
            if old is not None and old.state == state:
                old.checked_at = started
                return old
            main = find_version(tx, name, version)
            trial = registry.aliases_of(tx, name).get("challenger") if version is None else None
            challenger = trial and find_version(tx, name, trial.version)
            policy = find_policy(tx, name)
        self._deployments.pop((name, version), None)
        if old is not None and started - old.checked_at < BUSY_SECONDS:
            old.checked_at = math.inf
            self._deployments[name, version] = old
        try:
            deployment = Deployment(
                name=name,
                alias="champion" if version is None else None,
                main=self.load(main),
                challenger=self.load(challenger) if challenger else None,
                share=(trial and trial.share) or 0.0,
                policy=Policy.stored(policy.rules),
                policy_version=policy.version,
                state=state,
                checked_at=started,
            )
            self._deployments[name, version] = deployment
        finally:
            if old is not None:
                old.checked_at = -math.inf
        return deployment

    def _read(self, row: VersionRow) -> LoadedVersion:
        key = row.model_file
        with self._storage.local(key) as path, path.open("rb") as file:
            if file_digest(file) != row.digest:
                raise unavailable(key, "it is damaged: its digest is not the one recorded")
            try:
                model = read_model(file, self._limits)
            except LendkernError as error:
                raise unavailable(key, error.detail.rstrip(".")) from error
        return self.prepare(row.version, model)


def find_version(tx: Connection, name: str, version: int | None) -> VersionRow:
    champion = registry.aliases_of(tx, name).get("champion")
    if champion is None:
        raise unknown_model(name)
    row = registry.version(tx, name, champion.version if version is None else version)
    if row is None:
        raise NotFound("unknown_version", f"The model {name!r} has no version {version}.")
    return row


def find_policy(tx: Connection, name: str, version: int | None = None) -> PolicyRow:
    row = registry.policy(tx, name, version)
    if row is not None:
        return row
    if version is None or registry.policy(tx, name) is None:
        raise unknown_model(name)
    raise NotFound("unknown_policy", f"The model {name!r} has no policy version {version}.")


def require_active(row: VersionRow) -> None:
    if row.retired_at is not None:
        raise Conflict(
            "version_retired",
            f"Version {row.version} of {row.model!r} was retired by an erasure, "
            "and its files are gone.",
        )


def unknown_model(name: str) -> NotFound:
    return NotFound("unknown_model", f"No model is named {excerpt(name)!r}.")


def file_digest(file: BinaryIO) -> str:
    file.seek(0)
    digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest
