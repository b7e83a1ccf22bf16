"""How callers say which decisions they mean."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from lendkern.model.spec import Shape
from lendkern.services.applications import Verdict
from lendkern.services.names import ExternalId, Label, VersionNumber
from lendkern.store.decisions import Filter


def _in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _end_of_day(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"[0-8]\d{3}-\d\d-\d\d", value):
        return datetime.fromisoformat(value) + timedelta(days=1)
    return value


Moment = Annotated[datetime, AfterValidator(_in_utc)]


class Period(Shape):
    since: Moment | None = Field(None, description="A date or a time; UTC unless it says.")
    until: Annotated[Moment, BeforeValidator(_end_of_day)] | None = Field(
        None, description="Before this time, or through the end of this date."
    )


class Search(Period):
    model: Label | None = None
    version: VersionNumber | None = None
    application_id: ExternalId | None = None
    customer_id: ExternalId | None = None
    decision: Verdict | None = Field(None, description="The model's decision.")
    overridden: bool | None = None
    trial: bool | None = None

    def filter(self) -> Filter:
        return Filter(**{name: getattr(self, name) for name in Search.model_fields})
