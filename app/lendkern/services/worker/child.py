"""The process in which jobs run. Its worker kills it to cancel one."""

import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from lendkern.db.jobs import ERASURE, JobRow
from lendkern.errors import (
    CorruptFileError,
    LendkernError,
    UnavailableError,
    is_out_of_space,
    out_of_space_error,
)
from lendkern.services.jobs import queue
from lendkern.services.privacy.job import run_erasure_job
from lendkern.services.provisions import runs
from lendkern.services.registry.model_registry import ModelRegistry
from lendkern.services.service import Service
from lendkern.services.telemetry.logs import configure_logs, log_unexpected, logger
from lendkern.services.training.retraining import run_retraining_job
from lendkern.services.training.training import run_training_job
from lendkern.services.worker.maintenance import maintain
from lendkern.settings import Settings

OUTAGES = ("database_unavailable", "storage_unavailable")
HANDLERS: dict[str, Callable[[ModelRegistry, Settings, JobRow, queue.Progress], None]] = {
    "train": run_training_job,
    "retrain": run_retraining_job,
    runs.KIND: runs.run_provision_job,
    ERASURE: run_erasure_job,
}


def serve_jobs(settings: Settings, pipe: Connection) -> None:
    """Run each job sent down the pipe, or for None maintenance. Send progress, then None."""
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to the whole group, they are the worker's
        signal.signal(number, signal.SIG_IGN)
    configure_logs(settings)
    service = Service(settings)
    sending = threading.Lock()

    def progress(fraction: float, stage: str) -> None:
        with sending:
            pipe.send((fraction, stage))

    while True:
        job = pipe.recv()
        try:
            if job is None:
                maintain(service)
            else:
                _run(service, job, progress)
        except UnavailableError as error:  # the job's lease runs out, and it is taken up again
            logger.warning("job_interrupted", job=job.id, cause=error.detail)
        pipe.send(None)


def _run(service: Service, job: JobRow, progress: queue.Progress) -> None:
    try:
        HANDLERS[job.kind](service.models, service.settings, job, progress)
    except LendkernError as error:
        if error.code in OUTAGES and not isinstance(error, CorruptFileError):
            logger.warning("job_postponed", job=job.id, cause=error.detail)
            service.queue.postpone(job, error)
        else:
            service.queue.fail(job, error)
    except MemoryError:
        service.queue.fail(job, LendkernError("out_of_memory", "The job ran out of memory."))
    except Exception as error:
        if isinstance(error, OSError) and is_out_of_space(error):
            service.queue.postpone(job, out_of_space_error())
        else:
            service.queue.fail(job, log_unexpected(error, job=job.id))
