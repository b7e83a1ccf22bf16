"""A span of time, as callers give it."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from lendkern.json_types import FrozenModel


def _in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _end_of_day(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[0-8]\d{3}-\d\d-\d\d", value):
        return datetime.fromisoformat(value) + timedelta(days=1)
    return value


Moment = Annotated[datetime, AfterValidator(_in_utc)]


class Period(FrozenModel):
    since: Moment | None = Field(None, description="A date or a time; UTC unless it says.")
    until: Annotated[Moment, BeforeValidator(_end_of_day)] | None = Field(
        None, description="Before this time, or through the end of this date."
    )
