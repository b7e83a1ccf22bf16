"""From a loan book to a new version, for a job or for the command line."""

from contextlib import ExitStack
from pathlib import Path

from lendkern.datasets.loans import expected_columns, make_book
from lendkern.model.book import Book
from lendkern.model.spec import Spec
from lendkern.services import jobs
from lendkern.services.events import Actor
from lendkern.services.fitting import fit_model
from lendkern.services.names import check_model_name
from lendkern.services.service import Service
from lendkern.services.uploads import TrainingRequest, parse_training_request
from lendkern.services.versions import register, stored_files
from lendkern.settings import Limits
from lendkern.store.database import Row
from lendkern.tables.formats import read_table
from lendkern.tables.table import table_from_rows


def book_from_files(spec: Spec, file: Path, links: Path | None, limits: Limits) -> Book:
    table = read_table(file, expected_columns(spec), spec.read, limits)
    link_options = spec.read.model_copy(update={"sheet": None, "separator": None})
    link_table = None if links is None else read_table(links, ["a", "b"], link_options, limits)
    return make_book(table, spec, link_table)


def book_from_request(request: TrainingRequest, limits: Limits) -> Book:
    links = table_from_rows(request.links, limits) if request.links else None
    return make_book(table_from_rows(request.rows, limits), request.spec(), links)


def train(
    service: Service,
    name: str,
    spec: Spec,
    book: Book,
    actor: Actor,
    progress: jobs.Progress | None = None,
    job: Row | None = None,
) -> int:
    """Fit and store a version, and return its number. A job ends in the same transaction."""
    check_model_name(name)
    model = fit_model(service.settings, book, spec, progress)
    stem = None if job is None else jobs.file_stem(job)
    with (
        stored_files(service, name, model, book, stem) as files,
        service.database.write(lock=name) as tx,
    ):
        number = register(tx, name, files, "trained", actor)
        if job is not None:
            jobs.succeed(tx, job, {"model": name, "version": number})
    return number


def run_training_job(service: Service, job: Row, progress: jobs.Progress) -> None:
    progress(0, "Reading the loans")
    spec, book = _uploaded_book(service, job)
    train(service, job["model"], spec, book, jobs.actor_of(job), progress, job)


def _uploaded_book(service: Service, job: Row) -> tuple[Spec, Book]:
    payload, limits = job["payload"], service.settings
    with ExitStack() as stack:

        def upload(part: str) -> Path:
            return stack.enter_context(service.storage.local(jobs.upload_key(job, part)))

        if "spec" not in payload:
            request = parse_training_request(upload("json").read_bytes(), limits)
            return request.spec(), book_from_request(request, limits)
        spec = Spec(**payload["spec"])
        links = upload("links") if payload["links"] else None
        return spec, book_from_files(spec, upload("file"), links, limits)
