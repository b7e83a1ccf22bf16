"""The job that erases a customer.

Every step can be run again, and saves the receipt in the transaction that holds its work. So an
attempt that was cut off is finished by the next, and the receipt tells of both.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json, to_json

from lendkern.data.book import Book
from lendkern.datasets.book_updates import remove_customer
from lendkern.datasets.outcomes import require_both_outcomes
from lendkern.db import erasure, jobs, registry
from lendkern.db.database import Connection
from lendkern.db.erasure import ERASED
from lendkern.db.jobs import JobRow
from lendkern.db.registry import VersionRow
from lendkern.db.traces import remove_traces
from lendkern.errors import ConflictError, CorruptFileError, InvalidInputError
from lendkern.model.model import Model
from lendkern.services.audit.events import record
from lendkern.services.catalog.versions import describe
from lendkern.services.decisions.applications import Application, erased_fields
from lendkern.services.jobs import queue
from lendkern.services.privacy.holds import require_no_hold
from lendkern.services.privacy.redaction import without_rare_values
from lendkern.services.privacy.requests import (
    CUSTOMER_PART,
    Changes,
    RetiredVersion,
    UnsearchedVersion,
)
from lendkern.services.provisions import runs
from lendkern.services.registry.aliases import drop_alias
from lendkern.services.registry.model_registry import ModelRegistry
from lendkern.services.registry.registration import VersionDraft, add_version
from lendkern.services.training.training import fit_model
from lendkern.settings import Settings

CHUNK_ROWS = 200
GRACE_SECONDS = 0.5  # for a process that read an alias just before it moved

# Where errors and versions hold text.
_PROSE = {"report", "warnings", "errors", "message", "detail"}


def run_erasure_job(
    models: ModelRegistry, settings: Settings, job: JobRow, progress: queue.Progress
) -> None:
    key, changes = queue.upload_key(job.id, CUSTOMER_PART), Changes.model_validate(job.result)
    if not job.payload.get("erased"):
        with models.storage.local(key) as path:
            customer = path.read_bytes().decode()
        _Erasure(models, settings, job, customer, changes, progress).run()
    models.storage.delete(key)
    with models.database.write() as tx:
        detail = {"erasure": job.id, "models_only": changes.models_only}
        record(tx, queue.actor_of(job), "customer_erased", None, **detail)
        queue.succeed(tx, job, changes)


class _Erasure:
    """One attempt at erasing a customer from the versions, the files and the decisions."""

    def __init__(
        self,
        models: ModelRegistry,
        settings: Settings,
        job: JobRow,
        customer: str,
        changes: Changes,
        progress: queue.Progress,
    ) -> None:
        self.models = models
        self.database = models.database
        self.settings = settings
        self.job = job
        self.customer = customer
        self.quoted = to_json(customer).decode()
        # Where a short number stands bare, it is far more likely to be an amount or a count.
        self.is_distinct = not re.fullmatch(r"\d{1,5}", customer)
        self.changes = changes
        self.progress = progress
        self.actor = queue.actor_of(job)
        self.obstacles: list[str] = []
        self.damaged: set[tuple[str, int]] = set()

    def run(self) -> None:
        with self._step() as tx:
            require_no_hold(tx, self.customer)
            if self.changes.models_only:
                erasure.set_excluded(tx, self.customer, True)
            else:
                erasure.add_tombstone(tx, self.job.id, self.customer)
        for row in self._versions():
            if row.retired_at is None:
                self._clear_version(row)
        self.progress(0.9, "Erasing records and files")
        if self.changes.retired_versions:
            time.sleep(GRACE_SECONDS)
        self._delete_files()
        self._redact_retired_versions()
        if not self.changes.models_only:
            self._erase_from_provisions()  # while the decisions still name the applications
            self._erase_decisions()
            self._erase_links()
        if self.is_distinct:
            self._erase_mentions()
        self._complete_receipt()
        self.progress(0.95, "Clearing the database's log and unused space")
        forms = {self.customer, self.quoted[1:-1]} if self.is_distinct else {self.quoted}
        remove_traces(self.database, [form.encode() for form in forms])
        if self.obstacles:
            raise ConflictError("refit_failed", " ".join(self.obstacles))
        with self.database.write() as tx:
            queue.save(tx, self.job, {"payload": {"erased": True}})

    @contextmanager
    def _step(self, lock: str | None = None) -> Iterator[Connection]:
        with self.database.write(lock) as tx:
            yield tx
            self._save(tx)

    def _save(self, tx: Connection) -> None:
        queue.save(tx, self.job, {"result": self.changes.model_dump()})

    def _versions(self) -> list[VersionRow]:
        with self.database.read() as tx:
            return registry.every_version(tx)

    def _clear_version(self, row: VersionRow) -> None:
        name, number = row.model, row.version
        self.progress(0.05, f"Searching {name}, version {number}")
        try:
            book = self.models.versions.book(row)
            if not self._holds_customer(row, book):
                return
        except CorruptFileError:
            self.damaged.add((name, number))
            return
        with self._step(name) as tx:
            if not _aliases(tx, row):
                self._retire(tx, row, None)
                return
        try:
            base = self.models.versions.base_book(row)
            model, book = self._refit(row, book)
        except (InvalidInputError, CorruptFileError) as error:
            self._withdraw(row, error.detail)
        else:
            self._replace(row, model, book, base)

    def _holds_customer(self, row: VersionRow, book: Book | None) -> bool:
        if book is not None:
            return book.ids is not None and self.customer in book.ids
        links = self.models.versions.load(row).model.predictor.link_kernel
        return links is not None and self.customer in links.ids

    def _refit(self, row: VersionRow, book: Book | None) -> tuple[Model, Book]:
        if book is None:
            raise InvalidInputError("no_book", "It was imported without its loans.")
        stage = f"Refitting {row.model}, version {row.version}"
        book, spec = remove_customer(book, self.customer), describe(row).spec
        require_both_outcomes(book.bad, spec)
        return fit_model(
            self.settings, book, spec, lambda part, _: self.progress(0.9 * part, stage)
        )

    def _replace(self, row: VersionRow, model: Model, book: Book, base: Book | None) -> None:
        retraining = describe(row).retraining
        if base is not None and base.ids is not None and self.customer in base.ids:
            base = remove_customer(base, self.customer)
        if retraining is not None:
            added = retraining.added if base is None else max(len(book) - len(base), 0)
            retraining = retraining.model_copy(update={"comparison": None, "added": added})
        draft = VersionDraft(
            "refitted", model, book, base, row.version, retraining, describe(row).file_name
        )
        stem = f"{queue.file_stem(self.job)}-{row.version}"
        with add_version(self.models, row.model, draft, self.actor, stem) as (tx, number):
            self._retire(tx, row, number)
            self._save(tx)

    def _withdraw(self, row: VersionRow, cause: str) -> None:
        """Retire a candidate that cannot be refitted. A champion must go on serving."""
        name, number = row.model, row.version
        with self._step(name) as tx:
            if "champion" not in _aliases(tx, row):
                self._retire(tx, row, None)
            else:
                self.obstacles.append(
                    f"Version {number} of {name!r} still holds the customer, since it cannot be "
                    f"refitted: {cause.rstrip('.')}. Promote another version, and erase again."
                )

    def _retire(self, tx: Connection, row: VersionRow, successor: int | None) -> None:
        name, number, aliases = row.model, row.version, _aliases(tx, row)
        if successor is None:
            for alias in aliases:
                drop_alias(tx, name, alias, number, self.actor)
        else:
            registry.move_aliases(tx, name, number, successor)
        registry.retire(tx, name, number)
        detail = {"version": number, "aliases": aliases, "replaced_by": successor}
        record(tx, self.actor, "version_retired", name, **detail, erasure=self.job.id)
        self.changes.retired_versions.append(RetiredVersion(model=name, **detail))

    def _delete_files(self) -> None:
        """Delete retired versions' files, and what crashes left before this job was queued."""
        storage = self.models.storage
        stored = storage.keys("versions/") + storage.keys("uploads/")
        with self.database.read() as tx:
            open_jobs = jobs.open_ids(tx)
        versions = self._versions()
        registered = {key for row in versions for key in row.files}
        in_use = {key for row in versions if not row.retired_at for key in row.files}
        for key in set(stored) - in_use:
            job_id = key.rpartition("/")[2][: len(self.job.id)]  # names start with a dated id
            awaited = key.startswith("uploads/") and job_id in open_jobs
            if key in registered or (job_id <= self.job.id and not awaited):
                storage.delete(key)

    def _redact_retired_versions(self) -> None:
        for row in self._versions():
            if (
                row.retired_at
                and (redacted := without_rare_values(row.description)) != row.description
            ):
                with self._step() as tx:
                    registry.set_description(tx, row.model, row.version, redacted)

    def _erase_decisions(self) -> None:
        while True:
            with self._step() as tx:
                replies = erasure.replies_to(tx, self.customer, CHUNK_ROWS)
                for decision_id, reply in replies.items():
                    fields = from_json(reply)
                    blanked = to_json(fields | erased_fields(fields)).decode()
                    erasure.anonymise(tx, decision_id, blanked)
                    self.changes.erased_decisions.append(decision_id)
                if len(replies) < CHUNK_ROWS:
                    erasure.set_excluded(tx, self.customer, False)
                    return

    def _erase_links(self) -> None:
        """Replace the customer by a placeholder in other applications' links.

        That keeps the other links' positions, by which their warnings name them.
        """
        with self.database.read() as tx:
            requests = erasure.linking_requests(tx, self.quoted)
        cleaned = []
        for decision_id, text in requests.items():
            links = Application.model_validate_json(text).links or []
            if positions := [
                position for position, link in enumerate(links) if link.to == self.customer
            ]:
                request = from_json(text)
                for position in positions:
                    request["links"][position]["to"] = ERASED
                cleaned.append((decision_id, to_json(request).decode()))
        for start in range(0, len(cleaned), CHUNK_ROWS):
            with self._step() as tx:
                for decision_id, text in cleaned[start : start + CHUNK_ROWS]:
                    erasure.update_payload(tx, decision_id, request=text)
                    self.changes.unlinked_decisions.append(decision_id)

    def _erase_from_provisions(self) -> None:
        with self.database.read() as tx:
            replies = erasure.replies_to(tx, self.customer, 2**31 - 1).values()
        applications = [id for reply in replies if (id := from_json(reply)["application_id"])]
        storage = self.models.storage
        changed, unsearched = runs.erase_customer(
            self.database, storage, self.customer, applications
        )
        with self._step():
            self.changes.provisions += changed
            self.changes.unsearched_provisions = unsearched

    def _erase_mentions(self) -> None:
        word = re.compile(rf"(?<![^\W_]){re.escape(self.customer)}(?![^\W_])")

        def redact(value: Any) -> Any:
            if isinstance(value, dict):
                return value | {key: redact(value[key]) for key in value.keys() & _PROSE}
            if isinstance(value, list):
                return list(map(redact, value))
            return word.sub(ERASED, value) if isinstance(value, str) else value

        for row in self._versions():
            if (clean := redact(row.description)) != row.description:
                with self._step() as tx:
                    registry.set_description(tx, row.model, row.version, clean)
        if not self.changes.models_only:
            with self._step() as tx:
                erasure.redact_texts(tx, self.customer, redact)

    def _why_unsearched(self, row: VersionRow) -> str | None:
        if (row.model, row.version) in self.damaged:
            return "damaged"
        if row.book_file is None:
            return "imported"
        return None if describe(row).spec.id else "no_id_column"

    def _complete_receipt(self) -> None:
        changes = self.changes
        changes.unsearched_versions = [
            UnsearchedVersion(model=row.model, version=row.version, cause=cause)
            for row in self._versions()
            if not row.retired_at and (cause := self._why_unsearched(row))
        ]
        with self.database.read() as tx:
            for retired in changes.retired_versions:
                retired.decisions = erasure.count_with_inputs(tx, retired.model, retired.version)
        with self._step():
            others = sum(retired.decisions for retired in changes.retired_versions)
            changes.unreplayable_decisions = len(changes.erased_decisions) + others


def _aliases(tx: Connection, row: VersionRow) -> list[str]:
    aliases = registry.aliases_of(tx, row.model).items()
    return sorted(alias for alias, alias_row in aliases if alias_row.version == row.version)
