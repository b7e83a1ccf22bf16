"""The route that Prometheus scrapes."""

from fastapi import Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from lendkern.api.routing import ServiceDep, make_router, needs

router = make_router("Health", prefix="")


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=needs("read"))
def metrics(service: ServiceDep, request: Request) -> PlainTextResponse:
    """Prometheus text. Counters cover all workers of this replica."""
    text = service.metrics.render(request.state.gauges.read())
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
