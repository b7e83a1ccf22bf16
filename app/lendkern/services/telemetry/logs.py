"""JSON logs, one event a line, on standard error. They never hold an applicant's values."""

import logging
import os
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

import structlog
from pydantic_core import to_json
from structlog.typing import EventDict

from lendkern.errors import LendkernError, excerpt
from lendkern.settings import Settings

logger: structlog.typing.FilteringBoundLogger = structlog.get_logger()
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def configure_logs(settings: Settings) -> None:
    structlog.configure(
        processors=[_as_json],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def log_unexpected(error: BaseException, **context: object) -> LendkernError:
    """Log a bug by its type and stack, and return the error for the caller.

    Its message could quote data, so is left out.
    """
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    kind = type(error).__name__
    logger.error("unexpected_error", type=kind, stack=stack[-40:], **context)
    return LendkernError("internal_error", f"An unexpected {kind} occurred; the log says where.")


def _as_json(_: object, level: str, event: EventDict) -> str:
    line = {"timestamp": datetime.now(UTC), "level": level, "pid": os.getpid(), **event}
    if (identity := request_id.get()) is not None:
        line["request_id"] = identity
    return to_json(line, fallback=str).decode()


class _LibraryHandler(logging.Handler):
    """Puts the warnings of uvicorn and other libraries into our log."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            log_unexpected(record.exc_info[1], logger=record.name)
        else:
            write = logger.error if record.levelno >= logging.ERROR else logger.warning
            message = excerpt(record.getMessage().partition("\n")[0], 300)
            write("library", logger=record.name, message=message)
