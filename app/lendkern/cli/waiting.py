"""Waiting for a job from the command line."""

import time

from lendkern.cli.output import notes, progress_bar
from lendkern.json_types import JsonObject
from lendkern.services.jobs import queue
from lendkern.services.service import Service
from lendkern.services.telemetry.logs import configure_logs
from lendkern.services.worker.supervisor import POLL_SECONDS, Worker


def wait_for_job(service: Service, job: queue.Job) -> JsonObject:
    """Wait for a job's result, working on the queue meanwhile in case no server does."""
    service.settings = service.settings.model_copy(update={"log_level": "warning"})
    configure_logs(service.settings)
    try:
        with Worker(service).in_background(), progress_bar(job.stage) as progress:
            while job.is_open:
                time.sleep(POLL_SECONDS)
                job = service.queue.get(job.id)
                progress(job.progress, job.stage)
    except KeyboardInterrupt:
        notes.print(f"Job {job.id} stays in the queue, for a server or `lendkern worker`.")
        raise
    return job.outcome()
