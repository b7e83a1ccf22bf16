"""JSON whose fields no code relies on: a caller's applicant, an event's detail, a stored dump."""

from typing import Any

JsonObject = dict[str, Any]
