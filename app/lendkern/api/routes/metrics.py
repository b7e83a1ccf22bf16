"""Metrics for Prometheus."""

from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from lendkern.api.routing import TheService, make_router, needs
from lendkern.services.monitoring.gauges import read_gauges

router = make_router("Health", prefix="")


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=needs("read"))
def metrics(service: TheService) -> PlainTextResponse:
    """Prometheus text. Counters cover all workers of this replica."""
    text = service.metrics.render(read_gauges(service))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
