"""JSON logs, one event a line, on standard error. They never hold an applicant's values."""

import sys
import traceback
from pathlib import Path

import structlog

from lendkern.errors import LendkernError
from lendkern.settings import Settings

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def configure_logs(settings: Settings) -> None:
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


def unexpected(error: BaseException, **context: object) -> LendkernError:
    """Log a fault of ours by its type and place. Its message could quote data, so it is left out."""
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    kind = type(error).__name__
    log.error("unexpected_error", type=kind, stack=stack[-12:], **context)
    return LendkernError("internal_error", f"An unexpected {kind} occurred; the log says where.")
