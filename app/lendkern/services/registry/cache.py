"""The models in memory, and which of them answers for a name."""

import hashlib
import math
import threading
import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

from lendkern.artifacts.archive import file_digest
from lendkern.artifacts.book_file import read_book
from lendkern.artifacts.model_file import read_model
from lendkern.data.applicant import ApplicantReader
from lendkern.data.book import Book
from lendkern.db import events, registry
from lendkern.db.database import Connection
from lendkern.db.registry import VersionRow
from lendkern.decisioning.policy import Policy
from lendkern.decisioning.strategy import Strategy
from lendkern.errors import (
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    LendkernError,
    UnavailableError,
)
from lendkern.files.interface import Storage, damaged
from lendkern.model.model import Model
from lendkern.services.catalog.lookup import (
    find_leading,
    find_policy,
    find_version,
    require_active,
    require_not_archived,
)
from lendkern.services.gate.gate import Gate
from lendkern.services.telemetry.logs import logger

FRESH_SECONDS = 0.25  # how long another process may go on with an old alias or policy
BUSY_SECONDS = 2.0  # a deployment checked this recently answers while its successor loads
PINNED_SECONDS = 60.0  # how long a version that callers ask for by number stays in memory
LOAD_SECONDS = 10.0  # how long a request waits for a load, which then goes on without it
CANDIDATE_SECONDS = 2.0  # the same for a challenger, whose customers the champion can serve


@dataclass(frozen=True, eq=False)
class LoadedVersion:
    version: int
    model: Model
    reader: ApplicantReader


@dataclass(frozen=True, eq=False)
class ServingModel(LoadedVersion):
    """A version under a policy. Its model and its reader take the policy's inputs too."""

    strategy: Strategy
    source: LoadedVersion  # which stays in memory for as long as this does


@dataclass(eq=False)
class Deployment:
    """What answers for a name: the champion or a pinned version, and perhaps a challenger."""

    name: str
    alias: str | None
    main: ServingModel
    challenger: ServingModel | None  # None also while it cannot be loaded
    share: float
    policy_version: int
    state: object  # of the registry, read before all of the above
    checked_at: float
    retry_at: float = math.inf  # when to try the challenger's file again
    trials_only: bool = False  # a pinned version that no second person has approved

    @property
    def policy(self) -> Policy:
        return self.main.strategy.policy

    def admit(self, trial: bool) -> None:
        if self.trials_only and not trial:
            raise ForbiddenError(
                "version_not_approved",
                f"Version {self.main.version} of {self.name!r} has not been approved to decide. "
                "It answers only a trial (trial=true).",
            )

    def draws_challenger(self, subject: str) -> bool:
        """A customer lands on the same side every time."""
        draw = hashlib.sha256(f"{self.name}/{subject}".encode()).digest()[:8]
        return int.from_bytes(draw) < self.share * 2**64


class _State(NamedTuple):
    served: frozenset[object]
    trials_only: bool = False
    archived: bool = False


class ModelCache:
    """No lock is shared between two models, and each file is loaded by a thread of its own."""

    def __init__(self, gate: Gate, storage: Storage, patient: bool) -> None:
        self._gate = gate
        self._database = gate.database
        self._storage = storage
        self._limits = gate.settings
        self._patient = patient
        self._deployments: dict[tuple[str, int | None], Deployment] = {}
        self._loaded: WeakValueDictionary[str, LoadedVersion] = WeakValueDictionary()
        self._recent: deque[LoadedVersion] = deque(maxlen=4)
        self._loading: dict[str, Future[LoadedVersion]] = {}
        self._turns: WeakValueDictionary[object, threading.Semaphore] = WeakValueDictionary()
        self._changed_at: dict[str, float] = {}
        self._guard = threading.Lock()  # of the dictionaries, and never held while waiting

    def recall(self, name: str, version: int | None = None) -> Deployment | None:
        """The deployment if that is known without the database; else ask `deployment`."""
        known = self._deployments.get((name, version))
        if known is None or known.checked_at <= self._changed_at.get(name, -math.inf):
            return None
        return known if time.monotonic() - known.checked_at < FRESH_SECONDS else None

    def deployment(self, name: str, version: int | None = None) -> Deployment:
        if known := self.recall(name, version):
            return known
        with self._guard:
            turn = self._turns.setdefault((name, version), threading.Semaphore())
        if not turn.acquire(timeout=None if self._patient else LOAD_SECONDS):
            raise _still_loading(name)
        try:
            return self.recall(name, version) or self._check(name, version)
        finally:
            turn.release()

    def is_serving(self, name: str) -> bool:
        """Whether this process has had a champion of this name in memory."""
        return (name, None) in self._deployments

    def forget(self, name: str) -> None:
        """Make this process see a change to a model's aliases, versions or policy at once."""
        self._changed_at[name] = time.monotonic()

    def row(self, name: str, version: int | None = None) -> VersionRow:
        """A version's row; the champion's where no number is given."""
        with self._database.read() as tx:
            return find_version(tx, name, version)

    def leading(self, name: str, version: int | None = None) -> VersionRow:
        with self._database.read() as tx:
            return find_leading(tx, name, version)

    def active_versions(self, name: str) -> list[int]:
        with self._database.read() as tx:
            return [v.version for v in registry.versions_of(tx, name) if not v.retired_at]

    def load(self, row: VersionRow, seconds: float = LOAD_SECONDS) -> LoadedVersion:
        require_active(row)
        key = row.model_file
        with self._guard:
            if loaded := self._loaded.get(key):
                return loaded
            if key not in self._loading:
                self._loading[key] = Future()
                threading.Thread(target=self._load, args=[row], name="load", daemon=True).start()
            loading = self._loading[key]
        try:
            return loading.result(None if self._patient else seconds)
        except TimeoutError:
            raise _still_loading(row.model) from None

    def prepare(self, version: int, model: Model) -> LoadedVersion:
        longest, decimal = self._limits.max_value_length, model.report.reading.decimal
        return LoadedVersion(version, model, ApplicantReader(model.columns, longest, decimal))

    def under(self, loaded: LoadedVersion, policy: Policy) -> ServingModel:
        try:
            strategy = Strategy(loaded.model, policy)
        except InvalidInputError as error:
            raise misfit(loaded.version, error) from error
        own = self.prepare(loaded.version, strategy.model)
        return ServingModel(own.version, own.model, own.reader, strategy, loaded)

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
            try:
                return read_book(file)
            except InvalidInputError as error:
                raise damaged(key, error.detail.rstrip(".")) from error

    def _check(self, name: str, version: int | None) -> Deployment:
        started, key = time.monotonic(), (name, version)
        with self._guard:
            for other, kept in list(self._deployments.items()):
                if other[1] is not None and started - kept.checked_at > PINNED_SECONDS:
                    del self._deployments[other]
        old = self._deployments.get(key)
        with self._database.read() as tx:
            state = self._state(tx, name, version)
            if old is not None and old.state == state and started < old.retry_at:
                old.checked_at = started
                return old
            require_not_archived(tx, name)
            main = find_version(tx, name, version)
            trial = registry.aliases_of(tx, name).get("challenger") if version is None else None
            challenger = find_version(tx, name, trial.version) if trial else None
            policy = find_policy(tx, name)
            is_steady = state == self._state(tx, name, version)
        if not is_steady:  # a version and a policy that changed together must not be mixed
            return self._check(name, version)
        if old is not None and started - old.checked_at < BUSY_SECONDS:
            old.checked_at = math.inf
        try:
            deployment = Deployment(
                name=name,
                alias="champion" if version is None else None,
                main=self.under(self.load(main), Policy.stored(policy.rules)),
                challenger=None,
                share=(trial and trial.share) or 0.0,
                policy_version=policy.version,
                state=state,
                checked_at=started,
                trials_only=state.trials_only,
            )
            if challenger is not None:
                self._add_challenger(deployment, challenger, old is None or old.state != state)
            self._deployments[key] = deployment
        finally:
            if old is not None:
                old.checked_at = -math.inf
        return deployment

    def _state(self, tx: Connection, name: str, pinned: int | None) -> _State:
        served = registry.service_state(tx, name, pinned)
        if pinned is None:
            return _State(served)
        held = registry.aliases_of(tx, name)
        trials_only = (
            self._gate.is_on(tx)
            and all(own.version != pinned or own.alias == "shadow" for own in held.values())
            and not events.was_champion(tx, name, pinned)
        )
        return _State(served, trials_only, not held and events.archived_at(tx, name) is not None)

    def _add_challenger(self, deployment: Deployment, row: VersionRow, is_new: bool) -> None:
        """Only the first attempt is waited for, and logged. The next finds a later one's load."""
        try:
            loaded = self.load(row, CANDIDATE_SECONDS if is_new else 0)
            deployment.challenger = self.under(loaded, deployment.policy)
        except (UnavailableError, ConflictError) as error:
            deployment.retry_at = time.monotonic() + CANDIDATE_SECONDS
            if is_new:
                about = {"model": row.model, "version": row.version, "cause": error.detail}
                logger.error("challenger_unavailable", **about)

    def _load(self, row: VersionRow) -> None:
        try:
            loaded = self._read(row)
        except Exception as error:
            with self._guard:
                self._loading.pop(row.model_file).set_exception(error)
        else:
            with self._guard:
                self._loaded[row.model_file] = loaded
                self._recent.append(loaded)
                self._loading.pop(row.model_file).set_result(loaded)

    def _read(self, row: VersionRow) -> LoadedVersion:
        key = row.model_file
        with self._storage.local(key) as path, path.open("rb") as file:
            if file_digest(file) != row.digest:
                raise damaged(key, "it is damaged: its digest is not the one recorded")
            try:
                model = read_model(file, self._limits)
            except LendkernError as error:
                raise damaged(key, error.detail.rstrip(".")) from error
        return self.prepare(row.version, model)


def misfit(version: int, error: InvalidInputError) -> ConflictError:
    detail = f"Version {version} cannot serve under this policy. {error.detail}"
    return ConflictError("policy_does_not_fit", detail, error.faults)


def _still_loading(name: str) -> UnavailableError:
    return UnavailableError(
        "storage_unavailable", f"The model {name!r} is still being loaded. Retry."
    )
